"""Fitting one batch under a Gaussian prior on the global sites. Nothing here knows of time."""

from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from ...errors import InputError
from .density import Density
from .draws import balanced_draws
from .elbo import Objective, Point, evaluate, maximise
from .handler import Program, isolated, validation
from .sites import Gaussian, Sites
from .survey import Survey, prior_draws, survey

PARTICLES, LOOPED_PARTICLES = 32, 8


class Correction(NamedTuple):
    """Global sites whose own prior stays in the objective, and the Gaussian that it displaces there."""

    sites: Collection[str]
    stand_in: Gaussian  # flat, with precision 0 at the other sites


class Fit(NamedTuple):
    """The batch's part in the posterior is the Gaussian factor exp(shift·θ - curvature·θ²/2)."""

    posterior: Gaussian  # of the globals, flat
    locals: Gaussian
    shift: np.ndarray
    curvature: np.ndarray
    converged: bool


class Problem:
    """One batch, ready to be fitted under any prior with the same draws. Use it inside `isolated`."""

    def __init__(
        self, program: Program, found: Survey, rng: np.random.Generator, particles: int = PARTICLES
    ) -> None:
        self.density, self.rng = Density(program, found), rng
        self.size = sum(self.density.layout.sizes[: len(found.globals)])
        self.locals = _local_start(found)
        self.draws = balanced_draws(rng, particles, self.size, len(self.locals.mean))
        self.evaluations = 0

    def fit(
        self,
        prior: Gaussian,
        start: Gaussian,
        steps: int,
        weight: float = 1.0,
        correction: Correction | None = None,
        frozen: bool = False,
    ) -> Fit:
        """Maximise the ELBO with the batch counted `weight` times; over the locals alone if `frozen`."""
        count, zeros = self.size, np.zeros(len(self.locals.mean))
        is_global = np.arange(count + len(zeros)) < count
        widest = np.full(len(is_global), np.inf)
        if correction is None:
            widest[:count] = -np.log(prior.precision) / 2  # a batch takes no precision away
        objective = Objective(
            lambda points: self._differentiate(points, weight, 1.0, correction),
            self.draws,
            Gaussian(np.append(prior.mean, zeros), np.append(prior.precision, zeros)),
            np.where(is_global, 1.0, weight),
            widest,
            ~(is_global & frozen),
        )
        mean, precision = map(np.append, start, self.locals)
        first = self._first_point(objective, np.stack([mean, -np.log(precision) / 2]))
        point, converged = maximise(objective._replace(draws=self.draws), first, steps - 1)
        self.locals = Gaussian(point.x[0, count:], np.exp(-2 * point.x[1, count:]))
        return self._result(point, prior, weight, correction, converged)

    def _first_point(self, objective: Objective, x: np.ndarray) -> Point:
        """Find out whether the model can be vectorised, and narrow the start until its density is finite."""
        for narrowing in (0, 2, 4, 8):
            try:
                point = evaluate(objective._replace(draws=self.draws), x - [[0], [narrowing]])
            except Exception:
                if not self.density.vectorised:
                    raise
                self.density.vectorised = False
                count = min(len(self.draws), LOOPED_PARTICLES)
                self.draws = balanced_draws(self.rng, count, self.size, len(self.locals.mean))
                return self._first_point(objective, x)
            if np.isfinite(point.value):
                return point
        raise InputError("the model's log density or its gradient is not finite on this batch")

    def _differentiate(
        self, points: np.ndarray, data: float, prior: float, correction: Correction | None
    ) -> tuple[float, np.ndarray]:
        """The mean and the gradients of data·log p(batch, locals | θ) + prior·log(p_0(θ) / stand-in)."""
        self.evaluations += 1
        leaves = torch.from_numpy(points).requires_grad_()
        try:
            terms = self.density.terms(leaves, correction.sites if correction else ()).sum(0)
        except torch.linalg.LinAlgError:  # a step too far
            return -np.inf, np.zeros_like(points)
        total = data * terms[0] + prior * terms[1]
        value, gradients = total.item(), torch.autograd.grad(total, leaves)[0].numpy().copy()
        if correction:
            gap = points[:, : self.size] - correction.stand_in.mean
            value += prior * (correction.stand_in.precision * gap**2).sum() / 2
            gradients[:, : self.size] += prior * correction.stand_in.precision * gap
        return value / len(points), gradients

    def _result(
        self, point: Point, prior: Gaussian, weight: float, correction: Correction | None, converged: bool
    ) -> Fit:
        """Read the batch's slope and curvature off the optimum, where all slopes add up to zero."""
        count = self.size
        mean, scale = point.x[0, :count], np.exp(point.x[1, :count])
        slope = prior.precision * (mean - prior.mean) * point.used[:count]
        curvature = point.curvature[:count]
        if correction:
            points = point.x[0] + np.exp(point.x[1]) * self.draws
            data, rest = (self._differentiate(points, a, 1 - a, correction)[1][:, :count] for a in (1, 0))
            slope = (slope - rest.mean(axis=0)) * data.any(axis=0)
            curvature = -weight * (data * self.draws[:, :count]).mean(axis=0) / scale
        slope, curvature = slope / weight, curvature / weight
        # Where the likelihood curves upwards, a flat factor with a slope would promise endless gains.
        curvature = np.maximum(curvature, np.minimum(slope**2, -curvature))
        precision = scale**-2 if correction else prior.precision + weight * curvature
        if not all(np.isfinite(values).all() for values in (mean, precision, slope, curvature)):
            raise InputError("the fit to this batch is not finite")
        return Fit(Gaussian(mean, precision), self.locals, slope + curvature * mean, curvature, converged)


def _local_start(found: Survey) -> Gaussian:
    """Locals start near their priors' centres, and narrow."""
    sites = {name: found.sites[name] for name in found.locals}
    layout = Sites({name: tuple(site["free"].shape) for name, site in sites.items()})
    with validation(False):
        spread = layout.join({name: prior_draws(site, 8).std(0).numpy() for name, site in sites.items()})
    mean = layout.join({name: site["free"].detach().numpy() for name, site in sites.items()})
    return Gaussian(mean, np.clip(spread / 2, 1e-6, 0.5) ** -2)


def check_globals(found: Survey, expected: Collection[str]) -> None:
    for name in sorted(set(found.globals) ^ set(expected)):
        change = "is new" if name in found.globals else "is missing"
        raise InputError(f"global site {name!r} {change}: every batch must have the same global sites")


def fit_batch(
    model: Callable[..., Any],
    batch: tuple[Any, ...],
    prior: Mapping[str, tuple[np.ndarray, np.ndarray]],
    seed: int,
    *,
    steps: int = 10,
    particles: int = PARTICLES,
    plate: str | None = None,
) -> dict[str, Gaussian]:
    """The mean-field posterior of the global sites after `model(*batch)`, with no forgetting.

    `prior` maps every global site to a mean and a precision in unconstrained space, and replaces the
    site's own prior. The result has the same form, and no precision below the prior's. The model is
    run once to be checked, then at most `steps` times with gradients, on `particles` draws at once.
    """
    program, rng = Program.bind(model, batch, {}), np.random.default_rng(seed)
    means = {name: np.asarray(mean, float) for name, (mean, _) in prior.items()}
    with isolated(rng):
        found = survey(program, means, plate)
        check_globals(found, prior)
        layout = Sites({name: means[name].shape for name in found.globals})
        flat = Gaussian(layout.join(means), layout.join({name: pair[1] for name, pair in prior.items()}))
        fitted = Problem(program, found, rng, particles).fit(flat, flat, steps).posterior
    mean, precision = map(layout.split, fitted)
    return {name: Gaussian(mean[name], precision[name]) for name in prior}
