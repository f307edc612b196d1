"""Fitting batches under a Gaussian prior on the global sites. Nothing here knows of time."""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch

from ...errors import InputError
from ..gaussians import Matrix, Normal
from . import covariance
from .ascent import maximise
from .density import Density
from .draws import balanced_draws, copies
from .elbo import Gradients, Guess, Objective, Point, evaluate
from .handler import Program, isolated, validation
from .sites import Gaussian, Sites
from .survey import Survey, prior_draws, survey

_LOOPED_PROBES = 4, 16  # The fewest and the most pairs of draws, where each draw is a run of the model.


class Prior(NamedTuple):
    """p₀, flat. A site whose prior is not Gaussian keeps it in the objective, and has a stand-in here."""

    mean: np.ndarray
    precision: np.ndarray
    inexact: Collection[str] = ()


class Fit(NamedTuple):
    """The batch's part in the posterior is the factor exp(slope·x - xᵀ·curvature·x/2), x = θ - the mean."""

    posterior: Normal
    locals: Gaussian
    slope: np.ndarray
    curvature: Matrix
    used: np.ndarray  # Whether the batch depends on each global value.
    # The same two of the true priors over their stand-ins; the curvature is None if there are none.
    prior_slope: np.ndarray
    prior_curvature: Matrix | None
    value: float  # The ELBO, less a constant.
    converged: bool


class Problem:
    """Batches, ready to be fitted together under any prior with the same draws. Use it inside `isolated`.

    Args:
        densities: One for each batch.
        sites: The global ones. A batch may show only the first groups of each.
        prior: Over `sites`.
        like: A matrix of the form in which precisions are held.
        shares: How much each batch counts.
    """

    def __init__(
        self,
        densities: Sequence[Density],
        sites: Sites,
        prior: Prior,
        like: Matrix,
        rng: np.random.Generator,
        shares: Sequence[float] = (1.0,),
    ) -> None:
        self.densities, self.prior, self.rng, self._shares = densities, prior, rng, shares
        self.size, self.evaluations = len(prior.mean), 0
        self._places, starts, end = [], [], self.size
        for density in densities:
            starts.append(_local_start(density.found))
            shown = sites.places({name: density.layout.shapes[name] for name in density.found.globals})
            self._places.append(np.append(shown, end + np.arange(len(starts[-1].mean))))
            end += len(starts[-1].mean)
        self.locals = Gaussian(*map(np.concatenate, zip(*starts, strict=True)))
        self._entropy = np.concatenate([s * d.local_weights for s, d in zip(shares, densities, strict=True)])
        # The priors count once, in the batch that shows the most groups.
        self._widest = int(np.argmax([(places < self.size).sum() for places in self._places]))
        displaced = sites.join({name: name in prior.inexact for name in sites.shapes})
        displaced *= np.isin(np.arange(self.size), self._places[self._widest])
        self._displaced = Gaussian(prior.mean, prior.precision * displaced)
        self._draw(covariance.probes(like))

    @property
    def vectorised(self) -> bool:
        return all(density.vectorised for density in self.densities)

    def _draw(self, probes: int) -> None:
        count = len(self.locals.mean)
        self._draws = balanced_draws(self.rng, probes * copies(count), self.size, count)

    def by_row(self, points: np.ndarray) -> np.ndarray:
        """Of the last batch: (S, n + locals) -> (S, rows)."""
        return self.densities[-1].by_row(points[:, self._places[-1]])

    def carry(self, fit: Fit) -> dict[str, np.ndarray]:
        """The state in which the last batch ends, at the fit's means."""
        return self.densities[-1].carry(np.append(fit.posterior.mean, fit.locals.mean)[self._places[-1]])

    def fit(
        self, prior: Normal, start: Normal, steps: int, weight: float = 1.0, temperature: float = 1.0
    ) -> Fit:
        """Maximise the ELBO under p̂ = `prior`, with the batches counted `weight` times."""
        objective = self._objective(prior, weight, self.prior.inexact)._replace(temperature=temperature)
        point, converged = self._maximise(objective, start, steps)
        (posterior, self.locals), others = point.guess, point.prior_curvature
        # At the optimum all slopes add up to zero. Short of it, this at least keeps the mean where it is.
        slope = -(prior.slope(posterior.mean) + point.prior_slope) * point.used / weight
        others = None if others is None else others.plus(-self._displaced.precision)
        batch = slope, point.curvature * (1 / weight), point.used
        return Fit(posterior, self.locals, *batch, point.prior_slope, others, point.value, converged)

    def fit_under(self, posterior: Normal, start: Normal, steps: int, weight: float) -> Guess:
        """As `fit`, under a Gaussian that has the model's own priors in it already."""
        return self._maximise(self._objective(posterior, weight, ()), start, steps)[0].guess

    def fit_locals(self, posterior: Normal, steps: int) -> Gaussian:
        objective = self._objective(posterior, 1.0, ())._replace(frozen=True)
        self.locals = self._maximise(objective, posterior, steps)[0].guess.locals
        return self.locals

    def _objective(self, prior: Normal, weight: float, inexact: Collection[str]) -> Objective:
        displaced = self._displaced._replace(precision=self._displaced.precision * bool(inexact))
        f = partial(self._differentiate, weight=weight, inexact=inexact)
        return Objective(f, self._draws, prior, displaced, weight * self._entropy, self.prior.precision)

    def _maximise(self, objective: Objective, start: Normal, steps: int) -> tuple[Point, bool]:
        """Find out whether the model can be vectorised, and narrow the start until its density is finite."""
        for narrowing in np.exp([0, 4, 8, 16]):
            local = self.locals._replace(precision=narrowing * self.locals.precision)
            precision = start.precision * narrowing if narrowing > 1 else start.precision
            try:
                point = evaluate(objective, Guess(Normal(start.mean, precision), local))
            except Exception:
                if not self.vectorised:
                    raise
                for density in self.densities:
                    density.vectorised = False
                self._draw(int(np.clip(self.size, *_LOOPED_PROBES)))
                return self._maximise(objective._replace(draws=self._draws), start, steps)
            if np.isfinite(point.value):
                return maximise(objective, point, steps - 1)
        raise InputError("the model's log density or its gradient is not finite on this batch")

    def _differentiate(self, points: np.ndarray, weight: float, inexact: Collection[str]) -> Gradients:
        self.evaluations += 1
        total, data, priors = 0.0, np.zeros_like(points), None
        for i, (density, places) in enumerate(zip(self.densities, self._places, strict=True)):
            leaves, own = (
                torch.from_numpy(points[:, places]).requires_grad_(),
                bool(inexact) and i == self._widest,
            )
            try:
                likelihood, prior = density.terms(leaves, inexact if own else ()).sum(0)
            except torch.linalg.LinAlgError:  # A step too far.
                return Gradients(-np.inf, data, None)
            total += weight * self._shares[i] * likelihood.item() + prior.item()
            data[:, places] += (
                weight
                * self._shares[i]
                * torch.autograd.grad(likelihood, leaves, retain_graph=own)[0].numpy()
            )
            if own:
                priors = np.zeros_like(points)
                priors[:, places] = torch.autograd.grad(prior, leaves)[0].numpy()
        return Gradients(total / len(points), data, None if priors is None else priors[:, : self.size])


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
        before = Normal(flat.mean, covariance.diagonal("diagonal", flat.precision))
        fit = Problem([Density(program, found)], sites, flat, before.precision, rng).fit(
            before, before, steps
        )
    curvature = fit.curvature.concave(fit.slope, before.precision).diagonal()
    mean, precision = sites.split(fit.posterior.mean), sites.split(flat.precision + curvature)
    return {name: Gaussian(mean[name], precision[name]) for name in prior}
