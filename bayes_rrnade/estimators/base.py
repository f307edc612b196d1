"""What the three estimators share: settings, rows in, growth, events out, and checkpoints."""

import copy
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from .. import checkpoint
from ..engine.machine import Machine
from ..engine.plan import Part
from ..errors import InputError
from ..inference.forgetting import PolicySpec
from ..kernels.forgetting import BLOCK
from ..kernels.network.updates import REFUSED
from ..kernels.runtime import stages
from ..settings import Config, Name, Settings, gather
from . import events
from .result import Report, Reports, Totals, forgetting_table
from .schema import Encoded, Schema

Row = Mapping[Any, Any]
Event = dict[str, Any]
_KEPT = 64  # Events, changes and reports of ρ that the model itself remembers.


def as_frame(frame: Any) -> pd.DataFrame:
    if isinstance(frame, pd.DataFrame):
        return frame
    try:
        return pd.DataFrame(frame)
    except (ValueError, TypeError):
        raise InputError(
            f"rows must be a DataFrame, an array or a list of dicts, not {type(frame).__name__}"
        ) from None


class Run:
    """What one call of `run` gathers on its way."""

    def __init__(self, machine: Machine) -> None:
        machine.loop()  # Compile before the clock starts.
        self.first_row, self.began = machine.rows_seen, time.perf_counter()
        self._refused = int(machine.state.network.weights.counts[REFUSED])
        self.events: list[Event] = []
        self.reports = Reports()

    def totals(self, machine: Machine, unreadable: int, sums: Mapping[str, float]) -> Totals:
        counts = {
            "rows": machine.rows_seen - self.first_row,
            "unreadable_values": unreadable,
            "refused_updates": int(machine.state.network.weights.counts[REFUSED]) - self._refused,
            "seconds": time.perf_counter() - self.began,
        }
        return Totals({**counts, **sums}, [event for event in self.events if event["kind"] == "change"])


class Estimator(ABC):
    _machine_class: ClassVar[type[Machine]]
    _defaults: ClassVar[Mapping[str, Any]] = {}
    _own_parts: ClassVar[tuple[Part, ...]] = ()

    def __init__(
        self,
        forgetting: PolicySpec | None = None,
        trainer: str | None = None,
        engine: str | None = None,
        cell: str | Callable[..., Any] | None = None,
        inputs: Iterable[Name] | None = None,
        time: Name | None = None,
        seed: int | None = None,
        *,
        config: Config | None = None,
        **settings: Any,
    ) -> None:
        """A setting left at None comes from `config`, or else takes its default.

        Args:
            forgetting: "learned" (the default), "none", ρ per row, "pvb", "hpp" or "mhpp".
            trainer: "svi" (the default), or "windowed" for the deterministic Adam trainer.
            engine: "compiled" (the default) or "pyro".
            cell: "gru" (the default), "lstm", "second-order", or a factory of your own torch module.
            inputs: Columns that are conditioned on and never scored.
            time: The column of timestamps, from which daily and weekly cycles are learned.
            seed: Of the initial weights and every later draw. The default is 0.
            config: A TOML file, or a mapping, of settings.
            settings: The rarer ones, listed in the manual's API page.
        """
        given = {"forgetting": forgetting, "trainer": trainer, "engine": engine, "cell": cell}
        given |= {"inputs": inputs, "time": time, "seed": seed}  # type: ignore[dict-item]
        self._start(gather(self._defaults, config, given | settings), self._own_parts)

    def _start(self, settings: Settings, parts: Sequence[Part]) -> None:
        self._machine: Any = self._machine_class(settings, parts)
        self._schema = self._schema_of(self._machine)
        self._events: deque[Event] = deque(maxlen=_KEPT)
        self._changes: deque[Event] = deque(maxlen=_KEPT)
        self._reports: deque[Report] = deque(maxlen=_KEPT)
        self._unreadable = 0
        self._parts: list[str | None] | None = None

    def _schema_of(self, machine: Machine) -> Schema:
        return Schema(machine.plan, machine.tail, len(self._own_parts))

    @abstractmethod
    def _forgetting_parts(self) -> list[str | None]:
        """A name for each line of ``machine.rho()``; None for one that does not apply."""

    @abstractmethod
    def _watched(self) -> Sequence[Any]:
        """The names that events give their columns."""

    @property
    def settings(self) -> Settings:
        """Every setting, as resolved."""
        return self._machine.settings

    @property
    def rows_seen(self) -> int:
        return self._machine.rows_seen

    @property
    def events(self) -> list[Event]:
        """The latest 64 events."""
        return events.copies(self._events)

    @property
    def changes(self) -> list[Event]:
        """The latest 64 changes."""
        return events.copies(self._changes)

    @property
    def forgetting(self) -> pd.DataFrame:
        """ρ over the latest 2,048 rows, in the form of `Result.forgetting`."""
        return forgetting_table(self._reports)

    @property
    def problems(self) -> dict[str, int]:
        """Counts of values taken as missing because they were unreadable, and of updates rolled back."""
        refused = int(self._machine.state.network.weights.counts[REFUSED])
        return {"unreadable_values": self._unreadable, "refused_updates": refused}

    def __repr__(self) -> str:
        mine, usual = self.settings.describe(), gather(self._defaults, None, {}).describe()
        changed = (f"{name}={getattr(self.settings, name)!r}" for name in mine if mine[name] != usual[name])
        return f"{type(self).__name__}({', '.join(changed)})"

    def _grow(self, parts: Sequence[Part]) -> None:
        self._machine.grow(parts)
        self._schema, self._parts = self._schema_of(self._machine), None

    def _check_growth(self, parts: Sequence[Part]) -> None:
        machine = self._machine
        if parts:
            machine.describe(machine.plan.grown(parts))

    def _predict(self, x: Row, more: int = 0, target: float | None = None) -> Any:
        """A machine that has predicted `x`, and done `more` stages: a grown copy, if `x` brings news."""
        machine = self._machine
        row, new, unreadable = self._schema.encode(x)
        if new:
            machine = copy.deepcopy(machine)
            machine.grow(new)
            row = self._schema_of(machine).encode(x)[0]
        machine.put_row(*row)
        if target is not None:
            machine.cells[0] = target
        machine.step(stages.READ | more, machine.row, machine.out)
        if type(x) is dict and not unreadable:
            machine.predicted = x.copy()
        return machine

    def _to_learn(self, x: Row, later: Sequence[Part] = ()) -> tuple[Any, int]:
        """Our own machine with `x` in its row, provided that there is room for the `later` parts too.

        With it, the stages that observe the row: fewer, if it is the row that was just predicted.
        """
        machine = self._machine
        if not later and machine.predicted is not None and self._schema.same(x, machine.predicted):
            return machine, stages.ADVANCE
        row, new, unreadable = self._schema.encode(x)
        if new or later:
            self._check_growth([*new, *later])
        if new:
            self._grow(new)
            row = self._schema.encode(x)[0]
        self._unreadable += unreadable
        machine.put_row(*row)
        return machine, stages.OBSERVE

    def _collect(self, run: Run | None = None, time_of: Callable[[int], float] | None = None) -> list[Event]:
        """Take the machine's new events and reports of ρ."""
        machine = self._machine
        if machine.reports:
            self._keep_reports(run)
        if not machine.events:
            return []
        table, machine.events = np.concatenate(machine.events), []
        new = events.decode(table, self._watched(), time_of or (lambda _: machine.state.context.when[1]))
        self._events.extend(events.copies(new[-_KEPT:]))
        self._changes.extend(events.copies([event for event in new if event["kind"] == "change"][-_KEPT:]))
        if run:
            run.events += new
        return new

    def _keep_reports(self, run: Run | None) -> None:
        parts = self._parts = self._parts or self._forgetting_parts()
        stretches, self._machine.reports = self._machine.reports, []
        recent = self.rows_seen - _KEPT * BLOCK
        for row, rho in stretches:
            for i in range(max((recent - row) // BLOCK, 0), len(rho)):
                self._reports.append(Report(row + BLOCK * i, rho[i].copy(), parts))
            if run:
                run.reports.add(row, rho, parts)

    def _encode(self, frame: pd.DataFrame) -> Encoded:
        time = self.settings.time
        if time is not None and len(frame) and time not in frame.columns and frame.index.name != time:
            raise InputError(f"there is no time column {time!r}; the columns are {list(frame.columns)}")
        return self._schema.encode_frame(frame)

    def _output_for(self, rows: int, parts: Sequence[Part]) -> np.ndarray:
        """Room for the outputs of a run in which `parts` will appear. Too many are refused here."""
        self._check_growth(parts)
        machine = self._machine
        return np.full((rows, machine.out_width(machine.plan.grown(parts))), np.nan)

    def _play(self, run: Run, todo: int, encoded: Encoded, out: np.ndarray, start: int, stop: int) -> None:
        """Rows `start` to `stop`, with the model growing wherever something new appears."""
        rows = encoded.rows
        edges = [start, *(row for row in encoded.new if start < row < stop), stop]
        for low, high in zip(edges, edges[1:], strict=False):
            if low < high and low in encoded.new:
                self._grow(encoded.new[low])
            self._machine.run(todo, rows[low:high], out[low:high])
            self._collect(run, lambda row: rows[row - run.first_row, -1])

    def save(self, path: checkpoint.StrPath, extra: Any = None) -> None:
        """Write a checkpoint atomically, with any JSON values of your own as `extra`. `load` opens it."""
        checkpoint.write(path, self._to_checkpoint()._replace(extra=extra))

    def _to_checkpoint(self) -> checkpoint.Checkpoint:
        parts = self._parts or self._forgetting_parts()
        names = list(dict.fromkeys([*parts, *(name for report in self._reports for name in report.parts)]))
        rho = np.full((_KEPT, len(names), 3), np.nan)
        for line, report in zip(rho, self._reports, strict=False):
            line[[names.index(name) for name in report.parts]] = report.rho
        facts = {
            "settings": self.settings.describe(),
            "parts": self._machine.plan.parts,
            "events": list(self._events),
            "changes": list(self._changes),
            "reports": {"rows": [report.row for report in self._reports], "parts": names},
            "unreadable": self._unreadable,
        }
        kind = next(cls.__name__ for cls in type(self).__mro__ if "_machine_class" in vars(cls))
        return checkpoint.Checkpoint(kind, facts, self._machine.export() | {"reports": rho})

    @classmethod
    def _from_checkpoint(cls, saved: checkpoint.Checkpoint, **code: Any) -> Self:
        settings = saved.facts["settings"] | code
        for name in ("cell", "head"):
            if settings[name] is None:
                raise InputError(f"it was saved with a {name} of your own: pass that again, as {name}=")
        self = cls.__new__(cls)
        self._start(Settings(**settings), [Part(*part) for part in saved.facts["parts"]])
        self._restore(saved)
        return self

    def _restore(self, saved: checkpoint.Checkpoint) -> None:
        facts, names = saved.facts, np.array(saved.facts["reports"]["parts"], object)
        self._machine.restore(saved.arrays)
        self._events.extend(facts["events"])
        self._changes.extend(facts["changes"])
        self._unreadable = facts["unreadable"]
        for row, rho in zip(facts["reports"]["rows"], saved.arrays["reports"], strict=False):
            present = ~np.isnan(rho[:, 0])
            self._reports.append(Report(row, rho[present], names[present].tolist()))
