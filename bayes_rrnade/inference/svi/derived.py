"""The `pyro.deterministic` sites that follow from the global ones alone.

Only the model can compute them, and it runs only on a batch. So a stream that has such sites keeps one.
"""

import warnings
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..stream import Draws
from . import programs
from .density import Density
from .handler import Program
from .lengths import shortened
from .simulation import Simulation, axes

_ROWS = 8  # Kept of the batch, if the sites come out the same. More would only slow the draws.


class Derived(NamedTuple):
    names: list[str]
    program: Program

    @classmethod
    def of(cls, density: Density, warn: bool) -> "Derived | None":
        """None if there are no such sites, or if a checkpoint could not hold the batch."""
        program, found = density.program, density.found
        if not found.derived:
            return None
        if not programs.is_storable(program):
            if warn:
                warnings.warn(
                    f"posterior() will lack the deterministic site {found.derived[0]!r}, since the model's "
                    "arguments are not all arrays, numbers or text. predict() gives it",
                    UserWarning,
                    stacklevel=5,
                )
            return None
        computed = {name: found.computed[name] for name in found.derived}
        same = {name: found.sites[name] for name in found.globals}
        return cls(
            list(found.derived), programs.copied(shortened(program, same, computed, found.rows, _ROWS))
        )

    def draw(self, known: Mapping[str, np.ndarray], count: int) -> Draws:
        """At these draws of the global sites. Use it inside `isolated`."""
        simulation = Simulation(self.program, known, count)
        values = simulation.collect(lambda trace: {n: trace.computed[n]["value"] for n in self.names})
        return {name: (axes(name, simulation.first.computed[name]), values[name]) for name in self.names}
