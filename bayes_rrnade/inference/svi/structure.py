"""What a stream's first batch settles about a model: its global sites, and p_0 as a Gaussian."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.distributions import Independent, LogNormal, Normal, biject_to

from ...errors import InputError
from ..forgetting import DiagonalGaussian
from .fit import Correction
from .handler import Program, Site, validation
from .sites import Gaussian, Sites
from .supports import decode, encode
from .survey import Survey, prior_draws

PRIOR_RUNS = 100


class Structure(NamedTuple):
    layout: Sites  # of the global sites, unconstrained
    plate: str | None
    supports: dict[str, Any]
    dims: dict[str, list[str]]  # the names of each site's axes, constrained
    inexact: list[str]  # the sites whose prior is not a fixed Gaussian in unconstrained space
    prior: Gaussian  # p_0, or its stand-in

    @property
    def family(self) -> DiagonalGaussian:
        """Each global site is a part, with a ρ of its own."""
        sizes = self.layout.sizes
        return DiagonalGaussian(*self.prior, np.repeat(np.arange(len(sizes)), sizes))

    @property
    def correction(self) -> Correction | None:
        inexact = self.layout.join({name: name in self.inexact for name in self.layout.shapes})
        stand_in = Gaussian(self.prior.mean, self.prior.precision * inexact)
        return Correction(self.inexact, stand_in) if self.inexact else None

    def describe(self) -> dict[str, Any]:
        """All but the prior, as JSON values."""
        supports = {name: encode(support) for name, support in self.supports.items()}
        facts = {"plate": self.plate, "dims": self.dims, "inexact": self.inexact}
        return {"shapes": self.layout.shapes, "supports": supports, **facts}

    @classmethod
    def described(cls, facts: dict[str, Any], prior: Gaussian) -> "Structure":
        layout = Sites({name: tuple(shape) for name, shape in facts["shapes"].items()})
        supports = {name: decode(support) for name, support in facts["supports"].items()}
        return cls(layout, facts["plate"], supports, facts["dims"], facts["inexact"], prior)

    def constrain(self, points: np.ndarray) -> dict[str, np.ndarray]:
        """(S, n) -> each site's values in its support, (S, ...)."""
        free = self.layout.split(points)
        return {name: biject_to(self.supports[name])(torch.tensor(free[name])).numpy() for name in free}


def discover(program: Program, found: Survey) -> Structure:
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
    dims = {name: _dims(site) for name, site in sites.items()}
    return Structure(layout, found.plate, supports, dims, inexact, Gaussian(mean, scale**-2))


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


def _dims(site: Site) -> list[str]:
    """An axis takes its plate's name, if it has one."""
    batch = len(site["fn"].batch_shape)
    plates = {batch + frame.dim: frame.name for frame in site["cond_indep_stack"] if frame.vectorized}
    return [plates.get(axis, f"{site['name']}_dim_{axis}") for axis in range(site["value"].ndim)]
