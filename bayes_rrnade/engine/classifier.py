"""Builds the state of a classifier."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..kernels.classifier import effects, experts, loop
from ..kernels.classifier.loop import (
    CLASSES,
    ENTROPY,
    LIKELIEST,
    MUTUAL_INFORMATION,
    OBSERVED,
    Classes,
    Context,
)
from ..kernels.classifier.scored import new_scored_labels
from ..kernels.features import signals
from ..kernels.forgetting import EXTERNAL, LEARNED, new_forgetting
from ..kernels.runtime import stages
from ..kernels.runtime.simd import zeros
from ..models.layout import Layout
from ..monitor import misses
from ..settings import Settings
from .legend import Legend
from .machine import Machine
from .plan import CLASS, Plan, numbers_in
from .state import Packing


def experts_of(settings: Settings) -> tuple[str, ...]:
    """Those that are in use."""
    if settings.published:
        return ("network",)
    return tuple(name for name in settings.experts if name != "memory" or settings.memory)


def _feed(plan: Plan) -> np.ndarray:
    is_class = np.array([part.role == CLASS for part in plan.parts], bool)
    slots = np.flatnonzero(~is_class)
    own = (plan.given, signals.SCALED_GIVEN), (plan.modelled, signals.SCALED_LAST)
    groups = [(slots[some].tolist(), some, kind) for some, kind in own]
    if not plan.settings.published:
        groups.append((np.flatnonzero(is_class).tolist(), list(range(plan.classes)), signals.LAST_LABEL))
    return plan.feed(groups)


class ClassOutputs(NamedTuple):
    """Views on lines of output, each [rows] but the last."""

    observed: np.ndarray  # How many of the columns had a value.
    likeliest: np.ndarray  # A class's code, or -1.
    entropy: np.ndarray
    mutual_information: np.ndarray
    proba: np.ndarray  # [rows, classes] NaN for a class that was not yet known.

    @classmethod
    def of(cls, out: np.ndarray) -> "ClassOutputs":
        places = OBSERVED, LIKELIEST, ENTROPY, MUTUAL_INFORMATION, slice(CLASSES, None)
        return cls(*(out[:, place] for place in places))


class ClassMachine(Machine):
    labelled, tail, label_at = True, 2, loop.ROW_LABEL
    _time_in_when = loop.WHEN_TIME
    loop, watch = staticmethod(loop.play), staticmethod(misses.watch)
    _monitored = stages.LEARN
    state: Classes

    def describe(self, plan: Plan) -> tuple[Layout, Packing]:
        plan.check_counts()
        layout = plan.layout(len(_feed(plan)))
        example = plan.example_shapes(layout)
        names, sizes = experts_of(self.settings), (len(plan.slots), plan.classes)
        numbers = numbers_in(layout, example) + experts.numbers_in(names, self.settings.memory, *sizes)
        plan.check_size(numbers + len(plan.pools) * effects.PLACES * (2 + plan.classes))
        opinions = experts.opinion_shapes(names, *sizes)
        return layout, Packing(Context((2,), (plan.classes,), (len(plan.pools),), example, opinions))  # type: ignore[arg-type]

    def _build(self, plan: Plan) -> None:
        super()._build(plan)
        self._proba = self._out[0, CLASSES:].data

    def _allocate(self, context: Any) -> Classes:
        plan, names, (mode, rho) = self.plan, experts_of(self.settings), self.plan.forgetting
        own_mode = LEARNED if mode == EXTERNAL else mode  # pvb, hpp and mhpp act on the network alone.
        panel = experts.new_experts(names, self.settings.memory, len(plan.slots), plan.classes, own_mode, rho)
        return Classes(
            seed=self.settings.seed,
            combined=names != ("network",),
            counters=np.zeros(3, np.int64),
            modelled=np.array(plan.modelled, np.int64),
            feed_table=_feed(plan),
            last_row=zeros(plan.classes),
            scaler=plan.new_scaler(),
            clock=plan.new_clock(0),
            network=plan.new_network(self.layout),
            forgetting=new_forgetting(mode, rho, 1 + plan.classes),
            experts=panel,
            effects=effects.new_effects(plan.pools, len(plan.slots) + self.tail, plan.classes, own_mode, rho),
            context=context,
            scored=new_scored_labels(),
            work=experts.new_desk(panel),
        )

    def _allocate_monitor(self) -> misses.Misses:
        return misses.new_misses(self.state.scored, self.settings.seed)

    def out_width(self, plan: Plan) -> int:
        return CLASSES + plan.classes

    def rho(self) -> np.ndarray:
        e = self.state.experts
        gaussians = e.logistic.slow, e.logistic.quick, e.combiner.theta
        return np.vstack(
            [e.votes.report, *(g.forgetting.report for g in gaussians), self.state.forgetting.report]
        )

    def _own_legend(self) -> Legend:
        return {"opinions": list(experts.NAMES)}

    def probabilities(self, codes: Mapping[Any, int]) -> dict[Any, float]:
        """Of the row that was just predicted, under the keys of `codes`."""
        named: dict[Any, float] = {}
        proba = self._proba
        for label, code in codes.items():  # For a few classes, faster than `dict(zip(...))`.
            named[label] = proba[code]
        return named

    def uncertainty(self) -> dict[str, float]:
        """Of the row that was just predicted with `stages.INTERVALS`."""
        return {"entropy": self._out.item(ENTROPY), "mutual_information": self._out.item(MUTUAL_INFORMATION)}

    def parts(self, classes: Iterable[Any]) -> list[str | None]:
        """A name for each line of `rho`; None for a part that is not in use."""
        names = experts_of(self.settings)
        used = ["memory" in names, *["linear" in names] * 2, self.state.combined]
        network = ["network", *(f"network: {label}" for label in classes)]
        used += ["network" in names and self.settings.trainer == "svi"] * len(network)
        return [name if use else None for name, use in zip([*experts.PARTS, *network], used, strict=True)]
