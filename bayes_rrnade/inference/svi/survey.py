"""One checked run of a model on a batch: its data plate, its global and local sites, its errors."""

import warnings
from collections.abc import Collection, Hashable, Mapping
from copy import copy
from typing import Any

import numpy as np
import torch

from ...errors import InputError
from . import programs
from .dependence import dependence
from .enumeration import Enumeration, Values
from .findings import Survey
from .gaps import is_gap
from .handler import Program, Site, Trace, pinned, validation
from .lengths import following, unmoved
from .points import changed_shape
from .scores import log_density, plate_of, weight
from .starting import centre, resumed
from .tensors import Lineage


def survey(program: Program, known: Mapping[str, np.ndarray], plate: str | None) -> Survey:
    """Run with the `known` unconstrained values, and other latents near their priors' centres."""

    def choose(site: Site) -> torch.Tensor:
        if site["name"] not in known:
            return centre(site).requires_grad_()
        return resumed(site, torch.tensor(known[site["name"]], dtype=torch.float64), centre).requires_grad_()

    if program.arrays() and not any(len(array) for array in program.arrays().values()):
        raise InputError("the batch is empty")
    lineage = Lineage()
    try:
        with validation(True), program.running(choose, operands=lineage) as trace:
            densities = {name: _checked(site) for name, site in trace.items()}
    except InputError:
        raise
    except (ValueError, RuntimeError, IndexError, ZeroDivisionError) as error:
        raise InputError(f"the model fails on this batch: {_cause(program, error)}") from error
    observed = {name: densities[name] for name, site in trace.items() if site["is_observed"]}
    if not observed:
        raise InputError("the model observes nothing: it needs a site with obs=, or a pyro.factor")
    for name, site in trace.items():
        site["sources"] = lineage.sources(densities[name]) - {name}
    for site in trace.computed.values():
        site["sources"] = lineage.sources(site["value"])
    idle = _idle(trace, lineage)
    sites = {name: site for name, site in trace.items() if name not in idle}
    plate = plate or _data_plate(program, sites, observed)
    found = _classify(program, sites, plate)._replace(
        pinned=pinned(trace, lineage, plate),
        idle=idle,
        widened=lineage.widened,
        carried=list(dict.fromkeys(trace.carried)),
        computed=trace.computed,
    )
    found = found._replace(signature=_signature(program, found, densities, lineage))
    program = program._replace(initial={name: sites[name]["initial"] for name in found.points})
    _check_discrete(program, found, lineage)
    _check_lengths(program, found, known)
    return _with_derived(program, found._replace(**dependence(found, densities)))


def check_globals(found: Survey, expected: Collection[str]) -> None:
    for name in sorted(set(found.globals) ^ set(expected)):
        change = "is new" if name in found.globals else "is missing"
        raise InputError(f"global site {name!r} {change}: every batch must have the same global sites")


def _signature(program: Program, found: Survey, densities: Values, lineage: Lineage) -> Hashable | None:
    """The run's steps, and all else that a `Density` computes with."""
    given = programs.arguments(program)
    inputs = [value for value in given if torch.is_tensor(value)]
    if lineage.sources([v for v in given if not torch.is_tensor(v)]) or any(
        each.layout != torch.strided or each.requires_grad for each in inputs
    ):
        return None
    plates = [[(f.name, f.dim, f.size) for f in site["cond_indep_stack"]] for site in found.sites.values()]
    # Sums over discrete values take their weights from this run, so those count by value.
    summed = [
        [each, weight(found.sites[name]).clone(), copy(found.sites[name]["mask"])]
        for name, each in found.enumeration.choices.items()
    ]
    steps = lineage.signature(
        [*densities.values(), *(found.computed[n]["value"] for n in found.carried)], summed
    )
    facts = (
        [(each.dtype, each.stride()) for each in inputs],
        [(name, value.dtype.str, value.shape, value.strides) for name, value in program.carried.items()],
        [list(densities), plates, found.plate, found.rows, found.idle, found.pinned, found.carried],
    )
    code: Any = getattr(program.model, "__code__", type(program.model))
    return None if steps is None else (code, steps, repr(facts))


def _idle(trace: Trace, lineage: Lineage) -> list[str]:
    """Integrating out a missing value that nothing depends on is leaving it out."""
    readers = [*trace.values(), *(trace.computed[name] for name in trace.carried)]
    used = lineage.escaped.union(*(site["sources"] for site in readers))
    return [name for name in trace if is_gap(name, trace, trace.computed) and name not in used]


def _check_discrete(program: Program, found: Survey, lineage: Lineage) -> None:
    def score(discrete: Values) -> Values:
        with program.running(choose, discrete=discrete, idle=found.idle, widen=found.widened) as trace:
            return {name: log_density(trace[name]) for name in found.enumeration.joined}

    def choose(site: Site) -> torch.Tensor:
        return found.sites[site["name"]]["free"]

    for name in found.enumeration.choices:
        if name in lineage.escaped:
            raise InputError(f"site {name!r} is discrete, and leaves torch: index tensors with it instead")
        for state in found.carried:
            if name in found.computed[state]["sources"]:
                raise InputError(f"site {name!r} is discrete and summed out, so {state!r} cannot carry it")
    if found.enumeration.choices:
        with validation(False), torch.no_grad():
            found.enumeration.check(found.sites, score)


def _check_lengths(program: Program, found: Survey, known: Mapping[str, np.ndarray]) -> None:
    """A global site that follows the batch's length gets a warning at first, and is refused if it changes."""
    shapes = {name: tuple(found.sites[name]["free"].shape) for name in found.globals}
    suspects = [name for name in shapes if shapes[name] and (not known or name in known)]
    suspects = [name for name in suspects if not known or known[name].shape != shapes[name]]
    for name in following(program, found.sites, suspects, found.rows, found.plate):
        if known:
            raise InputError(changed_shape(name, known[name].shape, shapes[name]))
        warnings.warn(
            f"site {name!r} has a value for each row, but is outside the data plate, so each batch would "
            "inherit the values of the last one's rows. Sample it inside the pyro.plate of the observed "
            "site; for a state that runs through time, use bayes_rrnade.carried",
            UserWarning,
            stacklevel=6,
        )


def _with_derived(program: Program, found: Survey) -> Survey:
    names = [name for name, site in found.computed.items() if site["sources"] <= set(found.globals)]
    derived = unmoved(program, found.sites, {name: found.computed[name] for name in names}, found.rows)
    return found._replace(derived=derived)


def _checked(site: Site) -> torch.Tensor:
    """A site's log density. An observed one's must fit its plates, and be finite for some discrete values."""
    try:
        density = log_density(site)
    except (ValueError, RuntimeError, IndexError) as error:
        raise ValueError(f"at site {site['name']!r}: {error}") from error
    if not site["is_observed"]:
        return density
    possible = density.isfinite()
    if site["beside_discrete"]:
        possible = possible | (density.isneginf() & torch.as_tensor(site["value"]).isfinite().all())
    if not possible.all():
        raise ValueError(f"site {site['name']!r} has a log density that is not finite")
    plates = [frame for frame in site["cond_indep_stack"] if frame.vectorized]
    for frame in plates:
        if density.ndim < -frame.dim or density.shape[frame.dim] != frame.size:
            raise ValueError(
                f"site {site['name']!r} does not have the {frame.size} rows of plate {frame.name!r}"
            )
    value = site.get("given", site["value"])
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
    enumeration = Enumeration.of(sites, [name for name in latent if "free" not in sites[name]], plate)
    latent = [name for name in latent if name not in enumeration.choices]
    local = [name for name in latent if plate_of(sites[name], plate)]
    if len(local) == len(latent):
        raise InputError("the model has no latent site outside its data plate, so nothing to carry over")
    frames = [frame for site in sites.values() if (frame := plate_of(site, plate)) and frame.vectorized]
    if plate is not None and not frames:
        raise InputError(f"the model has no site in a vectorised plate named {plate!r}")
    rows = frames[0].size if frames else program.rows
    points = [name for name in latent if sites[name].get("point")]
    globals_ = [name for name in latent if name not in local]
    return Survey(sites, globals_, local, plate, int(rows), points, enumeration)
