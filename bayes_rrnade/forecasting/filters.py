"""A bank of discounted filters for level, trend and seasons. Each gain is one minus a power prior's ρ."""

from typing import NamedTuple

import numpy as np

from ..kernels.runtime.jit import entry

# The lines of a bank's table. Each has an entry for every filter.
LEVEL_GAIN, PASSING_GAIN, DECAY, TREND_GAIN, DAMPING, TREND_SHARE, SHORT_GAIN, LONG_GAIN, REACH = range(9)
# The lines of its state. The two seasons' phases follow.
LEVEL, TREND, PASSING, SIZE, PHASES = range(5)
_SIZE_GAIN = 0.1  # Of the mean absolute error, against which an error is cut.
_TREND_DOUBT = 1.0  # The trend starts as if so many steps had shown none.


class Ahead(NamedTuple):
    """What each filter multiplies its trend and its passing part by, at some steps: [steps, filters]."""

    trend: np.ndarray
    passing: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, steps: np.ndarray) -> "Ahead":
        phi, h = table[DAMPING], steps[:, None]
        return cls(table[TREND_SHARE] * phi * (1 - phi**h) / (1 - phi), table[DECAY] ** h)


@entry(
    "void(float64[::1], float64[:, ::1], int64, int64, int64[::1], int64[::1], float64[:, ::1], float64[:, ::1],"
    " float64[:, ::1], float64[:, ::1], boolean, float64[:, ::1], float64[:, ::1], float64[:, ::1], float64[::1])"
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
    blending: bool,
    state: np.ndarray,
    by_filter: np.ndarray,
    tried: np.ndarray,
    errors: np.ndarray,
) -> None:
    """Filter `y` [n] from a `state` of zeros, and forecast `steps` ahead from each of the `origins`.

        ŷ[t+h] = level + share·(φ + … + φʰ)·trend + decayʰ·passing + short[t+h] + long[t+h]

    Each part moves by its gain times the error. The level's and the seasons' error is cut at `REACH` mean
    errors. A first pass adds each filter's weighted absolute errors to `by_filter` [steps, filters]. A pass
    that is `blending` reads weights there, and writes the blend's forecasts to `tried` [origins, steps] and
    its one-step `errors` [n].
    """
    level, slope, rest, size = state[LEVEL], state[TREND], state[PASSING], state[SIZE]
    filters, seen, o = table.shape[1], 0, 0
    for t in range(len(y)):
        first, second = state[PHASES + t % short], state[PHASES + short + t % long]
        known = not np.isnan(y[t])
        seen += known
        least, least_trend = 1 / max(seen, 1), 1 / (seen - 1 + _TREND_DOUBT) if seen > 1 else 0.0
        value, blend = y[t], 0.0
        for f in range(filters):
            expected = level[f] + trend[0, f] * slope[f]
            rest[f] *= table[DECAY, f]
            error = value - expected - rest[f] - first[f] - second[f] if known else 0.0
            reach = table[REACH, f] * size[f] if seen > 5 and size[f] > 0 else np.inf
            cut = min(max(error, -reach), reach)
            size[f] += max(_SIZE_GAIN, least_trend) * (abs(cut) - size[f]) if known and seen > 1 else 0.0
            gain = max(table[LEVEL_GAIN, f], least)
            moved = expected + gain * cut - level[f]
            level[f] += moved
            slope[f] += max(table[TREND_GAIN, f], least_trend) * (moved - slope[f]) if known else 0.0
            rest[f] += (1 - gain) * table[PASSING_GAIN, f] * error
            left = (1 - gain) * (1 - table[PASSING_GAIN, f]) * cut
            first[f] += table[SHORT_GAIN, f] * left
            second[f] += table[LONG_GAIN, f] * left
            blend += by_filter[0, f] * error
        if blending:
            errors[t] = blend if known and seen > 1 else np.nan
        if o < len(origins) and origins[o] == t:
            for s in range(len(steps)):
                at = t + steps[s]
                first, second = state[PHASES + at % short], state[PHASES + short + at % long]
                a, b, line, actual, counted, blend = trend[s], passing[s], by_filter[s], truth[o, s], weight[o, s], 0.0
                if blending:
                    for f in range(filters):
                        blend += line[f] * (level[f] + a[f] * slope[f] + b[f] * rest[f] + first[f] + second[f])
                    tried[o, s] = blend
                elif counted > 0:
                    for f in range(filters):
                        guess = level[f] + a[f] * slope[f] + b[f] * rest[f] + first[f] + second[f]
                        line[f] += counted * abs(guess - actual)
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
