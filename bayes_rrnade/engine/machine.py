"""A state, and the means to take rows through it: the part of an estimator that knows only arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from struct import Struct
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ..kernels.forgetting import BLOCK, EXTERNAL
from ..kernels.runtime import stages
from ..kernels.runtime.jit import unchecked
from ..kernels.runtime.records import Pinned
from ..kernels.runtime.simd import zeros
from ..models.layout import Layout
from ..settings import Settings
from .external import forget
from .plan import Part, Plan
from .state import Packing, arrays, copy_corner

if TYPE_CHECKING:
    from .pyro_engine import PyroEngine

_STRIDE = 4096  # Rows in one kernel call, so that Ctrl-C is heard.
_FLAT = ("mean", "precision", "prior_mean", "prior_precision", "start_mean", "start_precision", "moments")


class Machine(ABC):
    """Subclasses say how to allocate their state, and which row loop drives it."""

    labelled: ClassVar[bool]
    tail: ClassVar[int]  # Entries of a row after its slots; the last is the time.
    state: Any

    def __init__(self, settings: Settings, parts: Sequence[Part] = ()) -> None:
        self.settings = settings
        self.waiting: dict[int, np.ndarray] = {}  # Contexts of the rows whose labels may yet come.
        self.batch: list[np.ndarray] = []  # Contexts that the Pyro engine has not yet fitted.
        self.events: list[np.ndarray] = []  # Since the estimator last took them.
        # ρ at the ends of blocks, likewise: the first block's last row, and [blocks, parts, 3].
        self.reports: list[tuple[int, np.ndarray]] = []
        self._build(Plan(settings, tuple(parts), self.labelled))

    @abstractmethod
    def describe(self, plan: Plan) -> tuple[Layout, Packing]:
        """The network's layout and the context's. Refuses a plan that is too large, before allocating."""

    @abstractmethod
    def _allocate(self, context: Any) -> Any:
        """A new state for ``self.plan``."""

    @staticmethod
    @abstractmethod
    def loop() -> Callable[..., int]:
        """The compiled row loop. It is not kept here, where tools that size a model would walk into numba."""

    @abstractmethod
    def out_width(self, plan: Plan) -> int: ...

    @abstractmethod
    def rho(self) -> np.ndarray:
        """Mean and interval of ρ for each part of the model: [parts, 3]."""

    def _after_growth(self, old: Any) -> None:  # noqa: B027
        """Mend what a copy into the corner of larger arrays does not."""

    def _build(self, plan: Plan) -> None:
        self.layout, self.packing = self.describe(plan)
        self.plan, self.context = plan, zeros(self.packing.size)
        self.state = self._allocate(self.packing.unpack(self.context))
        self._pinned = Pinned(self.state)
        self._counters, self._event_count = self.state.counters.data, self.state.work.events.filled.data
        self._external = self.state.forgetting.mode == EXTERNAL
        self.row = np.full((1, len(plan.slots) + self.tail), np.nan)  # For calls on one row.
        self.out = np.full((1, self.out_width(plan)), np.nan)
        self._rho = np.zeros((1, *self.rho().shape))
        self.put_row = partial(Struct(f"{self.row.size}d").pack_into, self.row.data, 0)  # Takes each entry.
        self.cells = self.row[0].data  # The row again, for setting one entry quickly.
        self.predicted: object = None  # The caller's note of whose prediction the context and tape hold.
        self._pyro: PyroEngine | None = None
        if self.settings.engine == "pyro":
            from . import pyro_engine

            self._pyro = pyro_engine.PyroEngine(plan, self.layout, self.state)

    @property
    def rows_seen(self) -> int:
        return self._counters[stages.ROW]

    def grow(self, parts: Sequence[Part]) -> None:
        """Make room for new parts. All that was learned stays."""
        old, layout, packing, context = self.state, self.layout, self.packing, self.context
        self._build(self.plan.grown(parts))
        for (path, source), (_, target) in zip(arrays(old), arrays(self.state), strict=True):
            if path.removeprefix("network.weights.") in _FLAT:
                for pair in (
                    zip(np.atleast_2d(source), np.atleast_2d(target), strict=True) if source.size else ()
                ):
                    self._move_weights(layout, *pair)
            else:
                copy_corner(source, target)
        self.context[:] = self.packing.adopt(packing, context)
        if self.waiting:
            grown = self.packing.adopt(packing, np.stack(list(self.waiting.values())))
            self.waiting = {ticket: buffer.copy() for ticket, buffer in zip(self.waiting, grown, strict=True)}
        self.batch = [self.packing.adopt(packing, buffer) for buffer in self.batch]
        self._after_growth(old)

    def _move_weights(self, layout: Layout, source: np.ndarray, target: np.ndarray) -> None:
        """A user's own head starts afresh when the row widens: its weights have no known order."""
        views = self.layout.split(target)
        for name, view in layout.split(source).items():
            if name in views and (name != "head" or layout.own_head == self.layout.own_head):
                copy_corner(view, views[name])

    def _call(self, todo: int, rows: np.ndarray, out: np.ndarray) -> None:
        self.loop()(self._pinned.address, todo, rows, out, self._rho)

    def _take_events(self) -> None:
        self.events.append(self.state.work.events.table[: self._event_count[0]].copy())
        self._event_count[0] = 0

    def step(self, todo: int, row: np.ndarray, out: np.ndarray) -> None:
        """Take one row, given as a contiguous [1, n] matrix, through the stages in `todo`."""
        self.predicted = None
        ends_block = todo & stages.ADVANCE and self._counters[stages.ROW] % BLOCK == BLOCK - 1
        if self._pyro or (ends_block and self._external):
            self._step_in_stages(todo, row, out, bool(ends_block))
        else:
            unchecked(self.loop)(self._pinned.address, todo, row, out, self._rho)
        if ends_block:
            self.reports.append(
                (self.rows_seen - 1, self.rho()[None] if self._external else self._rho.copy())
            )
        if self._event_count[0]:
            self._take_events()

    def _step_in_stages(self, todo: int, row: np.ndarray, out: np.ndarray, ends_block: bool) -> None:
        """Python does its share between kernel calls: the Pyro engine's network, or an outside policy."""
        pyro, later = self._pyro, todo & (stages.LABEL | stages.REPLAY)
        if pyro and todo & stages.NETWORK:
            self._call(stages.PREPARE, row, out)
            pyro.forward()
            todo &= ~(stages.PREPARE | stages.NETWORK)
        if ends_block:
            self._call(todo & ~(later | stages.ADVANCE), row, out)
            if pyro and self.batch:
                pyro.fit(self.packing.unpack(np.stack(self.batch)).example, self.rows_seen)
                self.batch = []
            self._call(stages.ADVANCE, row, out)
            if self._external:
                forget(self.settings.forgetting, self.state)
                self._call(stages.REFRESH, row[:0], out)
            todo = later | stages.REPLAY
        self._call(todo & ~stages.TRAIN if pyro else todo, row, out)
        if pyro and todo & stages.TRAIN and pyro.has_target():
            if self.settings.trainer == "svi":
                self.batch.append(self.context.copy())
            else:
                pyro.differentiate()
                self._call(stages.APPLY, row, out)

    def run(self, todo: int, rows: np.ndarray, out: np.ndarray) -> None:
        """As `step` on each row, but in as few kernel calls as the engine and the policy allow."""
        done, self.predicted = 0, None
        while done < len(rows):
            first = self.rows_seen
            count = 0 if self._pyro else BLOCK - 1 - first % BLOCK if self._external else _STRIDE
            if count == 0:
                self.step(todo, rows[done : done + 1], out[done : done + 1])
                done += 1
                continue
            piece, lines = rows[done : done + count], out[done : done + count]
            rho = np.zeros((len(piece) // BLOCK + 1, *self._rho.shape[1:]))
            count = self.loop()(self._pinned.address, todo, piece, lines, rho)
            if ends := range(first + BLOCK - 1 - first % BLOCK, first + count, BLOCK):
                self.reports.append((ends[0], rho[: len(ends)]))
            if self._event_count[0]:
                self._take_events()
            done += count

    def put_aside(self) -> int:
        """Keep the context of the row just observed, and return its ticket. The oldest may be dropped."""
        ticket = self.rows_seen - 1
        self.waiting[ticket] = self.context.copy()
        if len(self.waiting) > self.settings.max_waiting:
            del self.waiting[next(iter(self.waiting))]
        return ticket

    def take_up(self, ticket: int) -> None:
        self.context[:] = self.waiting.pop(ticket)

    def export(self) -> dict[str, np.ndarray]:
        """Everything learned. The arrays of the state itself are not copies."""
        size = self.packing.size
        return dict(arrays(self.state)) | {
            "waiting.tickets": np.array(list(self.waiting), np.int64),
            "waiting.contexts": np.array(list(self.waiting.values())).reshape(-1, size),
            "batch": np.array(self.batch).reshape(-1, size),
        }

    def restore(self, saved: Mapping[str, np.ndarray]) -> Self:
        """The inverse of `export`. Raises KeyError or ValueError if the arrays do not fit the plan."""
        self.predicted = None
        for path, array in arrays(self.state):
            if saved[path].shape != array.shape:
                raise ValueError(f"{path} has the shape {saved[path].shape}, not {array.shape}")
            array[...] = saved[path]
        contexts, batch = (
            saved[name].reshape(-1, self.packing.size) for name in ("waiting.contexts", "batch")
        )
        self.waiting = {int(t): c.copy() for t, c in zip(saved["waiting.tickets"], contexts, strict=True)}
        self.batch = [context.copy() for context in batch]
        return self

    def __getstate__(self) -> tuple[Settings, tuple[Part, ...], dict[str, np.ndarray]]:
        return self.settings, self.plan.parts, self.export()

    def __setstate__(self, saved: tuple[Settings, tuple[Part, ...], dict[str, np.ndarray]]) -> None:
        Machine.__init__(self, *saved[:2])
        self.restore(saved[2])
