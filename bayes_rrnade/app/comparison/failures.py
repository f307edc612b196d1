"""Why a user's model failed, in one line."""

import inspect
import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ...errors import InputError
from ..io.notes import listed, quoted
from .batches import Batch


def one_line(error: BaseException, file: str | None) -> str:
    """What went wrong, and on which line of the user's `file` if it was there."""
    text = str(error).strip().partition("\n")[0]
    if not isinstance(error, InputError):
        text = f"{type(error).__name__}: {text}".removesuffix(": ")
    causes = [error, *([error.__cause__] if error.__cause__ else [])]
    frames = [f for cause in causes for f in traceback.extract_tb(cause.__traceback__) if f.filename == file]
    place = f" ({Path(frames[-1].filename).name}, line {frames[-1].lineno})" if frames else ""
    return text.removeprefix("the model fails on this batch: ") + place


def file_of(model: Any) -> str | None:
    code = getattr(inspect.unwrap(getattr(model, "forward", model)), "__code__", None)
    return code.co_filename if code else None


def missing_value(batch: Batch, columns: Mapping[str, str], takes: Callable[[Batch], bool]) -> str | None:
    """The message for a failed batch that the model `takes` once its gaps are filled; else None.

    A model may allow for gaps in some columns, so each is tried with the others filled.
    """
    gaps = {name: np.isnan(column) for name, column in batch.numbers.items() if np.isnan(column).any()}

    def filled(but: str | None = None) -> Batch:
        numbers = dict(batch.numbers)
        for name in gaps.keys() - {but}:
            numbers[name] = np.where(gaps[name], next(iter(numbers[name][~gaps[name]]), 1.0), numbers[name])
        return batch._replace(numbers=numbers)

    if not gaps or not takes(filled()):
        return None
    name = next((name for name in gaps if not takes(filled(but=name))), next(iter(gaps)))
    return (
        f"{batch.at(int(gaps[name].argmax()))}, column {quoted(columns[name])}: the value is missing or "
        "is not a number, and the model cannot take NaN there. Mend the row, leave it out, or mask it in "
        "the model"
    )


def advice(batch: Batch, cause: str, coded: Mapping[str, list[str]]) -> str:
    """For an error that may come of a column's type, or of the `coded` values of a column of text."""
    if "out of bounds" in cause or "support" in cause:
        return "".join(
            f". Column {quoted(name)} has {len(words):,} values, coded from 0: {listed(words, 12)}"
            for name, words in coded.items()
        )
    if not any(word in cause for word in ("Long", "long", "dtype", "indices")):
        return ""
    integers = [name for name, array in batch.arrays().items() if array.dtype.kind == "i"]
    if "indices" in cause or not integers:
        return f". Only columns of whole numbers come as integers: here {listed(integers) or 'none'}"
    return f". Whole numbers come as integers ({listed(integers)}): call .float() where floats are needed"
