"""The seasons that follow the date: the day of the month, and the time of the year."""

import numpy as np

from .series import Season

_DAY, _YEAR_DAYS = 86_400, 365.25
_LEAP_DAY = 59  # From 0.


def _season(length: int, phase: np.ndarray, turn: np.ndarray) -> Season:
    return Season(length, phase, (turn - turn[0]).astype(np.int64))


def _year(day: np.ndarray, years: np.ndarray, length: int, values: np.ndarray) -> Season:
    """Weekly rows fall on other dates each year. Phases begin on the day that makes the years most alike.

    So whichever days a row's date stands for, a holiday keeps to one phase. Other things being equal, the
    latest year's dates are in the middle of theirs.
    """
    n, width, found = len(values), 365 // length, []
    moves, known = np.nan_to_num(np.diff(values, prepend=np.nan)), ~np.isnan(values)
    for offset in range(width):
        turn, phase = np.divmod((day + offset) * length // 365, length)
        usual = np.bincount(phase[:n], moves) / np.bincount(phase[:n]).clip(1)
        off_centre = abs((day[n - 1] + offset) * length / 365 % 1 - 0.5)
        found.append(
            ((known * (moves - usual[phase[:n]]) ** 2).sum() * (1 + off_centre / 5), offset, turn, phase)
        )
    *_, turn, phase = min(found)
    return _season(length, phase, years.astype(np.int64) + turn)


def dated_seasons(values: np.ndarray, times: np.ndarray, cycles: tuple[float, ...]) -> tuple[Season, ...]:
    """For places a day to a fortnight apart, at `times` in seconds. The last of `cycles` is the year."""
    if not cycles or not 20 < cycles[-1] < 367 or np.ptp(times) < 0.9 * _DAY * (len(times) - 1):
        return ()
    days = (times // _DAY).astype(np.int64).astype("datetime64[D]")
    months, years = days.astype("datetime64[M]"), days.astype("datetime64[Y]")
    day, length = (days - years).astype(np.int64), int(cycles[-1])
    leap = years + np.timedelta64(1, "Y") == years + np.timedelta64(366, "D")
    day -= (day > _LEAP_DAY) & leap
    year = _year(day, years, length, values)
    if length < _YEAR_DAYS / 2:
        return (year,)
    # A month's first and last places keep their phases, however many it has.
    turn = (months - months[0]).astype(np.int64)
    phases = round(length / 12) + 1
    first, last = np.searchsorted(turn, turn), np.searchsorted(turn, turn, "right") - 1
    place = np.arange(len(turn)) - first
    place[turn == 0] += (days[0] - months[0]).astype(np.int64) * length // 365
    ends = (np.arange(len(turn)) == last) & (
        (turn < turn[-1]) | ((days + np.timedelta64(1, "D")).astype("datetime64[M]") > months)
    )
    return _season(phases, np.where(ends, phases - 1, place.clip(0, phases - 2)), months), year
