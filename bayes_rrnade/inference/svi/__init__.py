"""Streaming variational inference for any Pyro model with continuous latent variables.

`handler` runs a model at given values, `survey` finds its sites, `density` differentiates it at many
draws at once, `elbo` and `ascent` maximise the bound, and `fit` joins these for one batch. `belief` forgets
and learns for every member, `upkeep` keeps old rows current, and `learner` takes a batch through all that.
"""

from .fit import fit_batch
from .streaming import StreamingSVI

__all__ = ["StreamingSVI", "fit_batch"]
