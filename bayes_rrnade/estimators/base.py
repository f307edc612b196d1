"""What the three estimators share: settings, rows in, growth, events out, and checkpoints."""

import copy
import time
import warnings
from abc import abstractmethod
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from .. import checkpoint
from ..engine import BLOCK, stages
from ..engine.machine import TIME, Machine
from ..engine.plan import Part
from ..engine.pooling import POOL_ROOM
from ..errors import InputError
from ..frames import as_frame
from ..inference.checks import whole
from ..inference.forgetting import PolicySpec
from ..settings import Config, Name, Settings, gather, storable
from ..stored import Stored
from ..table import Table
from ..threads import locked
from . import events, naming, values
from .batch import Batch, Outcome, Outputs, Run
from .result import Report, Reports, Result, forgetting_table
from .schema import Encoded, Schema

Row = Mapping[Any, Any]
Event = dict[str, Any]
_KEPT = 64  # Events, changes and reports of ρ that the model itself remembers.
_NAMES = ("names",)  # The topic of settings that name no column. No column has a tuple for its name.


class Estimator(Stored):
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
        self._lock = self._new_lock()
        self._machine: Any = self._machine_class(settings, parts)
        self._told: dict[Any, None] = {}  # What there has been a warning of: categories, and `_NAMES`.
        self._schema = self._schema_of(self._machine)
        self._events: deque[Event] = deque(maxlen=_KEPT)
        self._changes: deque[Event] = deque(maxlen=_KEPT)
        self._reports: deque[Report] = deque(maxlen=_KEPT)
        self._unreadable = 0
        self._zone: str | None = None  # Of the latest time that had one.
        self._parts: list[str | None] | None = None

    def _schema_of(self, machine: Machine) -> Schema:
        return Schema(machine.plan, machine.tail, len(self._own_parts), self._told)

    @abstractmethod
    def _forgetting_parts(self) -> list[str | None]:
        """A name for each line of ``machine.rho()``; None for one that does not apply."""

    @abstractmethod
    def _watched(self) -> Sequence[Any]:
        """The names that events give their columns."""

    @abstractmethod
    def _read(self, frame: Table, y: Any, *options: Any, **named: Any) -> Batch:
        """The rows, with the options of `run`. It raises all that bad input does, and learns nothing."""

    @abstractmethod
    def _output_names(self) -> Sequence[Any]:
        """The columns or classes that have outputs."""

    @staticmethod
    @abstractmethod
    def _outputs(names: Sequence[Any], row: np.ndarray, batch: Batch, out: np.ndarray) -> Outputs:
        """Of a batch that has been taken by one model or many. `row` has its rows' numbers."""

    def _incident_columns(self) -> Sequence[Any]:
        return ()

    @property
    def settings(self) -> Settings:
        """Every setting, as resolved."""
        return self._machine.settings

    @property
    @locked
    def rows_seen(self) -> int:
        return self._machine.rows_seen

    @property
    @locked
    def events(self) -> list[Event]:
        """The latest 64 events."""
        return events.copies(self._events)

    @property
    @locked
    def changes(self) -> list[Event]:
        """The latest 64 changes."""
        return events.copies(self._changes)

    @property
    @locked
    def forgetting(self) -> pd.DataFrame:
        """ρ over the latest 2,048 rows, in the form of `Result.forgetting`."""
        return forgetting_table(self._reports)

    @property
    @locked
    def problems(self) -> dict[str, int]:
        """Counts of values taken as missing because they were unreadable, and of updates rolled back."""
        return {"unreadable_values": self._unreadable, "refused_updates": self._machine.refused_updates}

    @locked
    def assess(self, frame: Any, y: Any = None) -> pd.DataFrame:
        """The line that `run` would give each row if it came next, without `row`. Nothing is learned."""
        return self._run(*self._split(frame, y, optional=True), learns=False).rows.drop(columns="row")

    def _split(self, frame: Any, y: Any, optional: bool = False) -> tuple[pd.DataFrame, pd.Series | None]:
        """The features, and any labels in the same order."""
        if y is not None:
            raise InputError(f"a {self._kind().__name__} takes no y")
        return as_frame(frame), None

    @locked
    def set_alarms(
        self,
        *,
        alarm_budget: float | None = None,
        cool_down: int | None = None,
        direction: Mapping[Name, str] | str | None = None,
        min_deviation: Mapping[Name, float] | float | None = None,
    ) -> None:
        """Replace those of these settings that are given. All that was learned stays."""
        given: dict[str, Any] = {"alarm_budget": alarm_budget, "cool_down": cool_down}
        given |= {"direction": direction, "min_deviation": min_deviation}
        settings = replace(self.settings, **{name: v for name, v in given.items() if v is not None})
        if columns := self._schema.columns():
            asked = [name for name, value in given.items() if value is not None]
            naming.warn(settings, columns, bool(self._own_parts), asked)
        self._take_settings(settings)

    def _take_settings(self, settings: Settings) -> None:
        self._machine = self._machine.with_settings(settings)
        self._schema = self._schema_of(self._machine)

    def __repr__(self) -> str:
        mine, usual = self.settings.describe(), gather(self._defaults, None, {}).describe()
        changed = (f"{name}={getattr(self.settings, name)!r}" for name in mine if mine[name] != usual[name])
        return f"{type(self).__name__}({', '.join(changed)})"

    def _check_names(self, columns: Iterable[Any]) -> None:
        """Warn, once, of settings that name none of the columns that a model starts with."""
        if self._schema.size == len(self._own_parts) and _NAMES not in self._told and (found := [*columns]):
            naming.warn(self.settings, found, bool(self._own_parts))
            self._trust_names()

    def _trust_names(self) -> Self:
        """For one of many models with the same settings, of which one warning is enough."""
        self._told[_NAMES] = None
        return self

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
            machine = machine.grown(new)
            row = self._schema_of(machine).encode(x)[0]
        machine.put_row(*row)
        if target is not None:
            machine.put_label(target)
        machine.step(stages.READ | more)
        if type(x) is dict and not unreadable:
            machine.predicted = x.copy()
        return machine

    def _to_learn(self, x: Row, later: Sequence[Part] = ()) -> tuple[Any, int]:
        """Our own machine with `x` in its row, provided that there is room for the `later` parts too.

        With it, the stages that observe the row: fewer, if it is the row that was just predicted.
        """
        machine = self._machine
        if not later and machine.predicted is not None and self._schema.same(x, machine.predicted):
            self._note_zone(x)
            return machine, stages.ADVANCE
        row, new, unreadable = self._schema.encode(x)
        if new or later:
            self._check_growth([*new, *later])
        if new:
            self._check_names(x.keys())
            self._grow(new)
            row = self._schema.encode(x)[0]
        self._unreadable += unreadable
        self._note_zone(x)
        machine.put_row(*row)
        return machine, stages.OBSERVE

    def _note_zone(self, x: Row) -> None:
        if (name := self._machine.settings.time) is not None:
            self._zone = values.zone(x.get(name)) or self._zone

    def _collect(self, run: Run | None = None, time_of: Callable[[int], float] | None = None) -> list[Event]:
        """Take the machine's new events and reports of ρ."""
        machine = self._machine
        if not machine.has_news:
            return []
        found, reports = machine.take_news()
        if reports:
            self._keep_reports(reports, run)
        if not found:
            return []
        new = events.decode(
            found, self._watched(), self._incident_columns(), time_of or (lambda _: machine.row_time)
        )
        self._events.extend(events.copies(new[-_KEPT:]))
        self._changes.extend(events.copies([event for event in new if event["kind"] == "change"][-_KEPT:]))
        if run:
            run.events += new
        return new

    def _keep_reports(self, stretches: Sequence[tuple[int, np.ndarray]], run: Run | None) -> None:
        parts = self._parts = self._parts or self._forgetting_parts()
        recent = self.rows_seen - _KEPT * BLOCK
        for row, rho in stretches:
            for i in range(max((recent - row) // BLOCK, 0), len(rho)):
                self._reports.append(Report(row + BLOCK * i, rho[i].copy(), parts))
            if run:
                run.reports = run.reports or Reports()
                run.reports.add(row, rho, parts)
        for name in self._machine.crowded_pools():
            if name not in self._told:
                self._told[name] = None
                message = (
                    f"column {name!r} has more than about {POOL_ROOM:,} values: those that have been absent "
                    "longest are forgotten, and share the common effect until they are learned again"
                )
                warnings.warn(message, stacklevel=2)

    def _encode(self, frame: Table) -> Encoded:
        time = self.settings.time
        if time is not None and len(frame) and time not in frame.columns and frame.index.name != time:
            raise InputError(f"there is no time column {time!r}; the columns are {list(frame.columns)}")
        encoded = self._schema.encode_frame(frame)
        self._check_names(naming.columns_of(frame, time))
        return encoded

    def _batch(self, encoded: Encoded, todo: int, more: Sequence[Part] = ()) -> Batch:
        """`more` are the parts that the labels bring. Too many are refused here."""
        machine, parts = self._machine, [*(part for new in encoded.new.values() for part in new), *more]
        self._check_growth(parts)
        plan = machine.plan.grown(parts) if parts else machine.plan
        return Batch(*encoded, todo, bool(parts), machine.out_width(plan), plan.modelled)

    def _run(self, frame: pd.DataFrame, y: Any, learns: bool = True, **options: Any) -> Result:
        return self._outcome(Table.of(frame), y, learns, **options).result()

    @locked
    def _outcome(self, frame: Table, y: Any, learns: bool = True, **options: Any) -> Outcome:
        self._machine.load()  # Compile before the clock starts.
        began, batch = time.perf_counter(), self._read(frame, y, **options)
        model, out = copy.deepcopy(self) if batch.grows and not learns else self, batch.new_output()
        taken = batch if learns else batch.without_learning()._replace(unreadable=0, zones=None)
        run = model._take(taken, out, 0, len(out))
        outputs = self._outputs(model._output_names(), run.offset + np.arange(len(out)), batch, out)
        counts = {
            "rows": len(out),
            "unreadable_values": batch.unreadable,
            "refused_updates": run.refused_updates,
        }
        sums = {**counts, "seconds": time.perf_counter() - began, **outputs.sums}
        kind = partial(Result, _reports=run.reports or ())
        return outputs._replace(sums=sums).outcome(frame.index, run.events, kind)

    def _take(self, batch: Batch, out: np.ndarray, start: int, stop: int) -> Run:
        """Take the rows from `start` to `stop`, and fill their lines of `out`."""
        machine = self._machine
        run, refused = Run(stop - start, machine.rows_seen - start), machine.refused_updates
        self._unreadable += batch.unreadable
        self._play_all(run, batch, out, start, stop)
        run.refused_updates = machine.refused_updates - refused
        return run

    def _play_all(self, run: Run, batch: Batch, out: np.ndarray, start: int, stop: int) -> None:
        self._play(run, batch, out, start, stop)

    def _play(self, run: Run, batch: Batch, out: np.ndarray, start: int, stop: int) -> None:
        """The model grows wherever something new appears."""
        machine, rows = self._machine, batch.rows
        if batch.zones is not None:
            self._zone = next(filter(None, batch.zones[start:stop][::-1]), self._zone)
        waits: Collection[int] = ()  # The rows after those that get a ticket.
        if batch.tickets:
            waits = {*(start + 1 + np.flatnonzero(np.isnan(rows[start:stop, machine.label_at]))).tolist()}
        edges = [start, stop] if start < stop else []
        if waits or batch.new:
            edges = sorted({*edges, *waits, *(row for row in batch.new if start < row < stop)})
        for low, high in pairwise(edges):
            if low in batch.new:
                self._grow(batch.new[low])
            machine.run(batch.todo, rows[low:high], out[low:high])
            if machine.has_news:
                self._collect(run, lambda row: rows[row - run.offset, TIME])
            if high in waits:
                machine.put_aside()

    def _export(self, own_groups: Callable[..., Any], draws: int, weights: bool) -> Any:
        """For ArviZ: the groups that `own_groups` draws, with every estimator's network and ρ."""
        from ..engine.posterior import network_draws
        from ..inference.arviz_export import export, forgetting_group

        rng = np.random.default_rng([self.settings.seed, self.rows_seen])
        groups = own_groups(self._machine, whole(draws, "draws", 1), rng)
        groups.setdefault("posterior", {}).update(network_draws(self._machine, draws, weights, rng))
        table = self.forgetting
        return export(groups | ({"forgetting": forgetting_group(table)} if len(table) else {}))

    def _code(self) -> dict[str, Any]:
        own = {"cell": self.settings.cell, "head": self.settings.head}
        return {name: value for name, value in own.items() if callable(value)}

    def _to_checkpoint(self) -> checkpoint.Checkpoint:
        parts = self._parts or self._forgetting_parts()
        names = list(dict.fromkeys([*parts, *(name for report in self._reports for name in report.parts)]))
        rho = np.full((_KEPT, len(names), 3), np.nan)
        for line, report in zip(rho, self._reports, strict=False):
            line[[names.index(name) for name in report.parts]] = report.rho
        facts = {
            "settings": storable(self.settings),
            "legend": self._machine.legend(),
            "parts": self._machine.plan.parts,
            "events": list(self._events),
            "changes": list(self._changes),
            "reports": {"rows": [report.row for report in self._reports], "parts": names},
            "unreadable": self._unreadable,
            "zone": self._zone,
        }
        return checkpoint.Checkpoint(self._kind().__name__, facts, self._machine.export() | {"reports": rho})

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
        self._machine.restore(saved.arrays, facts["legend"])
        self._events.extend(facts["events"])
        self._changes.extend(facts["changes"])
        self._unreadable = facts["unreadable"]
        self._zone = facts["zone"]
        for row, rho in zip(facts["reports"]["rows"], saved.arrays["reports"], strict=False):
            present = ~np.isnan(rho[:, 0])
            self._reports.append(Report(row, rho[present], names[present].tolist()))
