"""A bank of discounted filters for level, trend and seasons. Each gain is one minus a power prior's ρ."""

from typing import NamedTuple

import numpy as np

from ..kernels.runtime.jit import entry, inline
from ..kernels.runtime.simd import LANES, Lanes, absolute, if_less, maximum, minimum, put, splat, take, total

# The lines of a bank's table. Each has an entry for every filter.
LEVEL_GAIN, PASSING_GAIN, DECAY, TREND_GAIN, DAMPING, TREND_SHARE, SHORT_GAIN, LONG_GAIN, REACH = range(9)
# The lines of its state. The two seasons' phases follow.
LEVEL, TREND, PASSING, SIZE, PHASES = range(5)
_SIZE_GAIN = 0.1  # Of the mean absolute error, against which an error is cut.
_SETTLED = 5  # Values, before that mean is trusted.


class Ahead(NamedTuple):
    """What each filter multiplies its trend and its passing part by, at some steps: [steps, filters]."""

    trend: np.ndarray
    passing: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, steps: np.ndarray) -> "Ahead":
        phi, h = table[DAMPING], steps[:, None]
        return cls(table[TREND_SHARE] * phi * (1 - phi**h) / (1 - phi), table[DECAY] ** h)


@inline
def _step(
    value: float,
    seen: int,
    table: np.ndarray,
    trend: np.ndarray,
    state: np.ndarray,
    phases: tuple[int, int],
    f: int,
) -> Lanes:
    """Show the `seen`-th value to eight filters from the f-th on, and return their errors.

    Each part moves by its gain times the error, which for the lasting parts is cut at `REACH` mean errors. No
    gain is below that of a plain mean of all that was seen.
    """
    short, long = state[phases[0]], state[phases[1]]
    level, slope, size = take(state[LEVEL], f), take(state[TREND], f), take(state[SIZE], f)
    moved, passing = take(trend, f) * slope, take(table[DECAY], f) * take(state[PASSING], f)
    error = splat(0.0)
    if not np.isnan(value):
        cut = error = value - level - moved - passing - take(short, f) - take(long, f)
        if seen > _SETTLED:
            reach = if_less(0.0, size, take(table[REACH], f) * size, np.inf)
            cut = minimum(maximum(error, -reach), reach)
        gain, passing_gain = maximum(take(table[LEVEL_GAIN], f), 1 / seen), take(table[PASSING_GAIN], f)
        moved += gain * cut
        passing += (1 - gain) * passing_gain * error
        left = (1 - gain) * (1 - passing_gain) * cut
        put(take(short, f) + take(table[SHORT_GAIN], f) * left, short, f)
        put(take(long, f) + take(table[LONG_GAIN], f) * left, long, f)
        if seen > 1:
            put(slope + maximum(take(table[TREND_GAIN], f), 1 / seen) * (moved - slope), state[TREND], f)
            put(size + max(_SIZE_GAIN, 1 / (seen - 1)) * (absolute(cut) - size), state[SIZE], f)
    put(level + moved, state[LEVEL], f)
    put(passing, state[PASSING], f)
    return error


_LINE, _TABLE, _PLACES = "float64[::1]", "float64[:, ::1]", "int64[::1]"


@entry(
    f"void({_LINE}, {_TABLE}, int64, int64, {_PLACES}, {_PLACES}, {_TABLE}, {_TABLE}, {_TABLE}, {_TABLE},"
    f" int64, boolean, {_TABLE}, {_TABLE}, {_TABLE}, {_LINE})"
)
def run(
    y: np.ndarray,
    table: np.ndarray,
    short: int,
    long: int,
    origins: np.ndarray,
    steps: np.ndarray,
    trend: np.ndarray,
    passing: np.ndarray,
    truth: np.ndarray,
    weight: np.ndarray,
    recent: int,
    blending: bool,
    state: np.ndarray,
    by_filter: np.ndarray,
    tried: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Filter `y` [n] from a `state` of zeros, and forecast `steps` ahead from each of the `origins`.

        ŷ[t+h] = level + share·(φ + … + φʰ)·trend + decayʰ·passing + short[t+h] + long[t+h]

    A first pass adds each filter's weighted absolute errors to `by_filter` [2·steps, filters]: to its second
    half from the origin `recent` on. A pass that is `blending` reads weights there, and writes the blend's
    forecasts to `tried` [origins, steps] and its one-step `errors` [n].
    """
    filters, seen, o = table.shape[1], 0, 0
    for t in range(len(y)):
        seen += not np.isnan(y[t])
        phases, blend = (PHASES + t % short, PHASES + short + t % long), splat(0.0)
        for f in range(0, filters, LANES):
            blend += take(by_filter[0], f) * _step(y[t], seen, table, trend[0], state, phases, f)
        errors[t] = total(blend) if seen > 1 and not np.isnan(y[t]) else np.nan
        if o == len(origins) or origins[o] != t:
            continue
        for s in range(len(steps)):
            at, line, blend = (
                t + steps[s],
                by_filter[s + len(steps) * (o >= recent and not blending)],
                splat(0.0),
            )
            first, second = state[PHASES + at % short], state[PHASES + short + at % long]
            for f in range(0, filters, LANES):
                guess = take(state[LEVEL], f) + take(trend[s], f) * take(state[TREND], f)
                guess += take(passing[s], f) * take(state[PASSING], f) + take(first, f) + take(second, f)
                if blending:
                    blend += take(line, f) * guess
                else:
                    put(take(line, f) + weight[o, s] * absolute(guess - truth[o, s]), line, f)
            tried[o, s] = total(blend)
        o += 1


def forecast(table: np.ndarray, state: np.ndarray, short: int, long: int, n: int, horizon: int) -> np.ndarray:
    """[horizon, filters], from the `state` after `n` places."""
    steps = np.arange(1, horizon + 1)
    ahead, at = Ahead.of(table, steps), n - 1 + steps
    seasons = state[PHASES + at % short] + state[PHASES + short + at % long]
    return state[LEVEL] + ahead.trend * state[TREND] + ahead.passing * state[PASSING] + seasons


def responses(table: np.ndarray, short: int, long: int, n: int, horizon: int) -> np.ndarray:
    """ψ [horizon, filters]: how much of an error is still there 0, 1, 2 … steps later."""
    steps = np.arange(horizon)
    ahead, gain = Ahead.of(table, steps), np.maximum(table[LEVEL_GAIN], 1 / n)
    psi = gain * (1 + np.maximum(table[TREND_GAIN], 1 / n) * ahead.trend)
    psi += (1 - gain) * table[PASSING_GAIN] * ahead.passing
    left = (1 - gain) * (1 - table[PASSING_GAIN])
    psi[::short] += left * table[SHORT_GAIN]
    psi[::long] += left * table[LONG_GAIN]
    psi[0] = 1
    return psi
