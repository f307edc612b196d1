"""Steps of half months, months, quarters and years."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from .rulers import Ruler
from .units import DAY, MONTH, SECOND, WEEK, as_index, from_index, from_seconds, middle, nearest

Rule = Callable[[np.ndarray], np.ndarray]  # From months to a day in each.
_JUDGED = 24  # The latest rows, from which the day of the month is told.
_OFF_STEP = 0.17  # Of a month, or of half a one: five weeks still pass for a month.
_NEAR_DAYS, _NEAR_SHARE = 4, 0.8  # So many of the rows lie so near to the day that the rule gives.
_LONGEST = 31
_A_DAY, _A_MONTH = np.timedelta64(1, "D"), np.timedelta64(1, "M")


def _day(day: int, months: np.ndarray) -> np.ndarray:
    """That day of each month, or the last of a shorter one."""
    return np.minimum(months + day * _A_DAY, months + _A_MONTH) - _A_DAY


def _rolled(offset: pd.offsets.BaseOffset, months: np.ndarray) -> np.ndarray:
    return (pd.DatetimeIndex(months.astype("datetime64[s]")) + offset).to_numpy("datetime64[D]")


def _weekday(weekday: int, week: int, months: np.ndarray) -> np.ndarray:
    """Such as the first Friday, for week 0; the last, for week -1."""
    firsts = (months + int(week < 0) * _A_MONTH).astype("datetime64[D]")
    return np.busday_offset(firsts, week, "forward", [day == weekday for day in range(7)])


def _rules(days: np.ndarray) -> Iterator[Rule]:
    """Those that might give `days`, the likeliest first."""
    of_month = (days - days.astype("datetime64[M]")).astype(int) + 1
    yield partial(_day, _LONGEST)
    yield partial(_day, int(np.bincount(of_month).argmax()))
    yield partial(_day, middle(of_month))
    yield partial(_rolled, pd.offsets.BMonthEnd(0))
    yield partial(_rolled, pd.offsets.BMonthBegin(0))
    for week in (middle(of_month - 1) // 7, -1):
        yield partial(_weekday, days[-1].item().weekday(), week)


def _best_rule(days: np.ndarray) -> Rule:
    months, best, most = days.astype("datetime64[M]"), partial(_day, 1), -1
    for rule in _rules(days):
        if (hits := int(np.sum(rule(months) == days))) > most:
            best, most = rule, hits  # type: ignore[assignment]
        if most == len(days):
            break
    return best


@dataclass
class Monthly(Ruler):
    """Every so many `months` from `first`, a place on the day that each of the `rules` gives."""

    months: int
    first: np.datetime64
    rules: list[Rule]
    time_of_day: int

    def __post_init__(self) -> None:
        self.step = self.months * MONTH // len(self.rules)
        self._origin = int(self.time(np.zeros(1, np.int64))[0])

    def number(self, times: np.ndarray) -> np.ndarray:
        return nearest(times - self._origin, self.step)

    def time(self, numbers: np.ndarray) -> np.ndarray:
        count, which = np.divmod(numbers, len(self.rules))
        days = np.choose(which, [rule(self.first + count * self.months * _A_MONTH) for rule in self.rules])
        return days.astype(np.int64) * DAY + self.time_of_day

    def cycles(self) -> tuple[float, ...]:
        return (12 * len(self.rules) / self.months,)


def monthly_ruler(times: np.ndarray, usual: int) -> Ruler | None:
    """None unless months explain the times as well as equal gaps do, such as four weeks."""
    halves, months = abs(2 * usual / MONTH - 1) < _OFF_STEP, max(round(usual / MONTH), 1)
    if not halves and abs(usual / MONTH - months) > _OFF_STEP:
        return None
    times = times[-_JUDGED:]
    days = (times // DAY).astype("datetime64[D]")
    groups = [days]
    if halves:
        of_month = days - days.astype("datetime64[M]")
        early = 2 * of_month < of_month.min() + of_month.max()
        groups = [days[early], days[~early]]
    if not all(map(len, groups)):
        return None
    rules, last = [_best_rule(group) for group in groups], groups[0][-1]
    around = last.astype("datetime64[M]") + np.arange(-1, 2) * _A_MONTH
    ruler = Monthly(months, around[np.abs(rules[0](around) - last).argmin()], rules, middle(times % DAY))
    off, gaps = np.abs(ruler.time(ruler.number(times)) // DAY - times // DAY), np.diff(times // DAY)
    equal = np.mean(gaps == middle(gaps))
    if equal >= _NEAR_SHARE and (np.mean(off == 0) < equal or (halves and middle(gaps) == 14)):
        return None
    return ruler if np.mean(off <= _NEAR_DAYS) >= _NEAR_SHARE else None


def step_before(time: float, step: float) -> float:
    """The time a `step` earlier, both in seconds. A step of about whole months is taken to be just that."""
    months = round(step * SECOND / MONTH)
    if not months or abs(step * SECOND / MONTH - months) > _OFF_STEP or step * SECOND == 4 * WEEK:
        return time - step
    stamp = as_index(from_seconds(np.array([time])))
    earlier = stamp - (pd.offsets.MonthEnd(months) if stamp[0].is_month_end else pd.DateOffset(months=months))
    return float(from_index(earlier)[0] / SECOND)
