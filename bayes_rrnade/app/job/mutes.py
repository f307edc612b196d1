"""Keys and columns that are neither learned from nor reported on, for a time."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...table import Table
from ..io.ordering import NO_TIME
from ..io.roster import Roster


@dataclass(frozen=True)
class Mute:
    """None stands for every key, every column, or no limit. Times are the rows' own, in microseconds."""

    key: str | None = None
    column: str | None = None
    since: int | None = None
    until: int | None = None

    def covers(self, keys: Any, times: Any) -> Any:
        """For one row or for arrays. A row without a time lies only within a mute without limits."""
        inside = np.logical_or(self.key is None, keys == self.key)
        if self.since is not None:
            inside = inside & (times >= self.since)
        if self.until is not None:
            inside = inside & (times < self.until) & (times != NO_TIME)
        return inside


def silence(mutes: Sequence[Mute], plan: Roster, frame: Table, times: np.ndarray) -> tuple[Table, np.ndarray]:
    """The frame with its muted values missing, and a mask of the rows that are muted whole."""
    whole = np.zeros(len(frame), bool)
    keys = np.asarray(frame[plan.choices.key], object) if mutes and plan.choices.key else None
    for mute in mutes:
        inside = np.broadcast_to(mute.covers(keys, times), len(frame))
        if mute.column is None:
            whole |= inside
        elif mute.column in frame.columns and inside.any():
            heard = np.where(inside, np.nan, frame[mute.column])
            frame = Table(frame.columns | {mute.column: heard}, frame.index)
    return frame, whole


def hides(mutes: Iterable[Mute], key: str | None, columns: Sequence[str], time: int) -> bool:
    """Whether the key is muted at that time, or all these columns of it are."""
    muted = {mute.column for mute in mutes if mute.covers(key, time)}
    return None in muted or (bool(columns) and muted.issuperset(columns))
