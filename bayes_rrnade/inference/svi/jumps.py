"""Elements that have moved on their own, such as one group's level among many.

Both tests read g and h (n,): the batch's slope and curvature in each element, with the belief's own
uncertainty integrated out. While nothing moves, g has mean 0 and variance h, afresh in each batch.
"""

from typing import NamedTuple

import numpy as np

from ..gaussians import Matrix, Normal
from .problem import Prior

_CHANCE = 1e-3  # A batch, that some element of a site jumps. At 1e-2, noise would reset one now and then.
_MOST = 8  # In a batch. If more have moved, their site's ρ says so.
_MEMORIES = np.array([[0.7], [0.9], [0.97]])  # Of the runs, a batch: a smaller move takes longer to show.
RUNS = 2 * len(_MEMORIES)  # Their rows.
_CLIP = 3.5  # Standard deviations. No batch counts for more in a run, so one outlier does not make one.
_SUSPECT = 6.0  # z² of a run. Beyond it, an element has no say in what its site's others forget.


class Batch(NamedTuple):
    slope: np.ndarray  # At the belief's mean.
    curvature: Matrix
    used: np.ndarray  # Whether it depends on each element.
    temperature: np.ndarray  # By how much its evidence for each is divided.


def find(
    belief: Normal, prior: Prior, batch: Batch, site: np.ndarray, runs: np.ndarray
) -> tuple[Normal, np.ndarray, np.ndarray]:
    """The belief with them reset, which they are (n,), and the `runs` after this batch.

    The likeliest is taken first, so that it explains the batch before any other is blamed. If element i may
    move with its prior's variance v, the evidence rises by (g²v/(1 + hv) - log(1 + hv))/2. A site of one
    element competes too, but is left to its own ρ.
    """
    sizes = np.bincount(site)[site]
    jumped, trial, chance = np.zeros(len(site), bool), belief, np.log(_CHANCE / sizes)
    for _ in range(_MOST):
        after = trial.precision + batch.curvature
        slope = batch.slope - batch.curvature.times(trial.mean - belief.mean)
        g = trial.precision.times(after.root.solve(slope))[0] / batch.temperature
        h = np.maximum(trial.precision.diagonal() - trial.precision.sandwich(after), 0)[0] / batch.temperature
        gains = (g**2 / (prior.precision + h) - np.log1p(h / prior.precision)) / 2
        odds = np.where(batch.used & ~jumped, gains + chance, -np.inf)
        element = int(np.argmax(odds))
        if not odds[element] > 0:
            break
        jumped[element], trial = True, trial.reset(prior, element)
    runs = _extended(runs, g, h, batch.used) * ~jumped
    if jumped.any():
        jumped &= ~_rather_whole(gains, jumped, batch.used, site)
    odds = np.where(batch.used & (sizes > 1), _alone(runs, site) / 2 + chance, -np.inf)
    if odds.max() > 0:
        jumped[np.argmax(odds)] = True
    jumped &= sizes > 1
    for index in np.flatnonzero(jumped):
        belief = belief.reset(prior, int(index))
    return belief, jumped, runs * ~jumped


def suspects(runs: np.ndarray, site: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Each site's element that seems to be moving alone, if it has one, and others in the batch (n,)."""
    squares, worst = _alone(runs, site) * used, np.zeros(site[-1] + 1)
    np.maximum.at(worst, site, squares)
    return (squares > _SUSPECT) & (squares == worst[site]) & (np.bincount(site, used)[site] > 1)


def _rather_whole(gains: np.ndarray, jumped: np.ndarray, used: np.ndarray, site: np.ndarray) -> np.ndarray:
    """Where a move of the whole site is likelier than that of the one element found (n,). Its ρ then decides.

    A few rows cannot tell a new intercept from a new line. `gains` are in evidence, were an element free too.
    """
    others = used & ~jumped
    odds = np.bincount(site, np.where(others, gains, 0)) + np.log1p(np.bincount(site, others))
    return ((np.bincount(site, jumped) == 1) & (odds > 0))[site]


def _extended(runs: np.ndarray, g: np.ndarray, h: np.ndarray, used: np.ndarray) -> np.ndarray:
    """Fading sums of g, one row for each memory, above their variances. An absent element's stand still."""
    (sums, variances), most = runs.reshape(2, -1, len(g)), _CLIP * np.sqrt(h)
    longer = np.concatenate([_MEMORIES * sums + g.clip(-most, most), _MEMORIES**2 * variances + h])
    return np.where(used, longer, runs)


def _alone(runs: np.ndarray, site: np.ndarray) -> np.ndarray:
    """Each element's largest z², over the mean z² of its site's others. If all drift, their ρ says so."""
    sums, variances = runs.reshape(2, -1, len(site))
    squares, seen = sums**2 / np.maximum(variances, 1e-300), variances[0] > 0
    others = np.array([np.bincount(site, row)[site] for row in squares]) - squares
    return (squares / np.maximum(others / np.maximum(np.bincount(site, seen)[site] - 1, 1), 1)).max(axis=0)
