"""Scoring a row against its predictive distribution. The real row is the chain's first lane."""

import math

import numpy as np

from ...models.layout import SIDE, WITHIN_ROW
from ..features import totals
from ..monitor import alerts, extremes, incidents
from ..runtime.jit import kernel
from ..runtime.simd import LANES, first, splat
from . import counts, predictive
from .predictive import PARTS, SCALE, TINY
from .state import (
    COLUMNS,
    INCIDENT_SCORE,
    LOG_DENSITY,
    OBSERVED,
    PER_COLUMN,
    RECENT,
    RECENT_LOCATION,
    RECENT_MIXTURE,
    RECENT_PLAIN,
    RECENT_ROW,
    RECENT_SCALE,
    RECENT_VALUE,
    ROW_SCORE,
    SURPRISE,
    WHEN_ROW,
    Density,
)


@kernel
def _note_recent(s: Density, j: int, value: float) -> None:
    """Keep the value and its conditional in the ring `Density.recent`, for predictive checks."""
    chain, row = s.work.chain, s.context.when[WHEN_ROW]
    line, m = s.recent[int(row) % RECENT, j], chain.parts.shape[1]
    line[RECENT_ROW], line[RECENT_VALUE] = row + 1, value  # From 1, so that 0 marks an unused line.
    line[RECENT_LOCATION], line[RECENT_SCALE] = chain.location[0], chain.status[SCALE]
    line[RECENT_PLAIN] = s.context.predictive.plain[j]
    for part in range(PARTS):
        for c in range(m):
            line[RECENT_MIXTURE + part * m + c] = chain.parts[part, c, 0]


@kernel
def _score_value(s: Density, j: int, value: float) -> float:
    """Move the chain past an observed value, and return log p(value | earlier columns).

    Leaves in the scratch space what learning needs, and the surprise -log₁₀(2·min(F, 1 - F)) at the cdf F.
    """
    p, example, work, chain = s.context.predictive, s.context.example, s.work, s.work.chain
    term, plain = predictive.log_density(p, chain, j, 0, splat(value))
    below, above, _ = predictive.tails(p, chain, j, 0, splat(value))
    kept, z = predictive.observe(p, chain, j, 0, splat(value))
    tail = min(max(2 * min(first(below), first(above)), TINY), 1.0)
    work.surprise[j], work.tail[j] = -math.log10(tail) + 0.0, 0.0 if value == s.lowest[j] == 0 else tail
    work.kept[j], work.plain[j] = first(kept), first(plain)
    example.z[-1, j], example.seen[-1, j] = first(z) * p.warm[j], p.warm[j]
    e = (work.kept[j] - chain.location[0]) / chain.status[SCALE]
    predictive.feedback(chain, e, first(z), work.plain[j], s.repeats, work.feedback[j])
    news = value - p.last[j] * totals.is_total(s.totals, j)
    extremes.describe(work.watched[j], news, s.context.usual[j], value - chain.location[0])
    return first(term)


@kernel
def _anomaly_score(s: Density, observed: int) -> float:
    """The columns' one-step surprises by Fisher's method, pooled with their records.

    Where there are inputs, a record may be just what they call for, and does not count. Nor does one
    that a gap has left time for.
    """
    surprise, surprises, least, rates, means = s.work.surprise, 0.0, 1.0, 0.0, 0.0
    for j in range(len(surprise)):
        surprises += 0.0 if math.isnan(surprise[j]) else surprise[j]
        comparable = s.context.wandered[j] <= s.context.clean[j] and not s.recovery.probation[j]
        if s.context.example.seen[-1, j] and comparable and not len(s.given):
            chance, rate, active = extremes.assess(s.extremes, j, s.work.watched[j])
            least, rates, means = min(least, chance), rates + rate, means + active
            surprise[j] = max(surprise[j], -math.log10(chance * active)) if chance < 1 else surprise[j]
    return extremes.pool(alerts.combine(surprises, observed), least, rates, means)


@kernel
def score(s: Density, x: np.ndarray, out: np.ndarray, learning: bool) -> None:
    """Walk the chain along the row `x`: log p(x) = Σⱼ log p(xⱼ | earlier columns), over those observed.

    Fills the example's targets, and the row's line of output `out` [COLUMNS + PER_COLUMN·columns].
    """
    p, example, work, chain = s.context.predictive, s.context.example, s.work, s.work.chain
    density, observed = 0.0, 0
    predictive.start(chain, LANES)
    for j in range(len(s.modelled)):
        value = x[s.modelled[j]]
        predictive.condition(p, chain, j, LANES)
        for k in range(WITHIN_ROW if s.network.per_column else 0):
            example.side[-1, j, SIDE - WITHIN_ROW + k] = chain.within[k, 0]
        work.scale[j], example.floor[-1, j] = chain.status[SCALE], p.floor[j] / chain.status[SCALE]
        if math.isnan(value):
            work.kept[j], work.surprise[j] = chain.location[0], np.nan
            example.z[-1, j] = example.seen[-1, j] = 0.0
            predictive.skip(p, chain, j, LANES)
        else:
            if learning and p.warm[j]:
                _note_recent(s, j, value)
            if learning and counts.has_zeros(s.counts, j, s.extent.low[s.modelled[j]]):
                below, _, height = predictive.tails(p, chain, j, 0, splat(s.counts.cut[j]))
                counts.move_cut(s.counts, j, value == 0, first(below), first(height))
            density, observed = density + _score_value(s, j, value), observed + 1
    out[LOG_DENSITY], out[OBSERVED] = density if observed else np.nan, observed
    out[ROW_SCORE] = _anomaly_score(s, observed) if observed else np.nan
    out[INCIDENT_SCORE] = s.incidents.status[incidents.SCORE]  # Until `learn` has watched this row.
    for j in range(len(s.modelled)):
        out[COLUMNS + PER_COLUMN * j + SURPRISE] = work.surprise[j]
