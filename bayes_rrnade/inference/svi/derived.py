"""The `pyro.deterministic` sites that follow from the global ones alone.

Only the model can compute them, and it runs only on a batch. So a stream that has such sites keeps one.
"""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..stream import Draws
from .density import Density
from .handler import Program
from .lengths import shortened
from .replay import Replay, _copy, _storable
from .simulation import Simulation, axes

_ROWS = 8  # Kept of the batch, if the sites come out the same. More would only slow the draws.
_PREFIX = "derived."


class Derived(NamedTuple):
    names: list[str]
    program: Program

    @classmethod
    def of(cls, density: Density, warn: bool) -> "Derived | None":
        """None if there are no such sites, or if a checkpoint could not hold the batch."""
        program, found = density.program, density.found
        if not found.derived:
            return None
        if not all(map(_storable, [*program.args, *program.kwargs.values()])):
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
        program = shortened(program, same, computed, found.rows, _ROWS)
        kwargs = {name: _copy(value) for name, value in program.kwargs.items()}
        return cls(list(found.derived), program._replace(args=tuple(map(_copy, program.args)), kwargs=kwargs))

    def draw(self, known: Mapping[str, np.ndarray], count: int) -> Draws:
        """At these draws of the global sites. Use it inside `isolated`."""
        simulation = Simulation(self.program, known, count)
        values = simulation.collect(lambda trace: {n: trace.computed[n]["value"] for n in self.names})
        return {name: (axes(name, simulation.first.computed[name]), values[name]) for name in self.names}

    def describe(self) -> dict[str, Any]:
        return {"names": self.names, "batch": Replay((self.program,)).describe()}

    def arrays(self) -> dict[str, np.ndarray]:
        return {_PREFIX + name: array for name, array in Replay((self.program,)).arrays().items()}

    @classmethod
    def described(cls, facts: dict[str, Any], arrays: Mapping[str, np.ndarray], blank: Program) -> "Derived":
        own = {name.removeprefix(_PREFIX): a for name, a in arrays.items() if name.startswith(_PREFIX)}
        return cls(facts["names"], Replay.described(facts["batch"], own, blank).programs[0])
