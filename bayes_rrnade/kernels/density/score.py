"""Scoring a row against its predictive distribution."""

import math

import numpy as np

from ...models.layout import SIDE, WITHIN_ROW
from ..features import totals
from ..features.scaling import REACH
from ..monitor import alerts, extremes, incidents
from ..runtime.jit import kernel
from ..runtime.numerics import clamp
from ..runtime.simd import pack, unpack
from . import counts, trail
from .predictive import PARTS, squash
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

_VALUE, _KEPT, _LAST, _CUT = range(4)  # The points that are whitened together, a lane each.


@kernel
def _note_recent(s: Density, j: int, value: float) -> None:
    """Keep the value and its conditional in the ring `Density.recent`, for predictive checks."""
    t, row = s.work.trail, s.context.when[WHEN_ROW]
    line, m = s.recent[int(row) % RECENT, j], s.context.predictive.mixture.shape[2]
    line[RECENT_ROW], line[RECENT_VALUE] = row + 1, value  # From 1, so that 0 marks an unused line.
    line[RECENT_LOCATION], line[RECENT_SCALE] = t.status[trail.LOCATION], t.status[trail.SCALE]
    line[RECENT_PLAIN] = s.context.predictive.plain[j]
    for c in range(m):
        for part in range(PARTS):
            line[RECENT_MIXTURE + part * m + c] = t.parts[part, c]


@kernel
def _score_column(s: Density, j: int, value: float, learning: bool) -> float:
    """Move the trail past a value, and return log p(value | earlier columns), or 0 if it is missing.

    Leaves in the scratch space what learning needs, and the surprise -log₁₀(2·min(F, 1 - F)) at the cdf F.
    """
    p, example, work, t = s.context.predictive, s.context.example, s.work, s.work.trail
    location, scale = trail.locate(p, t, j)
    kept = location if math.isnan(value) else trail.within_reach(p, t, j, value)
    points = trail.standardise(t, pack(value, kept, p.last[j], s.counts.cut[j]))
    squashed = squash(points)
    trail.condition(p, t, j, unpack(squashed)[_LAST])
    for k in range(WITHIN_ROW if s.network.per_column else 0):
        example.side[-1, j, SIDE - WITHIN_ROW + k] = t.within[k]
    work.kept[j], work.scale[j], example.floor[-1, j] = kept, scale, p.floor[j] / scale
    if math.isnan(value):
        work.surprise[j], example.z[-1, j], example.seen[-1, j] = np.nan, 0.0, 0.0
        trail.skip(p, t, j)
        return 0.0
    whitened, slopes = trail.whiten(p, t, j, points, squashed)
    e, z, jacobian = unpack(points), unpack(whitened), unpack(slopes)
    if learning and counts.has_zeros(s.counts, j, s.extent.low[s.modelled[j]]):
        below, _, height, _ = trail.tails(p, t, j, e[_CUT], z[_CUT], jacobian[_CUT])
        counts.move_cut(s.counts, j, value == 0, below, height / scale)
    term, tail, work.surprise[j], work.plain[j] = trail.assess(
        p, t, j, e[_VALUE], z[_VALUE], jacobian[_VALUE]
    )
    work.tail[j], bounded = 0.0 if value == s.lowest[j] == 0 else tail, clamp(z[_KEPT], REACH)
    example.z[-1, j], example.seen[-1, j] = bounded * p.warm[j], p.warm[j]
    trail.feedback(t, e[_KEPT], bounded, work.plain[j], s.repeats, work.feedback[j])
    if learning and p.warm[j]:
        _note_recent(s, j, value)
    trail.observe(p, t, j, kept, bounded)
    news = value - p.last[j] * totals.is_total(s.totals, j)
    extremes.describe(work.watched[j], news, s.context.usual[j], value - location)
    return term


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
    """Walk along the row `x`: log p(x) = Σⱼ log p(xⱼ | earlier columns), over those observed.

    Fills the example's targets, and the row's line of output `out` [COLUMNS + PER_COLUMN·columns].
    """
    work, density, observed = s.work, 0.0, 0
    trail.start(work.trail)
    for j in range(len(s.modelled)):
        density += _score_column(s, j, x[s.modelled[j]], learning)
        observed += not math.isnan(x[s.modelled[j]])
    out[LOG_DENSITY], out[OBSERVED] = density if observed else np.nan, observed
    out[ROW_SCORE] = _anomaly_score(s, observed) if observed else np.nan
    out[INCIDENT_SCORE] = s.incidents.status[incidents.SCORE]  # Until `learn` has watched this row.
    for j in range(len(s.modelled)):
        out[COLUMNS + PER_COLUMN * j + SURPRISE] = work.surprise[j]
