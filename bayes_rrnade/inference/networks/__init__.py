"""Streaming inference for networks: one linearised natural-gradient step a batch, as in a Kalman filter.

A network's fit never converges, and predicts no better for trying. `likelihood` runs the model at many
weights, `beliefs` holds the Gaussians, `step` moves them, `layered` has their memories, and `network`
takes a batch through all that.
"""

from .. import svi  # noqa: F401  Its `StreamingSVI` imports this package, so it must come first.
