"""Anomalies: a row's score, and the alarm when that is rarer than the budget allows."""

import math
from typing import NamedTuple

import numpy as np

from ..kernels.density.scored import ScoredRows
from ..kernels.runtime.jit import kernel
from ..kernels.runtime.records import Vector
from . import extremes
from .events import ANOMALY, Events, announce
from .extremes import Extremes

WARM_UP = 100  # Rows before the first alarm. Until then, surprise says more of the model than of the data.
# What an alarm adds to the threshold, in decades. More holds the budget sooner, and hides more that follows.
_CAUTION = 0.1
# The further out in the tails, the less the model knows: more for each decade of the budget past 10⁻³.
_CAUTION_PER_DECADE, _TRUSTED_DECADES = 0.4, 3
_NAMED_WITHIN = 3  # An alarm names the columns within this factor of the worst surprise. More names more.
_RESCALE_DECADES, _RESCALE_ABOVE, _RESCALE_BY = 100, 1e100, 1e-100  # Keep a series far from overflow.


class Alarms(NamedTuple):
    budget: float  # False alarms a row.
    cool_down: int  # Rows of silence after an alarm.
    raised: Vector  # [1] What past alarms add to the threshold.
    quiet_until: Vector  # [1] The row at which the cool-down ends.


def new_alarms(budget: float, cool_down: int) -> Alarms:
    return Alarms(budget, cool_down, np.zeros(1), np.zeros(1))


@kernel
def _combine(surprises: float, observed: int) -> float:
    """Fisher's method: -log₁₀ P(the surprises of n = `observed` independent columns sum to this or more).

    A surprise is -log₁₀ of a uniform p-value, so x = ln 10·Σ surprise is Gamma(n, 1), whose upper tail is

        P = exp(-x)·Σₖ xᵏ/k!        k = 0, ..., n - 1
    """
    x = surprises * math.log(10)
    series, scaled_by = 1.0, 0.0
    for k in range(observed - 1, 0, -1):  # Σₖ xᵏ/k! by Horner's rule, rescaled before it overflows.
        series = math.exp(-scaled_by) + series * x / k if scaled_by else 1 + series * x / k
        if series > _RESCALE_ABOVE:
            series, scaled_by = series * _RESCALE_BY, scaled_by + _RESCALE_DECADES * math.log(10)
    return max(x - scaled_by - math.log(series), 0.0) / math.log(10)


@kernel
def score(x: Extremes, r: ScoredRows, i: int) -> float:
    """The columns' one-step surprises by Fisher's method, pooled with their records.

    Where there are inputs, a record may be just what they call for, and does not count. Nor does one
    that a gap has left time for. One that counts raises its column's surprise.
    """
    surprise, surprises, observed, least, rates, means = r.surprise[i], 0.0, 0, 1.0, 0.0, 0.0
    for j in range(len(surprise)):
        surprises += 0.0 if math.isnan(surprise[j]) else surprise[j]
        observed += not math.isnan(r.values[i, r.modelled[j]])
        if r.warm[i, j] and not (r.after_gap[i, j] or r.on_probation[i, j] or len(r.given)):
            chance, rate, active = extremes.assess(x, j, extremes.inputs_of(r, i, j))
            least, rates, means = min(least, chance), rates + rate, means + active
            surprise[j] = max(surprise[j], -math.log10(chance * active)) if chance < 1 else surprise[j]
    return extremes.pool(_combine(surprises, observed), least, rates, means)


@kernel
def check(a: Alarms, events: Events, row: int, score: float, surprises: np.ndarray) -> None:
    """Alarm if `score` passes -log₁₀(budget), naming the columns with the highest `surprises` [columns].

    Each alarm raises the threshold, and each quiet row lowers it again by `budget` times as much. So alarms
    keep to the budget in the long run, even where the model's tails are too thin.
    """
    if row < WARM_UP or row < a.quiet_until[0]:
        return
    depth = -math.log10(a.budget)
    caution = _CAUTION + _CAUTION_PER_DECADE * max(depth - _TRUSTED_DECADES, 0.0)
    if score <= depth + a.raised[0]:
        a.raised[0] = max(a.raised[0] - caution * a.budget, 0.0)
        return
    a.raised[0], a.quiet_until[0] = a.raised[0] + caution, row + 1 + a.cool_down
    worst = whole = 0.0
    for surprise in surprises:
        if not math.isnan(surprise):
            worst, whole = max(worst, surprise), whole + surprise
    for j in range(len(surprises)):
        if _NAMED_WITHIN * surprises[j] >= worst:
            announce(events, row, ANOMALY, j, (surprises[j] / whole, float(row), score))
