"""Builds the state of a classifier."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..models.layout import Layout
from .compiled import classifier, signals
from .compiled.alerts import new_events
from .compiled.changes import new_detector
from .compiled.classifier import CLASSES, Classes, Context, Work
from .compiled.forgetting import new_forgetting
from .compiled.simd import zeros
from .machine import Machine
from .plan import CLASS, MODELLED, Plan, numbers_in, table
from .state import Packing


def _feed(plan: Plan) -> list[tuple[int, int]]:
    feed, slot, label = plan.waves, 0, 0
    for part in plan.parts:
        if part.role == CLASS:
            feed += [(label, signals.LAST_LABEL)] * (not plan.settings.published)
            label += 1
        else:
            feed.append((slot, signals.SCALED_LAST if part.role == MODELLED else signals.SCALED_GIVEN))
            slot += 1
    return feed


class ClassMachine(Machine):
    labelled, tail = True, 2
    state: Classes

    def describe(self, plan: Plan) -> tuple[Layout, Packing]:
        plan.check_counts()
        layout = plan.layout(len(_feed(plan)))
        example = plan.example_shapes(layout)
        plan.check_size(numbers_in(layout, example))
        return layout, Packing(Context((2,), (plan.classes,), example))  # type: ignore[arg-type]

    def _allocate(self, context: Any) -> Classes:
        plan = self.plan
        return Classes(
            seed=self.settings.seed,
            counters=np.zeros(3, np.int64),
            modelled=np.array(plan.modelled, np.int64),
            feed_table=table(_feed(plan)),
            last_row=zeros(plan.classes),
            scaler=plan.new_scaler(),
            clock=plan.new_clock(0),
            network=plan.new_network(self.layout),
            forgetting=new_forgetting(*plan.forgetting, 1 + plan.classes),
            detector=new_detector(1, 0),
            context=context,
            work=Work(new_events(1)),
        )

    def _load_loop(self) -> Callable[..., int]:
        return classifier.play()

    def out_width(self, plan: Plan) -> int:
        return CLASSES + plan.classes

    def rho(self) -> np.ndarray:
        return self.state.forgetting.report.copy()
