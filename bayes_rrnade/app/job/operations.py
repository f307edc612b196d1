"""What an operator can do to a job's model. Each is refused whole, or returns a sentence on what it did."""

import datetime
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...settings import storable
from ..io import names, times
from ..io.keys import as_known
from ..io.notes import listed, quoted
from ..io.roster import NUMBER_ROLES, TEXT_ROLES, Roster
from . import settings
from .learner import Learner
from .mutes import Mute

MOST_MUTES = 1_000


def _spelled(learner: Learner, key: str) -> str:
    return key if key in learner.model else as_known(learner.saved.plan, key)


def known_keys(learner: Learner, keys: Sequence[str]) -> list[str]:
    if not learner.saved.plan.choices.key:
        raise InputError("the checkpoint was made without --key, and has no keys")
    marks, keys = learner.saved.marks, [_spelled(learner, key) for key in keys]
    if unknown := [key for key in keys if key not in learner.model and key not in marks]:
        raise InputError(
            f"there is no key {listed(unknown)}. There are {listed(learner.model.keys()) or 'none'}"
        )
    return list(dict.fromkeys(keys))


def reset(learner: Learner, keys: Sequence[str]) -> str:
    """Each key starts afresh with its next row. Rows that it has had are still not learned again."""
    for key in (keys := known_keys(learner, keys)):
        learner.model.discard(key)
    return f"Reset {listed(keys)}."


def drop(learner: Learner, keys: Sequence[str]) -> str:
    """Forget all about these keys."""
    saved, wall = learner.saved, learner.saved.plan.wall
    for key in (keys := known_keys(learner, keys)):
        learner.model.discard(key)
        for by_key in (saved.marks, wall.latest, wall.lags, wall.learned_in_utc, wall.nights):
            by_key.pop(key, None)
    saved.mutes, saved.drops = [mute for mute in saved.mutes if mute.key not in keys], saved.drops + 1
    return f"Dropped {listed(keys)}."


def _column(plan: Roster, name: str | None) -> str | None:
    used = plan.having(*NUMBER_ROLES, *TEXT_ROLES, "empty")
    if name is not None and names.find(name, used) is None:
        raise names.unknown(name, used, "column", "the model")
    return name and names.find(name, used)


def _instant(plan: Roster, text: str | None, option: str) -> int | None:
    if text is None:
        return None
    counted = plan.clock and plan.clock.unit == times.COUNT
    try:
        if counted:
            return round(float(text) * 10**6)
        stamp = datetime.datetime.fromisoformat(text.strip())
        stamp = stamp.astimezone(datetime.UTC).replace(tzinfo=None) if stamp.tzinfo else stamp
    except (ValueError, OverflowError):
        wanted = "a number, as the times are" if counted else "a time such as 2025-01-31T18:00"
        raise InputError(f"{option} takes {wanted}, not {quoted(text)}") from None
    return int(np.datetime64(stamp, "us").astype(np.int64))


def seconds_in(text: str, option: str) -> float:
    """The length of a span such as 90s, 2h or 7d."""
    try:
        span = pd.Timedelta(text.replace("d", "D").replace("w", "W") if text[-1:] in "dw" else text)
    except (ValueError, OverflowError):
        span = pd.Timedelta(0)
    if not (text[-1:].isalpha() and span >= pd.Timedelta(milliseconds=1)):
        raise InputError(f"{option} takes a span such as 90s, 30m, 2h or 7d, not {quoted(text)}")
    return span.total_seconds()


def shown_time(plan: Roster, time: int | None) -> str | float | None:
    if time is None:
        return None
    counted = plan.clock and plan.clock.unit == times.COUNT
    return time / 10**6 if counted else pd.Timestamp(np.datetime64(time, "us")).isoformat()


def mute_in_words(plan: Roster, mute: Mute) -> str:
    what = [f"{kind} {quoted(name)}" for kind, name in (("column", mute.column), ("key", mute.key)) if name]
    since = "" if mute.since is None else f" from {shown_time(plan, mute.since)}"
    until = "unmuted" if mute.until is None else shown_time(plan, mute.until)
    return f"{' of '.join(what) or 'every row'}{since} until {until}"


def mute(
    learner: Learner,
    key: str | None = None,
    column: str | None = None,
    since: str | None = None,
    until: str | None = None,
    span: str | None = None,
) -> str:
    """By the rows' own times. A `span` counts from `since`, or else from the last row learned."""
    saved, plan = learner.saved, learner.saved.plan
    if key is None and column is None and until is None and span is None:
        raise InputError("say what to mute: a key, a column, or every row up to some time")
    if not plan.time and (since, until, span) != (None, None, None):
        raise InputError("the rows have no time, so a mute lasts until it is lifted: leave out its times")
    if until is not None and span is not None:
        raise InputError("give the end of a mute, or its length, not both")
    if key is not None:
        (key,) = known_keys(learner, [key])
    start, end = _instant(plan, since, "--from"), _instant(plan, until, "--until")
    last = saved.last_time(key)
    if span is not None:
        next_second = ((last or 0) // 10**6 + 1) * 10**6
        end = (next_second if start is None else start) + round(seconds_in(span, "--for") * 10**6)
    if end is not None and start is not None and end <= start:
        raise InputError("the mute would end before it begins")
    if end is not None and last is not None and end <= last:
        raise InputError(
            f"rows up to {shown_time(plan, last)} are learned already. To unlearn them, roll back first"
        )
    new, held = Mute(key, _column(plan, column), start, end), present_mutes(learner)
    if len(held) >= MOST_MUTES:
        raise InputError(f"there are {MOST_MUTES:,} mutes, which is the limit")
    saved.mutes = list(dict.fromkeys([*held, new]))
    return f"Muted {mute_in_words(plan, new)}."


def present_mutes(learner: Learner) -> list[Mute]:
    """Those that the rows have not gone past."""
    ends = {key: learner.saved.last_time(key) for key in {mute.key for mute in learner.saved.mutes}}
    return [
        m for m in learner.saved.mutes if m.until is None or (last := ends[m.key]) is None or last < m.until
    ]


def unmute(learner: Learner, key: str | None = None, column: str | None = None) -> str:
    """Lift the mutes of this key and this column; with neither, all."""
    saved, column = learner.saved, _column(learner.saved.plan, column)
    key = key and as_known(saved.plan, key)
    lifted = [mute for mute in saved.mutes if key in (None, mute.key) and column in (None, mute.column)]
    if not lifted:
        raise InputError("there is no such mute")
    saved.mutes = [mute for mute in saved.mutes if mute not in lifted]
    return f"Lifted {len(lifted):,} of {len(lifted) + len(saved.mutes):,} mutes."


def alarms(
    learner: Learner,
    alarm_budget: float | None = None,
    cool_down: int | None = None,
    direction: Mapping[str, str] | None = None,
    min_deviation: Mapping[str, float] | None = None,
) -> str:
    """Columns that are not named keep their direction and their smallest deviation."""
    if alarm_budget is None and cool_down is None and not direction and not min_deviation:
        raise InputError("give an alarm budget, a cool-down, a direction or a smallest deviation")
    now, given = learner.model.settings, {"direction": direction or {}, "min_deviation": min_deviation or {}}
    found = settings.of_incidents(learner.saved.plan, given, now.watch)
    merged: dict[str, Any] = {name: getattr(now, name) | found.get(name, {}) for name in given}
    learner.model.set_alarms(alarm_budget=alarm_budget, cool_down=cool_down, **merged)
    learner.saved.settings = storable(learner.model.settings)
    return "Changed the alarm settings."


OPERATIONS: dict[str, Callable[..., str]] = {f.__name__: f for f in (reset, drop, mute, unmute, alarms)}
