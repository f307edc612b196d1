"""A ruler numbers the times at which a series lives. These have steps of one length."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from . import steps
from .opening import open_slots
from .units import DAY, MONDAY, WEEK, YEAR, middle, nearest

_IN_PHASE = 0.5  # The length of the times' mean, as points on a circle of one step. Jitter of ±0.3 gives it.
_SLACK, _STEADY = 0.25, 0.8  # A drifting series has that share of its gaps so near to whole steps.
_SPARSEST = 3  # Places from one row to the next, usually. With more, the step is only the stamps' precision.


class Ruler(ABC):
    step: int

    @abstractmethod
    def number(self, times: np.ndarray) -> np.ndarray:
        """Of the nearest place; for a time at which the series is closed, of the last before it."""

    @abstractmethod
    def time(self, numbers: np.ndarray) -> np.ndarray: ...

    def is_open(self, times: np.ndarray) -> np.ndarray:
        return np.ones(len(times), bool)

    def cycles(self) -> tuple[float, ...]:
        """The lengths of a day, a week and a year, in places."""
        return DAY / self.step, WEEK / self.step, YEAR / self.step


@dataclass
class Even(Ruler):
    step: int
    origin: int

    def number(self, times: np.ndarray) -> np.ndarray:
        return (times - self.origin + self.step // 2) // self.step

    def time(self, numbers: np.ndarray) -> np.ndarray:
        return self.origin + numbers * self.step


class Opening(Ruler):
    """The slots of an even ruler that are open, [7, slots a day]."""

    def __init__(self, even: Even, slots: np.ndarray) -> None:
        self.step, self._even, self._slots = even.step, even, slots
        self._open = np.flatnonzero(slots)

    def number(self, times: np.ndarray) -> np.ndarray:
        week, slot = np.divmod(self._even.number(times), self._slots.size)
        return week * len(self._open) + np.cumsum(self._slots)[slot] - 1

    def time(self, numbers: np.ndarray) -> np.ndarray:
        week, place = np.divmod(numbers, len(self._open))
        return self._even.time(week * self._slots.size + self._open[place])

    def is_open(self, times: np.ndarray) -> np.ndarray:
        return self._slots.ravel()[self._even.number(times) % self._slots.size]

    def cycles(self) -> tuple[float, ...]:
        """Days of unequal lengths make no cycle."""
        days, week = self._slots.sum(axis=1), len(self._open)
        day = int(days.max())
        return 0 if week % day else day, week, week * YEAR / WEEK


@dataclass
class Drifting(Ruler):
    """Steady gaps that keep to no fixed times, as from a logger that sleeps between readings."""

    step: int
    times: np.ndarray
    numbers: np.ndarray

    def number(self, times: np.ndarray) -> np.ndarray:
        row = np.maximum(np.searchsorted(self.times, times, "right") - 1, 0)
        return self.numbers[row] + nearest(times - self.times[row], self.step)

    def time(self, numbers: np.ndarray) -> np.ndarray:
        row = np.maximum(np.searchsorted(self.numbers, numbers, "right") - 1, 0)
        return self.times[row] + (numbers - self.numbers[row]) * self.step


def fixed_ruler(times: np.ndarray, usual: int) -> Ruler | None:
    """For rising times whose usual gap is `usual`; None if they have no step."""
    gaps = np.diff(times)
    recent = gaps[-steps.RECENT :]
    tried = [usual, steps.round_step(usual)]
    if 2 * np.sum(recent == usual) <= np.sum(steps.alike(recent, usual)):  # Jitter.
        tried.reverse()
    for step in tried:
        if steps.alike(np.array(step), usual) and (ruler := _in_phase(times, step)):
            return ruler
    ruler = _in_phase(times, int(np.gcd.reduce(recent)))  # Such as Mondays and Thursdays.
    if ruler and middle(np.diff(ruler.number(times))) <= _SPARSEST:
        return ruler
    counts = nearest(gaps, usual)
    if np.mean((counts > 0) & (np.abs(gaps / usual - counts) < _SLACK)) < _STEADY:
        return None
    return Drifting(usual, times, np.concatenate([[0], np.cumsum(counts)]))


def _in_phase(times: np.ndarray, step: int) -> Ruler | None:
    phases = (times - MONDAY) % step
    origin = int(phases[-1])
    if (phases != origin).any():
        angles = (phases * (2 * np.pi / step)).astype(np.float32)
        mean = complex(np.cos(angles).mean(), np.sin(angles).mean())
        if abs(mean) < _IN_PHASE:
            return None
        if origin != phases[-2]:
            origin = _usual_phase(phases[-steps.RECENT :], round(np.angle(mean) / (2 * np.pi) * step), step)
    even = Even(step, MONDAY + origin)
    slots = open_slots(even.number(times), step)
    return even if slots is None else Opening(even, slots)


def _usual_phase(phases: np.ndarray, about: int, step: int) -> int:
    """The middle of phases that jitter; 0 if they come that near to it."""
    phases = (phases - about + step // 2) % step + about - step // 2
    centre = middle(phases)
    return 0 if abs(centre) <= 3 * middle(np.abs(phases - centre)) else centre % step
