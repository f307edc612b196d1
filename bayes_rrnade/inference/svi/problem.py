"""Batches as one function of the global and local values, for each member: the f of the ELBO."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import torch

from ...errors import InputError
from ..gaussians import Dense, LowRank, Matrix, taken
from .covariance import MOST_FULL
from .density import Density, NotVectorised
from .draws import Balanced
from .handler import validation
from .sites import Sites
from .starting import prior_draws
from .state import State

_LEAST_PROBES = 16, 8  # For one member, and for several. Fewer take a curved likelihood less well.
_LOOPED_PROBES = 4, 16  # The fewest and the most, where each draw is a run of the model.
_CHUNK = 2**17  # Rows times draws that are computed at once.
_OVERHEAD = 30_000  # Values whose arithmetic takes about as long as Pyro needs to run a model.
_LEAST_WEIGHT = 1e-12  # A row that counts for nothing still needs its locals fitted.
T = TypeVar("T")


class Prior(NamedTuple):
    """p₀, flat. A site whose prior is not Gaussian keeps it in the objective, and has a stand-in here."""

    mean: np.ndarray
    precision: np.ndarray
    inexact: Collection[str] = ()


class Locals(NamedTuple):
    """The local values, given the global ones."""

    mean: np.ndarray  # (K, L)
    precision: Matrix
    shear: np.ndarray  # (K, core, L)


class Gradients(NamedTuple):
    """Of f at S draws."""

    value: np.ndarray  # (K,) Its mean.
    data: np.ndarray  # (K, S, n + L) Of the batch and its locals' priors.
    priors: np.ndarray | None  # (K, S, n) Of the global sites' priors that are not Gaussian.
    best_row: np.ndarray  # (K,) The highest mean log density of a row, for each of its values.


class Effort:
    """What a problem and its variants have cost so far."""

    evaluations, work = 0, 0.0


class Problem:
    """Batches, ready to be fitted together under any prior with the same draws. Use it inside `isolated`.

    The locals are those of each batch in turn, and then the noise of the `state`. Index it to pick members.

    Args:
        densities: One for each batch.
        weights: For each batch, how much each row counts for each member: (K, rows).
        sites: The global ones. A batch may show only the first groups of each.
        prior: Over `sites`.
        like: A matrix of the form in which precisions are held.
        state: What the first batch starts from, if that is uncertain.
        ceiling: The highest log density that an observed value can earn.
    """

    def __init__(
        self,
        densities: Sequence[Density],
        weights: Sequence[np.ndarray],
        sites: Sites,
        prior: Prior,
        like: Matrix,
        rng: np.random.Generator,
        state: State | None = None,
        ceiling: float = np.inf,
    ) -> None:
        self.densities, self.prior, self.like, self.rng, self.state = densities, prior, like, rng, state
        self.size, self.temperature, self.ceiling = len(prior.mean), 1.0, ceiling
        self.effort, self.inexact = Effort(), prior.inexact
        self.held = np.empty(0, np.intp)  # The places of global values whose means stay as they are.
        self._places, end = [], self.size
        for density in densities:
            shown = sites.places({name: density.layout.shapes[name] for name in density.found.globals})
            self._places.append(np.append(shown, end + np.arange(len(density.owners))))
            end += len(density.owners)
        self._noise = slice(end, end + (0 if state is None else state.root.shape[1]))
        self.locals = self._noise.stop - self.size
        self.coupled = self._noise.stop > end or any(density.found.coupled for density in densities)
        if self.coupled and self.locals > MOST_FULL:
            raise InputError(
                f"site {densities[0].found.locals[0]!r} ties a batch's rows together, so a batch may hold "
                f"{MOST_FULL:,} local values, not {self.locals:,}: give shorter batches"
            )
        # The priors count once, in the batch that shows the most groups.
        self._widest = int(np.argmax([(places < self.size).sum() for places in self._places]))
        displaced = sites.join({name: name in prior.inexact for name in sites.shapes})
        displaced *= np.bincount(self._places[self._widest], minlength=self.size)[: self.size]
        self.displaced = prior.mean, prior.precision * displaced  # What stands in for the priors in f.
        self._weigh(weights)
        self.draw()

    def _weigh(self, weights: Sequence[np.ndarray]) -> None:
        """`entropy` (K, L) is the weight of each local value's."""
        if not self.locals:
            self.weights, self.entropy = list(weights), weights[0][:, :0]
            return
        self.weights = [np.maximum(each, _LEAST_WEIGHT) for each in weights]
        own = [
            each[:, d.owners] * d.local_weights for each, d in zip(self.weights, self.densities, strict=True)
        ]
        noise = np.tile(self.weights[0].max(axis=1, keepdims=True), self._noise.stop - self._noise.start)
        self.entropy = np.hstack([*own, noise])

    def __getitem__(self, members: Any) -> Self:
        return self.weighted([each[members] for each in self.weights], state=taken(self.state, members))

    def weighted(self, weights: Sequence[np.ndarray], **changes: Any) -> Self:
        """The same, with other weights, and other values of the attributes named."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), **changes)
        other._weigh(weights)
        return other

    def holding(self, places: np.ndarray) -> Self:
        return self.weighted(self.weights, held=places)

    @property
    def members(self) -> int:
        return len(self.weights[0])

    @property
    def vectorised(self) -> bool:
        return all(density.vectorised for density in self.densities)

    @property
    def work(self) -> float:
        """The time of one evaluation, in runs of a small model."""
        draws = self.members * len(self.draws.noise)
        runs = len(self.densities) * (1 if self.vectorised else draws)
        return runs + draws * (self.size + sum(each.shape[1] for each in self.weights)) / _OVERHEAD

    def draw(self) -> None:
        """Fix the draws: as many as the curvature needs, or few if each is a run of the model."""
        blocks = [*self.like.blocks, *([self.size + np.arange(self.locals)] if self.locals else [])]
        probes = max(_LEAST_PROBES[self.members > 1 and not self.locals], self.like.probes)
        if not self.vectorised:
            probes = max(int(np.clip(self.size, *_LOOPED_PROBES)), len(blocks[0]) if len(blocks) > 1 else 0)
        self.draws = Balanced.drawn(self.rng, max(probes, self.locals * self.coupled), blocks)

    def unvectorised_if_need_be(self, attempt: Callable[[], T]) -> T:
        """If `torch.vmap` turns out not to run the model, try again with loops, and with fewer draws."""
        try:
            return attempt()
        except NotVectorised:
            for density in self.densities:
                density.vectorised = False
            self.draw()
            return attempt()

    def first_locals(self) -> Locals:
        """They start near their priors' centres, and narrow."""
        sites = [density.found.sites[name] for density in self.densities for name in density.found.locals]
        with validation(False):
            spreads = [prior_draws(site, 8).std(0).numpy().ravel() for site in sites]
        noise = np.zeros(self._noise.stop - self._noise.start)
        mean = np.concatenate([*(site["free"].detach().numpy().ravel() for site in sites), noise])
        precision = np.clip(np.concatenate([*spreads, noise + 1]) / 2, 1e-6, 0.5)[None] ** -2
        form = Dense(precision) if self.coupled else LowRank(precision, precision, 0)
        first = Locals(
            mean[None], form.of_diagonal(precision), np.zeros((1, len(self.like.core), self.locals))
        )
        return taken(first, np.zeros(self.members, int))

    def inputs(self, points: np.ndarray, batch: int = -1) -> np.ndarray:
        """One batch's own points (K × S, any), from the problem's (K, S, n + L)."""
        own = points[..., self._places[batch]]
        if self.state is not None:
            own = np.concatenate(
                [own, self.state.values(points[..., : self.size], points[..., self._noise])[0]], 2
            )
        return own.reshape(-1, own.shape[2])

    def by_row(self, points: np.ndarray, batch: int = -1, forwards: bool = False) -> np.ndarray:
        """(K, S, rows) of one batch. `forwards` draws its locals from their priors, and leaves those out."""
        density, inputs = self.densities[batch], self.inputs(points, batch)
        score = density.forwards if forwards else density.by_row
        rows = [score(inputs[part]) for part in _chunks(len(inputs), density.found.rows)]
        return np.vstack(rows).reshape(*points.shape[:2], -1)

    def differentiate(self, points: np.ndarray) -> Gradients:
        self.effort.evaluations, self.effort.work = self.effort.evaluations + 1, self.effort.work + self.work
        members, count, _ = points.shape
        value, data, priors, best = np.zeros(members), np.zeros_like(points), None, np.full(members, -np.inf)
        for i, (density, places) in enumerate(zip(self.densities, self._places, strict=True)):
            inexact = self.inexact if i == self._widest else ()
            try:
                total, top, *slopes = self._batch(density, self.inputs(points, i), self.weights[i], inexact)
            except torch.linalg.LinAlgError:  # A step too far.
                return Gradients(value - np.inf, data, data[..., : self.size] if self.inexact else None, best)
            slopes = [each.reshape(members, count, -1) for each in slopes]
            value += total.reshape(members, count).sum(axis=1) / count
            best = np.maximum(best, top.reshape(members, count).sum(axis=1) / count)
            at = slice(None) if len(places) == points.shape[2] and (np.diff(places) == 1).all() else places
            data[..., at] += slopes[0][..., : len(places)]
            if inexact:
                priors = np.zeros_like(points)
                priors[..., at] = slopes[1][..., : len(places)]
            if self.state is not None:
                noise = points[..., self._noise]
                weight = self.entropy[:, None, self._noise.start - self.size :]
                of_state = (
                    slopes[0][..., len(places) :] * self.state.values(points[..., : self.size], noise)[1]
                )
                data[..., : self.size] += of_state @ self.state.slope.mT
                data[..., self._noise] += of_state @ self.state.root.mT - weight * noise
                value -= (weight * noise**2).sum(axis=2).mean(axis=1) / 2
        return Gradients(value, data, None if priors is None else priors[..., : self.size], best)

    def _batch(
        self, density: Density, inputs: np.ndarray, weights: np.ndarray, inexact: Collection[str]
    ) -> Sequence[np.ndarray]:
        """At each input: f, the best row's density, and the gradients of the rows and of the priors."""
        results, widths = [], density.found.widths
        member = np.arange(len(inputs)) // (len(inputs) // len(weights))
        for part in _chunks(len(inputs), density.found.rows):
            counted = weights[member[part]]
            densities, total, *slopes = density.differentiate(inputs[part], counted, inexact)
            if (widths != 1).any() or weights.min() <= _LEAST_WEIGHT:
                counts = (widths > 0) & (counted > _LEAST_WEIGHT)
                densities = np.where(counts, densities / np.maximum(widths, 1e-9), -np.inf)
            top = densities.max(axis=1)
            if top.max() > self.ceiling - 10:
                most = np.where(widths > 0, self.ceiling * widths, 1e300)
                _, total, *slopes = density.differentiate(inputs[part], counted, inexact, most)
            results.append((total, top, *slopes))
        return results[0] if len(results) == 1 else list(map(np.concatenate, zip(*results, strict=True)))


def _chunks(points: int, rows: int) -> Iterator[slice]:
    step = max(_CHUNK // rows, 1)
    return (slice(start, start + step) for start in range(0, points, step))
