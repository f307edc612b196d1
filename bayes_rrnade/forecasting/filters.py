"""A bank of discounted filters for level and trend. Each gain is one minus a power prior's ρ."""

from typing import NamedTuple

import numpy as np

from ..kernels.runtime import subnormals
from ..kernels.runtime.jit import entry, inline
from ..kernels.runtime.simd import (
    LANES,
    Lanes,
    absolute,
    if_less,
    maximum,
    minimum,
    splat,
    store,
    total,
    zeros,
)
from ..kernels.runtime.singles import SINGLES
from ..kernels.runtime.singles import load_either as load
from .series import filled
from .trials import Opinion, Trials

# The lines of a bank's table. Each has an entry for every filter.
LEVEL_GAIN, PASSING_GAIN, DECAY, TREND_GAIN, DAMPING, TREND_SHARE, REACH = range(7)
# The lines of its state. The level is held less the last value.
_LEVEL, _TREND, _PASSING, _SIZE, _LINES = range(5)
_SIZE_GAIN = 0.1  # Of the mean absolute error, against which an error is cut.
_SETTLED = 5  # Values, before that mean is trusted.
_LEAST_ERROR = 1e-14  # In largest moves. Smaller errors tell no filter from another.


class Ahead(NamedTuple):
    """What each filter multiplies its trend and its passing part by, at some steps: [steps, filters]."""

    trend: np.ndarray
    passing: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, steps: np.ndarray) -> "Ahead":
        rates, which = np.unique(table[[DAMPING, DECAY]], return_inverse=True)  # Filters share a few.
        phi, powers = table[DAMPING], rates ** steps[:, None]
        damped, decayed = (powers.take(line, axis=1) for line in which.reshape(2, -1))
        return cls(table[TREND_SHARE] * phi / (1 - phi) * (1 - damped), decayed)


@inline
def _step(move: float, seen: int, table: np.ndarray, trend: np.ndarray, state: np.ndarray, f: int) -> Lanes:
    """Show the `move` to the `seen`-th value to a line of filters from the f-th on, and return their errors.

    Each part moves by its gain times the error, which for the lasting parts is cut at `REACH` mean errors. No
    gain is below that of a plain mean of all that was seen.
    """
    level, slope, size = load(state, _LEVEL, f), load(state, _TREND, f), load(state, _SIZE, f)
    moved, passing = load(trend, f) * slope, load(table, DECAY, f) * load(state, _PASSING, f)
    error = level
    if not np.isnan(move):
        level -= move
        cut = error = -level - moved - passing
        if seen > _SETTLED:
            reach = if_less(0.0, size, load(table, REACH, f) * size, np.inf)
            cut = minimum(maximum(error, -reach), reach)
        gain, passing_gain = maximum(load(table, LEVEL_GAIN, f), 1 / seen), load(table, PASSING_GAIN, f)
        moved += gain * cut
        passing += (1 - gain) * passing_gain * error
        if seen > 1:
            store(slope + maximum(load(table, TREND_GAIN, f), 1 / seen) * (moved - slope), state, _TREND, f)
            store(size + max(_SIZE_GAIN, 1 / (seen - 1)) * (absolute(cut) - size), state, _SIZE, f)
    store(level + moved, state, _LEVEL, f)
    store(passing, state, _PASSING, f)
    return error


@inline
def _guess(state: np.ndarray, trend: np.ndarray, passing: np.ndarray, f: int) -> Lanes:
    """ŷ[t+h] - y[t] = level + share·(φ + … + φʰ)·trend + decayʰ·passing"""
    guess = load(state, _LEVEL, f) + load(trend, f) * load(state, _TREND, f)
    return guess + load(passing, f) * load(state, _PASSING, f)


def _signature(bank: str, *others: str) -> str:
    tables = ", ".join([f"{bank}[:, ::1]"] * 5)
    return f"void(float64[::1], int64[::1], int64[::1], {tables}, {', '.join(others)})"


@entry(_signature("float32", "float64[:, ::1]", "float64[:, ::1]", "int64[::1]"))
def _add_losses(
    moves: np.ndarray,
    origins: np.ndarray,
    steps: np.ndarray,
    table: np.ndarray,
    trend: np.ndarray,
    passing: np.ndarray,
    state: np.ndarray,
    sums: np.ndarray,
    truth: np.ndarray,
    weight: np.ndarray,
    recent: np.ndarray,
) -> None:
    seen, o, mode = 0, 0, subnormals.flush()
    for t in range(origins[-1] + 1):
        seen += not np.isnan(moves[t])
        move = moves[t]
        for f in range(0, table.shape[1], SINGLES):
            _step(move, seen, table, trend[0], state, f)
        for s in range(len(steps) if origins[o] == t else 0):
            line = sums[s + len(steps) * (o >= recent[s])]
            for f in range(0, table.shape[1], SINGLES):
                error = _guess(state, trend[s], passing[s], f) - truth[o, s]
                store(load(line, f) + weight[o, s] * absolute(error), line, f)
        o += origins[o] == t
    subnormals.restore(mode)


@entry(_signature("float64", "float64[:, ::1]", "float64[::1]"))
def _blend(
    moves: np.ndarray,
    origins: np.ndarray,
    steps: np.ndarray,
    table: np.ndarray,
    trend: np.ndarray,
    passing: np.ndarray,
    state: np.ndarray,
    weights: np.ndarray,
    tried: np.ndarray,
    errors: np.ndarray,
) -> None:
    seen, o = 0, 0
    for t in range(len(moves)):
        seen += not np.isnan(moves[t])
        move, blend = moves[t], splat(0.0)
        for f in range(0, table.shape[1], LANES):
            blend += load(weights, 0, f) * _step(move, seen, table, trend[0], state, f)
        errors[t] = total(blend) if seen > 1 and not np.isnan(move) else np.nan
        if o < len(origins) and origins[o] == t:
            for s in range(len(steps)):
                blend = splat(0.0)
                for f in range(0, table.shape[1], LANES):
                    blend += load(weights, s, f) * _guess(state, trend[s], passing[s], f)
                tried[o, s] = total(blend)
            o += 1


def _moves(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value less the last known one before it, and the last known value at each place."""
    last = filled(y)
    return y - np.append(last[0], last[:-1]), last


def _laid_out(table: np.ndarray, steps: np.ndarray, by_filter: np.ndarray) -> list[np.ndarray]:
    """The table, its `Ahead`, a fresh state and `by_filter`, in that one's type and in whole lines."""
    count, laid = table.shape[1], []
    for part in (table, *Ahead.of(table, steps), np.zeros((_LINES, 1)), by_filter):
        laid.append(zeros(len(part), count + -count % (64 // by_filter.itemsize), dtype=by_filter.dtype.type))
        laid[-1][:, :count] = part
    return laid


def losses(y: np.ndarray, table: np.ndarray, trials: Trials, weight: np.ndarray) -> np.ndarray:
    """The filters' absolute errors on `y`, with the `weight` of each trial, added up as by `Trials.sums`.

    float32 is twice as fast, and enough to choose by, since the filters see moves and not values.
    """
    (moves, last), count = _moves(y), table.shape[1]
    unit, heaviest = np.nanmax(np.abs(moves)) or 1.0, weight.max() or 1.0
    truth = np.nan_to_num(y[trials.targets] - last[trials.origins, None]) / unit
    moves /= unit
    bank = _laid_out(table, trials.steps, np.zeros((2 * len(trials.steps), 1), np.float32))
    _add_losses()(moves, trials.origins, trials.steps, *bank, truth, weight / heaviest, trials.recent)
    sums = bank[-1][:, :count].astype(float).reshape(2, -1, count).transpose(0, 2, 1)
    return (sums + _LEAST_ERROR * len(trials.origins)) * (unit * heaviest)


def blend(
    y: np.ndarray, table: np.ndarray, trials: Trials, weights: np.ndarray
) -> tuple[Opinion, np.ndarray]:
    """The filters' opinion under `weights` [steps, filters], and its one-step errors [n]."""
    (moves, last), tried, errors = _moves(y), np.empty(trials.targets.shape), np.empty(len(y))
    bank, steps = _laid_out(table, trials.steps, weights), np.arange(1, len(trials.spread) + 1)
    _blend()(moves, trials.origins, trials.steps, *bank, tried, errors)
    state = bank[-2][:, : table.shape[1]]
    trend, passing = Ahead.of(table, steps)
    each = state[_LEVEL] + trend * state[_TREND] + passing * state[_PASSING]
    ahead = last[-1] + (each * (trials.spread @ weights)).sum(axis=1)
    return Opinion(tried + last[trials.origins, None], ahead), errors


def responses(table: np.ndarray, n: int, horizon: int) -> np.ndarray:
    """ψ [horizon, filters]: how much of an error is still there 0, 1, 2 … steps later."""
    steps = np.arange(horizon)
    ahead, gain = Ahead.of(table, steps), np.maximum(table[LEVEL_GAIN], 1 / n)
    psi = gain * (1 + np.maximum(table[TREND_GAIN], 1 / n) * ahead.trend)
    psi += (1 - gain) * table[PASSING_GAIN] * ahead.passing
    psi[0] = 1
    return psi
