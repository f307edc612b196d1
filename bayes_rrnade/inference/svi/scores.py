"""One site's log density, under its masks and scales."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from pyro.distributions import Poisson
from pyro.distributions.util import scale_and_mask

Site = dict[str, Any]  # Pyro's message; a continuous latent's also holds its `transform` and its `free` value


def log_density(site: Site) -> torch.Tensor:
    """A site's log density over its batch shape; a continuous latent's is in unconstrained space."""
    fn, value = site["fn"], site["value"]
    if site.get("point"):
        return fn.free.log_prob(site["free"]).sum()
    if torch.is_tensor(value) and not value.is_floating_point():  # Bernoulli and others refuse integers
        value = value.double()
    if site.get("beside_discrete") and type(fn) is Poisson:  # At a rate of z·λ = 0 the gradient is NaN.
        fn = Poisson(fn.rate.clamp_min(1e-300))
    density = fn.log_prob(value).double()
    if "free" in site:
        density = density + _sum_to(site["transform"].log_abs_det_jacobian(site["free"], value), density)
    density = scale_and_mask(density, site["scale"], site["mask"])
    if site["mask"] is None or "free" not in site:
        return density
    # A masked latent has no density. A unit Gaussian in its place leaves the evidence as it is.
    filler = _sum_to(-(site["free"] ** 2 + np.log(2 * np.pi)) / 2, density)
    return torch.where(torch.as_tensor(site["mask"]), density, filler)


def weight(site: Site) -> torch.Tensor:
    """How often each of a latent's values counts, over its batch shape. What stands in if masked, once."""
    scale = torch.as_tensor(site["scale"], dtype=torch.float64).detach()
    if site["mask"] is not None:
        scale = torch.where(torch.as_tensor(site["mask"]), scale, 1.0)
    return scale.expand(site["fn"].batch_shape)


def plate_of(site: Site, name: str | None) -> Any:
    """The site's frame of the named plate, or None."""
    return next((frame for frame in site["cond_indep_stack"] if frame.name == name), None)


def per_row(density: torch.Tensor, frame: Any) -> torch.Tensor:
    """(rows,): summed over all axes but the plate's."""
    return density if density.ndim == 1 else density.movedim(frame.dim, 0).reshape(frame.size, -1).sum(1)


def by_row(
    values: Mapping[str, torch.Tensor],
    sites: Mapping[str, Site],
    plate: str | None,
    count: int,
    more: Sequence[torch.Tensor] = (),
) -> torch.Tensor:
    """The sum for each row of the sites' `values` and `more` (rows,). What belongs to no row is one more.

    Without a data plate, an axis as long as the batch, `count`, stands for it.
    """
    rows, rest = list(more), []
    for name, each in values.items():
        if name in sites and (frame := plate_of(sites[name], plate)):
            rows.append(per_row(each, frame))
        elif plate is None and each.shape[:1] == (count,):
            rows.append(each.reshape(count, -1).sum(1))
        else:
            rest.append(each.sum()[None])
    sums = [sum(terms[1:], terms[0]) for terms in (rows, rest) if terms]
    return sums[0] if len(sums) == 1 else torch.cat(sums)


def _sum_to(values: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return values.reshape(*like.shape, -1).sum(-1)
