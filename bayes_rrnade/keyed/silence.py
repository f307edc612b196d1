"""Keys that stop sending.

The *clock* is the newest time of any key. A key is silent once the clock has gone on for longer than the
key's *patience* since its last row came. The wait is served in two halves, and the second starts where the
clock stood when the first ran out. So one jump of the clock, as when all keys resume after a night, silences
nobody.
"""

import heapq
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter

import numpy as np

from ..estimators.base import Event
from ..estimators.values import timestamp
from .models import Key

_FEWEST_STEPS = 16  # Before which a key has no usual step, and is not judged.
_MEMORY = 64  # Steps over which the usual one is averaged.
_STEPS = 5  # Of patience with a punctual key: a few lost rows are no silence.
_DEVIATIONS = 16  # More patience with an irregular one: 17 mean steps in all, if rows come at random.
_MARGIN = 2  # By which a key may outlast its habitual pause, or the span of its batches.
_TAIL = 10  # More margin for an irregular key, whose next long step may dwarf those so far.
_PAUSE_FADES = 200  # A pause is forgotten in this many times its length, so that a daily hour is remembered.
_BATCH_KEPT = 0.8  # Of a batch's span at each later delivery, so that a backfill is soon forgotten.
_SENDING, _OVERDUE, _SILENT = range(3)


@dataclass(slots=True)
class _Pulse:
    """How one key sends. Times and spans are in seconds."""

    time: float  # Of its latest row.
    row: float = 0  # That row's number among its own.
    heard: float = -math.inf  # The clock, when that row came.
    steps: float = 0
    step: float = 0.0  # The usual one.
    deviation: float = 0.0  # The mean distance of a step from the usual one.
    longest: float = 0.0  # Of its recent waits.
    habit: float = 0.0  # The second longest: one outage is no habit.
    run: float = 0.0  # The span of its rows since the clock last moved, as in a file sorted by key.
    batch: float = 0.0  # The longest recent run.
    state: float = _SENDING
    half: float = math.inf  # Of its patience.
    began: float = -math.inf  # The clock, when the present half began.

    def usual(self) -> float:
        """The longest step that is no surprise."""
        return _STEPS * self.step + _DEVIATIONS * self.deviation

    def learn_step(self, step: float) -> None:
        self.steps += 1
        taught = min(step, self.usual()) if self.steps > _FEWEST_STEPS else step
        share = 1 / min(self.steps, _MEMORY)
        if self.steps > 1:
            self.deviation += share * (abs(taught - self.step) - self.deviation)
        self.step += share * (taught - self.step)

    def learn_wait(self, clock: float) -> None:
        """The clock has moved since its last row. A jump that ended the first half does not count."""
        wait = clock - self.began + (0 if self.state == _SENDING else self.half)
        faded = (clock - self.heard) / _PAUSE_FADES
        longest = self.longest - faded
        self.longest, self.habit = max(longest, wait), max(self.habit - faded, min(longest, wait), 0)

    def restart(self, clock: float) -> None:
        self.state, self.heard, self.began = _SENDING, clock, clock
        if self.steps >= _FEWEST_STEPS:
            margin = _MARGIN + _TAIL * (self.deviation / self.step) ** 2
            self.half = max(self.usual(), margin * self.habit, _MARGIN * self.batch) / 2

    def deadline(self) -> float:
        return math.inf if self.state == _SILENT or self.half == math.inf else self.began + self.half


_NAMES = [field.name for field in fields(_Pulse)]


class Silence:
    """Takes the rows of all keys one by one, so it does not matter how they were batched."""

    def __init__(self) -> None:
        self._clock = -math.inf
        self._pulses: dict[Key, _Pulse] = {}
        # A heap of times at which to look at a key again, none later than its deadline. A row seldom
        # touches it: a key whose deadline has moved on is put back when its turn comes.
        self._turns: list[tuple[float, str, Key]] = []
        self._turn_of: dict[Key, float] = {}

    @property
    def keys(self) -> list[Key]:
        return [key for key, pulse in self._pulses.items() if pulse.state == _SILENT]

    def discard(self, key: Key) -> None:
        self._pulses.pop(key, None)
        self._turn_of.pop(key, None)

    def follow(self, rows: Iterable[tuple[Key, int, float]], first_row: int) -> list[Event]:
        """`hear` and `judge` for each of `rows`, which follow `first_row` others."""
        events = []
        for stream_row, (key, row, time) in enumerate(rows, first_row):
            self.hear(key, row, time)
            if self._turns and self._turns[0][0] < self._clock:
                events += self.judge(stream_row)
        return events

    def hear(self, key: Key, row: int, time: float) -> None:
        """Take a key's row. One without a time still shows that the key is sending."""
        if (pulse := self._pulses.get(key)) is None:
            pulse = self._pulses[key] = _Pulse(time)
        if self._clock > pulse.heard > -math.inf:
            pulse.learn_wait(self._clock)
        step = time - pulse.time
        # A leap may be a wrong date, which would stop the clock for good. The next row will confirm it.
        in_step = 0 < step <= pulse.usual()
        if in_step and time > self._clock:
            self._clock = time
        if self._clock > pulse.heard:
            pulse.run, pulse.batch = 0.0, _BATCH_KEPT * pulse.batch
        elif in_step:
            pulse.run += step
            pulse.batch = max(pulse.batch, pulse.run)
        if step > 0:
            pulse.learn_step(step)
        pulse.row, pulse.time = row, pulse.time if math.isnan(time) else time
        pulse.restart(self._clock)
        self._queue(key, pulse.deadline())

    def judge(self, stream_row: int) -> list[Event]:
        """The events of the keys whose patience has run out."""
        silent = []
        while self._turns and self._turns[0][0] < self._clock:
            turn, name, key = heapq.heappop(self._turns)
            if self._turn_of.get(key) != turn:
                continue
            del self._turn_of[key]
            pulse = self._pulses[key]
            if pulse.deadline() < self._clock:
                if pulse.state == _SENDING:
                    pulse.state, pulse.began = _OVERDUE, self._clock
                else:
                    pulse.state = _SILENT
                    silent.append((name, key))
            self._queue(key, pulse.deadline())
        return [self._event(key, stream_row) for _, key in sorted(silent)]

    def _queue(self, key: Key, deadline: float) -> None:
        if deadline < self._turn_of.get(key, math.inf):
            self._turn_of[key] = deadline
            heapq.heappush(self._turns, (deadline, repr(key), key))
            if len(self._turns) > 2 * len(self._pulses):  # Drop the turns that earlier ones have replaced.
                self._turns = sorted((turn, repr(key), key) for key, turn in self._turn_of.items())

    def _event(self, key: Key, stream_row: int) -> Event:
        pulse = self._pulses[key]
        event = {"key": key, "stream_row": stream_row, "kind": "silent", "row": int(pulse.row)}
        when = {"time": timestamp(self._clock).isoformat(), "columns": [], "since": int(pulse.row)}
        return event | when | {"silent_for": self._clock - pulse.heard, "step": pulse.step}

    def export(self, keys: Sequence[Key]) -> dict[str, np.ndarray]:
        """A line for each of `keys`: all NaN for one that has not been heard."""
        line, unheard = attrgetter(*_NAMES), (math.nan,) * len(_NAMES)
        lines = [line(self._pulses[key]) if key in self._pulses else unheard for key in keys]
        return {"clock": np.array([self._clock]), "pulses": np.array(lines, float).reshape(-1, len(_NAMES))}

    def restore(self, keys: Sequence[Key], clock: np.ndarray, pulses: np.ndarray) -> None:
        self._clock = clock.item()
        for key, line in zip(keys, pulses.tolist(), strict=True):
            if not math.isnan((pulse := _Pulse(*line)).row):
                self._pulses[key] = pulse
                self._queue(key, pulse.deadline())
