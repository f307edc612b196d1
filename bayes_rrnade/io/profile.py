"""What the first rows say about a column."""

from dataclasses import dataclass

import numpy as np

from . import dates, numbers
from .block import Block, as_text, distinct


@dataclass(frozen=True)
class Profile:
    kind: str  # number, text, date, clock or empty
    values: np.ndarray  # NaN where the cell is not a number
    count: int  # cells that are not missing
    distinct: int
    words: list[str]  # the first few cells that are not numbers
    aside: bool  # the format's bookkeeping

    @property
    def seen(self) -> np.ndarray:
        return self.values[np.isfinite(self.values)]

    @property
    def whole(self) -> bool:
        return self.kind == "number" and bool(np.all(self.seen == np.round(self.seen)))


def profile(sample: Block, name: str) -> Profile:
    cells, spelling = sample.column(name), sample.source.spelling
    mark = spelling.decimal or numbers.proven_mark(cells[:200]) or "."
    values, stray = numbers.parse(cells, mark, spelling.missing)
    finite = np.isfinite(values)
    words = [word for word in distinct(as_text(cells.filter(stray)))[0] if not numbers.is_number(word)]
    count, different = int(finite.sum() + stray.sum()), len(np.unique(values[finite]))
    if name in sample.nominal:
        kind = "text"
    elif not count:
        kind = "empty"
    elif finite.sum() >= 0.8 * count or different >= 3 * len(words):
        kind = "number"
    elif np.mean([dates.is_date(word) for word in words[:100]]) >= 0.5:
        kind = "date"
    else:
        kind = "clock" if np.mean([dates.is_clock(word) for word in words[:100]]) >= 0.5 else "text"
    different += 0 if kind == "number" else len(words)
    return Profile(kind, values, count, different, words[:100], name in sample.aside)
