"""What a batch's rows depend on, read off the gradients of one run of the model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from pyro.distributions import Unit

from .findings import Survey
from .handler import BATCH
from .scores import Site, by_row, plate_of, weight

MOST_UNCERTAIN = 256  # Carried values. Their covariance is held whole.


def dependence(found: Survey, densities: Mapping[str, torch.Tensor]) -> dict[str, Any]:
    """The fields of a `Survey` from `uncertain` on."""
    sites = {n: site for n, site in found.sites.items() if n not in found.globals and n not in found.pinned}
    rows = by_row({name: densities[name] for name in sites}, sites, found.plate, found.rows)
    widths = {name: _width(site, densities[name]) for name, site in sites.items()}
    ends = {name: found.computed[name] for name in found.carried}
    uncertain = [
        n for n, end in ends.items() if end["sources"] - {BATCH} and end["value"].is_floating_point()
    ]
    if sum(ends[name]["value"].numel() for name in uncertain) > MOST_UNCERTAIN:
        uncertain = []
    fed = any(ends[name]["sources"] & set(found.locals) for name in uncertain)
    everything = torch.cat([rows, *(ends[name]["value"].reshape(-1) for name in uncertain)])
    # Discrete latents have one value in this run, which may leave a component out by chance.
    touched = _reached(everything, found, found.globals, surely=bool(found.enumeration.choices))
    observed = [site["fn"] for site in sites.values() if site["is_observed"]]
    return {
        "uncertain": uncertain,
        "coupled": fed or _is_coupled(rows, found),
        "touched": touched,
        "scores": rows.detach().numpy(),
        "widths": by_row(widths, sites, found.plate, found.rows).numpy(),
        "bounded": any(isinstance(fn, Unit) for fn in observed) or all(map(_is_discrete, observed)),
    }


def _is_coupled(rows: torch.Tensor, found: Survey) -> bool:
    if not found.locals:
        return False
    # About half, in no pattern; the second but not the first.
    chosen = np.sin(np.arange(len(rows)) ** 2.0) > 0
    for name, reached in _reached(rows[torch.from_numpy(chosen)], found, found.locals).items():
        site = found.sites[name]
        axis = len(site["fn"].batch_shape) + plate_of(site, found.plate).dim
        if np.moveaxis(reached, axis, 0)[~chosen[: found.rows]].any():
            return True
    return False


def _reached(
    values: torch.Tensor, found: Survey, names: list[str], surely: bool = False
) -> dict[str, np.ndarray]:
    """Whether each element of these latent sites enters any of the `values`."""
    leaves = [found.sites[name]["free"] for name in names]
    if surely or not values.requires_grad:
        return {name: np.full(leaf.shape, surely) for name, leaf in zip(names, leaves, strict=True)}
    weights = 2 + torch.arange(len(values)).sin()  # Rows of equal weight could cancel.
    slopes = torch.autograd.grad(values, leaves, weights, retain_graph=True, materialize_grads=True)
    return {name: slope.numpy() != 0 for name, slope in zip(names, slopes, strict=True)}


def _width(site: Site, density: torch.Tensor) -> torch.Tensor:
    counted = weight(site) * (1.0 if site["mask"] is None else torch.as_tensor(site["mask"]))
    return (counted * max(site["fn"].event_shape.numel(), 1)).expand(density.shape)


def _is_discrete(fn: Any) -> bool:
    try:
        return bool(fn.support.is_discrete)
    except NotImplementedError:
        return False
