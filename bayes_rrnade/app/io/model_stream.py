"""Files, read for a model whose parameters say which columns it takes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from ...errors import InputError
from . import roles, times
from .block import Block, as_text
from .options import Choices
from .parameters import Parameters
from .profile import Profile, profile
from .roster import Column, Roster
from .stream import Stream

PLACE = "place in the file"  # The name of an index that holds such text as "rows.csv, line 7".
TRUTH = {"false": 0.0, "true": 1.0, "no": 0.0, "yes": 1.0}
_FEW = 20  # So many words may all differ and still be categories.


class ModelStream(Stream):
    """No role is guessed: a column is read if a parameter names it, as numbers, dates or text.

    In the frames, text is categorical, `TRUTH` is applied, and the index is each row's `PLACE`.
    """

    def __init__(self, parameters: Parameters, paths: Sequence[str], *others: Any, **options: Any) -> None:
        self._parameters = parameters
        self._clocks: dict[str, times.Clock] = {}
        self._truths: list[str] = []
        super().__init__(paths, *others, **options)

    def _assign(self, sample: Block, choices: Choices, later: Iterable[Block]) -> Roster:
        wanted = self._parameters.match(sample.cells, sample.source.name).values()
        choices = roles.resolve(choices, sample.cells, sample.source.name)
        columns = dict.fromkeys(sample.cells, Column("ignored", "not a parameter of the model"))
        for name in wanted:
            found = profile(sample, name)
            if found.kind == "date" and name not in choices.categories:
                self._clocks[name] = times.find_clock(sample, [name], later)
                columns[name] = Column("time", "as days since the first")
            elif found.kind in ("number", "empty") and name not in choices.categories:
                columns[name] = Column("modelled", "numbers")
            elif name not in choices.categories and are_truths(found.words) and not len(found.seen):
                self._truths.append(name)
                columns[name] = Column("category", "true or yes as 1, false or no as 0")
            else:
                if name not in choices.categories and name not in sample.nominal:
                    _check_text(sample, name, found)
                columns[name] = Column("category", "as codes from 0, in order of first appearance")
        return Roster(replace(choices, columns=tuple(wanted)), columns)

    def convert(self, block: Block) -> pd.DataFrame:
        frame = super().convert(block)
        block = self._converter.renamed(block)
        for name, clock in self._clocks.items():
            frame[name] = clock.read(block)
        for name in self.plan.having("category"):
            if name in self._truths:
                truths = frame[name].map(lambda word: TRUTH.get(str(word).casefold())).astype(float)
                block.unreadable(name, (truths.isna() & frame[name].notna()).to_numpy(), "true or false")
                frame[name] = truths
            else:
                frame[name] = frame[name].astype("category")
        places = list(map(block.source.at, block.lines.tolist()))
        return frame.set_axis(pd.Index(places, name=PLACE))


def _check_text(sample: Block, name: str, found: Profile) -> None:
    numbers = len(found.seen)
    if found.words and (doubt := doubt_about_text(numbers, found.count - numbers, found.distinct)):
        row = as_text(sample.column(name)).to_pylist().index(found.words[0])
        raise InputError(
            f"{sample.at(row, name)} is not a number, and {doubt}. Mend the column, or name it in "
            "--categories if its values are categories"
        )


def doubt_about_text(numbers: int, words: int, distinct: int) -> str | None:
    """Why a column with these counts of cells is more likely spoiled numbers than categories, if it is."""
    if numbers:
        return f"the column mixes text ({words:,} cells) with numbers ({numbers:,})"
    if words > _FEW and distinct > 0.9 * words:
        return "nearly all the column's values differ"
    return None


def are_truths(words: list[str]) -> bool:
    return bool(words) and all(word.casefold() in TRUTH for word in words)
