"""Builds the state of a density model or a regressor, and simulates its future."""

import copy
import math
from typing import Any

import numpy as np

from ..kernels.density import loop
from ..kernels.density.linear import make_room
from ..kernels.density.linear_forgetting import new_linear
from ..kernels.density.predictive import PARENTS, Chain, new_chain, predictive_shapes
from ..kernels.density.state import COLUMNS, PER_COLUMN, RECENT, Context, Density, DensityScratch
from ..kernels.features import signals
from ..kernels.features.cycle_finder import new_finder
from ..kernels.forgetting import new_forgetting
from ..kernels.monitor.alerts import new_alerts, new_events
from ..kernels.monitor.changes import new_detector
from ..kernels.monitor.extremes import new_extremes
from ..kernels.runtime import stages
from ..kernels.runtime.simd import LANES, padded, zeros
from ..models.layout import Layout
from .machine import Machine
from .plan import GIVEN, MODELLED, Plan, numbers_in, table
from .state import Packing, arrays

# γ of the network's heads and of its body. Their evidence, being mean-field, favours forgetting too much
# to choose γ as well as ρ.
_NETWORK_GAMMAS = (150.0, 600.0)
_MOST_GIVEN = 64  # Inputs and category values that a column is regressed on. The network reads them all.


def regressors(plan: Plan, j: int) -> list[tuple[int, int]]:
    """Column j's signals. A new part only ever adds to the end of the list."""
    own = plan.modelled[j]
    terms = [(0, signals.ONE), (own, signals.LEVEL), (own, signals.STEP)]
    terms += [
        (cycle, kind) for cycle in range(plan.cycles) for kind in (signals.USUAL_MOVE, signals.SHORTFALL)
    ]
    parents = plan.modelled[max(j - PARENTS, 0) : j]
    later = plan.modelled[j + 1 : j + 1 + PARENTS - len(parents)]
    given = [i for i, part in enumerate(plan.slots) if part.role != MODELLED][:_MOST_GIVEN]
    lagged = [i for i in given if plan.slots[i].role == GIVEN][: 2 * PARENTS]
    for i in sorted([*parents, *later, *given]):
        terms += [(i, signals.MOVE)] * (i in parents) + [(i, signals.GIVEN)] * (i in given)
        terms += [(i, signals.LEVEL)] * (i not in given or i in lagged)
    return terms


def _feed(plan: Plan) -> list[tuple[int, int]]:
    feed, column = plan.waves, 0
    for i, part in enumerate(plan.slots):
        if part.role != MODELLED:
            feed.append((i, signals.SCALED_GIVEN))
            continue
        feed += [(i, signals.SCALED_LAST)] + [(column, signals.RESIDUAL)] * (not plan.settings.published)
        column += 1
    return feed


class DensityMachine(Machine):
    labelled, tail = False, 1
    late = False
    loop = staticmethod(loop.play)
    state: Density

    def _terms(self, plan: Plan) -> list[list[tuple[int, int]]]:
        return [] if plan.settings.published else [regressors(plan, j) for j in range(len(plan.modelled))]

    def describe(self, plan: Plan) -> tuple[Layout, Packing]:
        plan.check_counts()
        layout, d = plan.layout(len(_feed(plan))), len(plan.modelled)
        size, example = 1 + max(map(len, self._terms(plan)), default=0), plan.example_shapes(layout)
        coupled = layout.components * d * d * (layout.own_head > 0)
        plan.check_size(
            numbers_in(layout, example) + d * (17 * size**2 + (plan.settings.period or 0)) + coupled
        )
        predictive = predictive_shapes(d, layout.components, layout.own_head > 0)
        shapes = (2 + plan.cycles,), (d, padded(size)), (d, LANES), (d,), (d,), (d,)
        return layout, Packing(Context(*shapes, example, predictive))  # type: ignore[arg-type,call-arg]

    def new_chain(self) -> Chain:
        layout, tame = self.layout, not self.settings.published
        return new_chain(
            len(self.plan.modelled), layout.components, tame, not layout.side, layout.own_head > 0
        )

    def _allocate(self, context: Any) -> Density:
        plan, settings, d = self.plan, self.settings, len(self.plan.modelled)
        modelled, linear = np.array(plan.modelled, np.int64), new_linear(*plan.forgetting, self._terms(plan))
        column_of = np.full(len(plan.slots), -1, np.int64)
        column_of[modelled] = np.arange(d)
        size = linear.terms.shape[1]
        work = DensityScratch(
            chain=self.new_chain(),
            events=new_events(d),
            beta=zeros(size),
            variances=zeros(self.layout.outputs),
            watched=zeros(d, LANES),
            kept=zeros(d),
            scale=zeros(d),
            plain=zeros(d),
            surprise=zeros(d),
            residual=zeros(d),
            feedback=zeros(d, 3),
            slowest=np.eye(LANES)[-1].copy(),
            quickest=np.eye(LANES)[1].copy(),
        )
        forgetting = new_forgetting(*plan.forgetting, 1 + self.layout.blocks, _NETWORK_GAMMAS)
        forgetting.belief[:] = forgetting.hyperprior[:] = [[0, 1]] + [[1, 0]] * self.layout.blocks
        return Density(
            seed=settings.seed,
            has_linear=not settings.published,
            late=self.late,
            repeats=self.layout.repeats,
            counters=np.zeros(3, np.int64),
            modelled=modelled,
            given=np.flatnonzero(column_of < 0),
            column_of=column_of,
            feed_table=table(_feed(plan)),
            limits=np.array([self._limits(plan.slots[i].name) for i in modelled]).reshape(d, 2),
            lowest=zeros(d),
            residual=zeros(d),
            traces=zeros(d, 5),
            recent=zeros(RECENT, d, 5 + 3 * settings.components),
            scaler=plan.new_scaler(),
            clock=plan.new_clock(d),
            finder=new_finder(plan.seeks_cycle),
            linear=linear,
            network=plan.new_network(self.layout),
            forgetting=forgetting,
            detector=new_detector(d, size),
            alerts=new_alerts(settings.alarm_budget, settings.cool_down, d),
            extremes=new_extremes(d),
            context=context,
            work=work,
        )

    def _limits(self, name: Any) -> tuple[float, float]:
        if name not in self.settings.bounds:
            return math.nan, math.inf
        low, high = self.settings.bounds[name]
        return -math.inf if low is None else low, math.inf if high is None else high

    def bounds(self) -> np.ndarray:
        """[columns, 2], with 0 below a column that has shown values, and no negative one."""
        s, bounds = self.state, self.state.limits.copy()
        never_negative = (s.lowest == 0) & (s.scaler.warmed[s.modelled] > 0)
        bounds[:, 0] = np.where(np.isnan(bounds[:, 0]), np.where(never_negative, 0, -np.inf), bounds[:, 0])
        return bounds

    def _after_growth(self, old: Density) -> None:
        make_room(self.state.linear, old.linear.size)
        self._call(stages.REFRESH, self.row[:0], self.out)

    def out_width(self, plan: Plan) -> int:
        return COLUMNS + PER_COLUMN * len(plan.modelled)

    def rho(self) -> np.ndarray:
        return np.concatenate([self.state.linear.report, self.state.forgetting.report])

    def _fences(self, horizon: int) -> np.ndarray:
        """The bounds, drawn in to what no sane path leaves: a wide band, plus a usual step at every row."""
        scaler, slots, bounds = self.state.scaler, self.state.modelled, self.bounds()
        reach = (
            10 * scaler.spread[slots] + 2 * horizon * scaler.step[slots] + 30 * (scaler.warmed[slots] == 0)
        )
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
        rows, out = np.tile(future, (paths, 1, 1)), np.empty((len(future), self.out.shape[1]))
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

    def column_output(self, place: int) -> float:
        return self.out.item(COLUMNS + place)

    def fits_exactly(self) -> bool:
        """Whether the linear path's noise has sunk to the target's resolution, far under its steps."""
        s = self.state
        if not len(s.linear.noise) or self.rows_seen < 200 or len(s.given) == 0:
            return False
        noise, step, resolution = s.linear.noise[0], s.scaler.step[0], s.scaler.resolution[0]
        return bool(0 < noise < max(1e-5 * step, 0.2 * resolution) and step > 5 * resolution)
