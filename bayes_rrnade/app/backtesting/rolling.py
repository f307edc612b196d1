"""Takes every series through its origins, in one pass over the rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from tempfile import TemporaryFile
from typing import Any

import pandas as pd

from ...errors import InputError
from ...inference.checks import whole
from ..comparison.contest import frames_of
from ..io.notes import listed
from .origins import Schedule
from .outcome import Backtest
from .series import Series, Task
from .spool import Spool, in_order
from .tally import Tally


def backtest(
    frame: Any,
    horizon: int,
    *,
    target: Any = None,
    key: Any = None,
    origins: int | None = None,
    every: int | None = None,
    season: int | None = None,
    sort: bool = True,
    progress: Callable[[int], None] | None = None,
    **settings: Any,
) -> Backtest:
    """Find out on your own rows how good the forecasts are, beside the last value and seasonal naive.

    Args:
        frame: A DataFrame, an array or a list of dicts; or DataFrames one after another, for a stream that
            is too long to hold.
        horizon: The number of steps ahead.
        target: To forecast one column with all others known: its name, or the values for a single frame.
        key: The column that says which series a row belongs to. Each series has a model of its own.
        origins: How many forecasts to make of each series, spread over its later half. By default 100, and
            fewer for many keys, steps or columns.
        every: Forecast every so many rows instead, back from the last rows; with `origins`, that many times.
        season: The steps in a season, for seasonal naive and MASE's scale. By default the `period`, or the
            shortest of the day, the week and the year that the times allow.
        sort: Put the rows in the order of `time`, and refuse several series without a `key`. If false, they
            are taken as they are.
        progress: Called now and then with the number of rows done.
        settings: Those of the estimators, such as `time`, `inputs` and `seed`.
    """
    schedule = Schedule(horizon, origins, every)
    frames, target = frames_of(frame, target, "target")
    task = Task(schedule.horizon, target, None if season is None else whole(season, "season", 1), settings)
    chosen = task.model().settings
    roles = _roles(time=chosen.time, key=key, target=target)
    named = {*roles.values(), *chosen.inputs, *chosen.categories}
    frames = _with_columns(frames, roles)
    if sort and chosen.time is not None:
        frames = in_order(frames, chosen.time, key, named)
    with TemporaryFile() as file:
        spool = Spool(frames, key, file)
        if not spool.lengths:
            raise InputError("there are no rows to backtest on")
        task.model()._check_names(sorted(spool.columns - {target}, key=str))
        laid = schedule.lay(spool.lengths, max(len(spool.columns - named), 1) if target is None else 1)
        tally = _play(task, spool, laid, progress or (lambda rows: None))
    if not tally.seasons:
        raise InputError(
            "there is nothing to score: no column of numbers both changes before an origin and has a value "
            "after it"
        )
    return Backtest(tally, spool.lengths.total(), _left_out(schedule, spool.lengths, len(laid)))


def _roles(**given: Any) -> dict[str, Any]:
    roles = {role: name for role, name in given.items() if name is not None}
    for role, name in roles.items():
        if not isinstance(name, str | int):
            raise InputError(f"{role} must name one column, not {name!r}")
    if len(set(roles.values())) < len(roles):
        raise InputError("the time, the key and the target must be different columns")
    return roles


def _with_columns(frames: Iterable[pd.DataFrame], roles: Mapping[str, Any]) -> Iterator[pd.DataFrame]:
    """The frames, with the named columns taken out of the index if they are there."""
    for frame in filter(len, frames):
        if frame.columns.has_duplicates:
            raise InputError(f"column {frame.columns[frame.columns.duplicated()][0]!r} appears twice")
        levels = []
        for role, name in roles.items():
            if name not in frame.columns and name not in frame.index.names:
                raise InputError(f"there is no {role} column {name!r}; the columns are {list(frame.columns)}")
            levels += [name] * (name not in frame.columns)
        yield frame.reset_index(levels) if levels else frame


def _play(
    task: Task, spool: Spool, origins: Mapping[Any, Sequence[int]], progress: Callable[[int], None]
) -> Tally:
    tally, come, done = Tally(task.horizon, origins), Counter[Any](), 0
    playing: dict[Any, Series] = {}

    def advance(rows: int) -> None:
        nonlocal done
        progress(done := done + rows)

    for key, rows in spool:
        if not come[key] and key in origins:
            playing[key] = Series(task, origins[key], advance)
        elif not come[key]:
            advance(spool.lengths[key])
        come[key] += len(rows)
        if key in playing:
            for trial in playing[key].add(rows):
                tally.add(key, trial)
            if playing[key].finished:
                del playing[key]
                advance(spool.lengths[key] - origins[key][-1])
    return tally


def _left_out(schedule: Schedule, lengths: Mapping[Any, int], tested: int) -> list[str]:
    remarks = []
    if short := [key for key, rows in lengths.items() if rows < schedule.least_rows]:
        remarks.append(f"Left out, with fewer than {schedule.least_rows:,} rows: {listed(short)}.")
    if tested < len(lengths) - len(short):
        remarks.append(
            f"This is a sample of {tested:,} of the {len(lengths) - len(short):,} series. "
            "Give a number of origins to test them all."
        )
    return remarks
