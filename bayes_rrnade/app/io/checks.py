"""Refusals and warnings about what the columns hold in the first rows."""

import numpy as np

from ...errors import InputError
from . import times
from .block import Block
from .notes import listed, quoted
from .profile import Profile
from .relations import exact_relations
from .roster import NUMBER_ROLES, Roster


def check_plan(sample: Block, plan: Roster, profiles: dict[str, Profile]) -> None:
    """Check a new plan against the rows it was made from."""
    choices, notes = plan.choices, sample.source.notes
    for name in plan.having("modelled", "target"):
        found = profiles[name]
        if found.count >= 3 and not len(found.seen):
            advice = "give it to --label" if name == choices.target else "text can be given to --inputs"
            raise InputError(f"{sample.at(0, name)}: the column holds no numbers; {advice}")
    if (
        not choices.outcome
        and not plan.having("modelled")
        and not (sample.source.live and plan.having("empty"))
    ):
        taken = "; ".join(f"{quoted(name)}: {c.reason}" for name, c in list(plan.columns.items())[:8])
        raise InputError(f"{sample.source.name} has no numbers to model ({taken}). Give --columns or --label")
    if choices.label and choices.label not in (*choices.categories, *sample.nominal):
        _check_label(sample, choices.label, profiles[choices.label])
    last = list(plan.columns)[-1]
    if last.lower() in ("class", "label") and not choices.outcome and plan.columns[last].role != "ignored":
        notes.warn(
            "no label", f"the numbers are being modelled. To predict {quoted(last)}, give --label {last}"
        )
    used = {name: profiles[name].values for name in plan.having(*NUMBER_ROLES)}
    constant = [name for name in used if profiles[name].distinct == 1 and profiles[name].count >= 20]
    constant = [name for name in constant if name not in plan.inputs]
    if constant:
        notes.warn(
            "constant", f"constant in the first {len(sample):,} rows: {listed(constant)}. See --ignore"
        )
    for relation in exact_relations(used) if choices.target else []:
        if choices.target in relation:
            others = listed([name for name in relation if name != choices.target])
            notes.warn(
                "leak",
                f"the target {quoted(choices.target)} is an exact function of {others} in its own row, so "
                "the scores will flatter. Leave out with --ignore what is not known beforehand",
            )
    if plan.wall.zone and (not plan.clock or plan.clock.unit == times.COUNT):
        raise InputError(f"--zone: {sample.source.name} has no column of dates. Name it with --time")
    if plan.clock and plan.clock.unit == times.COUNT:
        notes.warn(
            "count", f"--time: {quoted(plan.time)} holds {times.COUNT}. --period names a cycle in rows"
        )


def _check_label(sample: Block, name: str, found: Profile) -> None:
    if found.kind != "number" or not found.count:
        return
    rarely_repeats = found.distinct > max(10, found.count / 2)
    if found.whole:
        measured = found.distinct > 2000 or (
            rarely_repeats and np.ptp(found.seen) > max(1000, 2 * found.distinct)
        )
    else:
        measured = found.distinct > 50 or rarely_repeats
    what = f"--label: {quoted(name)} holds {found.distinct:,} different numbers in {len(sample):,} rows"
    if measured:
        raise InputError(f"{what}. To predict a number, give --target; if they are classes, add --categories")
    if found.distinct > 100:
        sample.source.notes.warn(
            "classes", f"{what}, each taken as a class. To predict a number, give --target"
        )
