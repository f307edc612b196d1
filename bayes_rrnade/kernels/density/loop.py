"""The row loop of the density model and the regressor."""

import math

import numpy as np

from ..forgetting import BLOCK
from ..network import columns, updates
from ..network.layers import unroll
from ..runtime import stages, subnormals
from ..runtime.jit import entry, kernel
from ..runtime.numerics import FOR_FISHER, FOR_PATHS, FOR_STEPS, clamp, copy, key, probit, uniform
from ..runtime.records import view
from ..runtime.simd import LANES, first, splat
from ..runtime.stages import PATH, ROW
from . import averaging, counts, marginals, predictive
from .describe import describe_before_learning, describe_row
from .learn import advance, learn, refresh
from .predict import collect, prepare, run_network
from .predictive import SCALE
from .score import score
from .state import (
    COLUMNS,
    ERROR,
    LOWER,
    LOWER_LIMIT,
    MEDIAN,
    PER_COLUMN,
    PIT,
    UPPER,
    UPPER_LIMIT,
    WHEN_ROW,
    Density,
)

_LEVELS = ((MEDIAN, 0.5), (LOWER, 0.05), (UPPER, 0.95))  # The median and a 90% interval.
_FINE = 30.0  # At a larger scale, the cdf's steps at whole numbers are too small to matter.
_WILDEST = 10.0  # Scales. A wilder draw takes a path where the network has never been, and it blows up.


@kernel
def _bounded(s: Density, j: int, value: float) -> float:
    """The value within column j's fence, whole if the column is, and within its bounds.

    `DensityMachine.outcomes` tells Python the same.
    """
    value = min(max(value, s.context.fence[j, LOWER_LIMIT]), s.context.fence[j, UPPER_LIMIT])
    value = counts.rounded(s.counts, j, value)
    low = s.limits[j, LOWER_LIMIT]
    if math.isnan(low):
        low = 0.0 if s.lowest[j] == 0 and s.scaler.warmed[s.modelled[j]] else -np.inf
    return min(max(value, low), s.limits[j, UPPER_LIMIT])


@kernel
def _whole_pit(s: Density, j: int, draws: int, value: float) -> float:
    """A random point of the step that the cdf takes at a whole value, uniform if that is calibrated."""
    p, chain, below = s.context.predictive, s.work.chain, 0.0
    if _bounded(s, j, -np.inf) < value:
        below, _ = marginals.quick_cdf(p, chain, j, draws, counts.upper_edge(s.counts, j, value - 1))
    above, _ = marginals.quick_cdf(p, chain, j, draws, counts.upper_edge(s.counts, j, value))
    return below + (above - below) * uniform(key(key(s.seed, FOR_STEPS), s.counters[ROW]), j)


@kernel
def _intervals(s: Density, x: np.ndarray, out: np.ndarray) -> None:
    """Write to `out` each column's median and 90% interval, its marginal cdf at the value (the PIT), and
    the median's absolute error, unless that was predicted from nothing.
    """
    p, chain = s.context.predictive, s.work.chain
    for j in range(len(s.modelled)):
        draws, line = marginals.reach_column(p, chain, j), out[COLUMNS + PER_COLUMN * j :]
        for place, level in _LEVELS:
            line[place] = _bounded(s, j, marginals.quantile(p, chain, j, draws, level))
        # Where a mixture is nearly a few points, the search for a quantile may stop a little short.
        line[LOWER], line[UPPER] = min(line[LOWER], line[MEDIAN]), max(line[UPPER], line[MEDIAN])
        value = x[s.modelled[j]]
        line[ERROR] = abs(value - line[MEDIAN]) if s.scaler.warmed[s.modelled[j]] else np.nan
        if math.isnan(value):
            line[PIT] = np.nan
        elif counts.is_whole(s.counts, j) and p.scale[j] < _FINE and value == np.floor(value):
            line[PIT] = _whole_pit(s, j, draws, value)
        else:
            line[PIT], _ = marginals.quick_cdf(p, chain, j, draws, value)


@kernel
def _simulate(s: Density, x: np.ndarray) -> None:
    """Replace the modelled values of `x` by a draw from the predictive, one column after another."""
    p, chain = s.context.predictive, s.work.chain
    random = key(key(key(s.seed, FOR_PATHS), s.counters[ROW]), s.counters[PATH])
    predictive.start(chain, LANES)
    for j in range(len(s.modelled)):
        predictive.condition(p, chain, j, LANES)
        drawn = predictive.draw(
            p, chain, j, 0, splat(uniform(random, 2 * j)), splat(probit(uniform(random, 2 * j + 1)))
        )
        move = clamp(first(drawn) - chain.location[0], _WILDEST * chain.status[SCALE])
        x[s.modelled[j]] = _bounded(s, j, chain.location[0] + move)
        predictive.observe(p, chain, j, 0, splat(x[s.modelled[j]]))


@kernel
def _report_rho(s: Density, report: np.ndarray) -> None:
    """Fill `report` [parts, 3] with ρ's mean and interval: each regression, then the network's groups."""
    for j in range(len(s.linear.report)):
        copy(s.linear.report[j], report[j])
    for group in range(len(s.forgetting.report)):
        copy(s.forgetting.report[group], report[len(s.linear.report) + group])


@entry("void(int64, int64, float64[:, ::1], float64[:, ::1], float64[:, :, ::1])")
def play(address: int, todo: int, rows: np.ndarray, out: np.ndarray, rho: np.ndarray) -> None:
    """Take `rows` [n, slots + 1] through the `stages` in `todo`.

    `address` is that of a pinned `Density`. A row is its slots, then its time, and gets a line of `out`
    and of `scored`. `rho` [blocks, parts, 3] gets an entry for each block that ends.
    """
    s, mode = view(Density, address), subnormals.flush()
    averaged = len(s.rivals.addresses) > 0
    if todo & stages.REFRESH:
        refresh(s)
    for i in range(len(rows)):
        x, replay = rows[i], todo & stages.REPLAY
        if todo & stages.PREPARE:
            prepare(s, x, x[-1])
        if todo & stages.NETWORK:
            run_network(s)
            if averaged:
                averaging.run_rivals(s)
        if todo & stages.PREDICT:
            collect(s)
            if averaged:
                averaging.average(s)
        if todo & stages.INTERVALS:
            _intervals(s, x, out[i])
        if todo & stages.SIMULATE:
            _simulate(s, x)
        if todo & stages.ADVANCE:
            advance(s, x, i)
            if averaged:
                averaging.advance_rivals(s, s.counters[ROW] % BLOCK == 0)
            if s.counters[ROW] % BLOCK == 0:
                _report_rho(s, rho[min(i // BLOCK, len(rho) - 1)])
                replay = 1
        if todo & stages.SCORE:
            score(s, x, out[i], i, todo & stages.LEARN != 0)
        if todo & stages.LEARN:
            describe_before_learning(s, x, i)
            learn(s, x, i)
            if averaged:
                averaging.weigh(s)
        if todo & stages.TRAIN:
            if replay:
                unroll(s.network, s.context.example)
            random = key(key(s.seed, FOR_FISHER), int(s.context.when[WHEN_ROW]))
            if columns.serves(s.network, s.context.example):
                columns.learn(s.network, s.context.example, random)
            else:
                updates.learn(s.network, s.context.example, False, random)
            if averaged:
                averaging.train_rivals(s, replay != 0, random)
        if todo & stages.APPLY:
            updates.apply_gradient(s.network)
        describe_row(s, x, i)
    subnormals.restore(mode)
