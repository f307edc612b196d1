"""A stream's first batches, kept for a while so that they can be fitted again, together.

A batch is summarised by a Gaussian around the fit of its day. The first fits are poor, and what is summarised
around them stays wrong: a mixture's component is lost, or a network's units. So after 2, 4, 8 and 16 batches,
all so far are fitted at once. That stops early if it changes nothing, or if the stream itself has changed.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from .density import Density
from .handler import Program

BATCHES, ROWS, BYTES = 16, 512, 2**22  # At most. The time of a refit grows with all three.
_CHANGED = 0.25  # A site that keeps less of itself in one batch has changed.


class Replay(NamedTuple):
    programs: tuple[Program, ...] = ()
    shares: tuple[float, ...] = ()  # How much each still counts.
    marks: tuple[float, ...] = ()  # Of each, to tell whether the model still says of it what it did.
    rows: int = 0
    several_optima: bool = False

    def add(self, density: Density, weight: float, rho: np.ndarray) -> "Replay | None":
        """None if it is over. `rho` (n,) is what was kept of the earlier batches."""
        program, rows = density.program, self.rows + density.found.rows
        values = [*program.args, *program.kwargs.values()]
        if not all(map(_storable, values)) or (self.programs and rho.min() < _CHANGED):
            return None
        copied = program._replace(
            args=tuple(map(_copy, program.args)), kwargs={k: _copy(v) for k, v in program.kwargs.items()}
        )
        shares = (*(share * float(rho.mean()) for share in self.shares), weight)
        longer = Replay(
            (*self.programs, copied), shares, (*self.marks, _mark(density)), rows, self.several_optima
        )
        return longer if sum(array.nbytes for array in longer.arrays().values()) <= BYTES else None

    @property
    def is_full(self) -> bool:
        return len(self.programs) >= BATCHES or self.rows >= ROWS

    @property
    def is_due(self) -> bool:
        return len(self.programs) > 1 and (self.is_full or len(self.programs).bit_count() == 1)

    def is_as_it_was(self, densities: Sequence[Density]) -> bool:
        """Not if the model reads something beside its arguments, which has changed since."""
        return np.allclose(list(map(_mark, densities)), self.marks, rtol=1e-5, equal_nan=True)

    def arrays(self) -> dict[str, np.ndarray]:
        found = {}
        for i, program in enumerate(self.programs):
            values = {str(j): value for j, value in enumerate(program.args)} | program.kwargs
            found |= {
                f"replay.{i}.{name}": v.numpy().ravel() for name, v in values.items() if torch.is_tensor(v)
            }
            found |= {f"replay.{i}.carried.{name}": v.ravel() for name, v in program.carried.items()}
        return found

    def describe(self) -> dict[str, Any]:
        """All but the arrays, as JSON values. A list is the shape of an array."""

        def plain(value: Any) -> Any:
            return list(value.shape) if hasattr(value, "shape") else value

        programs = [
            [
                list(map(plain, p.args)),
                *({k: plain(v) for k, v in named.items()} for named in (p.kwargs, p.carried)),
            ]
            for p in self.programs
        ]
        return self._asdict() | {"programs": programs}

    @classmethod
    def described(cls, facts: dict[str, Any], arrays: Mapping[str, np.ndarray], blank: Program) -> "Replay":
        def program(prefix: str, args: list[Any], kwargs: dict[str, Any], carried: dict[str, Any]) -> Program:
            def value(name: Any, plain: Any) -> Any:
                return (
                    torch.tensor(arrays[f"{prefix}.{name}"]).reshape(plain)
                    if isinstance(plain, list)
                    else plain
                )

            return blank._replace(
                args=tuple(value(*pair) for pair in enumerate(args)),
                kwargs={name: value(name, plain) for name, plain in kwargs.items()},
                carried={name: value(f"carried.{name}", shape).numpy() for name, shape in carried.items()},
            )

        programs = tuple(program(f"replay.{i}", *plain) for i, plain in enumerate(facts["programs"]))
        return cls(
            **facts | {"programs": programs, "shares": tuple(facts["shares"]), "marks": tuple(facts["marks"])}
        )


def _mark(density: Density) -> float:
    """The batch's log density at one arbitrary point."""
    try:
        return float(density.by_row(0.1 * np.sin(1 + np.arange(sum(density.layout.sizes)))[None]).sum())
    except torch.linalg.LinAlgError:
        return np.nan


def _storable(value: Any) -> bool:
    """Whether a checkpoint can hold it. A stream that was saved must go on as one that was not."""
    if torch.is_tensor(value):
        return value.layout == torch.strided and not value.is_complex() and value.dtype != torch.bfloat16
    return value is None or type(value) in (bool, int, float, str)


def _copy(value: Any) -> Any:
    return value.detach().clone(memory_format=torch.contiguous_format) if torch.is_tensor(value) else value
