"""Maximising a mean-field Gaussian ELBO over fixed draws ε (S, n), with no learning rate.

    F(m, σ) = mean f(m + σ·ε) - Σ ŝ·((m - m̂)² + σ²) / 2 + Σ c·log σ

f is the log density that has no closed form, N(m̂, 1/ŝ) the prior (ŝ = 0 for locals), c the weight of
the entropy. The gradients G (S, n) of f give its curvature too, by Stein's lemma: h = -mean(G·ε) / σ.
F is stationary in σ where c/σ² = ŝ + h, so a step goes straight there, and it moves the mean by its
natural gradient. L-BFGS corrects both for correlations, and backtracking keeps F rising.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .sites import Gaussian

MEMORY = 12  # pairs kept by L-BFGS
Pairs = list[tuple[np.ndarray, np.ndarray]]


class Objective(NamedTuple):
    f: Callable[[np.ndarray], tuple[float, np.ndarray]]  # points (S, n) -> mean of f, gradients (S, n)
    draws: np.ndarray
    prior: Gaussian
    entropy: np.ndarray  # c, (n,)
    widest: np.ndarray  # an upper bound on log σ, (n,)
    free: np.ndarray  # which coordinates may move, (n,)


class Point(NamedTuple):
    x: np.ndarray  # m and log σ, (2, n)
    value: float  # F
    gradient: np.ndarray  # of F, (2, n)
    pull: np.ndarray  # the gradient, with that of log σ rescaled to point at its fixed point
    metric: np.ndarray  # the inverse Fisher information there, (2, n)
    curvature: np.ndarray  # h, (n,)
    used: np.ndarray  # whether f depends on the coordinate, (n,)


def maximise(objective: Objective, start: Point, steps: int) -> tuple[Point, bool]:
    """The best point after at most `steps` more evaluations, and whether it is the optimum."""
    point, pairs = start, Pairs()
    tolerance = (1e-3 + 1e-5 * objective.free.sum()) * objective.entropy.min()
    while True:
        direction = _direction(point, pairs)
        if pairs and np.vdot(direction, point.gradient) <= 0:
            direction, pairs = _direction(point, []), []
        if np.vdot(direction, point.gradient) < 2 * tolerance:
            return point._replace(x=point.x + direction), True  # too small a step to need checking
        better, steps = _search(objective, point, direction, steps)
        if better is None and (steps == 0 or not pairs):
            return point, steps > 0
        pairs = [] if better is None else _remember(pairs, point, better)
        point = better or point


def evaluate(objective: Objective, x: np.ndarray) -> Point:
    """F and all that a step needs. The value is -inf where anything is not finite."""
    (centre, precision), c = objective.prior, objective.entropy
    x = np.stack([x[0], np.minimum(x[1], objective.widest)])
    with np.errstate(all="ignore"):
        mean, scale = x[0], np.exp(x[1])
        value, gradients = objective.f(mean + scale * objective.draws)
        value += c @ x[1] - precision @ ((mean - centre) ** 2 + scale**2) / 2
        curvature = -(gradients * objective.draws).mean(axis=0) / scale
        ratio = scale**2 * (precision + curvature) / c  # 1 at the optimum
        widen = np.minimum(
            -np.log(np.where(ratio > 0, np.maximum(ratio, 1 / 64), 0.25)) / 2, objective.widest - x[1]
        )
        slope = gradients.mean(axis=0) - precision * (mean - centre)
        gradient = np.stack([slope, c * (1 - ratio) * (widen != 0)]) * objective.free
        pull = np.stack([slope, 2 * c * widen]) * objective.free
        metric = np.stack([np.exp(2 * (x[1] + widen)), np.full(len(c), 0.5)]) / c
    finite = np.isfinite(value) and np.isfinite(gradient).all() and np.isfinite(metric).all()
    return Point(
        x, value if finite else -np.inf, gradient, pull, metric, curvature, np.asarray(gradients.any(axis=0))
    )


def _direction(point: Point, pairs: Pairs) -> np.ndarray:
    """The two-loop recursion of L-BFGS, around the natural gradient."""
    direction, metric, alphas = point.pull.copy(), point.metric.copy(), []
    for move, change in reversed(pairs):
        alphas.append(np.vdot(move, direction) / np.vdot(move, change))
        direction -= alphas[-1] * change
    if pairs:
        move, change = pairs[-1]
        metric[0] *= np.clip(np.vdot(move, change) / np.vdot(change, metric * change), 0.01, 1)
    direction *= metric
    for (move, change), alpha in zip(pairs, reversed(alphas), strict=True):
        direction += (alpha - np.vdot(change, direction) / np.vdot(move, change)) * move
    return direction


def _search(
    objective: Objective, point: Point, direction: np.ndarray, steps: int
) -> tuple[Point | None, int]:
    """Backtrack along a parabola until F rises: the new point, if any, and the evaluations left."""
    slope, length = np.vdot(direction, point.gradient), 1.0
    while steps > 0 and length * slope > 1e-4 * objective.entropy.min():
        trial, steps = evaluate(objective, point.x + length * direction), steps - 1
        gain = trial.value - point.value
        if gain > 0:
            return trial, steps
        length *= np.clip(slope * length / (2 * (slope * length - gain)), 0.1, 0.5)
    return None, steps


def _remember(pairs: Pairs, old: Point, new: Point) -> Pairs:
    """Keep a step and its change of gradient, unless the scales moved too far for a quadratic model."""
    move, change = new.x - old.x, old.pull - new.pull
    if np.mean(move[1] ** 2) > 0.25:
        return []
    return [*pairs[1 - MEMORY :], (move, change)] if np.vdot(move, change) > 0 else pairs
