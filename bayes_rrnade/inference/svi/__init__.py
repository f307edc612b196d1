"""Streaming variational inference for any Pyro model with continuous latent variables.

`handler` runs a model at given values, `survey` finds its sites, `density` differentiates it at many
draws at once, `elbo` maximises the bound, `fit` joins these for one batch, and `streaming` adds time.
"""

from .fit import fit_batch
from .streaming import StreamingSVI

__all__ = ["StreamingSVI", "fit_batch"]
