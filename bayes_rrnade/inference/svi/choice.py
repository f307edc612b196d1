"""How much of a correlated belief to keep: a policy's choice of ρ, and the prior p̂ that follows from it.

Policies know independent Gaussians. So the belief is written as a chain, each element given those before it,
whose links x = T(θ - m) are independent standard normals. The policy sees what the batch says of each link,
and its ρ is applied link by link. Elements that the batch does not touch come first, and so stay as they are.
"""

from typing import NamedTuple

import numpy as np

from ..forgetting import DiagonalGaussian, Info, Policy, State
from ..gaussians import Normal
from . import jumps
from .evidence import SampledGaussian, needs_sampling
from .fit import Fit, Prior, Problem
from .sites import Gaussian

_NO_DATA = 1e-6  # A link with less of its precision from data has nothing to forget.
_EMPTY = np.empty((0, 0))


class Rivals(NamedTuple):
    """The K beliefs that `Learned` keeps, one for each γ, as they differ from the one in use."""

    offsets: np.ndarray = _EMPTY  # (K, n) Of their means.
    ratios: np.ndarray = _EMPTY  # (K, n) Of the precisions that data have given each link.
    sizes: np.ndarray = _EMPTY  # (K, sites) As in `State`.
    weights: np.ndarray = _EMPTY
    runs: np.ndarray = _EMPTY  # (any, n) The signs so far that an element has moved alone: see `jumps`.

    def embedded(self, places: np.ndarray, size: int) -> "Rivals":
        def wider(rows: np.ndarray, fill: float) -> np.ndarray:
            if not rows.size:
                return rows
            whole = np.full((len(rows), size), fill)
            whole[:, places] = rows
            return whole

        return self._replace(
            offsets=wider(self.offsets, 0.0), ratios=wider(self.ratios, 1.0), runs=wider(self.runs, 0.0)
        )


class Choice(NamedTuple):
    kept: Normal  # p̂
    rivals: Rivals  # After the batch.
    info: Info  # By site.
    rho: np.ndarray  # (n,) By element, for the whole batch.


def scheduled(policy: Policy, belief: Normal, prior: Prior, site: np.ndarray, rows: int) -> Choice:
    """What a policy that pays no heed to the batch chooses."""
    family = DiagonalGaussian(np.zeros(site[-1] + 1), np.ones(site[-1] + 1), np.arange(site[-1] + 1))
    info = policy.step(family, State(family.prior), 0 * family.prior, rows)[1]
    return Choice(belief.forget(prior, info.rho[site], np.arange(len(site))), Rivals(), info, info.rho[site])


def inferred(
    policy: Policy, belief: Normal, rivals: Rivals, site: np.ndarray, rows: int, problem: Problem, fit: Fit
) -> Choice:
    """What a policy chooses in the light of the batch's factor. `site` (n,) numbers each element's site."""
    prior, jumped = problem.prior, np.zeros(len(site), bool)
    curvature = fit.curvature.concave(fit.slope, fit.posterior.precision)

    def slope_at(mean: np.ndarray) -> np.ndarray:
        return fit.slope - curvature.times(mean - fit.posterior.mean)

    counts = np.bincount(site)
    seen = fit.used if policy.by_part else np.ones(len(site), bool)
    if policy.by_part and counts.max() > 1:
        batch = jumps.Batch(slope_at(belief.mean), curvature, fit.used)
        belief, jumped, runs = jumps.find(belief, prior, batch, site, rivals.runs)
        rivals, seen = rivals._replace(runs=runs), seen & ~jumps.suspects(runs, site, seen)
    if not seen.any():
        return Choice(belief, rivals, Info(*np.ones((4, len(counts)))), np.ones(len(site)))
    # An intercept comes after its groups: before them, batches would say nothing of its link, nor of its ρ.
    order = np.lexsort((-counts[site], seen))
    root, after = belief.precision.root_in(order), belief.precision + curvature

    def links(move: np.ndarray) -> np.ndarray:
        return root.whiten(move)[..., seen]

    def moves(x: np.ndarray) -> np.ndarray:
        whole = np.zeros((*x.shape[:-1], len(site)))
        whole[..., seen] = x
        return root.colour(whole)

    vague = np.minimum(1 / root.variances(after.of_diagonal(prior.precision))[seen], 1)
    family = DiagonalGaussian(links(prior.mean - belief.mean), vague, site[seen], len(counts))
    learned, sharper = 1 - vague, np.maximum(1 / root.variances(after)[seen], 1)
    delta = np.append(sharper * links(after.root.solve(slope_at(belief.mean))), sharper - 1)
    state = State(family.pack(0 * vague, np.ones(len(vague))))
    if rivals.offsets.size:
        rivals = rivals._replace(offsets=rivals.offsets * ~jumped, ratios=np.where(jumped, 1, rivals.ratios))
        filters = family.pack(links(rivals.offsets), vague + learned * rivals.ratios[:, seen])
        state = State(state.natural, filters, rivals.sizes, rivals.weights)
    judge = family
    if needs_sampling(problem):
        fitted = Gaussian(
            links(fit.posterior.mean - belief.mean), 1 / root.variances(fit.posterior.precision)[seen]
        )
        judge = SampledGaussian(family, problem, fitted, lambda x: belief.mean + moves(x))
    touched = np.bincount(site[seen], minlength=len(counts))
    state, info = policy.step(judge, state, delta, rows * (touched > 0))

    # The policy's own p̂ is a power prior whose mean has moved: `Learned` may go back to a rival's.
    shift, precision = np.split(state.natural - delta, 2)
    rho = np.ones(len(site))
    rho[seen] = np.where(
        learned > _NO_DATA, np.maximum(precision - vague, 0) / np.maximum(learned, _NO_DATA), 1
    )
    rho = rho if state.filters.size else np.where(seen, info.rho[site], 1)
    kept = belief.forget(prior, rho, order)
    if state.filters.size:
        pull = (1 - rho[seen]) * family.prior[: len(vague)]
        kept = kept._replace(mean=kept.mean + moves((shift - pull) / np.maximum(precision, vague)))
        (means, precisions), (mean, precision) = family.unpack(state.filters), family.unpack(state.natural)
        old = (
            rivals
            if rivals.offsets.size
            else Rivals(np.zeros((len(means), len(site))), np.ones((len(means), len(site))))
        )
        ratios = old.ratios.copy()
        ratios[:, seen] = (np.maximum(precisions - vague, 0) + _NO_DATA) / (
            np.maximum(precision - vague, 0) + _NO_DATA
        )
        offsets = old.offsets + moves(means - mean - links(old.offsets))
        rivals = Rivals(offsets, ratios, state.sizes, state.weights, rivals.runs)
    stayed = 1 - np.bincount(site, jumped) / np.maximum(np.bincount(site, fit.used), 1)
    reported = Info(info.rho * stayed, *(each * stayed ** (1 / rows) for each in info[1:]))
    return Choice(kept, rivals, reported, np.where(seen, info.rho[site], 1) * ~jumped)
