"""Values at which to run a model for the first time, and draws from its priors. All are unconstrained."""

import numpy as np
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


def check_growth(site: Site, known: tuple[int, ...]) -> None:
    """A global site may change its shape along its plates alone."""
    shape = free_shape(site)
    plates = {len(site["fn"].batch_shape) + f.dim for f in site["cond_indep_stack"] if f.vectorized}
    if len(shape) != len(known) or any(n != known[i] for i, n in enumerate(shape) if i not in plates):
        raise InputError(changed_shape(site["name"], known, shape))


def resumed(site: Site, known: np.ndarray) -> torch.Tensor:
    """The `known` values of the groups that the site shows, and the prior's centre for new groups."""
    shape = free_shape(site)
    if shape == known.shape:
        return torch.tensor(known, dtype=torch.float64)
    check_growth(site, known.shape)
    values, corner = centre(site), tuple(slice(min(pair)) for pair in zip(shape, known.shape, strict=True))
    values[corner] = torch.tensor(known[corner], dtype=torch.float64)
    return values
