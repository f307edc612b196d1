"""Refusals and warnings about what the columns hold in the first rows."""

import numpy as np

from ...errors import InputError
from . import times
from .block import Block
from .notes import listed, quoted
from .profile import Profile
from .roster import NUMBER_ROLES, Roster

_MOST_FEATURES = 300  # In the search for a leak, whose cost grows with their square.


def check_plan(sample: Block, plan: Roster, profiles: dict[str, Profile]) -> None:
    """Check a new plan against the rows it was made from."""
    choices, notes = plan.choices, sample.source.notes
    for name in plan.having("modelled", "target"):
        found = profiles[name]
        if found.count >= 3 and not len(found.seen):
            advice = "give it to --label" if name == choices.target else "text can be given to --inputs"
            raise InputError(f"{sample.at(0, name)}: the column holds no numbers; {advice}")
    may_come = sample.source.live and plan.having("empty")
    if not (choices.outcome or plan.having("modelled") or may_come):
        taken = "; ".join(f"{quoted(name)}: {c.reason}" for name, c in list(plan.columns.items())[:8])
        raise InputError(f"{sample.source.name} has no numbers to model ({taken}). Give --columns or --label")
    if choices.label and choices.label not in (*choices.categories, *sample.nominal):
        _check_label(sample, choices.label, profiles[choices.label])
    last = list(plan.columns)[-1]
    if last.lower() in ("class", "label") and not choices.outcome and plan.columns[last].role != "ignored":
        advice = f"To predict {quoted(last)}, give --label {last}"
        notes.warn("no label", f"the numbers are being modelled. {advice}")
    used = {name: profiles[name] for name in plan.having(*NUMBER_ROLES)}
    if flat := [n for n, p in used.items() if p.distinct == 1 and p.count >= 20 and n not in plan.inputs]:
        notes.warn("constant", f"constant in the first {len(sample):,} rows: {listed(flat)}. See --ignore")
    if choices.target and (terms := _exact_terms({n: p.values for n, p in used.items()}, choices.target)):
        notes.warn(
            "leak",
            f"the target {quoted(choices.target)} is an exact function of {listed(terms)} in its own row, so "
            "the scores will flatter. Leave out with --ignore what is not known beforehand",
        )
    if plan.wall.zone and (not plan.clock or plan.clock.unit == times.COUNT):
        raise InputError(f"--zone: {sample.source.name} has no column of dates. Name it with --time")
    if plan.clock and plan.clock.unit == times.COUNT:
        message = f"--time: {quoted(plan.time)} holds {times.COUNT}. --period names a cycle in rows"
        notes.warn("count", message)


def _exact_terms(columns: dict[str, np.ndarray], target: str) -> list[str]:
    """The columns of which the target is an exact linear function, such as the parts of a total."""
    names = [name for name, v in columns.items() if name != target and np.isfinite(v).mean() > 0.5]
    table = np.column_stack([columns[name] for name in (*names, target)])
    table = table[(np.abs(table) < 1e100).all(axis=1)]
    if not 0 < len(names) <= min(_MOST_FEATURES, len(table) - 11):
        return []
    table -= table[0]  # A constant column becomes exactly zero.
    table = (table - table.mean(axis=0)) / np.maximum(table.std(axis=0), 1e-300)
    weights = np.linalg.lstsq(table[:, :-1], table[:, -1])[0]
    is_exact = np.std(table[:, -1] - table[:, :-1] @ weights) <= 1e-7
    return [name for name, weight in zip(names, weights, strict=True) if is_exact and abs(weight) > 1e-6]


def _check_label(sample: Block, name: str, found: Profile) -> None:
    if found.kind != "number" or not found.count:
        return
    rarely_repeats = found.distinct > max(10, found.count / 2)
    far_apart = rarely_repeats and np.ptp(found.seen) > max(1000, 2 * found.distinct)
    measured = (
        (found.distinct > 2000 or far_apart) if found.whole else (found.distinct > 50 or rarely_repeats)
    )
    what = f"--label: {quoted(name)} holds {found.distinct:,} different numbers in {len(sample):,} rows"
    if measured:
        raise InputError(f"{what}. To predict a number, give --target; if they are classes, add --categories")
    if found.distinct > 100:
        message = f"{what}, each taken as a class. To predict a number, give --target"
        sample.source.notes.warn("classes", message)
