"""What the first rows say about a column."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from . import dates, numbers, units
from .block import Block, as_text, distinct
from .tally import MOST_TEXTS, MOST_VALUES, Tally, digest, is_numeric


@dataclass(frozen=True)
class Profile:
    kind: str  # number, text, date, clock or empty
    values: np.ndarray  # NaN where the cell is not a number
    count: int  # cells that are not missing
    distinct: int
    words: list[str]  # the first few cells that are not numbers
    aside: bool  # the format's bookkeeping
    declared: bool  # by the file, to be categories
    tally: Tally

    @property
    def seen(self) -> np.ndarray:
        return self.values[np.isfinite(self.values)]

    @property
    def whole(self) -> bool:
        return self.kind == "number" and bool(np.all(self.seen == np.round(self.seen)))


def profile(sample: Block, name: str) -> Profile:
    """A measurement such as "48 kW" counts as its number, whatever its unit."""
    cells, spelling = sample.column(name), sample.source.spelling
    mark = spelling.decimal or numbers.proven_mark(cells[:200]) or "."
    values, stray = numbers.parse(cells, mark, spelling.missing)
    words, index = distinct(as_text(cells.filter(stray)))
    if name not in sample.nominal and units.measurements(words):
        bare = [found[0] if (found := units.split(word)) else "" for word in words]
        text = pa.array(bare, pa.string())
        read = numbers.parse(text, spelling.decimal or numbers.proven_mark(text[:200]) or ".")[0]
        values[stray] = read[index]
        words = [word for word, number in zip(words, read, strict=True) if np.isnan(number)]
    finite = np.isfinite(values)
    words = [word for word in words if not numbers.is_number(word)]
    number_count, count, seen = int(finite.sum()), int((finite | stray).sum()), np.unique(values[finite])
    if name in sample.nominal:
        kind = "text"
    elif not count:
        kind = "empty"
    elif not words or is_numeric(number_count, count - number_count, len(seen), len(words)):
        kind = "number"
    elif np.mean([dates.is_date(word) for word in words[:100]]) >= 0.5:
        kind = "date"
    else:
        kind = "clock" if np.mean([dates.is_clock(word) for word in words[:100]]) >= 0.5 else "text"
    firsts = tuple(seen[:MOST_VALUES].tolist()), tuple(map(digest, words[:MOST_TEXTS]))
    tally = Tally(number_count, count - number_count, *firsts)
    different = len(seen) + (0 if kind == "number" else len(words))
    return Profile(
        kind, values, count, different, words[:100], name in sample.aside, name in sample.nominal, tally
    )
