"""What a classifier adds to its ArviZ export."""

import numpy as np

from ..inference.arviz_export import as_draws
from ..kernels.classifier.experts import NAMES
from .classifier import ClassMachine, experts_of
from .posterior import Groups


def class_groups(machine: ClassMachine, draws: int, rng: np.random.Generator) -> Groups:
    """Draws of the combiner's weights, for the experts in use."""
    state = machine.state
    if not state.combined:
        return {}
    prior_mean, theta = state.experts.combiner
    used = np.char.startswith(np.array(NAMES)[:, None], experts_of(machine.settings)).any(axis=1)
    sample = rng.multivariate_normal(prior_mean + theta.mean[0], theta.covariance, draws, method="cholesky")
    opinions = ("opinion",), np.array(NAMES)[used]
    return {"posterior": {"opinion": opinions, "expert_weight": as_draws(sample[:, used], ["opinion"])}}
