"""A state, and the means to take rows through it: the part of an estimator that knows only arrays."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from operator import setitem
from struct import Struct
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from ..kernels.forgetting import BLOCK, EXTERNAL
from ..kernels.network.updates import REFUSED
from ..kernels.runtime import stages
from ..kernels.runtime.jit import unchecked
from ..kernels.runtime.records import Pinned
from ..kernels.runtime.simd import zeros
from ..models.layout import Layout
from ..monitor.events import Finding, findings
from ..settings import Settings
from .external import forget
from .legend import Legend, common_legend, translate
from .plan import Part, Plan
from .state import FLAT_WEIGHTS, Aside, Packing, arrays, copy_corner

if TYPE_CHECKING:
    from .pyro_engine import PyroEngine

TIME = -1  # The place of the time in a row.


class Machine(ABC):
    """Subclasses say how to allocate the model's `state` and its `monitor`, and which entries drive them."""

    labelled: ClassVar[bool]
    tail: ClassVar[int]  # Entries of a row after its slots; the last is the time.
    label_at: ClassVar[int]  # The place in a row of a class or a target.
    _time_in_when: ClassVar[int]  # The place of the time in a context's `when`.
    _monitored: ClassVar[int]  # The stages that the monitor has a part in.
    _unchecked: ClassVar[Any] = None  # `loop` and `watch` without their checks, once they have been loaded.
    # Where `sharing` has left the learned arrays in a buffer: copies them in, and gives the new attributes.
    _fetch: Callable[[], dict[str, Any]]

    def __init__(self, settings: Settings, parts: Sequence[Part] = ()) -> None:
        self.settings = settings
        self.waiting: dict[int, Aside] = {}  # Contexts of the rows whose labels may yet come.
        self.batch: list[np.ndarray] = []  # Contexts that the Pyro engine has not yet fitted.
        self._events: list[np.ndarray] = []  # Since the estimator last took them.
        # ρ at the ends of blocks, likewise: the first block's last row, and [blocks, parts, 3].
        self._reports: list[tuple[int, np.ndarray]] = []
        self.has_news = False  # Whether there are any of either.
        self._build(Plan(settings, tuple(parts), self.labelled))

    @abstractmethod
    def describe(self, plan: Plan) -> tuple[Layout, Packing]:
        """The network's layout and the context's. Refuses a plan that is too large, before allocating."""

    @abstractmethod
    def _allocate(self, context: Any) -> Any:
        """A new state for ``self.plan``."""

    @abstractmethod
    def _allocate_monitor(self) -> Any:
        """A new monitor for ``self.state``."""

    @staticmethod
    @abstractmethod
    def watch() -> Callable[..., int]:
        """The monitor's entry."""

    @staticmethod
    @abstractmethod
    def loop() -> Callable[..., None]:
        """The compiled row loop. It is not kept here, where tools that size a model would walk into numba."""

    @abstractmethod
    def out_width(self, plan: Plan) -> int: ...

    @abstractmethod
    def rho(self) -> np.ndarray:
        """Mean and interval of ρ for each part of the model: [parts, 3]."""

    @abstractmethod
    def _own_legend(self) -> Legend:
        """What this kind of machine adds to `legend`."""

    def _after_growth(self, old: Any, monitor: Any) -> None:  # noqa: B027
        """Mend what a copy into the corner of larger arrays does not."""

    def _build(self, plan: Plan) -> None:
        self.layout, self.packing = self.describe(plan)
        self.plan, self.context = plan, zeros(self.packing.size)
        self.state = self._allocate(self.packing.unpack(self.context))
        self.monitor = self._allocate_monitor()
        self._pinned = Pinned(self.state, self.monitor)
        self._address, self._monitor_address = self._pinned.addresses
        self._counters, self._updates = self.state.counters.data, self.state.network.weights.counts.data
        self._event_table, self._event_count = self.monitor.events.table, self.monitor.events.filled.data
        self._stride = len(self.state.scored.row)
        self._external = self.state.forgetting.mode == EXTERNAL
        self._row = np.full((1, len(plan.slots) + self.tail), np.nan)  # For calls on one row.
        self._out = np.full((1, self.out_width(plan)), np.nan)
        self._rho = np.zeros((1, *self.rho().shape))
        # These two fill that row. They are not methods, which would cost a call of Python's for each row.
        self.put_row = partial(Struct(f"{self._row.size}d").pack_into, self._row.data, 0)  # Takes each entry.
        self.put_label = partial(setitem, self._row[0].data, self.label_at)
        self._legend: Legend | None = None
        self.predicted: object = None  # The caller's note of whose prediction the context and tape hold.
        self._pyro: PyroEngine | None = None
        if self.settings.engine == "pyro":
            from . import pyro_engine

            self._pyro = pyro_engine.PyroEngine(plan, self.layout, self.state)

    @cached_property
    def state(self) -> Any:
        vars(self).update(self._fetch())
        return vars(self)["state"]

    @cached_property
    def monitor(self) -> Any:
        vars(self).update(self._fetch())
        return vars(self)["monitor"]

    def learned(self) -> Iterator[tuple[str, np.ndarray]]:
        """The arrays of the model and of its monitor that are stored, by dotted path."""
        yield from arrays(self.state)
        yield from arrays(self.monitor, "monitor.")

    @property
    def rows_seen(self) -> int:
        return self._counters[stages.ROW]

    @property
    def refused_updates(self) -> int:
        """Of the network, because they were not finite."""
        return self._updates[REFUSED]

    @property
    def row_time(self) -> float:
        """Of the row in hand, in seconds; NaN for none."""
        return float(self.state.context.when[self._time_in_when])

    def crowded_pools(self) -> list[Any]:
        """The categories that have had to forget a value."""
        if not self.plan.pools:
            return []
        pools = zip(self.plan.pools, self.state.effects.forgotten, strict=True)
        return [self.plan.slots[slot].name for slot, forgotten in pools if forgotten]

    def grow(self, parts: Sequence[Part]) -> None:
        """Make room for new parts. All that was learned stays."""
        old, layout, packing, context = self.state, self.layout, self.packing, self.context
        monitor, learned = self.monitor, list(self.learned())
        self._build(self.plan.grown(parts))
        for (path, source), (_, target) in zip(learned, self.learned(), strict=True):
            if path in FLAT_WEIGHTS:
                for pair in (
                    zip(np.atleast_2d(source), np.atleast_2d(target), strict=True) if source.size else ()
                ):
                    self._move_weights(layout, *pair)
            else:
                copy_corner(source, target)
        self.context[:] = self.packing.widened(Aside(packing, context))
        self.batch = [self.packing.widened(Aside(packing, buffer)) for buffer in self.batch]
        self._after_growth(old, monitor)

    def grown(self, parts: Sequence[Part]) -> Self:
        """A copy with room for new parts, which must be at least one."""
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), state=self.state, _events=[], _reports=[], waiting=dict(self.waiting))
        twin.grow(parts)
        return twin

    def _move_weights(self, layout: Layout, source: np.ndarray, target: np.ndarray) -> None:
        """A user's own head starts afresh when the row widens: its weights have no known order."""
        views = self.layout.split(target)
        for name, view in layout.split(source).items():
            if name in views and (name != "head" or layout.own_head == self.layout.own_head):
                copy_corner(view, views[name])

    def _call(self, todo: int, rows: np.ndarray, out: np.ndarray) -> None:
        self.loop()(self._address, todo, rows, out, self._rho)

    @classmethod
    def load(cls) -> tuple[Callable[..., None], Callable[..., int]]:
        """Load or compile both entries."""
        cls._unchecked = unchecked(cls.loop), unchecked(cls.watch)
        return cls._unchecked

    def _refresh(self) -> None:
        """After Python has changed the state, recompute what is derived from it."""
        self._call(stages.REFRESH, self._row[:0], self._out)

    def _report(self, row: int, rho: np.ndarray) -> None:
        self._reports.append((row, rho))
        self.has_news = True

    def take_news(self) -> tuple[list[Finding], list[tuple[int, np.ndarray]]]:
        """Events since the last call, and reports of ρ: a block's last row, and [blocks, parts, 3]."""
        news = findings(np.concatenate(self._events)) if self._events else [], self._reports
        self._events, self._reports, self.has_news = [], [], False
        return news

    def _empty_event_table(self) -> None:
        self.has_news = True
        self._events.append(self._event_table[: self._event_count[0]].copy())
        self._event_count[0] = 0

    def step(self, todo: int, row: Any = None, out: Any = None) -> None:
        """Take one row through the stages in `todo`: that of `put_row`, or a contiguous [1, n] matrix."""
        self.predicted = None
        if row is None:
            row, out = self._row, self._out
        ends_block = todo & stages.ADVANCE and self._counters[stages.ROW] % BLOCK == BLOCK - 1
        loop, watch = self._unchecked or self.load()
        if self._pyro or (ends_block and self._external):
            self._step_in_stages(todo, row, out, bool(ends_block))
        else:
            loop(self._address, todo, row, out, self._rho)
        if ends_block:
            self._report(self.rows_seen - 1, self.rho()[None] if self._external else self._rho.copy())
        if todo & self._monitored and not todo & stages.SIMULATE:
            watch(self._monitor_address, todo, 0, out)
            if self._event_count[0]:
                self._empty_event_table()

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
                self._refresh()
            todo = later | stages.REPLAY
        self._call(todo & ~stages.TRAIN if pyro else todo, row, out)
        if pyro and todo & stages.TRAIN and pyro.has_target():
            if self.settings.trainer == "svi":
                self.batch.append(self.context.copy())
            else:
                pyro.differentiate()
                self._call(stages.APPLY, row, out)

    def run(self, todo: int, rows: np.ndarray, out: np.ndarray) -> None:
        """As `step` on each row, but in strides: as many rows as the model can tell its monitor of."""
        done, stride, self.predicted = 0, self._stride, None
        if len(rows) == 1:
            return self.step(todo, rows, out)
        while done < len(rows):
            first = self.rows_seen
            count = 0 if self._pyro else BLOCK - 1 - first % BLOCK if self._external else stride
            if count == 0:
                self.step(todo, rows[done : done + 1], out[done : done + 1])
                done += 1
                continue
            count = min(count, stride)
            piece, lines = rows[done : done + count], out[done : done + count]
            rho = np.zeros((len(piece) // BLOCK + 1, *self._rho.shape[1:]))
            self.loop()(self._address, todo, piece, lines, rho)
            if ends := range(first + BLOCK - 1 - first % BLOCK, self.rows_seen, BLOCK):
                self._report(ends[0], rho[: len(ends)])
            watched = len(lines) if todo & stages.SIMULATE else 0
            while watched < len(lines):
                watched = self.watch()(self._monitor_address, todo, watched, lines)
                if self._event_count[0]:
                    self._empty_event_table()
            done += count

    def put_aside(self) -> int:
        """Keep the context of the row just observed, and return its ticket. The oldest may be dropped."""
        ticket = self.rows_seen - 1
        self.waiting[ticket] = Aside(self.packing, self.context.copy())
        if len(self.waiting) > self.settings.max_waiting:
            del self.waiting[next(iter(self.waiting))]
        return ticket

    def waiting_times(self) -> dict[int, float]:
        """The time of each ticket's row, in seconds; NaN for none."""
        return {
            ticket: buffer.item(packing.start("when") + self._time_in_when)
            for ticket, (packing, buffer) in self.waiting.items()
        }

    def take_up(self, ticket: int) -> None:
        self.context[:] = self.packing.widened(self.waiting.pop(ticket))

    def _named_contexts(self) -> dict[str, np.ndarray]:
        """The contexts that were put aside, as a stack of each of their arrays."""
        stacks = {"waiting": [*map(self.packing.widened, self.waiting.values())], "batch": self.batch}
        return {
            f"{name}.{path}": array
            for name, buffers in stacks.items()
            if buffers
            for path, array in self.packing.named(np.stack(buffers)).items()
        }

    def _keep_contexts(self, tickets: list[int], named: Mapping[str, np.ndarray], batch: int) -> None:
        """The inverse of `_named_contexts`, for arrays that may be smaller than this machine's."""

        def buffers(prefix: str, count: int) -> list[np.ndarray]:
            own = {path.removeprefix(prefix): a for path, a in named.items() if path.startswith(prefix)}
            return [buffer.copy() for buffer in self.packing.pack(own, count)] if count else []

        waiting = (Aside(self.packing, buffer) for buffer in buffers("waiting.", len(tickets)))
        self.waiting = dict(zip(tickets, waiting, strict=True))
        self.batch = buffers("batch.", batch)

    def legend(self) -> Legend:
        """What the arrays of `export` mean, as JSON values."""
        self._legend = self._legend or common_legend(self.state, self.layout) | self._own_legend()
        return self._legend

    def export(self) -> dict[str, np.ndarray]:
        """Everything learned. The arrays of the state itself are not copies."""
        tickets = {"waiting.tickets": np.array(list(self.waiting), np.int64)}
        return dict(self.learned()) | tickets | self._named_contexts()

    def restore(self, saved: Mapping[str, np.ndarray], legend: Legend) -> Self:
        """The inverse of `export`. Raises KeyError or ValueError if the arrays do not fit the plan."""
        own = dict(self.learned())
        if legend != self.legend() or any(np.shape(saved.get(path, 0)) != own[path].shape for path in own):
            fresh = type(self)(self.settings, self.plan.parts).export()
            saved = translate(saved, legend, self.legend(), fresh, self.layout)
        for path, array in own.items():
            if saved[path].shape != array.shape:
                raise ValueError(f"{path} has the shape {saved[path].shape}, not {array.shape}")
            array[...] = saved[path]
        self._keep_contexts(saved["waiting.tickets"].tolist(), saved, len(saved.get("batch.when", ())))
        self.predicted = None
        if legend.get("regressors") != self.legend().get("regressors"):
            self._refresh()
        return self

    def __deepcopy__(self, memo: Any) -> Self:
        return self.with_settings(self.settings)

    def with_settings(self, settings: Settings) -> Self:
        """A copy. The `settings` may differ only in what shapes no learned array."""
        twin = type(self)(settings, self.plan.parts)
        for (_, source), (_, target) in zip(self.learned(), twin.learned(), strict=True):
            target[...] = source
        twin.waiting, twin.batch = dict(self.waiting), list(self.batch)  # Contexts are never written again.
        return twin
