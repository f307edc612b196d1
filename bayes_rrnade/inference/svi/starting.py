"""Values at which to run a model for the first time, and draws from its priors. All are unconstrained."""

from collections.abc import Callable

import torch

from ...errors import InputError
from .points import changed_shape
from .scores import Site

_VAGUE = 3.0  # A prior with a wider spread says nothing of where to start.
_FLAT = 10.0  # The spread that stands in for a prior that cannot be drawn from.


def free_shape(site: Site) -> tuple[int, ...]:
    return tuple(site["transform"].inverse_shape(site["fn"].shape()))


def prior_draws(site: Site, count: int) -> torch.Tensor:
    """Draws from a latent site given its parents: (count, ...). They are finite, whatever the prior."""
    with torch.no_grad():
        if site.get("point"):
            return site["fn"].free.sample((count,))
        try:
            draws = site["transform"].inv(site["fn"].sample((count,)))
        except NotImplementedError:
            return _FLAT * torch.randn(count, *free_shape(site), dtype=torch.float64)
        return draws.double().nan_to_num(0.0, 30.0, -30.0).clamp(-1e100, 1e100)


def centre(site: Site) -> torch.Tensor:
    """Near the prior's median; or zero, if the prior is vague and allows that."""
    if site.get("point"):
        return torch.tensor(site["initial"], dtype=torch.float64)
    draws = prior_draws(site, 15)
    median, spread = draws.median(0).values, draws.std(0)
    # Gamma(0.0001, ·) has nearly all its draws at the smallest float, so they show no spread.
    saturated = (median.abs() > 700) & (site["transform"](median).abs().log().abs().max() > 700)
    return torch.where(saturated | ((spread > _VAGUE) & (median.abs() < 3 * spread)), 0.0, median)


def resumed(site: Site, known: torch.Tensor, fresh: Callable[[Site], torch.Tensor]) -> torch.Tensor:
    """The `known` values of the groups that the site shows, and `fresh` ones for new groups.

    A global site may change its shape along its plates alone.
    """
    if (shape := free_shape(site)) == known.shape:
        return known.clone()
    plates = {len(site["fn"].batch_shape) + f.dim for f in site["cond_indep_stack"] if f.vectorized}
    if len(shape) != known.ndim or any(n != known.shape[i] for i, n in enumerate(shape) if i not in plates):
        raise InputError(changed_shape(site["name"], tuple(known.shape), shape))
    return overlaid(known, fresh(site))


def overlaid(known: torch.Tensor, fresh: torch.Tensor) -> torch.Tensor:
    """`fresh`, with `known` in its first corner, as far as that fits. Both have the same number of axes."""
    pads = [
        pad for new, old in zip(fresh.shape[::-1], known.shape[::-1], strict=True) for pad in (0, new - old)
    ]
    inside = torch.nn.functional.pad(torch.ones(known.shape), pads) > 0
    return torch.where(inside, torch.nn.functional.pad(known, pads), fresh)
