"""What a stream's first batch settles about a model: its global sites, and p_0 as a Gaussian."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.distributions import Independent, LogNormal, Normal

from ...errors import InputError
from ..gaussians import Normal as Gaussian
from . import covariance
from .findings import Survey
from .handler import Program, Site, validation
from .problem import Prior
from .simulation import axes
from .sites import Sites
from .starting import prior_draws
from .supports import bijection, decode, encode

PRIOR_RUNS = 100
_SMALL = 16  # Values of a site that may be in the core,
_MOST_CORE, _MOST_SHARED = 48, 8  # and of all of those.


class Outline(NamedTuple):
    layout: Sites  # of the global sites, unconstrained
    plate: str | None
    supports: dict[str, Any]
    dims: dict[str, list[str]]  # the names of each site's axes, constrained
    prior: Prior
    initial: dict[str, np.ndarray]  # of the sites that are point estimates, unconstrained
    reach: dict[str, np.ndarray]  # the scales of their priors

    def _plated(self, name: str) -> bool:
        return any(not dim.startswith(f"{name}_dim_") for dim in self.dims[name])

    def _smallest(self, most: int) -> np.ndarray:
        """The places of the smallest sites outside all plates, up to so many values."""
        sizes = dict(zip(self.layout.shapes, self.layout.sizes, strict=True))
        small = sorted(
            (n for n in sizes if sizes[n] <= _SMALL and not self._plated(n)), key=sizes.__getitem__
        )
        names = [
            n for n, total in zip(small, np.cumsum([sizes[n] for n in small]), strict=True) if total <= most
        ]
        return np.flatnonzero(self.layout.join({name: name in names for name in sizes}))

    @property
    def shared(self) -> np.ndarray:
        """The places of the few values on which the spread of groups and of locals may depend."""
        return self._smallest(_MOST_SHARED)

    @property
    def is_hierarchy(self) -> bool:
        return len(self.shared) > 0 and any(map(self._plated, self.dims))

    def normal(self, form: str) -> Gaussian:
        """p₀, for one member."""
        return Gaussian(
            self.prior.mean[None], covariance.diagonal(form, self.prior.precision, self._smallest(_MOST_CORE))
        )

    def reaching(self, spreads: np.ndarray) -> "Outline":
        """With the parameters' priors at least as wide as `spreads` (n,)."""
        wider = self.layout.split(np.maximum(spreads, 1))
        reach = {name: wider[name] for name in self.initial}
        scales = self.layout.join({name: reach.get(name, 1.0) for name in wider})
        return self._replace(
            prior=self.prior._replace(precision=self.prior.precision / scales**2), reach=reach
        )

    def describe(self) -> dict[str, Any]:
        """All but the arrays, as JSON values."""
        supports = {name: encode(support) for name, support in self.supports.items()}
        facts = {"plate": self.plate, "dims": self.dims, "inexact": list(self.prior.inexact)}
        return {"shapes": self.layout.shapes, "supports": supports, "points": list(self.initial), **facts}

    def arrays(self) -> dict[str, np.ndarray]:
        initial = {f"initial.{name}": values.ravel() for name, values in self.initial.items()}
        reach = {f"reach.{name}": values.ravel() for name, values in self.reach.items()}
        return {"prior": np.stack([self.prior.mean, self.prior.precision]), **initial, **reach}

    @classmethod
    def described(cls, facts: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> "Outline":
        shapes = {name: tuple(shape) for name, shape in facts["shapes"].items()}
        supports = {name: decode(support) for name, support in facts["supports"].items()}
        initial, reach = (
            {name: arrays[f"{part}.{name}"].reshape(shapes[name]) for name in facts["points"]}
            for part in ("initial", "reach")
        )
        mean, precision = arrays["prior"]
        prior = Prior(mean, precision, facts["inexact"])
        return cls(Sites(shapes), facts["plate"], supports, facts["dims"], prior, initial, reach)

    def grown(self, program: Program, found: Survey) -> "Outline":
        """With room for the groups that this batch is the first to show; itself if there are none."""
        shown = {name: tuple(found.sites[name]["free"].shape) for name in self.layout.shapes}
        layout = Sites(
            {name: tuple(map(max, shape, shown[name])) for name, shape in self.layout.shapes.items()}
        )
        if layout == self.layout:
            return self
        new = discover(program, found)
        mean, precision = np.zeros(sum(layout.sizes)), np.ones(sum(layout.sizes))
        for known in (new, self):
            places = layout.places(known.layout.shapes)
            mean[places], precision[places] = known.prior.mean, known.prior.precision
        supports = self.supports | {
            name: new.supports[name] for name in shown if shown[name] == layout.shapes[name]
        }
        prior = self.prior._replace(mean=mean, precision=precision)
        return self._replace(layout=layout, supports=supports, prior=prior)

    def fix_points(self, draws: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Draws (S, n) with the point estimates put in."""
        if not self.initial:
            return draws
        return np.where(
            self.layout.join({name: name in self.initial for name in self.layout.shapes}), mean, draws
        )

    def constrain(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """(S, n) -> each site's values in its support, (S, ...)."""
        free = self.layout.split(points)
        return {name: bijection(self.supports[name])(torch.tensor(free[name])).numpy() for name in free}


def discover(program: Program, found: Survey) -> Outline:
    sites = {name: found.sites[name] for name in found.globals}
    for name, site in sites.items():
        if site["transform"](site["free"].detach()).requires_grad:
            raise InputError(
                f"the support of global site {name!r} depends on another site: rescale a fixed one"
            )
    moments = {name: pair for name, site in sites.items() if (pair := _exact_moments(site))}
    inexact = [name for name in sites if name not in moments]
    moments |= _matched_moments(program, inexact) if inexact else {}
    layout = Sites({name: tuple(site["free"].shape) for name, site in sites.items()})
    mean, scale = (layout.join({name: pair[i] for name, pair in moments.items()}) for i in (0, 1))
    supports = {name: site["fn"].support for name, site in sites.items()}
    dims = {name: axes(name, site) for name, site in sites.items()}
    initial = {name: np.array(sites[name]["initial"], float) for name in found.points}
    prior = Prior(mean, scale**-2, inexact + [name for name in found.pinned if found.sites[name]["sources"]])
    return Outline(
        layout, found.plate, supports, dims, prior, initial, {n: np.ones_like(v) for n, v in initial.items()}
    )


def _exact_moments(site: Site) -> tuple[np.ndarray, np.ndarray] | None:
    """Mean and standard deviation of a Normal or LogNormal prior that no other site enters."""
    fn = site["fn"]
    while isinstance(fn, Independent):
        fn = fn.base_dist
    plain = site["mask"] is None and not torch.is_tensor(site["scale"]) and site["scale"] == 1
    if plain and isinstance(fn, Normal | LogNormal) and not (fn.loc.requires_grad or fn.scale.requires_grad):
        return fn.loc.double().numpy(), fn.scale.double().numpy()
    return None


def _matched_moments(program: Program, names: list[str]) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Gaussians with the medians and the 68% ranges of the sites' marginal priors."""
    draws: dict[str, list[np.ndarray]] = {name: [] for name in names}

    def choose(site: Site) -> torch.Tensor:
        values = prior_draws(site, 4)
        if site["name"] in draws:
            draws[site["name"]].append(values.double().numpy())
        return values[0]

    with validation(False), torch.no_grad():
        for _ in range(PRIOR_RUNS):
            with suppress(torch.linalg.LinAlgError):  # a draw too wild for the rest of the model
                program.run(choose)
    quantiles = {name: np.quantile(np.concatenate(draws[name]), [0.16, 0.5, 0.84], axis=0) for name in names}
    return {
        name: (mid, np.where(high > low, (high - low) / 2, 10.0))
        for name, (low, mid, high) in quantiles.items()
    }
