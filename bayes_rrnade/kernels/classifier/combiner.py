"""The log-linear layer that combines the experts: P(c) ∝ exp(θ·φ_c), with one θ for all classes.

φ [classes, features] is what the experts say of each class, and θ [features] has a Gaussian posterior. A new
class needs no new weights. The prior of θ, from `experts`, trusts each expert a little.
"""

import math
from typing import NamedTuple

import numpy as np

from ..forgetting import new_forgetting
from ..runtime.jit import kernel
from ..runtime.numerics import fill, normalise
from ..runtime.records import Vector
from ..runtime.simd import zeros
from . import gaussian
from .gaussian import Gaussian, add, dot, new_gaussian

SHARED = 0  # The one row of ``theta.mean``, which serves all classes.

_PRIOR_PRECISION = 5.0  # A standard deviation of 0.45: the features are log odds, so θ is of order 1 or less.
# Memories of about so many blocks. Tuned: they trade following the best expert against noise in θ.
_GAMMAS = (40.0, 150.0, 600.0)
_SMALL_ERROR = 0.05  # Labels missed by less are pooled. More would save steps, and make them coarser.
_LEAST_CURVATURE = 0.1  # Per unit of error: a confident mistake must not throw the weights far.
_CERTAIN = 1e-12  # Where the other classes have less probability than this, it is not divided by.


class Combiner(NamedTuple):
    prior_mean: Vector
    theta: Gaussian  # Less its prior mean.


class Scratch(NamedTuple):
    direction: Vector  # [features]
    error: Vector  # [1]


def new_combiner(prior_mean: np.ndarray, mode: int, rho: float) -> Combiner:
    forgetting = new_forgetting(mode, rho, 1, _GAMMAS)
    return Combiner(prior_mean, new_gaussian(1, len(prior_mean), _PRIOR_PRECISION, forgetting, _SMALL_ERROR))


def new_scratch(features: int) -> Scratch:
    return Scratch(zeros(features), zeros(1))


@kernel
def predict(m: Combiner, features: np.ndarray, proba: np.ndarray) -> None:
    """proba [classes] = softmax(φ·E[θ])."""
    for c in range(len(proba)):
        proba[c] = dot(m.prior_mean, features[c]) + dot(m.theta.mean[SHARED], features[c])
    normalise(proba)


@kernel
def _against_the_rest(features: np.ndarray, proba: np.ndarray, label: int, u: np.ndarray) -> float:
    """u = φ_label - E[φ | not label], the gradient of the log odds of `label`. Returns P(not label)."""
    rest = 0.0
    for c in range(len(proba)):
        rest += proba[c] * (c != label)
    fill(u, 0.0)
    if rest > _CERTAIN:
        add(u, 1.0, features[label])
        for c in range(len(proba)):
            if c != label:
                add(u, -proba[c] / rest, features[c])
    return rest


@kernel
def learn(m: Combiner, features: np.ndarray, label: int, proba: np.ndarray, work: Scratch) -> None:
    """One Kalman step on the log odds of `label`. Follows `predict`.

    With p its probability, the error is 1 - p and the curvature p(1 - p), along `_against_the_rest`.
    """
    weight = gaussian.admit(m.theta, max(1 - proba[label], 0.0))
    if weight:
        missed = _against_the_rest(features, proba, label, work.direction)
        work.error[0] = weight * missed
        curvature = weight * missed * max(1 - missed, _LEAST_CURVATURE)
        gaussian.observe(m.theta, work.direction, work.error, curvature)


@kernel
def information(
    m: Combiner, features: np.ndarray, proba: np.ndarray, top: int, more: float, work: Scratch
) -> float:
    """The mutual information of the label and the weights, ½ log(1 + p(1-p)·v).

    p is that of `top`, the likeliest class, and v the variance of its log odds: θ's part, plus `more`.
    """
    rest = _against_the_rest(features, proba, top, work.direction)
    return 0.5 * math.log1p(rest * (1 - rest) * (gaussian.variance(m.theta, work.direction) + more))
