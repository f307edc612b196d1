"""What follows a batch's length. Sizes can agree by chance, so the model is run with one row more."""

from collections.abc import Mapping
from typing import Any

import torch

from . import programs
from .handler import Program, Trace, validation
from .scores import Site, log_density, plate_of
from .starting import centre, free_shape


def following(
    program: Program, sites: Mapping[str, Site], names: list[str], rows: int, plate: str | None
) -> list[str]:
    """Those of the named latent sites whose shapes grow with the batch."""

    def grown(trace: Trace, among: list[str]) -> list[str]:
        return [n for n in among if n in trace and trace[n]["free"].shape != sites[n]["free"].shape]

    if not names or (trace := _run(_longer(program, rows), sites)) is None:
        return []
    names = grown(trace, names)
    # An array with a value for each group may be as long as the batch. Then the batch can grow without it.
    for spared in program.arrays() if names else ():
        trace = _run(_longer(program, rows, spared), sites)
        if trace and any((frame := plate_of(site, plate)) and frame.size > rows for site in trace.values()):
            names = grown(trace, names)
    return names


def unmoved(
    program: Program, sites: Mapping[str, Site], computed: Mapping[str, Site], rows: int
) -> list[str]:
    """Those of the deterministic sites that stay as they are on another batch."""
    if not computed or (trace := _run(_longer(program, rows, nudge=1e-3), sites)) is None:
        return list(computed)
    values = {name: site["value"] for name, site in trace.computed.items()}
    return [name for name in computed if name in values and _same(values[name], computed[name]["value"])]


def shortened(
    program: Program, sites: Mapping[str, Site], computed: Mapping[str, Site], rows: int, most: int
) -> Program:
    """With its last `most` rows alone, if that leaves these latent and deterministic sites as they are."""

    def cut(value: torch.Tensor) -> torch.Tensor:
        return value.narrow(value.shape.index(rows), rows - most, most) if rows in value.shape else value

    if rows <= most:
        return program
    short = programs.mapped(program, cut)
    if (trace := _run(short, sites)) is None:
        return program
    now, before = trace | trace.computed, {**sites, **computed}
    return short if all(n in now and _same(now[n]["value"], before[n]["value"]) for n in before) else program


def _same(one: torch.Tensor, other: torch.Tensor) -> bool:
    return one.shape == other.shape and torch.allclose(one, other, rtol=1e-10, atol=0, equal_nan=True)


def _longer(program: Program, rows: int, spared: str | None = None, nudge: float = 0.0) -> Program:
    """With the last row twice, and `nudge` added to the arguments that are plain floats."""

    def longer(name: str, value: Any) -> Any:
        if isinstance(value, float):
            return value + nudge
        if name == spared or not torch.is_tensor(value) or rows not in value.shape:
            return value
        axis = value.shape.index(rows)
        return torch.cat([value, value.narrow(axis, rows - 1, 1)], axis)

    return program._replace(
        args=tuple(longer(str(i + 1), value) for i, value in enumerate(program.args)),
        kwargs={name: longer(name, value) for name, value in program.kwargs.items()},
    )


def _run(program: Program, sites: Mapping[str, Site]) -> Trace | None:
    """At the values of `sites`, where they fit. None if the model cannot take this batch."""

    def choose(site: Site) -> torch.Tensor:
        before = sites.get(site["name"], {}).get("free")
        return before if before is not None and before.shape == free_shape(site) else centre(site)

    try:
        with validation(False), torch.no_grad(), program.running(choose) as trace:
            for site in trace.values():
                log_density(site)
            return trace
    except Exception:  # The batch is made up, so the fault is not the user's.
        return None
