"""Weighing up to eight memories, a lane each: the compiled twin of `inference.forgetting.weighing`."""

from .runtime.jit import inline
from .runtime.simd import Lanes, total


@inline
def bayes(weights: Lanes, likelihood: Lanes) -> Lanes:
    joint = weights * likelihood
    return joint * (1 / total(joint))


@inline
def fixed_share(weights: Lanes, chance: float, prior: Lanes | float) -> Lanes:
    return (1 - chance) * weights + chance * prior
