"""Scoring a row against its predictive distribution."""

import math

import numpy as np

from ...models.layout import SIDE, WITHIN_ROW
from ..features import totals
from ..features.scaling import REACH
from ..runtime.jit import kernel
from ..runtime.numerics import clamp
from ..runtime.simd import pack, unpack
from . import counts, trail
from .predictive import PARTS, squash
from .state import (
    LOG_DENSITY,
    OBSERVED,
    RECENT,
    RECENT_LOCATION,
    RECENT_PLAIN,
    RECENT_ROW,
    RECENT_SCALE,
    RECENT_VALUE,
    WHEN_ROW,
    Density,
)

_VALUE, _KEPT, _LAST, _CUT = range(4)  # The points that are whitened together, a lane each.


@kernel
def _note_recent(s: Density, j: int, value: float) -> None:
    """Keep the value and its conditional in the ring `Density.recent`, for predictive checks."""
    t, row = s.work.trail, s.context.when[WHEN_ROW]
    at, m = int(row) % RECENT, s.context.predictive.mixture.shape[2]
    line, mixture = s.recent[at, j], s.recent_mixture[at, j]
    line[RECENT_ROW], line[RECENT_VALUE] = row + 1, value  # From 1, so that 0 marks an unused line.
    line[RECENT_LOCATION], line[RECENT_SCALE] = t.status[trail.LOCATION], t.status[trail.SCALE]
    line[RECENT_PLAIN] = s.context.predictive.plain[j]
    for c in range(m):
        for part in range(PARTS):
            mixture[part * m + c] = t.parts[part, c]


@kernel
def _score_column(s: Density, j: int, value: float, i: int, learning: bool) -> float:
    """Move the trail past a value, and return log p(value | earlier columns), or 0 if it is missing.

    Leaves in the scratch space what learning needs, and in `scored` the surprise -log₁₀(2·min(F, 1 - F)).
    """
    p, example, work, t, r = s.context.predictive, s.context.example, s.work, s.work.trail, s.scored
    location, scale = trail.locate(p, t, j)
    kept = location if math.isnan(value) else trail.within_reach(p, t, j, value)
    points = trail.standardise(t, pack(value, kept, p.last[j], s.counts.cut[j]))
    squashed = squash(points)
    trail.condition(p, t, j, unpack(squashed)[_LAST])
    for k in range(WITHIN_ROW if s.network.per_column else 0):
        example.side[-1, j, SIDE - WITHIN_ROW + k] = t.within[k]
    work.kept[j], work.scale[j], example.floor[-1, j] = kept, scale, p.floor[j] / scale
    r.expected[i, j], r.scale[i, j] = location, scale
    if math.isnan(value):
        r.surprise[i, j], example.z[-1, j], example.seen[-1, j] = np.nan, 0.0, 0.0
        trail.skip(p, t, j)
        return 0.0
    whitened, slopes = trail.whiten(p, t, j, points, squashed)
    e, z, jacobian = unpack(points), unpack(whitened), unpack(slopes)
    if learning and counts.has_zeros(s.counts, j, s.extent.low[s.modelled[j]]):
        below, _, height, _ = trail.tails(p, t, j, e[_CUT], z[_CUT], jacobian[_CUT])
        counts.move_cut(s.counts, j, value == 0, below, height / scale)
    term, tail, r.surprise[i, j], work.plain[j] = trail.assess(
        p, t, j, e[_VALUE], z[_VALUE], jacobian[_VALUE]
    )
    work.tail[j], bounded = 0.0 if value == s.lowest[j] == 0 else tail, clamp(z[_KEPT], REACH)
    example.z[-1, j], example.seen[-1, j] = bounded * p.warm[j], p.warm[j]
    trail.feedback(t, e[_KEPT], bounded, work.plain[j], s.repeats, work.feedback[j])
    if learning and p.warm[j]:
        _note_recent(s, j, value)
    trail.observe(p, t, j, kept, bounded)
    return term


@kernel
def score(s: Density, x: np.ndarray, out: np.ndarray, i: int, learning: bool) -> None:
    """Walk along the row `x`: log p(x) = Σⱼ log p(xⱼ | earlier columns), over those observed.

    Fills the example's targets, the row's line of output `out`, and line i of `scored`.
    """
    context, r, density, observed = s.context, s.scored, 0.0, 0
    trail.start(s.work.trail)
    for j, slot in enumerate(s.modelled):
        density += _score_column(s, j, x[slot], i, learning)
        observed += not math.isnan(x[slot])
        r.news[i, j] = x[slot] - context.predictive.last[j] * totals.is_total(s.totals, j)
        r.usual[i, j], r.warm[i, j] = context.usual[j], context.example.seen[-1, j] > 0
        r.after_gap[i, j] = context.wandered[j] > context.clean[j]
        r.on_probation[i, j] = s.recovery.probation[j] > 0
    out[LOG_DENSITY], out[OBSERVED] = density if observed else np.nan, observed
