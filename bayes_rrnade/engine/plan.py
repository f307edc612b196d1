"""What a model is made of, given its settings and what has appeared in the stream so far."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..errors import InputError
from ..inference.forgetting import Fixed, Learned
from ..kernels import forgetting
from ..kernels.features import scaling
from ..kernels.features.clock import Clock, new_clock
from ..kernels.features.cycle_finder import MOST_PHASES
from ..kernels.features.signals import COSINE, SINE
from ..kernels.network.state import Example, Network, example_shapes, new_network
from ..kernels.runtime.simd import padded
from ..models.layout import SIDE, Layout
from ..settings import Name, Settings

if TYPE_CHECKING:
    from ..models.plugins import Plugin

MODELLED, GIVEN, INDICATOR, CLASS = "modelled", "given", "indicator", "class"
POOL = "pool"  # A category with too many values for indicators. Its slot holds the code of the row's value.
MOST_GIVEN = 64  # Inputs and indicators that a column is regressed on. Later categories become pools.
MOST_INPUTS = 256  # Inputs of numbers, which no pool can take. A row's cost grows with their cube.
MOST_SLOTS, MOST_CLASSES, MOST_BYTES = 10_000, 2_000, 4 * 2**30
# Rows that are kept for forecasts: twelve weeks of hours, and twice that where one column leaves room for it.
_HISTORY, _LONE_HISTORY = 2048, 4096
_PRIOR_SCALE = 0.3  # Of each weight around its initial value. The first steps are longer under a wider one.
_LOGIT_VARIANCE = 4  # Times its square, for the slopes of a column's logits, which range over several nats.
_PINNED = 1e12  # The precision that holds a repeat's component on the last value.
_WEIGHT_ARRAYS, _EXAMPLE_COPIES = 10, 3  # Flat vectors in the posterior and on the tape; windows in a state.


class Part(NamedTuple):
    """A column, a value of a category, a pool or a class. Parts are listed in order of appearance."""

    role: str
    name: Name = ""
    value: str | None = None


@dataclass(frozen=True)
class Plan:
    """The structure of a state. The same settings and parts always give the same plan."""

    settings: Settings
    parts: tuple[Part, ...]
    labelled: bool

    def grown(self, parts: Sequence[Part]) -> "Plan":
        return Plan(self.settings, (*self.parts, *parts), self.labelled)

    @cached_property
    def slots(self) -> list[Part]:
        """The parts that have a place in the row."""
        return [part for part in self.parts if part.role != CLASS]

    @cached_property
    def modelled(self) -> list[int]:
        return [i for i, part in enumerate(self.slots) if part.role == MODELLED]

    @cached_property
    def pools(self) -> list[int]:
        return [i for i, part in enumerate(self.slots) if part.role == POOL]

    @cached_property
    def given(self) -> list[int]:
        return [i for i, part in enumerate(self.slots) if part.role in (GIVEN, INDICATOR)]

    @cached_property
    def regressed(self) -> list[int]:
        """The inputs and indicators that every column is regressed on."""
        pooled = {self.slots[i].name for i in self.pools}
        first = islice((i for i in self.given if self.slots[i].name not in pooled), MOST_GIVEN)
        return sorted({*first, *islice((i for i in self.given if self.slots[i].role == GIVEN), MOST_INPUTS)})

    @cached_property
    def kept(self) -> list[int]:
        """The slots that have a history."""
        return sorted(self.modelled + self.given[:MOST_GIVEN])

    @property
    def history_rows(self) -> int:
        """The published model has none, since its forecasts are the network's own."""
        return 0 if self.settings.published else _HISTORY if len(self.modelled) > 1 else _LONE_HISTORY

    @property
    def classes(self) -> int:
        return len(self.parts) - len(self.slots)

    @property
    def cycles(self) -> int:
        return (
            2 * (self.settings.time is not None) + (self.settings.period is not None) + 2 * self.seeks_cycle
        )

    @property
    def seeks_cycle(self) -> bool:
        s = self.settings
        return s.time is None and s.period is None and not s.published and not self.labelled

    @property
    def waves(self) -> list[tuple[int, int]]:
        """The signals that tell the encoder where in each cycle it is."""
        return [(cycle, kind) for cycle in range(self.cycles) for kind in (SINE, COSINE)]

    def feed(self, groups: Sequence[tuple[list[int], list[int], int]]) -> np.ndarray:
        """The encoder's signals [inputs, 2]: the waves, and then those of each part in turn.

        A group has one kind of signal: where the parts that give it stand, their indexes, and the kind.
        """
        places = np.fromiter(chain(*(group[0] for group in groups)), np.int64)
        indexes = np.fromiter(chain(*(group[1] for group in groups)), np.int64)
        kinds = np.repeat([group[2] for group in groups], [len(group[0]) for group in groups])
        own = np.column_stack([indexes, kinds])[np.argsort(places, kind="stable")]
        return np.concatenate([table(self.waves), own])

    @property
    def forgetting(self) -> tuple[int, float]:
        """How the kernels forget, and ρ per row where it is fixed."""
        policy = self.settings.forgetting
        if isinstance(policy, Fixed) and policy.per == "row":
            return forgetting.FIXED, policy.rho
        return forgetting.LEARNED if isinstance(policy, Learned) else forgetting.EXTERNAL, 1.0

    @cached_property
    def cell(self) -> "Plugin | None":
        s = self.settings
        return self._plugin(s.cell, (s.encoder, s.hidden), 0) if callable(s.cell) else None

    @cached_property
    def head(self) -> "Plugin | None":
        return self._head(0) if self.modelled else None

    def _head(self, block: int) -> "Plugin | None":
        s, factory = self.settings, self.settings.head
        if factory == "full":
            from ..models.heads import FullCovarianceHead

            factory = FullCovarianceHead
        return (
            self._plugin(factory, (s.hidden, s.components, len(self.modelled)), 1 + block)
            if callable(factory)
            else None
        )

    def _plugin(self, factory: object, sizes: tuple[int, ...], purpose: int) -> "Plugin":
        from ..models.plugins import Plugin

        seed = np.random.SeedSequence([self.settings.seed, purpose]).generate_state(1)[0]
        return Plugin(factory, sizes, int(seed))  # type: ignore[arg-type]

    @property
    def state_size(self) -> int:
        own = getattr(self.cell.module, "state_size", 0) if self.cell else 0
        return max(2 * padded(self.settings.hidden), own)

    def layout(self, inputs: int) -> Layout:
        s, columns = self.settings, len(self.modelled)
        per_column = s.head == "columns" and not self.labelled
        return Layout(
            inputs=inputs,
            encoder=s.encoder,
            hidden=s.hidden,
            cell=s.cell if isinstance(s.cell, str) else "own",
            components=s.components,
            blocks=self.classes if self.labelled else columns if per_column else min(columns, 1),
            width=1 if per_column else columns,
            side=SIDE * per_column,
            own_cell=len(self.cell.initial) if self.cell else 0,
            own_head=len(self.head.initial) if self.head else 0,
        )

    def example_shapes(self, layout: Layout) -> Example:
        s = self.settings
        return example_shapes(layout, len(self.modelled), s.window, s.likelihood_length, self.state_size)

    def check_counts(self) -> None:
        if len(self.slots) > MOST_SLOTS:
            raise InputError(
                f"{len(self.slots):,} columns and category values exceed the limit of {MOST_SLOTS:,}"
            )
        if self.classes > MOST_CLASSES:
            raise InputError(
                f"more than {MOST_CLASSES:,} classes: for a label that is a quantity, use a Regressor"
            )

    def check_size(self, numbers: int) -> None:
        if 8 * numbers > MOST_BYTES:
            raise InputError(
                f"a model of {len(self.slots):,} columns and {self.classes:,} classes would take "
                f"{8 * numbers / 2**30:.1f} GiB, and the limit is {MOST_BYTES / 2**30:.0f}: "
                "use fewer columns, or a smaller hidden or components"
            )

    def new_scaler(self) -> scaling.Scaler:
        scaler = scaling.new_scaler(len(self.slots))
        for i, part in enumerate(self.slots):
            if part.role == INDICATOR:
                scaling.start_indicator(scaler, i)
        return scaler

    def new_clock(self, columns: int) -> Clock:
        periods = [self.settings.period] if self.settings.period else [MOST_PHASES] * 2 * self.seeks_cycle
        clock = new_clock(self.settings.time is not None, periods, columns)
        if self.seeks_cycle:
            clock.phases[:] = 0
        return clock

    def new_network(self, layout: Layout) -> Network:
        """A network at its prior."""
        s = self.settings
        rate = s.learning_rate if s.trainer == "windowed" else 0.0
        net = new_network(layout, self.example_shapes(layout), rate, self.labelled and not s.published)
        w = net.weights
        w.mean[:] = layout.initial(np.random.default_rng([s.seed, len(self.parts)]))
        means = layout.split(w.mean)
        if self.cell:
            means["cell"][:] = self.cell.initial
        for block in range(layout.blocks if self.head else 0):
            means["head"][block] = self._head(block).initial  # type: ignore[union-attr]
        w.precision[:] = 1.0
        for precision in (precisions := layout.split(w.precision)).values():
            precision[...] = _PRIOR_SCALE**-2
        if layout.side:
            precisions["logits"][:, 1:] /= _LOGIT_VARIANCE
        if layout.repeats:
            precisions["means"][..., 0] = _PINNED
        w.prior_mean[:] = w.start_mean[:] = w.mean
        w.prior_precision[:] = w.start_precision[:] = w.precision
        return net


def table(pairs: Sequence[tuple[int, int]]) -> np.ndarray:
    return np.array(pairs, np.int64).reshape(len(pairs), 2)


def numbers_in(layout: Layout, example: Example) -> int:
    """Roughly how many numbers a network keeps."""
    return _WEIGHT_ARRAYS * layout.size + _EXAMPLE_COPIES * sum(map(math.prod, example))  # type: ignore[arg-type]
