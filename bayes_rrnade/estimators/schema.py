"""From rows with names to rows of slots.

A column takes its slot when its first value appears, and that value says whether it holds numbers or
categories. Columns that appear together are ordered by name. Each value of a category gets a 0/1 slot,
up to a limit. A category that passes it becomes a pool, with one more slot for the code of any of its values.

A column to which later settings give another role takes new slots, and its old inputs stay at 0.
"""

import math
import warnings
from collections.abc import Mapping, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..engine.machine import TIME
from ..engine.plan import GIVEN, INDICATOR, MODELLED, MOST_GIVEN, MOST_SLOTS, POOL, Part, Plan
from ..engine.pooling import code_of
from ..errors import InputError
from ..table import Table, Values
from . import values


class Encoded(NamedTuple):
    rows: np.ndarray  # [n, slots + tail], with slots for all the new parts too.
    new: dict[int, list[Part]]  # By the row at which they appear.
    unreadable: int
    zones: np.ndarray | None = None  # [n] The name of each time's zone, if any has one.


def _order(part: Part) -> tuple[Any, ...]:
    name = (1, part.name.casefold(), part.name) if isinstance(part.name, str) else (0, part.name)
    return part.role == POOL, name


def _name(name: Any) -> str | int:
    if isinstance(name, str):
        return str(name)
    if isinstance(name, int | np.integer):
        return int(name)
    raise InputError(f"column names must be text or whole numbers, not {name!r}")


class Schema:
    def __init__(self, plan: Plan, tail: int, reserved: int, told: dict[Any, None]) -> None:
        """The first `reserved` slots are the estimator's own, and if there are any, no column is modelled.

        `told` gathers the categories of which there has been a warning.
        """
        self.settings, self.size, self.tail = plan.settings, len(plan.slots), tail
        self._all_given, self._time = reserved > 0, plan.settings.time
        self._blank = [math.nan] * (self.size + tail)
        self.numbers: dict[Any, int] = {}
        self.categories: dict[Any, dict[Any, int]] = {}
        self._pools: dict[Any, int] = {}
        self._can_pool, self._told = not plan.settings.published, told
        # The indicators that a regression is sure to have room for, and the room that is left.
        most = MOST_SLOTS if plan.labelled else MOST_GIVEN
        self._regressed = {plan.slots[slot] for slot in plan.given[:most]}
        self._room = max(most - len(plan.given), 0)
        for slot, part in enumerate(plan.slots[reserved:], reserved):
            if self._is_retired(part):
                if part.role in (GIVEN, INDICATOR):
                    self._blank[slot] = 0.0
            elif part.role == INDICATOR:
                self.categories.setdefault(part.name, {})[part.value] = slot
            elif part.role == POOL:
                self._pools[part.name] = slot
            else:
                self.numbers[part.name] = slot
        # Where all columns hold numbers, one call picks them from a row, in the order of their slots.
        self._pick = itemgetter(*self.numbers) if 1 < len(self.numbers) == self.size - reserved else None
        self._before, self._after = (math.nan,) * reserved, (math.nan,) * tail

    def columns(self) -> list[Any]:
        """Those that have had a value, apart from the time."""
        return [*self.numbers, *self.categories]

    def _number_part(self, name: Any) -> Part:
        return Part(GIVEN if self._all_given or name in self.settings.inputs else MODELLED, _name(name))

    def _is_retired(self, part: Part) -> bool:
        if part.role in (INDICATOR, POOL):
            return self._must_be_numbers(part.name)
        return part.name in self.settings.categories or part != self._number_part(part.name)

    def _must_be_numbers(self, name: Any) -> bool:
        return name in self.settings.watch and name not in self.settings.categories

    def _is_category(self, name: Any, value: Any) -> bool:
        declared = name in self.categories or name in self.settings.categories
        return declared or (values.is_word(value) and not self._must_be_numbers(name))

    def _regressed_after(self, new: Sequence[Part]) -> set[Part]:
        given = [part for part in new if part.role != MODELLED][: self._room]
        return self._regressed.union(given) if given else self._regressed

    def _tell_of_sharing(self, name: Any) -> None:
        if not self._can_pool and name not in self._told:
            message = (
                f"column {name!r} has more than {self.settings.max_categories:,} values, and the later ones "
                "all count as one: raise max_categories to tell them apart"
            )
            warnings.warn(message, stacklevel=2)
            self._told[name] = None

    def encode(self, x: Mapping[Any, Any]) -> tuple[Sequence[float], Sequence[Part], int]:
        """One row's slots; the parts for which there is no slot yet; the number of unreadable values."""
        if self._pick and type(x) is dict and len(x) == len(self.numbers):
            try:
                picked = self._pick(x)
                if math.hypot(*picked) <= values.LARGEST and isinstance(sum(picked, 0.0), float):
                    return self._before + picked + self._after, (), 0
            except (KeyError, TypeError, ValueError, OverflowError):
                pass  # Not all plain numbers, so each value is looked at.
        row, slot_of, rest = self._blank.copy(), self.numbers.get, None
        try:
            items = x.items()
        except AttributeError:
            raise InputError(
                f"a row must be a dict from column names to values, not {type(x).__name__}"
            ) from None
        for name, value in items:
            slot = slot_of(name)
            if slot is not None and (type(value) is float or type(value) is int) and -1e100 <= value <= 1e100:
                row[slot] = value
            elif rest is None:
                rest = [(name, value)]
            else:
                rest.append((name, value))
        return (row, [], 0) if rest is None else self._encode_rest(row, rest)

    def same(self, x: Mapping[Any, Any], other: dict[Any, Any]) -> bool:
        """Whether two rows are sure to be encoded alike. Equal times are not: their zones may differ."""
        try:
            return (
                type(x) is dict
                and x == other
                and (self._time is None or x.get(self._time) is other.get(self._time))
            )
        except (TypeError, ValueError):  # Arrays and pandas' NA have no truth value.
            return False

    def _encode_rest(
        self, row: list[float], items: list[tuple[Any, Any]]
    ) -> tuple[list[float], list[Part], int]:
        new, unpooled, unreadable = [], [], 0
        for name, value in items:
            if name == self._time and name is not None:
                row[TIME] = values.seconds(value, name)
            elif name in self.numbers or not self._is_category(name, value):
                number, bad = values.number(value, name)
                unreadable += bad
                if name in self.numbers:
                    row[self.numbers[name]] = number
                elif not math.isnan(number):
                    new.append(self._number_part(name))
            elif (text := values.category(value, name)) is not None:
                known = self.categories.get(name, {})
                for other, slot in known.items():
                    row[slot] = other == text
                if text not in known and len(known) < self.settings.max_categories:
                    new.append(Part(INDICATOR, _name(name), text))
                elif text not in known:
                    self._tell_of_sharing(name)
                if name in self._pools:
                    row[self._pools[name]] = code_of(text)
                elif self._can_pool:
                    unpooled.append((INDICATOR, name, text))
        regressed = self._regressed_after(sorted(new, key=_order)) if new else self._regressed
        new += [Part(POOL, _name(value[1])) for value in unpooled if value not in regressed]
        return row, sorted(new, key=_order), unreadable

    def _category_start(self, name: Any, column: Values) -> int | None:
        """The row from which `column` is a category; None if it holds numbers."""
        if name in self.categories or name in self.settings.categories:
            return 0
        if name in self.numbers or column.dtype.kind in "fiub" or self._must_be_numbers(name):
            return None
        for row, value in enumerate(column):
            if values.is_word(value):
                return row
            if not math.isnan(values.number(value, name)[0]):
                break
        return None

    def encode_frame(self, given: pd.DataFrame | Table) -> Encoded:
        """As `encode` on each row in turn."""
        frame, time, unreadable, zones = Table.of(given), self._time, 0, None
        if len(frame.columns) > MOST_SLOTS:
            raise InputError(f"{len(frame.columns):,} columns exceed the limit of {MOST_SLOTS:,}")
        filled: dict[int | Part, np.ndarray] = {}  # By slot, or by the part that is to get one.
        first: dict[Part, int] = {}
        texts: dict[Any, tuple[np.ndarray, np.ndarray]] = {}
        for name, column in frame.columns.items():
            if name == time and time is not None:
                filled[TIME], zones = values.times(column, name), values.zones_of(column)
            elif (start := self._category_start(name, column)) is not None:
                texts[name] = self._encode_category(name, column, start, filled, first)
            else:
                numbers, bad = values.numbers(column, name)
                unreadable += bad
                if name in self.numbers:
                    filled[self.numbers[name]] = numbers
                elif not (missing := np.isnan(numbers)).all():
                    part = self._number_part(name)
                    filled[part], first[part] = numbers, int(missing.argmin())
        if time is not None and time not in frame.columns and frame.index.name == time:
            column = frame.index.to_series()
            filled[TIME], zones = values.times(column, time), values.zones_of(column)
        if self._can_pool:
            self._encode_pools(texts, filled, first)
        parts = sorted(first, key=lambda part: (first[part], _order(part)))
        slots: dict[Any, Any] = {part: slot for slot, part in enumerate(parts, self.size)}
        rows, new = np.full((len(frame), self.size + len(parts) + self.tail), np.nan), dict[int, list[Part]]()
        rows[:, [slot for slot, blank in enumerate(self._blank) if blank == 0]] = 0.0
        for place, numbers in filled.items():
            rows[:, slots.get(place, place)] = numbers
        for part in parts:
            new.setdefault(first[part], []).append(part)
        return Encoded(rows, new, unreadable, zones)

    def _encode_category(
        self,
        name: Any,
        column: Values,
        start: int,
        filled: dict[int | Part, np.ndarray],
        first: dict[Part, int],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fill the indicators. Returns each row's place, or -1, among the values found; and those."""
        texts = [None] * start + [values.category(value, name) for value in column[start:].tolist()]
        codes, found = pd.factorize(np.array(texts, object))
        known, absent = self.categories.get(name, {}), np.where(codes < 0, np.nan, 0.0)
        filled |= dict.fromkeys(known.values(), absent)
        room = self.settings.max_categories - len(known)
        for code, text in enumerate(found):
            if text in known:
                filled[known[text]] = absent + (codes == code)
            elif room > 0:
                part, room = Part(INDICATOR, _name(name), text), room - 1
                filled[part], first[part] = absent + (codes == code), int(np.argmax(codes == code))
            else:
                self._tell_of_sharing(name)
        return codes, found

    def _encode_pools(
        self,
        texts: dict[Any, tuple[np.ndarray, np.ndarray]],
        filled: dict[int | Part, np.ndarray],
        first: dict[Part, int],
    ) -> None:
        """A category becomes a pool at its first value that no regression has an indicator for."""
        regressed = self._regressed_after(sorted(first, key=lambda part: (first[part], _order(part))))
        for name, (places, found) in texts.items():
            pool: int | Part | None = self._pools.get(name)
            if pool is None:
                beyond = (i for i, text in enumerate(found) if (INDICATOR, name, text) not in regressed)
                if (place := next(beyond, None)) is None:
                    continue
                pool = Part(POOL, _name(name))
                first[pool] = int(np.argmax(places == place))
            filled[pool] = np.array([*map(code_of, found), np.nan])[places]
