"""Choose a source's reader by what it holds, whatever it is called."""

import re
from collections.abc import Iterator
from itertools import chain

from ..errors import InputError
from .arff import read_arff
from .block import Block
from .delimited import read_delimited
from .jsonl import read_jsonl
from .parquet import read_parquet
from .source import Source

_FIRST_LINE = re.compile(r"^(?!%|#|//|```)[ \t]*(\S.*)", re.MULTILINE)


def read_blocks(source: Source) -> Iterator[Block]:
    """The source's cells from its beginning."""
    return source.reshape(source, _as_stored) if source.reshape else _as_stored(source)


def _as_stored(source: Source) -> Iterator[Block]:
    if not source.live:
        with source.open() as (_, content):
            is_parquet = content.read(4) == b"PAR1"
        if is_parquet:
            yield from read_parquet(source)
            return
    runs, text = source.lines(), ""
    for _, more in runs:
        text += more
        if _FIRST_LINE.search(text):
            break
        yield Block(source)
    first = found[1].lower() if (found := _FIRST_LINE.search(text)) else ""
    if re.match(r"\[\s*(\{|$)", first):
        raise InputError(f"{source.name} is one JSON array; write one object a line, as `jq -c '.[]'` does")
    is_arff, is_json = first.startswith(("@relation", "@attribute")), re.match(r'\{\s*("|\}|$)', first)
    reader = read_arff if is_arff else read_jsonl if is_json else read_delimited
    yield from reader(source, chain([(1, text)], runs))
