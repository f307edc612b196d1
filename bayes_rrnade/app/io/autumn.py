"""The hour that the clock shows twice: which pass a row without an offset belongs to.

The rows' sequence tells. A row that has come before is known by its values, and keeps its pass.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ...series.calendar.units import as_index

_MOST_SEEN = 15_000  # Rows of a key that are remembered: a night of one a second.
_VARIED = 0.9  # With so many distinct rows, equal values at one time of the clock are no chance.
# One for each night and hour in which the clocks of many people go back, or once did.
_ZONES = (
    *("Europe/London", "Europe/Berlin", "Europe/Athens", "Europe/Moscow", "Africa/Cairo", "Asia/Jerusalem"),
    *("America/New_York", "America/Mexico_City", "America/Santiago", "America/Sao_Paulo"),
    *("Australia/Sydney", "Pacific/Auckland"),
)


class Night(NamedTuple):
    """One key's rows around a change of the clocks. Times are in µs of UTC."""

    change: int  # When the second pass begins.
    last: int  # Of the row that came last.
    step: int  # The shortest.
    seen: list[list[int]]  # Each row's time and fingerprint.


def is_repeated(local: np.ndarray) -> np.ndarray:
    """Whether a clock somewhere shows each of these times, in µs, twice."""
    index = as_index(local)
    return np.any([index.tz_localize(zone, "NaT", "shift_forward").isna() for zone in _ZONES], axis=0)


def passes(
    first: np.ndarray, second: np.ndarray, prints: Sequence[int], night: Night, shuffled: bool
) -> tuple[list[int], Night]:
    """Of each row's `first` and `second` possible time, the true one; and the night with these rows."""
    last, step = night.last, night.step
    seen = dict.fromkeys((time, mark) for time, mark in night.seen)
    taken = {time for time, _ in seen}
    rows = list(zip(first.tolist(), second.tolist(), prints, strict=True))
    shift, steps = np.max(second - first), np.diff(first[first < second])
    turns = bool(np.any((2 * steps <= -shift) | ((steps == 0) & (step >= shift))))
    varied = len({mark for _, mark in seen}) >= _VARIED * len(seen)
    resent = varied and all((early, mark) in seen for early, _, mark in rows[:2])
    turned = last >= night.change
    times: list[int] = []
    for early, late, mark in rows:
        known = [time for time in (early, late) if (time, mark) in seen]
        if not times and (turns or not seen):
            time = late if not turns and first[-1] == second[-1] > late else early
        else:
            time = _following(early, late, last, step)
        on_step = not shuffled and 2 * abs(time - last - step) <= step
        # One row in step with a second pass that is under way is new, even if the first had its values.
        if not times and resent and (len(rows) > 1 or not turned):
            on_step = False
        if known and time not in known and not on_step:
            time = known[0]
        elif (
            not known
            and time in taken
            and (shuffled or (not times and last - time > step > 0 and time == late))
        ):
            time = next((other for other in (early, late) if other not in taken), time)
        if (time, mark) not in seen and seen and time >= last:
            step = min(step, time - last)
        seen[time, mark], last = None, time
        taken.add(time)
        times.append(time)
    return times, Night(night.change, last, step, [list(row) for row in seen][-_MOST_SEEN:])


def _following(early: int, late: int, last: int, step: int) -> int:
    if early >= last:
        return late if early == last and step >= late - early else early
    return late if abs(late - last - step) <= abs(early - last - step) else early
