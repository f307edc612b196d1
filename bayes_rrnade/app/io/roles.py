"""Give each column a role, from the user's choices and from the first rows."""

import re
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd

from ...errors import InputError
from . import checks, names, parts, text, times
from .block import Block
from .notes import listed, quoted
from .options import SAMPLE_ROWS, Choices
from .ordering import steps_in_time
from .profile import Profile, profile
from .roster import CALENDAR, COUNTER, FLAG, ID, NUMBERS, TEXT, UNIQUE, Column, Roster
from .series import naming_columns
from .tally import ENOUGH_ROWS

REPEATED_ID = "an id that repeats"
MAX_LISTED_CLASSES = 100
_FEWEST_TIMES = 3  # Calendar codes that make fewer are no time.
_IN_ORDER = 0.9  # Nor are they, if a smaller share of their steps goes one way.
_RISING_STEPS = 7  # So many steps of a measurement hardly ever go one way.
_FEW_IDS = 32  # An id with no more values is likelier to name streams, for --key, than to have effects.
_ID = re.compile(
    r"(?i:(.*[ _.-])?(id|uuid|guid)|index|idx|row|unnamed:? \d+|__index_level_\d+__)|.*[a-z]I[dD]"
)
_HOUR = re.compile(r"hr|hour|hourofday")
_CALENDAR = re.compile(
    r"yr|year|season|quarter|mnth|month|week|weekofyear|day|weekday|dow|doy|dayof(week|month|year)"
    r"|hr|hour|hourofday|minute|(is)?(holiday|weekend|workingday|workday)"
)
_TIME = re.compile(
    r"ts|epoch|(unix|event)?(date|time|datetime|timestamp)(s|sec|seconds|ms|us|ns|utc|step|index)?"
)


def resolve(choices: Choices, among: Iterable[str], source: str | None) -> Choices:
    """The choices in the file's own spelling. Unknown names are refused if a `source` is given."""
    known = list(among)

    def one(option: str, name: str) -> str:
        found = names.find(name, known)
        if found is None and source:
            raise names.unknown(name, known, option, source)
        return found or name

    spelled = {
        option: one(option, value) if isinstance(value, str) else tuple(one(option, name) for name in value)
        for option, value in vars(choices).items()
        if value
    }
    return replace(choices, **spelled)  # type: ignore[arg-type]


def make_plan(sample: Block, choices: Choices, later: Iterable[Block]) -> Roster:
    """The plan for a stream that begins with `sample`. `later` blocks may settle how dates are written."""
    # A row of JSON may leave out what later rows have, so a few rows cannot show a name to be wrong.
    strict = sample.has_header or not sample.source.live or len(sample) >= SAMPLE_ROWS
    choices = resolve(choices, sample.cells, sample.source.name if strict else None)
    _refuse_two_roles(choices)
    if absent := [name for _, name in choices.named() if name not in sample.cells]:
        sample.source.notes.warn("absent", f"no row has had {listed(absent)} so far")
    present = dict.fromkeys([*sample.cells, *(name for _, name in choices.named())])
    profiles = {name: profile(sample, name) for name in present}
    plan = Roster(choices, {name: role_of(name, found, choices) for name, found in profiles.items()})
    if time := list(choices.time) or _find_time(sample, choices, profiles):
        plan.clock = times.find_clock(sample, time, later)
        named = _TIME.fullmatch(names.fold(time[0]))
        if not choices.time and plan.clock.unit and named and not _is_time(time[0], profiles[time[0]]):
            plan.clock.unit = times.COUNT  # Such numbers only happen to look like years or days.
        plan.columns |= {name: Column("time", plan.clock.describe()) for name in time}
        if not plan.clock.parts:
            plan.columns |= {name: Column("time", "the time of day") for name in time[1:]}
    plan.wall.zone = sample.source.spelling.zone
    if not choices.outcome and not choices.columns:
        _leave_unscored(plan, profiles)
    if sample.source.live and len(sample) < ENOUGH_ROWS and not (choices.outcome or plan.having("modelled")):
        lone = [n for n, c in plan.columns.items() if c.reason == TEXT and profiles[n].distinct == 1]
        plan.columns |= {name: Column("empty", "one word so far; numbers may follow") for name in lone}
    checks.check_plan(sample, plan, profiles)
    plan.scored = plan.having("modelled")
    for name in () if plan.clock or choices.columns else plan.scored:
        if _TIME.fullmatch(names.fold(name)) and np.all(np.diff(profiles[name].seen) >= 0):
            message = f"{quoted(name)} is taken as numbers like any others, though it never falls"
            sample.source.notes.warn("time", f"{message}. If it is the time, give it to --time")
    if choices.label:
        labels = text.read_text(sample, choices.label, {}, is_label=True)
        plan.classes = [label for label in dict.fromkeys(labels) if label is not None][:MAX_LISTED_CLASSES]
    return plan


def _refuse_two_roles(choices: Choices) -> None:
    first: dict[str, str] = {}
    for option, name in choices.named():
        pair = {first.setdefault(name, option), option}
        harmless = ({"label", "categories"}, {"columns", "categories"}, {"inputs", "categories"})
        if len(pair) > 1 and pair not in (*harmless, {"label", "columns"}, {"target", "columns"}):
            raise InputError(f"{quoted(name)} is given to both --{first[name]} and --{option}")


def role_of(name: str, found: Profile, choices: Choices) -> Column:
    """The role that a column has whatever the other columns hold."""
    column = _role_of(name, found, choices)
    if column.reason in (UNIQUE, ID):
        column.tally = replace(found.tally, prints=() if found.count < SAMPLE_ROWS else None)
    elif column.reason in (NUMBERS, TEXT, COUNTER, "--inputs") or (
        choices.outcome and column.reason == "--columns"
    ):
        column.tally = None if found.declared else found.tally
    return column


def _role_of(name: str, found: Profile, choices: Choices) -> Column:
    option = next((option for option, named in choices.named() if named == name), None)
    if option in ("label", "target", "key", "time"):
        return Column(option, f"--{option}")
    if name in choices.categories:
        return Column("category", "--categories")
    if option == "ignore":
        return Column("ignored", "--ignore")
    if option == "inputs" or (option == "columns" and choices.outcome):
        role = "input" if option == "inputs" else "modelled"
        return Column(role if found.kind in ("number", "empty") else "category", f"--{option}")
    if option == "columns":
        return Column("modelled", "--columns")
    if choices.columns:
        return Column("ignored", "not in --columns")
    if found.aside:
        return Column("ignored", "the export's bookkeeping")
    if _is_id(name, found) and id_repeats(found.distinct, found.count, choices):
        return Column("category", REPEATED_ID)
    return _guess(name, found)


def id_repeats(values: int, rows: int, choices: Choices) -> bool:
    return _FEW_IDS < values <= rows / 2 and not choices.label


def hardly_repeats(values: int, rows: int) -> bool:
    return rows >= ENOUGH_ROWS and values > 0.9 * rows


def may_name_series(name: str) -> bool:
    """The hours of a day, or the weeks of a year, are no series."""
    return not _CALENDAR.fullmatch(names.fold(name))


def _is_id(name: str, found: Profile) -> bool:
    return bool(_ID.fullmatch(name)) and (found.kind != "number" or found.whole)


def _guess(name: str, found: Profile) -> Column:
    if _is_id(name, found):
        return Column("ignored", ID)
    if found.kind == "empty":
        return Column("empty", "no value yet; taken up when one comes")
    if found.kind in ("date", "clock"):
        return Column("ignored", "dates or times, but not the stream's --time")
    if found.kind == "text" and hardly_repeats(found.distinct, found.count):
        return Column("ignored", UNIQUE)
    if found.kind == "text":
        return Column("category", TEXT)
    counts = found.whole and len(found.seen) >= 10 and np.mean(np.diff(found.seen) == 1) > 0.99
    if counts and not _HOUR.fullmatch(names.fold(name)):
        return Column("ignored", COUNTER)
    return Column("modelled", NUMBERS)


def _find_time(sample: Block, choices: Choices, profiles: dict[str, Profile]) -> list[str]:
    named = {name for _, name in choices.named()}
    free = {name: found for name, found in profiles.items() if name not in named and not found.aside}
    keys = text.read_keys(sample, choices.key) if choices.key else None
    counts = (name for name, found in free.items() if _counts_time(name, found, keys))
    return _find_dates(free) or _find_parts(sample, choices, keys) or list(islice(counts, 1))


def _is_time(name: str, found: Profile) -> bool:
    if found.kind == "number" and _TIME.fullmatch(names.fold(name)):
        unit = times.unit_of(found.values)
        doubtful = unit in ("yyyy", "yyyymm", times.SERIAL)
        return unit != times.COUNT and (not doubtful or bool(re.search("date|stamp", name.lower())))
    return found.kind == "date"


def _counts_time(name: str, found: Profile, keys: np.ndarray | None) -> bool:
    """Whole numbers under a time's name that run one way. A few of them may be durations that happen to."""
    if not (found.whole and _TIME.fullmatch(names.fold(name))):
        return False
    steps = pd.Series(found.values).groupby(np.zeros(len(found.values)) if keys is None else keys).diff()
    steps = steps[steps.abs() > 0]
    if len(steps) >= _RISING_STEPS:
        return bool(max(np.mean(steps > 0), np.mean(steps < 0)) > _IN_ORDER)
    even, stamp = len(steps) > 1 and steps.nunique() == 1, re.search("stamp|step|^ts$", name.lower())
    return bool((steps > 0).all() and (even or stamp or found.seen[0] in (0, 1)))


def _find_dates(free: dict[str, Profile]) -> list[str]:
    """The first column of dates, with the time of day if that stands in a column of its own."""

    def is_time_of_day(name: str, found: Profile) -> bool:
        is_hour = found.whole and _HOUR.fullmatch(names.fold(name)) and np.all(abs(found.seen - 12) <= 12)
        return found.kind == "clock" or bool(is_hour)

    day = next((name for name, found in free.items() if _is_time(name, found)), None)
    if day is None:
        return []
    clocks = [name for name, found in free.items() if is_time_of_day(name, found)]
    if free[day].kind == "date":
        whole_days = not any(":" in cell and "00:00:00" not in cell for cell in free[day].words)
    else:
        whole_days = times.unit_of(free[day].values) in ("yyyymmdd", times.SERIAL) and free[day].whole
    return [day, *clocks[:1]] if whole_days else [day]


def _find_parts(sample: Block, choices: Choices, keys: np.ndarray | None) -> list[str]:
    """Years, with any months, days and hours, if the rows are in their order. A car's year is no time."""
    named = {name for _, name in choices.named()}
    for way in parts.candidates(n for n in sample.cells if n not in named):
        found = parts.read(sample, way)
        if np.isnat(found).mean() > 1 - _IN_ORDER or len(np.unique(found)) < _FEWEST_TIMES:
            continue
        others = {n: c for n, c in sample.cells.items() if n not in way.values() and may_name_series(n)}
        others.pop(choices.outcome or "", None)
        steps = steps_in_time(found, keys)
        steps = steps[steps != 0] if "day" in way else steps  # Rows may share a day, but hardly a year.
        in_order = max(np.sum(steps > 0), np.sum(steps < 0)) > _IN_ORDER * len(steps)
        if in_order or naming_columns(found, others):
            return list(way.values())
    return []


def _leave_unscored(plan: Roster, profiles: dict[str, Profile]) -> None:
    """Flags and calendar codes would flatter a density: condition on them."""
    known = {}
    for name in plan.having("modelled"):
        found = profiles[name]
        if found.whole and _CALENDAR.fullmatch(names.fold(name)):
            known[name] = Column("input", CALENDAR)
        elif found.count >= ENOUGH_ROWS and set(np.unique(found.seen)) == {0, 1}:
            known[name] = Column("input", FLAG)
    if len(known) < len(plan.having("modelled")):
        plan.columns |= known
