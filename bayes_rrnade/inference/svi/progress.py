"""All that a stream's batches so far have left: its draws, and its form in a checkpoint."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..stream import Draws, Snapshot
from .belief import Belief
from .density import Density
from .derived import Derived
from .handler import Program, isolated
from .outline import Outline
from .replay import Replay

_MATCHED = 100  # From so many draws on, their mean and spread are made the posterior's own.


class Progress(NamedTuple):
    structure: Outline
    belief: Belief
    carried: Mapping[str, np.ndarray]
    replay: Replay | None
    derived: Derived | None = None

    def with_derived(self, density: Density, before: "Progress | None") -> "Progress":
        """Keep this batch for the derived sites, unless the one that is kept shows more of the groups."""
        shapes = self.structure.layout.shapes
        grown = before is None or before.structure.layout.shapes != shapes
        if self.derived and not grown and any(density.layout.shapes[n] != shapes[n] for n in shapes):
            return self
        return self._replace(derived=Derived.of(density, warn=before is None))

    def free_draws(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(count, n), in unconstrained space."""
        posterior = self.belief.posterior
        noise = rng.standard_normal((count, len(posterior.mean)))
        if count >= _MATCHED:
            noise = (noise - noise.mean(axis=0)) / noise.std(axis=0)
        return self.structure.fix_points(posterior.draw(noise), posterior.mean)

    def sites(self, free: np.ndarray, rng: np.random.Generator) -> Draws:
        """The global sites and those derived from them, at the draws (count, n)."""
        drawn = {name: (self.structure.dims[name], v) for name, v in self.structure.constrain(free).items()}
        if self.derived is None:
            return drawn
        with isolated(rng):
            return drawn | self.derived.draw(self.structure.layout.split(free), len(free))

    def snapshot(self) -> Snapshot:
        facts = {
            "structure": self.structure.describe(),
            "carried": {name: state.shape for name, state in self.carried.items()},
            "replay": None if self.replay is None else self.replay.describe(),
        }
        arrays = self.structure.arrays() | self.belief.arrays()
        arrays |= {} if self.replay is None else self.replay.arrays()
        if self.derived is not None:
            facts["derived"] = self.derived.describe()
            arrays |= self.derived.arrays()
        return facts, arrays | {f"carried.{name}": state.ravel() for name, state in self.carried.items()}

    @classmethod
    def resumed(
        cls, facts: dict[str, Any], arrays: Mapping[str, np.ndarray], model: Callable[..., Any], form: str
    ) -> "Progress":
        structure = Outline.described(facts["structure"], arrays)
        carried = {name: arrays[f"carried.{name}"].reshape(shape) for name, shape in facts["carried"].items()}
        blank = Program(model, (), {}, initial=structure.initial)
        replay = None if facts["replay"] is None else Replay.described(facts["replay"], arrays, blank)
        derived = Derived.described(facts["derived"], arrays, blank) if "derived" in facts else None
        return cls(structure, Belief.of_arrays(arrays, form), carried, replay, derived)
