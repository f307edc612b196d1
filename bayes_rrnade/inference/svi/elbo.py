"""The ELBO of a Gaussian q over fixed draws, and all that one evaluation says of where its optimum lies.

    F(q) = mean f(θ, z) + mean log p̂(θ) + c·entropy(q),        θ = m + T⁻¹ε,  z = m' + ε'/√s

θ (n,) are the global values, correlated, and z the local ones, independent. p̂ is the Gaussian prior, and f
all that has no closed form. The draws' gradients give f's expected curvature H by Stein's lemma. F is
stationary where q's precision is (p̂'s + H)/c, which is the point's `target`. The temperature c is 1, except
in the search for a first fit.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..gaussians import Matrix, Normal
from .covariance import curvature
from .draws import odd_part
from .sites import Gaussian

# A local value's step widens it by at most the root of the first, or of the second if f curves upwards.
_MOST_WIDENING, _BLIND_WIDENING = 64.0, 4.0


class Guess(NamedTuple):
    """q"""

    globals: Normal
    locals: Gaussian


class Gradients(NamedTuple):
    """Of f at S draws."""

    value: float  # Its mean.
    data: np.ndarray  # (S, n + locals) Of the batch and its locals' priors.
    priors: np.ndarray | None  # (S, n) Of the global sites' priors that are not Gaussian.


class Objective(NamedTuple):
    f: Callable[[np.ndarray], Gradients]  # At points (S, n + locals).
    draws: np.ndarray  # ε and ε', balanced.
    prior: Normal  # p̂
    displaced: Gaussian  # The part of p̂ that stands in for the priors in f, and is taken out again.
    entropy: np.ndarray  # The weight of each local value's.
    least: np.ndarray  # The precision (n,) under which a diagonal is not let fall.
    temperature: float = 1.0
    frozen: bool = False  # Whether the global values stay as they are.


class Point(NamedTuple):
    guess: Guess
    value: float  # F; -inf where anything is not finite, and the other fields then mean nothing.
    gradient: np.ndarray  # Of F in the means, (n + locals,).
    target: Guess  # The precisions that the curvature calls for, with the means as they are.
    curvature: Matrix  # The batch's share of H.
    prior_curvature: Matrix | None  # The share of the priors in f,
    prior_slope: np.ndarray  # and their slope less the displaced part's.
    used: np.ndarray  # Whether the batch depends on each global value.


def evaluate(objective: Objective, guess: Guess) -> Point:
    try:
        with np.errstate(all="ignore"):
            point = _evaluate(objective, guess)
    except np.linalg.LinAlgError:  # A step too far.
        point = None
    return point or Point(guess, -np.inf, np.empty(0), guess, None, None, np.empty(0), np.empty(0))


def _evaluate(objective: Objective, guess: Guess) -> Point | None:
    (mean, precision), local = guess
    size, count, prior, displaced = len(mean), len(local.mean), objective.prior, objective.displaced
    moves = precision.root.colour(objective.draws[:, :size])
    local_moves = objective.draws[:, size:] / np.sqrt(local.precision)
    value, data, priors = objective.f(np.hstack([mean + moves, local.mean + local_moves]))
    if not (np.isfinite(value) and np.isfinite(data).all() and (priors is None or np.isfinite(priors).all())):
        return None
    probes, gap = odd_part(moves, count), mean - prior.mean
    value -= (
        gap @ prior.precision.times(gap) + (probes * prior.precision.times(probes)).sum() / len(probes)
    ) / 2
    value += displaced.precision @ ((mean - displaced.mean) ** 2 + (probes**2).mean(axis=0)) / 2
    value -= (
        objective.temperature * (precision.root.log_det + objective.entropy @ np.log(local.precision)) / 2
    )

    gradient, prior_slope = data.mean(axis=0), displaced.precision * (mean - displaced.mean)
    own = others = None
    target = precision
    if objective.frozen:
        gradient[:size] = 0
    else:
        own = curvature(probes, -odd_part(data[:, :size], count), precision)
        target = prior.precision + own
        if priors is not None:
            others = curvature(probes, -odd_part(priors, count), precision)
            target, prior_slope = (
                (target + others).plus(-displaced.precision),
                prior_slope + priors.mean(axis=0),
            )
        gradient[:size] += prior.slope(mean) + prior_slope
        target = (target * (1 / objective.temperature)).as_precision(precision, objective.least)

    ratio = -(data[:, size:] * local_moves).mean(axis=0) / (objective.temperature * objective.entropy)
    ratio = np.where(ratio > 0, np.maximum(ratio, 1 / _MOST_WIDENING), 1 / _BLIND_WIDENING)
    if not (np.isfinite(value) and target.is_finite() and np.isfinite(ratio).all()):
        return None
    target.root  # noqa: B018 Rounding may have left it singular.
    targets = Guess(Normal(mean, target), Gaussian(local.mean, ratio * local.precision))
    used = np.count_nonzero(data[:, :size], axis=0) > 0
    return Point(guess, value, gradient, targets, own, others, prior_slope, used)
