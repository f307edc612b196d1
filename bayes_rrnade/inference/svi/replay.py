"""A stream's first batches, kept for a while so that they can be fitted again, together.

A batch is summarised by a Gaussian around the fit of its day. The first fits are poor, and what is summarised
around them stays wrong: a mixture's component is lost, or a network's units. So each time the rows have
doubled, all so far are fitted at once, until that changes nothing. The same goes for a posterior that has
moved far from the last such fit, as one does that forgets nothing on a stream that drifts.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from ...errors import InputError
from ..gaussians import Normal
from .density import Density
from .handler import Program

# At most, since a refit's time grows with each. Batches that can be joined count as one, and make room for
# more rows if they are quick to fit: a run of the model costs about as much as a thousand rows.
BATCHES, ROWS, JOINED_ROWS, BYTES = 16, 512, 4096, 2**22
_CHANGED = 0.25  # A site that keeps less of itself in one batch has changed.
_MOVED = (
    4.0  # Squared standard deviations a value. Chance moves a posterior so far as its rows grow fivefold.
)
_UNCHANGED = 0.02  # Nats. If a refit gains less, doubling the rows calls for no other.


class Replay(NamedTuple):
    programs: tuple[Program, ...] = ()
    shares: tuple[float, ...] = ()  # How much each still counts.
    marks: tuple[float, ...] = ()  # Of each, to tell whether the model still says of it what it did.
    rows: int = 0
    several_optima: bool = False
    last_rows: int = 0  # In the last program.
    due: int = 0  # The rows at the next refit by doubling; 0 if there is to be none.
    anchor: tuple[float, ...] = ()  # The mean at the last refit, if that was quick.

    def add(
        self, density: Density, weight: float, rho: np.ndarray, joinable: Callable[[Program], Density] | None
    ) -> "Replay | None":
        """None if it is over. `rho` (n,) is what was kept of the earlier batches.

        With `joinable`, which checks a program, the batch joins the last if that is the same to the model.
        """
        program, rows = density.program, density.found.rows
        values = [*program.args, *program.kwargs.values()]
        if not all(map(_storable, values)) or (self.programs and rho.min() < _CHANGED):
            return None
        copied = program._replace(
            args=tuple(map(_copy, program.args)), kwargs={k: _copy(v) for k, v in program.kwargs.items()}
        )
        shares, mark = tuple(share * float(rho.mean()) for share in self.shares), _mark(density)
        kept, last = len(self.programs), (copied, weight, mark, rows)
        if kept and joinable and (both := _joined(self.programs[-1], self.last_rows, copied, rows)):
            total = self.last_rows + rows
            # A first join is tried. Later ones are checked by the refit, with the marks.
            if self.is_joined or _has_mark(joinable, both, self.marks[-1] + mark):
                share = (shares[-1] * self.last_rows + weight * rows) / total
                kept, last = kept - 1, (both, share, self.marks[-1] + mark, total)
        longer = self._replace(
            programs=(*self.programs[:kept], last[0]),
            shares=(*shares[:kept], last[1]),
            marks=(*self.marks[:kept], last[2]),
            rows=self.rows + rows,
            last_rows=last[3],
            due=self.due if self.programs else rows + 1,
        )
        return longer if sum(array.nbytes for array in longer.arrays().values()) <= BYTES else None

    @property
    def is_joined(self) -> bool:
        """Whether all the batches so far have been joined, and were quick to fit."""
        return len(self.programs) == 1 and bool(self.anchor)

    @property
    def is_full(self) -> bool:
        return len(self.programs) >= BATCHES or self.rows >= (JOINED_ROWS if self.is_joined else ROWS)

    def is_due(self, posterior: Normal) -> bool:
        if 0 < self.due <= self.rows:
            return True
        if not self.is_joined or len(self.anchor) != len(posterior.mean):
            return False
        move = posterior.mean - self.anchor
        return self.is_full or bool(move @ posterior.precision.times(move) > _MOVED * len(move))

    def refitted(self, mean: np.ndarray, gain: float, quick: bool) -> "Replay | None":
        """After a refit that ended at `mean`, `gain` nats from where it began. None if it is over."""
        due = self.due if self.rows < self.due else 2 * self.rows * (gain > _UNCHANGED)
        anchor = tuple(mean.tolist()) if quick or self.anchor else ()
        after = self._replace(due=due, anchor=anchor, several_optima=self.several_optima and due > 0)
        return None if after.is_full or not (due or after.is_joined) else after

    def is_as_it_was(self, densities: Sequence[Density]) -> bool:
        """Not if the model reads something beside its arguments, which has changed since."""
        return np.allclose(list(map(_mark, densities)), self.marks, rtol=1e-5, equal_nan=True)

    def arrays(self) -> dict[str, np.ndarray]:
        found: dict[str, np.ndarray] = {}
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
        tuples = {name: tuple(facts[name]) for name in ("shares", "marks", "anchor")}
        fields: dict[str, Any] = facts | tuples | {"programs": programs}
        return cls(**fields)


def _joined(first: Program, first_rows: int, second: Program, second_rows: int) -> Program | None:
    """One batch of both's rows, if the other arguments agree. Whether it means the same is left open."""

    def join(a: Any, b: Any) -> Any:
        if torch.is_tensor(a) and torch.is_tensor(b) and a.dtype == b.dtype:
            if a.ndim and b.ndim and (len(a), len(b), a.shape[1:]) == (first_rows, second_rows, b.shape[1:]):
                return torch.cat([a, b])
            if torch.equal(a, b):
                return a
        elif not torch.is_tensor(a) and not torch.is_tensor(b) and a == b:
            return a
        raise ValueError

    if first.kwargs.keys() != second.kwargs.keys():
        return None
    try:
        args = tuple(join(*pair) for pair in zip(first.args, second.args, strict=True))
        return first._replace(
            args=args, kwargs={k: join(v, second.kwargs[k]) for k, v in first.kwargs.items()}
        )
    except ValueError:
        return None


def _has_mark(check: Callable[[Program], Density], program: Program, mark: float) -> bool:
    try:
        return bool(np.isclose(_mark(check(program)), mark, rtol=1e-9))
    except InputError:
        return False


def _mark(density: Density) -> float:
    """The batch's log density at one arbitrary point, at which all rows have the same local values."""
    point = 0.1 * np.sin(1 + np.arange(sum(density.layout.sizes)))
    point[len(point) - len(density.local_weights) :] = 0.1
    try:
        return float(density.by_row(point[None]).sum())
    except torch.linalg.LinAlgError:
        return np.nan


def _storable(value: Any) -> bool:
    """Whether a checkpoint can hold it. A stream that was saved must go on as one that was not."""
    if torch.is_tensor(value):
        return value.layout == torch.strided and not value.is_complex() and value.dtype != torch.bfloat16
    return value is None or type(value) in (bool, int, float, str)


def _copy(value: Any) -> Any:
    return value.detach().clone(memory_format=torch.contiguous_format) if torch.is_tensor(value) else value
