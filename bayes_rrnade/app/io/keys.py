"""How keys are spelled. Values of several columns are joined as in a line of CSV, and so are their names."""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from . import names, text
from .block import Block
from .options import Choices
from .roster import Roster

_FIELD = re.compile(r'(?:"((?:[^"]|"")*)"|([^,]*)),')


def as_known(plan: Roster, typed: str) -> str:
    """The key that rows have if they spell it so, in whichever Unicode form, or with a lone surrogate."""
    key = text.composed(typed.encode(errors="replace").decode())
    return plan.columns[plan.choices.key].spellings.get(key, key) if plan.choices.key else key


def _field(part: str) -> str:
    return '"{}"'.format(part.replace('"', '""')) if "," in part or '"' in part else part


def joined_text(parts: Iterable[str]) -> str:
    """Different parts never give the same text.

    >>> joined_text(["web", "Paris, TX"]), split_text('web,"Paris, TX"')
    ('web,"Paris, TX"', ['web', 'Paris, TX'])
    """
    return ",".join(map(_field, parts))


def split_text(key: str) -> list[str]:
    return [quoted.replace('""', '"') or bare for quoted, bare in _FIELD.findall(key + ",")]


def parts_of(key: str | None, among: Collection[str]) -> list[str]:
    """The columns that `--key` lists; none if it is the name of one column, even a name with a comma."""
    if key is None or names.find(key, among) or len(parts := split_text(key)) < 2:
        return []
    return [names.find(part, among) or part.strip() for part in parts]


def chosen(choices: Choices, parts: Sequence[str]) -> Choices:
    """The choices, with the key under the name that `with_key` gives it."""
    return replace(choices, key=joined_text(parts)) if parts else choices


def with_key(block: Block, parts: Sequence[str]) -> Block:
    """The block with one column in place of the key's `parts`, if it has any of them."""
    found = [names.find(part, block.cells) for part in parts]
    if not any(found):
        return block
    if block.has_header and None in found:
        raise names.unknown(parts[found.index(None)], block.cells, "key", block.source.name)
    columns = [text.read_keys(block, name or part) for name, part in zip(found, parts, strict=True)]
    key = pa.array(list(map(joined_text, zip(*columns, strict=True))), pa.string())
    others = {name: cells for name, cells in block.cells.items() if name not in found}
    return replace(block, cells={joined_text(parts): key} | others)


def apart(keys: np.ndarray, parts: Sequence[str]) -> dict[str, np.ndarray]:
    """A column for each of the `parts` of these keys."""
    codes, found = pd.factorize(keys)
    table = np.array([split_text(key) for key in found], object).reshape(-1, len(parts))
    return {name: table[codes, i] for i, name in enumerate(parts)}
