"""The ELBO of a Gaussian q over fixed draws, and all that one evaluation says of where its optimum lies.

    F(q) = mean f(θ, z) + mean log p̂(θ) + c·entropy(q),        θ = m + T⁻¹ε,  z = m' + (θ - m)·A + T'⁻¹ε'

θ (n,) are the global values, and z the local ones, which follow θ by the shear A. p̂ is the Gaussian prior,
and f all that has no closed form. The draws' gradients give f's expected curvature H by Stein's lemma. F is
stationary where q's precision is (p̂'s + H)/c, which is the point's `target`. The temperature c is 1, except
in the search for a first fit. Every array's first axis is the member.
"""

from typing import NamedTuple

import numpy as np

from ..gaussians import Bordered, Matrix, Normal, chosen
from ..gaussians.dense import first, regression
from ..gaussians.stacks import applied
from .covariance import curvature
from .problem import Locals, Problem

_HUGE = 1e150  # A gradient whose square would overflow.


class Guess(NamedTuple):
    """q"""

    globals: Normal
    locals: Locals | None = None

    def points(self, moves: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """(K, S, n + L), from the moves of θ (K, S, n) and standard noise for the locals (1, S, L)."""
        theta = self.globals.mean[:, None] + moves
        if self.locals is None:
            return theta
        mean, precision, shear = self.locals
        followed = mean[:, None] + moves[..., self.globals.precision.core] @ shear
        return np.concatenate([theta, followed + precision.root.colour(noise)], axis=2)


class Objective(NamedTuple):
    f: Problem
    prior: Normal  # p̂


class Point(NamedTuple):
    guess: Guess
    value: np.ndarray  # F; -inf where anything is not finite, and the other fields then mean nothing.
    gradient: np.ndarray  # Of F in the means, (K, n + L).
    target: Guess  # The precisions and the shear that the curvature calls for, with the means as they are.
    gap: np.ndarray  # How far those are from the guess's, in nats.
    curvature: Matrix  # The batch's share of H, with the locals following.
    prior_curvature: Matrix | None  # The share of the priors in f, less that of their stand-ins,
    prior_slope: np.ndarray  # and their slope likewise.
    used: np.ndarray  # Whether the batch depends on each global value.
    best_row: np.ndarray


@np.errstate(all="ignore")
def evaluate(objective: Objective, guess: Guess) -> Point:
    (f, prior), (mean, precision) = objective, guess.globals
    size, draws, (centre, displaced) = mean.shape[1], f.draws, f.displaced
    moves = precision.root.colour(draws.noise[None, :, :size])
    points = guess.points(moves, draws.noise[None, :, size:])
    value, data, priors, best_row = f.differentiate(points)
    finite = np.isfinite(value) & (np.abs(data).max(axis=(1, 2)) < _HUGE)
    if priors is not None:
        finite &= np.abs(priors).max(axis=(1, 2)) < _HUGE
    if not finite.all():
        data = np.where(finite[:, None, None], data, 0)
        priors = None if priors is None else np.where(finite[:, None, None], priors, 0)
    away = points[..., :size] - prior.mean[:, None]
    value = value - np.einsum("ksi,ksi->k", away, prior.precision.times(away)) / (2 * away.shape[1])
    value -= f.temperature * precision.root.log_det / 2

    probes = [draws.odd(moves, block) for block in range(len(precision.blocks))]

    def curvature_of(slopes: np.ndarray) -> Matrix:
        return curvature([(each, -draws.odd(slopes, block)) for block, each in enumerate(probes)], precision)

    gradient, local, gap = data.mean(axis=1), None, np.zeros(len(mean))
    if guess.locals is None:
        own = curvature_of(data)
    else:
        value -= f.temperature * (f.entropy * np.log(guess.locals.precision.root.scales)).sum(axis=1)
        followed = data[..., :size].copy()
        followed[..., precision.core] += data[..., size:] @ guess.locals.shear.mT
        local, relief, gap = _local_targets(f, guess.locals, probes[0][..., precision.core], data[..., size:])
        own = curvature_of(followed).plus_core(-relief)
    target, others, prior_slope = prior.precision + own, None, np.zeros_like(mean)
    if priors is not None:
        value += ((points[..., :size] - centre) ** 2).mean(axis=1) @ displaced / 2
        others = curvature_of(priors).plus(-displaced)
        prior_slope = displaced * (mean - centre) + priors.mean(axis=1)
        target = target + others
    least = f.prior.precision  # No diagonal is let fall under it.
    if isinstance(precision, Bordered):
        restraint = target.restraint(precision, least)
        own, target = own + restraint, target + restraint
    gradient[:, :size] += prior.slope(mean) + prior_slope
    finite &= np.isfinite(value) & target.is_finite() & np.isfinite(gap)
    target = chosen(finite, target * (1 / f.temperature), precision).as_precision(precision, least)
    targets = Guess(Normal(mean, target), chosen(finite, local, guess.locals))
    gap = gap + guess.globals.divergence(targets.globals)
    used = np.asarray(data[..., :size].any(axis=1))
    return Point(
        guess,
        np.where(finite, value, -np.inf),
        gradient,
        targets,
        gap,
        own,
        others,
        prior_slope,
        used,
        best_row,
    )


def _local_targets(
    f: Problem, local: Locals, core_moves: np.ndarray, slopes: np.ndarray
) -> tuple[Locals, np.ndarray, np.ndarray]:
    """The locals' target, the curvature that its new shear takes off the core, and the gap in nats."""
    draws, unit = f.draws, (f.temperature * f.entropy) ** -0.5
    moves = local.precision.root.colour(draws.odd(draws.noise[None, :, -slopes.shape[2] :], -1))
    own = curvature([(moves, -draws.odd(slopes, -1))], local.precision)
    precision = own.scaled(unit).as_precision(local.precision)
    gap = Normal(local.mean, local.precision).divergence(Normal(local.mean, precision))
    if not core_moves.shape[2]:
        return local._replace(precision=precision), np.zeros(1), gap
    pull = regression(core_moves, draws.odd(slopes, 0))
    change = precision.root.solve(pull * unit[:, None]) * unit[:, None]
    gap += (precision.root.whiten(core_moves @ change) ** 2).sum(axis=2).mean(axis=1) / 2
    relief = change @ pull.mT
    return Locals(local.mean, precision, local.shear + change), (relief + relief.mT) / 2, gap


def newton(f: Problem, target: Guess, slope: np.ndarray, held: np.ndarray) -> np.ndarray:
    """The step in the means (K, n + L) that the `target` gives for a gradient, with some `held`."""
    (mean, precision), local = target
    size, slope = mean.shape[1], slope / f.temperature
    of_globals, of_locals = slope[:, :size], slope[:, size:]
    if local is not None:
        of_globals[:, precision.core] += applied(of_locals, local.shear.mT)
    root = precision.root_in(first(held, size)) if len(held) else precision.root
    whitened = root.whiten_slope(of_globals)
    whitened[:, held] = 0
    step = root.colour(whitened)
    if local is None:
        return step
    unit = f.entropy**-0.5
    followed = applied(step[:, precision.core], local.shear)
    return np.hstack([step, followed + local.precision.root.solve(of_locals * unit) * unit])
