"""One checked run of a model on a batch: its data plate, its global and local sites, its errors."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch

from ...errors import InputError
from .handler import Program, Site, log_density, validation


class Survey(NamedTuple):
    """A latent site inside the data plate is local; any other is global."""

    sites: dict[str, Site]
    globals: list[str]
    locals: list[str]
    plate: str | None
    rows: int
    points: Any = ()


def survey(program: Program, known: Mapping[str, np.ndarray], plate: str | None) -> Survey:
    """Run with the `known` unconstrained values, and other latents near their priors' centres."""

    def choose(site: Site) -> torch.Tensor:
        name = site["name"]
        if name not in known:
            return prior_draws(site, 15).median(0).values.requires_grad_()
        shape = tuple(site["transform"].inverse_shape(site["fn"].shape()))
        if shape != known[name].shape:
            raise InputError(
                f"global site {name!r} changed its unconstrained shape from {known[name].shape} to {shape}: "
                "a site with a value for each row belongs inside the data plate"
            )
        return torch.tensor(known[name], dtype=_dtype(site), requires_grad=True)

    if program.arrays() and not any(len(array) for array in program.arrays().values()):
        raise InputError("the batch is empty")
    try:
        with validation(True):
            sites = program.run(choose)
            observed = {name: _checked(site) for name, site in sites.items() if site["is_observed"]}
    except InputError:
        raise
    except (ValueError, RuntimeError, IndexError, ZeroDivisionError) as error:
        raise InputError(f"the model fails on this batch: {_cause(program, error)}") from error
    if not observed:
        raise InputError("the model observes nothing: it needs a site with obs=, or a pyro.factor")
    return _classify(program, sites, plate or _data_plate(program, sites, observed))


def prior_draws(site: Site, count: int) -> torch.Tensor:
    """Draws from a latent site given its parents, in unconstrained space: (count, ...)."""
    try:
        with torch.no_grad():
            return site["transform"].inv(site["fn"].sample((count,))).nan_to_num(0.0, 30.0, -30.0)
    except NotImplementedError:
        raise InputError(f"site {site['name']!r} has a prior that cannot be drawn from") from None


def plate_of(site: Site, name: str | None) -> Any:
    """The site's frame of the named plate, or None."""
    return next((frame for frame in site["cond_indep_stack"] if frame.name == name), None)


def _dtype(site: Site) -> torch.dtype:
    if type(site["fn"]).__name__ == "ImproperUniform":
        return torch.get_default_dtype()
    return site["fn"].sample().dtype


def _checked(site: Site) -> torch.Tensor:
    """An observed site's log density, which must be finite and fit its plates."""
    try:
        density = log_density(site)
    except (ValueError, RuntimeError, IndexError) as error:
        raise ValueError(f"at site {site['name']!r}: {error}") from error
    if not density.isfinite().all():
        raise ValueError(f"site {site['name']!r} has a log density that is not finite")
    plates = [frame for frame in site["cond_indep_stack"] if frame.vectorized]
    for frame in plates:
        if density.ndim < -frame.dim or density.shape[frame.dim] != frame.size:
            raise ValueError(
                f"site {site['name']!r} does not have the {frame.size} rows of plate {frame.name!r}"
            )
    value = site["value"]
    if (
        plates
        and torch.is_tensor(value)
        and 1 < value.numel() < (density.numel() * site["fn"].event_shape.numel())
    ):
        raise ValueError(
            f"site {site['name']!r} has shape {tuple(site['fn'].shape())}, but its data {tuple(value.shape)}"
        )
    return density


def _cause(program: Program, error: Exception) -> str:
    """The first line of an error, and the first value in the batch that may lie behind it."""
    cause = str(error).partition("\n")[0].partition(", but found")[0]
    for name, array in program.arrays().items():
        if len(bad := (~array.isfinite()).nonzero()):
            return f"row {int(bad[0, 0])} of argument {name} is not finite ({cause})"
    return cause


def _data_plate(program: Program, sites: dict[str, Site], observed: dict[str, torch.Tensor]) -> str | None:
    """Of the plates around observed sites: one as long as the batch's first array, or else outermost."""
    length = next((len(array) for array in program.arrays().values()), None)
    candidates = [
        (frame.size == length, frame.dim == -density.ndim, frame.name)
        for name, density in observed.items()
        for frame in sites[name]["cond_indep_stack"]
        if frame.vectorized
    ]
    best = max(candidates, key=lambda candidate: candidate[:2], default=(False, False, None))
    return best[2] if any(best[:2]) else None


def _classify(program: Program, sites: dict[str, Site], plate: str | None) -> Survey:
    latent = [name for name, site in sites.items() if not site["is_observed"]]
    loops = {
        f.name for s in sites.values() if s["is_observed"] for f in s["cond_indep_stack"] if not f.vectorized
    }
    for name in latent:
        if loops & {frame.name for frame in sites[name]["cond_indep_stack"]}:
            raise InputError(
                f"site {name!r} is in a loop over the data: write `with pyro.plate(...)`, not `for`"
            )
    local = [name for name in latent if plate_of(sites[name], plate)]
    if len(local) == len(latent):
        raise InputError("the model has no latent site outside its data plate, so nothing to carry over")
    frames = [frame for site in sites.values() if (frame := plate_of(site, plate)) and frame.vectorized]
    if plate is not None and not frames:
        raise InputError(f"the model has no site in a vectorised plate named {plate!r}")
    rows = frames[0].size if frames else next((len(array) for array in program.arrays().values()), 1)
    return Survey(sites, [name for name in latent if name not in local], local, plate, int(rows))
