"""Elements that have jumped on their own, such as one group's level among many."""

import numpy as np

from ..gaussians import Matrix, Normal
from .fit import Prior

_CHANCE = 1e-3  # A batch, that some element of a site jumps. At 1e-2, noise would reset one now and then.
_MOST = 8  # In a batch. If more have moved, their site's ρ says so.


def find(
    belief: Normal, prior: Prior, slope: np.ndarray, curvature: Matrix, site_sizes: np.ndarray
) -> tuple[Normal, np.ndarray]:
    """The belief with them reset, and which they are (n,). The batch has this slope at the belief's mean.

    The likeliest is taken first, so that it explains the batch before any other is blamed. If element i may
    move with its prior's variance v, the evidence rises by (g²v/(1 + hv) - log(1 + hv))/2, where g and h are the
    batch's slope and curvature with the belief's own uncertainty integrated out. A site of one element competes
    too, but is left to its own ρ.
    """
    jumped, trial = np.zeros(len(slope), bool), belief
    for _ in range(_MOST):
        after = trial.precision + curvature
        g = trial.precision.times(after.root.solve(slope - curvature.times(trial.mean - belief.mean)))
        h = np.maximum(trial.precision.diagonal() - trial.precision.sandwich(after), 0)
        odds = (g**2 / (prior.precision + h) - np.log1p(h / prior.precision)) / 2 + np.log(
            _CHANCE / site_sizes
        )
        element = int(np.argmax(np.where(jumped, -np.inf, odds)))
        if jumped[element] or not odds[element] > 0:
            break
        jumped[element], trial = True, trial.reset(prior, element)
    jumped &= site_sizes > 1
    for index in np.flatnonzero(jumped):
        belief = belief.reset(prior, int(index))
    return belief, jumped
