"""How much of a correlated belief one member keeps: its policy's choice of ρ, and the prior p̂ that follows.

Policies know independent Gaussians. So the belief is written as a chain, each element given those before it,
whose links x = T(θ - m) are independent standard normals. The policy sees what the batch says of each link,
and its ρ is applied link by link.
"""

from typing import NamedTuple

import numpy as np

from ..forgetting import Choice, DiagonalGaussian, Info, Policy, Record
from ..gaussians import Normal
from . import jumps
from .fit import Fit
from .problem import Prior
from .sites import Sites


class Reach(NamedTuple):
    """What a batch may make a policy forget."""

    site: np.ndarray  # (n,) The number of each element's site.
    seen: np.ndarray  # (n,) Whether the element is forgotten at all.
    rows: int

    @classmethod
    def everything(cls, layout: Sites, rows: int) -> "Reach":
        return cls(layout.owners, np.ones(sum(layout.sizes), bool), rows)

    @property
    def rows_by_site(self) -> np.ndarray:
        return self.rows * (np.bincount(self.site, self.seen) > 0.0)

    def order(self, jumped: np.ndarray | None = None) -> np.ndarray:
        """Of the chain. Absent groups come last, where they keep their tie to an intercept that they share.

        That intercept comes after its groups: before them, batches would say nothing of its link or ρ.
        Sites that have `jumped` come last of all, and so take no other site along, only absent groups.
        """
        sizes = np.bincount(self.site)[self.site]
        return np.lexsort((-sizes, ~self.seen) if jumped is None else (-sizes, jumped[self.site], self.seen))

    def by_element(self, rho: np.ndarray) -> np.ndarray:
        """(K, sites) -> (K, n)"""
        return np.where(self.seen, rho[:, self.site], 1.0)


class Kept(NamedTuple):
    prior: Normal  # p̂
    choice: Choice
    rho: np.ndarray  # (1, n) By element, for the whole batch.
    runs: np.ndarray  # After the batch: see `jumps`.


def inferred(
    policy: Policy,
    record: Record,
    belief: Normal,
    prior: Prior,
    fit: Fit,
    reach: Reach,
    runs: np.ndarray,
) -> Kept:
    """What the first member chooses in the light of the batch's factor."""
    site, jumped = reach.site, np.zeros(len(reach.site), bool)
    curvature = fit.curvature.concave(fit.slope, fit.posterior.precision)

    def slope_at(mean: np.ndarray) -> np.ndarray:
        return fit.slope - curvature.times(mean - fit.posterior.mean)

    shown = np.maximum(np.bincount(site, reach.seen), 1)
    if policy.by_part and np.bincount(site).max() > 1:
        batch = jumps.Batch(
            slope_at(belief.mean),
            curvature,
            reach.seen,
            (policy.temperature(record) + 0 * shown)[site],
        )
        belief, jumped, runs = jumps.find(belief, prior, batch, site, runs)
        reach = reach._replace(seen=reach.seen & ~jumped & ~jumps.suspects(runs, site, reach.seen & ~jumped))
    seen, order = reach.seen, reach.order()
    root, after = belief.precision.root_in(order), (belief.precision + curvature).root_in(order)
    scales = root.scales[0, seen]
    vague = np.minimum(prior.precision[seen] / scales**2, 1)
    family = DiagonalGaussian(scales * (prior.mean - belief.mean[0])[seen], vague, site[seen], len(shown))
    sharper = np.maximum(after.scales[0, seen] / scales, 1) ** 2
    delta = np.append(sharper * root.whiten(after.solve(slope_at(belief.mean)))[0, seen], sharper - 1)
    choice = policy.infer(record, family, family.pack(0 * vague, 1 + 0 * vague), delta, reach.rows_by_site)
    rho = reach.by_element(choice.info.rho[None])
    kept = belief.forget(prior, rho, reach.order(choice.jumped) if choice.jumped.any() else order)
    stayed = 1 - np.bincount(site, jumped) / shown
    info = Info(choice.info.rho * stayed, *(each * stayed ** (1 / reach.rows) for each in choice.info[1:]))
    return Kept(kept, choice._replace(info=info, jumped=choice.jumped | (stayed < 1)), rho * ~jumped, runs)


def by_site(ahead: Normal, leader: int, fit: Fit, site: np.ndarray) -> np.ndarray:
    """(K, sites): what the batch would gain, were one site's mean each member's instead of the leader's.

    `fit` is the leader's.
    """
    curvature = fit.curvature.concave(fit.slope, fit.posterior.precision)
    slope = fit.slope - curvature.times(ahead.mean[[leader]] - fit.posterior.mean)
    moves = (ahead.mean - ahead.mean[leader])[:, None] * (site == np.arange(site[-1] + 1)[:, None])
    return (moves * (slope - curvature.times(moves) / 2)).sum(axis=2)
