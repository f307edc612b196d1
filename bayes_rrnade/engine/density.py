"""Builds the state of a density model or a regressor, and simulates its future."""

import copy
import math
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from ..kernels.cusum import new_detector
from ..kernels.density import counts, effects, loop
from ..kernels.density.linear import make_room
from ..kernels.density.linear_forgetting import new_linear
from ..kernels.density.predictive import PARENTS, new_chain, predictive_shapes
from ..kernels.density.recovery import new_recovery
from ..kernels.density.scored import new_scored_rows
from ..kernels.density.state import (
    COLUMNS,
    ERROR,
    INCIDENT_SCORE,
    LOG_DENSITY,
    LOWER,
    MEDIAN,
    OBSERVED,
    PER_COLUMN,
    PIT,
    RECENT,
    RECENT_FIELDS,
    ROW_SCORE,
    SURPRISE,
    UPPER,
    WHEN_TIME,
    Context,
    Density,
    DensityScratch,
)
from ..kernels.density.trail import new_trail
from ..kernels.features import history, signals
from ..kernels.features.clock import LAST_TIME, STEP
from ..kernels.features.cycle_finder import new_finder
from ..kernels.features.extent import new_extent
from ..kernels.features.totals import new_totals
from ..kernels.features.wander import new_wander
from ..kernels.forgetting import LEARNED, new_forgetting
from ..kernels.network.rivals import POSTERIOR, RHOS, new_rivals
from ..kernels.runtime import stages
from ..kernels.runtime.simd import LANES, padded, zeros
from ..models.layout import Layout
from ..monitor import incidents
from ..monitor.anomalies import new_alarms
from ..monitor.changes import new_changes
from ..monitor.events import Finding, new_events
from ..monitor.extremes import new_extremes
from ..monitor.rows import Monitor, watch
from ..monitor.runs import new_runs
from ..series.calendar import step_before
from ..settings import DIRECTIONS
from .legend import Legend, move_regressors, signal_names
from .machine import Machine
from .outcomes import Outcomes
from .plan import GIVEN, POOL, Part, Plan, numbers_in, table
from .pooling import hand_over, in_turns, regressed_names
from .prediction import Prediction
from .state import Packing, arrays

# γ of the network's heads and of its body. Their evidence, being mean-field, favours forgetting too much
# to choose γ as well as ρ. The default model leaves that choice to its linear path, and the published one,
# which has none, to the records of its network's rivals: see `_rival_rhos`.
_NETWORK_GAMMAS = (150.0, 600.0)
_COPIES_OF_GRAM = 2 * LANES + 1  # Each lane's Gram matrix and its factors, and what the block has added.
# A path stays within so many spreads of the recent data, and so many usual steps for each row ahead: wider
# than any sane path goes. A column that has shown no value has no spread, and gets a fixed reach.
_PATH_SPREADS, _PATH_STEPS, _COLD_REACH = 10, 2, 30
# A target is an exact function of the inputs if, after so many rows to settle in, the noise is under
# that share of a step or of the resolution. Steps of few resolutions could be rounding alone.
_EXACT_ROWS, _EXACT_OF_STEP, _EXACT_OF_RESOLUTION, _FINE_STEP = 200, 1e-5, 0.2, 5


def regressors(plan: Plan, j: int) -> list[tuple[int, int]]:
    """Column j's signals. A new part adds to the end of the list. A pool also takes its indicators out."""
    own = plan.modelled[j]
    terms = [(0, signals.ONE), (own, signals.LEVEL), (own, signals.STEP)]
    terms += [
        (cycle, kind) for cycle in range(plan.cycles) for kind in (signals.USUAL_MOVE, signals.SHORTFALL)
    ]
    parents = plan.modelled[max(j - PARENTS, 0) : j]
    later = plan.modelled[j + 1 : j + 1 + PARENTS - len(parents)]
    given = plan.regressed
    lagged = [i for i in given if plan.slots[i].role == GIVEN][: 2 * PARENTS]
    pools = {slot: place for place, slot in enumerate(plan.pools)}
    for i in sorted([*parents, *later, *given, *pools]):
        if i in pools:
            terms.append((pools[i], signals.LAST_EFFECT))
            continue
        terms += [(i, signals.MOVE)] * (i in parents) + [(i, signals.GIVEN)] * (i in given)
        terms += [(i, signals.LEVEL)] * (i not in given or i in lagged)
    return terms


def _feed(plan: Plan) -> np.ndarray:
    given, modelled = plan.given, plan.modelled
    groups = [(given, given, signals.SCALED_GIVEN), (modelled, modelled, signals.SCALED_LAST)]
    if not plan.settings.published:
        columns = list(range(len(modelled)))
        groups += [(modelled, columns, signals.RESIDUAL), (modelled, modelled, signals.SCALED_STEP)]
    return plan.feed(groups)


def _rival_rhos(plan: Plan) -> tuple[float, ...]:
    """Rivals multiply the cost, so only the published model has them, to learn ρ in the compiled engine."""
    s = plan.settings
    wanted = s.published and s.engine == "compiled" and s.trainer == "svi" and plan.forgetting[0] == LEARNED
    return RHOS if wanted else ()


def _components(plan: Plan) -> int:
    """Of a column's predictive mixture: the network's, and as many for each rival."""
    return plan.settings.components * (1 + len(_rival_rhos(plan)))


class DensityOutputs(NamedTuple):
    """Views on lines of output: four of [rows], then six of [rows, columns]."""

    log_density: np.ndarray
    observed: np.ndarray  # How many of the modelled columns had a value.
    score: np.ndarray
    incident_score: np.ndarray
    surprise: np.ndarray
    median: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    pit: np.ndarray
    error: np.ndarray  # Of the median, in size. NaN for a column's first value.

    @classmethod
    def of(cls, out: np.ndarray) -> "DensityOutputs":
        by_column = (
            out[:, COLUMNS + place :: PER_COLUMN] for place in (SURPRISE, MEDIAN, LOWER, UPPER, PIT, ERROR)
        )
        return cls(
            *(out[:, place] for place in (LOG_DENSITY, OBSERVED, ROW_SCORE, INCIDENT_SCORE)), *by_column
        )


class DensityMachine(Machine):
    labelled, tail, label_at = False, 1, 0  # A regressor's target has the first slot.
    late, _time_in_when = False, WHEN_TIME
    loop, watch = staticmethod(loop.play), staticmethod(watch)
    _monitored = stages.ADVANCE | stages.SCORE
    state: Density
    monitor: Monitor
    _made: tuple[Any, list[Any]] = None, []  # The inputs and pools of the state, and its `_terms`.

    def _terms(self, plan: Plan) -> list[Any]:
        """Past the first few, a column keeps its regressors for as long as the inputs and pools stay."""
        shared, made = self._made
        kept = made if shared == (plan.regressed, plan.pools) else []
        columns = range(0 if plan.settings.published else len(plan.modelled))
        return [kept[j] if PARENTS <= j < len(kept) else table(regressors(plan, j)) for j in columns]

    def describe(self, plan: Plan) -> tuple[Layout, Packing]:
        plan.check_counts()
        layout, d = plan.layout(len(_feed(plan))), len(plan.modelled)
        size, example = 1 + max(map(len, self._terms(plan)), default=0), plan.example_shapes(layout)
        coupled = layout.components * d * d * (layout.own_head > 0)
        rivals = len(_rival_rhos(plan))
        plan.check_size(
            numbers_in(layout, example)
            + d * (_COPIES_OF_GRAM * size**2 + (plan.settings.period or 0))
            + incidents.numbers_in(d, plan.cycles)
            + coupled
            + plan.history_rows * (1 + len(plan.kept))
            + len(plan.pools) * effects.PLACES * (1 + effects.FIELDS * d)
            + rivals * (len(POSTERIOR) + 2) * layout.size  # With the two gradients on each tape.
        )
        predictive = predictive_shapes(d, _components(plan), layout.own_head > 0)
        shapes = (2 + plan.cycles,), (d, padded(size)), (d, LANES), *[(d,)] * 7, (d, 2)
        pooled = (len(plan.pools),), *[(len(plan.pools), d)] * 3
        context = Context(*shapes, *pooled, (rivals, plan.state_size), example, predictive)  # type: ignore[arg-type,call-arg]
        return layout, Packing(context)

    def _walk(self) -> tuple[int, int, bool, bool, bool]:
        """What a chain or a trail is made from."""
        layout, tame = self.layout, not self.settings.published
        return len(self.plan.modelled), _components(self.plan), tame, not layout.side, layout.own_head > 0

    def _allocate(self, context: Any) -> Density:
        plan, settings, d = self.plan, self.settings, len(self.plan.modelled)
        self._made = (plan.regressed, plan.pools), self._terms(plan)
        modelled, linear = np.array(plan.modelled, np.int64), new_linear(*plan.forgetting, self._made[1])
        column_of = np.full(len(plan.slots), -1, np.int64)
        column_of[modelled] = np.arange(d)
        size, given = linear.terms.shape[1], np.array(plan.given, np.int64)
        given_place = np.full(len(plan.slots), -1, np.int64)
        given_place[plan.given] = np.arange(len(plan.given))
        work = DensityScratch(
            chain=new_chain(*self._walk()),
            trail=new_trail(*self._walk()),
            beta=zeros(size),
            variances=zeros(self.layout.outputs),
            kept=zeros(d),
            scale=zeros(d),
            plain=zeros(d),
            tail=zeros(d),
            residual=zeros(d),
            feedback=zeros(d, 3),
            slowest=np.eye(LANES)[-1].copy(),
            quickest=np.eye(LANES)[1].copy(),
        )
        forgetting = new_forgetting(*plan.forgetting, 1 + self.layout.blocks, _NETWORK_GAMMAS)
        forgetting.belief[:] = forgetting.hyperprior[:] = [[0, 1]] + [[1, 0]] * self.layout.blocks
        network = plan.new_network(self.layout)
        rivals, self._pinned_rivals = new_rivals(network, _rival_rhos(plan))
        return Density(
            seed=settings.seed,
            has_linear=not settings.published,
            late=self.late,
            repeats=self.layout.repeats,
            counters=np.zeros(3, np.int64),
            modelled=modelled,
            given=given,
            column_of=column_of,
            given_place=given_place,
            feed_table=_feed(plan),
            limits=np.array([self._limits(plan.slots[i].name) for i in modelled]).reshape(d, 2),
            lowest=zeros(d),
            residual=zeros(d),
            stretch=zeros(d),
            traces=zeros(d, 5),
            recent=zeros(RECENT, d, RECENT_FIELDS),
            recent_mixture=zeros(RECENT, d, 3 * _components(plan), dtype=np.float32),
            scaler=plan.new_scaler(),
            extent=new_extent(len(plan.slots)),
            totals=new_totals(d),
            counts=counts.new_counts(d),
            wander=new_wander(d),
            recovery=new_recovery(d),
            effects=effects.new_effects(plan.pools, d),
            clock=plan.new_clock(d),
            finder=new_finder(plan.seeks_cycle),
            linear=linear,
            network=network,
            forgetting=forgetting,
            rivals=rivals,
            detector=new_detector(d, size),
            context=context,
            scored=new_scored_rows(modelled, given, self.late, len(plan.slots), plan.cycles),
            work=work,
        )

    def _allocate_monitor(self) -> Monitor:
        plan, scored, d = self.plan, self.state.scored, len(self.plan.modelled)
        watched = self._watched(plan)
        rules = np.array([self._rules(plan.slots[slot].name) for slot in watched], float).reshape(-1, 2)
        return Monitor(
            scored=scored,
            events=new_events(len(watched)),
            history=history.new_history(plan.history_rows, plan.kept),
            alarms=new_alarms(self.settings.alarm_budget, self.settings.cool_down),
            extremes=new_extremes(d),
            missing=new_runs(d),
            stuck=new_runs(d),
            incidents=incidents.new_incidents(scored, watched, rules),
            changes=new_changes(d),
        )

    def _limits(self, name: Any) -> tuple[float, float]:
        if name not in self.settings.bounds:
            return math.nan, math.inf
        low, high = self.settings.bounds[name]
        return -math.inf if low is None else low, math.inf if high is None else high

    def _watched(self, plan: Plan) -> list[int]:
        asked = (
            i for i in plan.given if plan.slots[i].role == GIVEN and plan.slots[i].name in plan.settings.watch
        )
        return list({plan.slots[slot].name: slot for slot in sorted([*plan.modelled, *asked])}.values())

    def _rules(self, name: Any) -> tuple[float, float]:
        return DIRECTIONS[self.settings.direction.get(name, "both")], self.settings.min_deviation.get(
            name, 0.0
        )

    def watched_names(self) -> list[Any]:
        """Of the columns that can have incidents, as findings number them."""
        return [self.plan.slots[slot].name for slot in self.monitor.incidents.watched]

    def open_incidents(self) -> tuple[list[Finding], dict[int, float]]:
        """The incidents that are open, as they stand and oldest first; and the times of their rows."""
        return incidents.open_incidents(self.monitor.incidents)

    def bounds(self) -> np.ndarray:
        """[columns, 2], with 0 below a column that has shown values, and no negative one."""
        s, bounds = self.state, self.state.limits.copy()
        never_negative = (s.lowest == 0) & (s.scaler.warmed[s.modelled] > 0)
        bounds[:, 0] = np.where(np.isnan(bounds[:, 0]), np.where(never_negative, 0, -np.inf), bounds[:, 0])
        return bounds

    def outcomes(self) -> Outcomes:
        """Of the row that was just predicted."""
        s = self.state
        cuts = np.where(s.counts.whole >= counts.LEAST, s.counts.cut, np.nan)
        return Outcomes(self.bounds(), s.context.fence.copy(), cuts)

    def grow(self, parts: Sequence[Part]) -> None:
        for is_pool, run in groupby(parts, lambda part: part.role == POOL):
            if is_pool:
                for pools in in_turns(self.plan, run):
                    self._add_pools(pools)
            else:
                super().grow(list(run))

    def _add_pools(self, parts: Sequence[Part]) -> None:
        old, had = self.state, self.legend()["regressors"]
        taken_over = parts[0].name in regressed_names(self.plan)
        designs = {path: a for path, a in self._named_contexts().items() if path.endswith(".design")}
        super().grow(parts)
        moved = self._named_contexts() | designs | {"detector.reference": old.detector.reference}
        moved |= {"linear.gram": old.linear.gram.copy(), "linear.added": old.linear.added.copy()}
        if taken_over:
            hand_over(old, self.state, self.plan, len(self.plan.pools) - len(parts), moved)
        own = dict(arrays(self.state))
        own["linear.gram"][:] = own["linear.added"][:] = 0
        move_regressors(moved, had, self.legend()["regressors"], own)
        own["detector.reference"][:] = moved["detector.reference"]
        self._keep_contexts(list(self.waiting), moved, len(self.batch))
        self._refresh()

    def _after_growth(self, old: Density, monitor: Monitor) -> None:
        slots = self.plan.slots  # An input that becomes a modelled column keeps its scale.
        inputs = {slots[slot].name: slot for slot in old.given.tolist() if slots[slot].role == GIVEN}
        for slot in self.plan.modelled:
            for array in (
                self.state.scaler if slot >= len(old.column_of) and slots[slot].name in inputs else ()
            ):
                array[slot] = array[inputs[slots[slot].name]]
        if len(monitor.history.lines) != len(self.monitor.history.lines):
            history.hand_on(monitor.history, self.monitor.history, self.rows_seen)
        if len(old.effects.rows) < len(self.plan.pools):
            return  # `_add_pools` rearranges the regressions.
        make_room(self.state.linear, old.linear.size)
        self._refresh()

    def out_width(self, plan: Plan) -> int:
        return COLUMNS + PER_COLUMN * len(plan.modelled)

    def rho(self) -> np.ndarray:
        return np.concatenate([self.state.linear.report, self.state.forgetting.report])

    def _own_legend(self) -> Legend:
        linear = self.state.linear
        return {
            "regressors": [
                signal_names(terms[:p]) for terms, p in zip(linear.terms, linear.size, strict=True)
            ]
        }

    def log_density(self) -> float:
        """Of the row that was just scored, as are `score` and `surprises`."""
        return self._out.item(LOG_DENSITY)

    def score(self) -> float:
        return self._out.item(ROW_SCORE)

    def surprises(self) -> np.ndarray:
        """[columns]"""
        return self._out[0, COLUMNS + SURPRISE :: PER_COLUMN]

    def prediction(self) -> Prediction:
        """Of the row that was just predicted."""
        chain, context = self.state.work.chain, self.state.context
        return Prediction(context.predictive._asdict(), chain.tame, chain.joint, context.noise)

    def past(self) -> tuple[np.ndarray, np.ndarray]:
        """The latest rows, oldest first: their times [rows], and the slots of ``plan.kept`` [rows, kept]."""
        lines = history.in_order(self.monitor.history, self.rows_seen)
        return lines[:, 0], lines[:, 1:]

    def past_times(self) -> np.ndarray:
        """The times of `past`. The published model keeps none, so its clock gives the last two."""
        if self.plan.history_rows:
            return self.past()[0]
        last, step = self.state.clock.status[[LAST_TIME, STEP]]
        return np.array([step_before(last, step) if step > 0 else np.nan, last])

    def _fences(self, horizon: int) -> np.ndarray:
        """The bounds, drawn in to what no sane path leaves: a wide band, plus a usual step at every row."""
        scaler, slots, bounds = self.state.scaler, self.state.modelled, self.bounds()
        reach = _PATH_SPREADS * scaler.spread[slots] + _PATH_STEPS * horizon * scaler.step[slots]
        reach += _COLD_REACH * (scaler.warmed[slots] == 0)
        anchors = np.stack([scaler.centre[slots], scaler.last[slots]])
        fences = np.column_stack([anchors.min(axis=0) - reach, anchors.max(axis=0) + reach])
        return np.clip(fences, bounds[:, :1], bounds[:, 1:])

    def simulate(self, future: np.ndarray, paths: int, first_path: int) -> np.ndarray:
        """Draw [paths, rows, columns], given the inputs and times in `future`.

        Each path is a copy of the model that learns from its own draws. By the chain rule that is the
        joint predictive, with the uncertainty of the linear path's weights carried along.
        """
        twin = copy.deepcopy(self)
        twin._external = False
        twin.state.limits[:] = self._fences(len(future))
        if not (self.plan.cell or self.plan.head):
            twin._pyro = None
        pairs = [
            (a, b) for (_, a), (_, b) in zip(arrays(self.state), arrays(twin.state), strict=True) if a.size
        ]
        rows, out = np.tile(future, (paths, 1, 1)), np.empty((len(future), self.out_width(self.plan)))
        for path in range(paths):
            for source, target in pairs:
                target[...] = source
            twin.batch = []
            twin.state.counters[stages.PATH] = first_path + path
            twin.run((stages.STEP | stages.SIMULATE) & ~stages.TRAIN, rows[path], out)
        return rows[:, :, self.state.modelled]


class RegressionMachine(DensityMachine):
    late = True

    def _limits(self, name: Any) -> tuple[float, float]:
        """There is one modelled column, so bounds under any name are its own."""
        return super()._limits(next(iter(self.settings.bounds), name))

    def _watched(self, plan: Plan) -> list[int]:
        """The target alone: its row's inputs are gone when it comes late."""
        return plan.modelled

    def _rules(self, name: Any) -> tuple[float, float]:
        """Under any name, as bounds are."""
        direction = next(iter(self.settings.direction.values()), "both")
        return DIRECTIONS[direction], next(iter(self.settings.min_deviation.values()), 0.0)

    def median(self) -> float:
        """Of the target that was just predicted."""
        return self._out.item(COLUMNS + MEDIAN)

    def fits_exactly(self) -> bool:
        """Whether the linear path's noise has sunk to the target's resolution, far under its steps."""
        s = self.state
        if not len(s.linear.noise) or self.rows_seen < _EXACT_ROWS or len(s.given) == 0:
            return False
        noise, step, resolution = s.linear.noise[0], s.scaler.step[0], s.scaler.resolution[0]
        limit = max(_EXACT_OF_STEP * step, _EXACT_OF_RESOLUTION * resolution)
        return bool(0 < noise < limit and step > _FINE_STEP * resolution)
