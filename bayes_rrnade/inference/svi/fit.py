"""Fitting batches under a Gaussian prior on the global sites. Nothing here knows of time."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ...errors import InputError
from ..gaussians import Matrix, Normal, replaced, taken
from . import covariance
from .ascent import maximise
from .density import Density
from .elbo import Guess, Objective, Point, evaluate, newton
from .handler import Program, isolated
from .problem import Prior, Problem
from .response import local_response
from .sites import Gaussian, Sites
from .survey import check_globals, survey

_FIRST_STEPS = 3  # Of coupled locals alone. Two find them exactly, if they are Gaussian.


class Fit(NamedTuple):
    """The batch's part in the posterior is the factor exp(slope·x - xᵀ·curvature·x/2), x = θ - the mean."""

    guess: Guess
    slope: np.ndarray
    curvature: Matrix
    # The same two of the true priors over their stand-ins; the curvature is None if there are none.
    prior_slope: np.ndarray
    prior_curvature: Matrix | None
    value: np.ndarray  # The ELBO, less a constant; -inf for a member whose density is nowhere finite.
    converged: np.ndarray
    best_row: np.ndarray

    @property
    def posterior(self) -> Normal:
        return self.guess.globals


def fit(
    problem: Problem,
    prior: Normal,
    start: Guess,
    steps: int | np.ndarray,
    shared: np.ndarray | None = None,
    slack: float | np.ndarray = 0.0,
) -> Fit:
    """Maximise the ELBO under p̂ = `prior`, in at most `steps` evaluations for each member.

    The curvature of the `shared` global values allows for how the locals' spread follows them. A step that
    promises fewer nats than a member's `slack` is its last.
    """
    objective, left = Objective(problem, prior), np.full(problem.members, steps - 1)
    if start.locals is None and problem.locals:
        start = start._replace(locals=problem.first_locals())
        if problem.coupled and not len(problem.held):  # Or θ would run off to explain what they have yet to.
            start = start._replace(
                locals=fit(problem.holding(np.arange(problem.size)), prior, start, _FIRST_STEPS).guess.locals
            )
    point = problem.unvectorised_if_need_be(lambda: _first_point(objective, start))
    if np.isinf(point.value).all():
        raise InputError("the model's log density or its gradient is not finite on this batch")
    if problem.densities[-1].found.uncertain:  # The state would hand a short fit's error on.
        slack = 0.0
    point, converged = maximise(objective, point, left, np.full(problem.members, slack))
    # At the optimum all slopes add up to zero. Short of it, this at least keeps the mean where it is.
    slope = -(prior.slope(point.guess.globals.mean) + point.prior_slope) * point.used
    if len(problem.held):
        free, held = (
            newton(problem, point.target, point.gradient, places)
            for places in (problem.held[:0], problem.held)
        )
        slope = slope + point.target.globals.precision.times((free - held)[:, : problem.size])
    curvature = point.curvature
    if shared is not None and len(shared) and problem.locals:
        curvature = curvature.plus_core(-local_response(problem, point.guess, shared))
    priors = point.prior_slope, point.prior_curvature
    return Fit(point.guess, slope, curvature, *priors, point.value, converged, point.best_row)


def _first_point(objective: Objective, start: Guess) -> Point:
    """Narrow the start until its density is finite."""
    point = evaluate(objective, start)
    for narrowing in np.exp([4, 8, 16]):
        if not (failed := np.isinf(point.value)).any():
            break
        (mean, precision), local = taken(start, failed)
        narrow = Guess(
            Normal(mean, precision * narrowing),
            local and local._replace(precision=local.precision * narrowing),
        )
        point = replaced(point, failed, evaluate(taken(objective, failed), narrow))
    return point


def fit_batch(
    model: Callable[..., Any],
    batch: tuple[Any, ...],
    prior: Mapping[str, tuple[np.ndarray, np.ndarray]],
    seed: int,
    *,
    steps: int = 10,
) -> dict[str, Gaussian]:
    """The mean-field posterior of the global sites after `model(*batch)`, with no forgetting.

    `prior` maps every global site to a mean and a precision in unconstrained space, and replaces the
    site's own prior. The result has the same form, and no precision below the prior's. The model is
    run once to be checked, then at most `steps` times with gradients, on many draws at once.
    """
    program, rng = Program.bind(model, batch, {}), np.random.default_rng(seed)
    means = {name: np.asarray(mean, float) for name, (mean, _) in prior.items()}
    with isolated(rng):
        found = survey(program, means, None)
        check_globals(found, prior)
        sites = Sites({name: means[name].shape for name in found.globals})
        flat = Prior(sites.join(means), sites.join({name: pair[1] for name, pair in prior.items()}))
        before = Normal(flat.mean[None], covariance.diagonal("diagonal", flat.precision, np.empty(0)))
        weights = np.ones((1, len(found.widths)))
        problem = Problem([Density(program, found)], [weights], sites, flat, before.precision, rng)
        fitted = fit(problem, before, Guess(before), steps)
    curvature = fitted.curvature.concave(fitted.slope, before.precision).diagonal()[0]
    mean, precision = sites.split(fitted.posterior.mean[0]), sites.split(flat.precision + curvature)
    return {name: Gaussian(mean[name], precision[name]) for name in prior}
