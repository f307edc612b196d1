"""A guessed role is revised when later rows contradict it. The evidence is kept in the plan."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from . import roles, units
from .block import Block, as_text, mask
from .notes import quoted
from .options import SAMPLE_ROWS
from .profile import profile
from .roster import CALENDAR, COUNTER, FLAG, ID, NUMBERS, TEXT, UNIQUE, Column, Roster
from .tally import ENOUGH_ROWS, digest

_MOST_WORDS = 500  # Different ones in a block, of which each is looked at.
_PRINTED_COLUMNS = 16  # They tell a row that is sent again from another with the same value.


def revise(plan: Roster, block: Block) -> None:
    for name in block.cells:
        old = plan.columns[name]
        if old.tally is None and old.reason not in (FLAG, CALENDAR):
            continue
        new = plan.columns[name] = _revised(plan, block, name, old)
        if new.role == old.role:
            continue
        if new.role == "modelled" and name not in plan.scored:
            plan.scored = [*plan.scored, name]
        message = f"{block.source.at(block.lines[0])}: {quoted(name)} was taken as {old.role} ({old.reason})"
        block.source.notes.warn(("role", name, new.role), f"{message}, and is {new.role} from here on")


def _revised(plan: Roster, block: Block, name: str, old: Column) -> Column:
    wordy = old.reason in (TEXT, UNIQUE, ID) and len(as_text(block.column(name)).unique()) > _MOST_WORDS
    found = profile(block.take(np.arange(0, len(block), len(block) // _MOST_WORDS)) if wordy else block, name)
    fractions = bool(np.any(found.seen != np.round(found.seen)))
    if old.tally is None:
        outgrown = fractions or (old.reason == FLAG and not np.isin(found.seen, (0, 1)).all())
        return replace(old, role="modelled", reason=NUMBERS) if outgrown else old
    tally = old.tally.add(found.tally)
    if old.reason == COUNTER:
        values = np.r_[old.tally.latest, found.seen]
        breaks = np.convolve(np.abs(np.diff(values)) != 1, np.ones(ENOUGH_ROWS)) if len(values) > 1 else [0]
        if fractions or max(breaks) > ENOUGH_ROWS / 2:
            return Column("modelled", NUMBERS)
        return replace(old, tally=replace(tally, latest=tuple(values[-ENOUGH_ROWS:].tolist())))
    if old.reason == ID and fractions and tally.numeric:
        return Column("modelled", NUMBERS)
    if old.role in ("modelled", "input"):
        if found.kind == "text" and not tally.numeric and not (old.role == "input" and tally.numbers):
            return Column("category", TEXT if old.reason == NUMBERS else old.reason, tally=tally)
        return replace(old, tally=None if fractions or tally.numbers >= ENOUGH_ROWS else tally)
    unit = _unit(old, found.words)
    if old.reason != ID and (tally.numeric or unit):
        role = "input" if old.reason == "--inputs" else "modelled"
        reason = NUMBERS if old.reason in (TEXT, UNIQUE) else old.reason
        return Column(role, reason, unit=unit, words=list(tally.texts))
    if tally.prints is not None:
        prints = tuple(dict.fromkeys([*tally.prints, *_prints(block[:SAMPLE_ROWS], name)]))
        rows, values = len(prints), len({own >> 16 for own in prints})
        settled = rows >= SAMPLE_ROWS
        if old.reason == ID and roles.id_repeats(values, rows, plan.choices):
            return Column("category", roles.REPEATED_ID)
        if old.reason == UNIQUE and rows >= ENOUGH_ROWS and not roles.hardly_repeats(values, rows):
            return Column("category", TEXT, tally=replace(tally, prints=None))
        tally = replace(tally, prints=None if settled else prints)
    return replace(old, tally=tally)


def _unit(column: Column, words: list[str]) -> str | None:
    """That of a category's values, once they are enough to show that they are measurements."""
    if not (words and (first := units.split(words[0])) and len(column.spellings) < _MOST_WORDS):
        return None
    values = {*column.spellings.values(), *words}
    return first[1] if len(units.measurements(values)) > 0.8 * len(values) else None


def _prints(block: Block, name: str) -> list[int]:
    """For each row with a value: a digest of that value, and in the last 16 bits one of the row."""
    text, others = as_text(block.column(name)), sorted(block.cells)[:_PRINTED_COLUMNS]
    rows = pc.binary_join_element_wise(*(as_text(block.cells[other]) for other in others), ",")
    kept = mask(pc.not_equal(text, ""))
    pairs = zip(text.filter(kept).to_pylist(), rows.filter(kept).to_pylist(), strict=True)
    return [digest(value) << 16 | digest(row) & 0xFFFF for value, row in pairs]
