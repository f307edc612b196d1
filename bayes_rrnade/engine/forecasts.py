"""A machine's forecast: from its history where that serves, and otherwise from its network, row by row."""

import numpy as np

from ..forecasting import FORECASTERS, NETWORK, paths
from ..forecasting.columns import Column, Table, outlook
from ..forecasting.profiles import Profile
from ..forecasting.series import Season
from ..kernels.features import clock
from ..series.calendar import Grid
from .density import DensityMachine
from .plan import INDICATOR, MOST_GIVEN

_MOST_SHARED = 0.1  # Of the rows may share their time with another. More are no single series.
_GATHERED = 512  # Rows of history, or half of all, that a model stored without any needs first.
_PROFILE_TURNS = 2, 4  # A cycle's profile is used if it has made so many turns, and the history holds fewer.


def _serves(machine: DensityMachine, grid: Grid, rows: np.ndarray) -> bool:
    """Whether the history `rows` is of one series, and is enough to forecast from."""
    plan, places = machine.plan, grid.places[grid.places >= 0]
    if not (plan.history_rows and len(places)) or plan.pools or len(plan.given) > MOST_GIVEN:
        return False
    empty = np.isnan(rows).all(axis=1)  # As are the rows from before a model of format 1 was opened.
    gathered = len(rows) - empty.argmin()
    if len(places) < machine.rows_seen and empty[0] and gathered < min(_GATHERED, machine.rows_seen / 2):
        return False
    shared = (np.sum(np.diff(np.sort(p)) == 0) > 1 + _MOST_SHARED * len(p) for p in (places, grid.ahead))
    return not any(shared) and grid.ahead.min() >= places.max()


def _profiles(machine: DensityMachine, grid: Grid, n: int, size: int) -> list[Profile]:
    c, found = machine.state.clock, []
    for cycle in np.flatnonzero(c.phases):
        if cycle < c.timed:
            turns = grid.times / c.length[cycle]
        else:
            turns = (machine.rows_seen - n + np.arange(size) - c.origin[cycle - c.timed]) / c.period[
                cycle - c.timed
            ]
        held = turns[n - 1] - turns[0]
        if (
            len(turns) == size
            and 0 < held < _PROFILE_TURNS[1]
            and held * machine.rows_seen / n >= _PROFILE_TURNS[0]
        ):
            turn, phase = np.divmod((turns * c.phases[cycle] + clock.ROUNDING) // 1, c.phases[cycle])
            season = Season(int(c.phases[cycle]), phase.astype(int), (turn - turn[0]).astype(int))
            found.append(
                Profile(season, c.profile[:, c.start[cycle] :][:, : season.length], clock.PROFILE_RATE)
            )
    return found


def _table(
    machine: DensityMachine, grid: Grid, rows: np.ndarray, future: np.ndarray, ahead: np.ndarray
) -> Table:
    plan, used = machine.plan, grid.places >= 0
    n, size = grid.places.max() + 1, ahead.max() + 1
    lines = np.full((size, len(plan.kept)), np.nan)
    lines[grid.places[used]] = rows[used]
    for k, slot in enumerate(plan.kept):
        if plan.slots[slot].role == INDICATOR:  # It had no slot before its value first came.
            lines[: np.argmin(np.r_[np.isnan(lines[:n, k]), False]), k] = 0
    # A place that is skipped takes the inputs of the next one that is asked for.
    order = np.argsort(ahead, kind="stable")
    lines[n:] = future[order[np.searchsorted(ahead[order], np.arange(n, size))]][:, plan.kept]
    modelled = np.isin(plan.kept, plan.modelled)
    times = np.r_[grid.times, grid.times[-1:]][:size]
    profiles = _profiles(machine, grid, n, size)
    return Table(lines[:n, modelled], lines[:, ~modelled], times, grid.cycles, plan.settings.period, profiles)


def forecast(
    machine: DensityMachine, grid: Grid, future: np.ndarray, count: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """`count` paths [paths, steps, columns], and the forecasters' weights [steps, columns, forecasters]."""
    rows, columns, bounds = machine.past()[1], len(machine.plan.modelled), machine.bounds()
    weights, outlooks = np.zeros((len(future), columns, len(FORECASTERS))), {}
    weights[..., NETWORK] = 1
    if _serves(machine, grid, rows):
        n = grid.places.max() + 1
        ahead = np.maximum(grid.ahead, n)
        table, steps = _table(machine, grid, rows, future, ahead), ahead - ahead.max() - 1
        for j in np.flatnonzero(~np.isnan(table.values).all(axis=0)).tolist():
            low, high = bounds[j]
            outlooks[j] = outlook(table, j, Column(low, high, machine.state.totals.regular[j] > 0))
            weights[:, j] = outlooks[j].marginals.weights[steps]
    if len(outlooks) < columns or not columns:
        drawn = machine.simulate(future, count, seed % 2**31 * 2**32)
    else:
        drawn = np.empty((count, len(future), columns))
    if outlooks:
        rng, chosen = np.random.default_rng([machine.settings.seed, machine.rows_seen, seed]), list(outlooks)
        drawn[..., chosen] = paths.draw(list(outlooks.values()), steps, count, rng).clip(*bounds[chosen].T)
    return drawn, weights
