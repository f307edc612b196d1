"""Rows and labels that come in requests."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...table import Table
from ..io import keys, names, requests, roles
from ..io.block import Block
from ..io.converter import Converter
from ..io.fingerprints import row_prints
from ..io.notes import Notes, quoted
from ..io.options import SAMPLE_ROWS, Choices, Spelling
from ..io.ordering import NO_TIME, order_of
from ..io.roster import TEXT_ROLES, Roster
from ..io.time_watch import refuse_mixed
from . import mutes, results, settings
from .account import REPEATED, Delivery, Seen
from .future import future_rows, plan_of_future
from .learner import Answer, Learner
from .order import Job
from .results import microseconds

Rows = list[dict[str, Any]]
TICKET = "ticket"
_MOST_CLOSED, _CHANCE_BITS = 10_000, 32


class HalfLearned(InputError):
    """The model has changed, and must be loaded again."""


def _block(rows: Rows, choices: Choices, spelling: Spelling, notes: Notes) -> Block:
    block = requests.block_of(rows, spelling, notes)
    requests.require_key(block, choices.key)
    return block


def first_plan(rows: Rows, job: Job, notes: Notes, measured: Sequence[str] = ()) -> Roster:
    """The roles, from the options and else from these rows. No role is guessed for the `measured` columns."""
    choices = given = settings.configured(job.choices, job.settings)
    if not given.columns:
        named = [name for _, name in given.named()]
        choices = replace(given, columns=tuple(name for name in measured if not names.find(name, named)))
    requests.check_no_lists(rows, choices.ignore)
    block = _block(rows, choices, job.spelling, notes)
    requests.require(block, choices.time, "time")
    block = requests.widened(block, choices)
    parts = keys.parts_of(choices.key, block.cells)
    plan = roles.make_plan(keys.with_key(block, parts)[:SAMPLE_ROWS], keys.chosen(choices, parts), [block])
    plan.key_parts = parts
    if not given.columns:
        plan.choices = replace(plan.choices, columns=())
    return plan


def _frame(plan: Roster, block: Block) -> Table:
    converter, decimal = Converter(plan), plan.decimal
    renamed = converter.renamed(block)
    if len({*plan.columns, *renamed.cells}) > max(requests.MAX_COLUMNS, len(plan.columns)):
        new = next(name for name in reversed(renamed.cells) if name not in plan.columns)
        raise InputError(f"the request: {quoted(new)} is past the limit of {requests.MAX_COLUMNS:,} columns")
    frame = converter.table(block)
    requests.check_lengths(renamed, plan.having("key", *TEXT_ROLES))
    plan.decimal = decimal  # That is of files.
    return frame


def _rows(learner: Learner, rows: Rows, notes: Notes) -> Block:
    plan = learner.saved.plan
    requests.check_no_lists(rows, plan.having("ignored"))
    return requests.widened(
        _block(rows, plan.choices, learner.saved.spelling(Spelling()), notes), plan.choices
    )


@contextmanager
def _tentatively(learner: Learner) -> Iterator[Roster]:
    """The plan, which loses what it has taken up if there is an error."""
    before, learner.saved.plan = learner.saved.plan, learner.saved.plan.copy()
    try:
        yield learner.saved.plan
    except BaseException:
        learner.saved.plan = before
        raise


def _check_room(learner: Learner, block: Block, found: list[str], most: int | None) -> None:
    if most is None or not (key := learner.saved.plan.choices.key):
        return
    if (room := max(most - len(learner.model.keys()), 0)) < len(found):
        new = [value for value in dict.fromkeys(found) if value not in learner.model]
        if len(new) > room:
            where = f"{block.source.at(block.lines[found.index(new[room])])}, column {quoted(key)}"
            raise InputError(f"{where}: {quoted(new[room])} is past the limit of {most:,} keys")


def _keys(plan: Roster, frame: Table) -> list[str]:
    return frame[plan.choices.key].tolist() if plan.choices.key else [""] * len(frame)


def take_rows(learner: Learner, rows: Rows, notes: Notes, seen: Seen, most_keys: int | None = None) -> Answer:
    """Learn those that are new, in order of time."""
    block = _rows(learner, rows, notes)
    with _tentatively(learner) as plan, notes.taking_warnings():
        frame = _frame(plan, block)
        _check_room(learner, block, _keys(plan, frame), most_keys)
        if not plan.time:
            answer = learner.learn(frame, tickets=True)
        else:
            if (timeless := microseconds(plan, frame) == NO_TIME).any():
                where = block.source.at(block.lines[timeless.argmax()])
                raise InputError(f"{where}, column {quoted(plan.time)}: the time is missing")
            frame = frame.take(order := order_of(frame, plan))
            delivery = Delivery(learner.saved.marks, learner.saved.drops, seen)
            fates, note = delivery.sort(plan, frame, 0 * order, lambda: row_prints(block)[order])
            answer = learner.learn(frame, fates, tickets=True)._replace(order=order)
            note()
    _note_closed(learner, answer.events)
    return answer


def repeats(learner: Learner, rows: Rows) -> Answer:
    """For a request that has been taken before. Nothing changes."""
    reader = Learner(learner.model, replace(learner.saved, plan=learner.saved.plan.copy()))
    frame = _frame(reader.saved.plan, _rows(learner, rows, Notes()))
    return reader.learn(frame, np.full(len(frame), REPEATED))


def is_varied(plan: Roster, rows: Rows) -> bool:
    """Whether the same rows would hardly come twice by chance. Codes may be a key's own, and so constant."""
    if len(rows) < 2:
        return False
    table, bits = pd.DataFrame(rows).map(str), 0.0
    keyed = [name for name in table if names.find(str(name), [*plan.having("key"), *plan.key_parts])]
    for name in table.columns.difference(keyed):
        measured = table[name].str.contains(r"\d\.\d").any()
        by = [] if measured else keyed
        sizes = table.groupby(by)[name].transform("size") if by else len(table)
        bits += np.log2(sizes / table.groupby([*by, name])[name].transform("size")).sum()
        if bits > _CHANCE_BITS:
            return True
    return False


def check_one_series(learner: Learner, earlier: Rows, rows: Rows) -> None:
    if (plan := learner.saved.plan).time:
        _frame(plan.copy(), _rows(learner, rows, Notes()))  # Any other fault is named by its own row.
        refuse_mixed(plan, _rows(learner, (earlier + rows)[-requests.MAX_ROWS :], Notes()))


def _note_closed(learner: Learner, events: Rows) -> None:
    if closed := [event for event in events if event.get("state") == "closed"]:
        learner.saved.closed = [*learner.saved.closed, *closed][-_MOST_CLOSED:]


def predict(learner: Learner, rows: Rows, most_keys: int | None = None) -> Table:
    """The lines of `--out` that the rows would get, each as the next. Nothing changes."""
    plan, block = learner.saved.plan.copy(), _rows(learner, rows, Notes())
    frame, reader = _frame(plan, block), Learner(learner.model, replace(learner.saved, plan=plan))
    _check_room(learner, block, _keys(plan, frame), most_keys)
    return results.out_table(plan, *reader.assess(frame))[0].without(["row"])


def future(learner: Learner, rows: Rows) -> pd.DataFrame:
    """The inputs and times of the steps ahead."""
    own = plan_of_future(learner.saved.plan)
    block = requests.block_of(rows, learner.saved.spelling(Spelling()), Notes())
    return future_rows(own, [block], lambda block: _frame(own, block).frame(), "the request")


def take_labels(learner: Learner, rows: Rows, notes: Notes) -> tuple[list[bool], Rows]:
    """Rows name earlier ones by key, and ticket or time. Returns which were learned, and the events."""
    plan, model = learner.saved.plan, learner.model
    if not (outcome := plan.choices.outcome):
        raise InputError("labels need a model that was made with --label or --target")
    requests.check_no_lists(rows, plan.having("ignored"))
    block = _block(rows, plan.choices, learner.saved.spelling(Spelling()), notes)
    requests.require(block, [outcome], "label")
    own = name_of_ticket(plan)
    wanted = [*plan.having("key", "time", "label", "target"), *plan.key_parts]
    block = replace(block, cells={name: c for name, c in block.cells.items() if names.find(name, wanted)})
    with _tentatively(learner) as plan, notes.taking_warnings():
        frame = _frame(plan, block)
        found, tickets = _keys(plan, frame), _tickets(learner, frame, [row.get(own) for row in rows], own)
        shown, events = results.with_file_times(plan, frame), []
        heard = mutes.silence(learner.saved.mutes, plan, frame, microseconds(plan, shown))[0]
        for number, (key, ticket, label) in enumerate(
            zip(found, tickets, heard[outcome].tolist(), strict=True)
        ):
            try:
                if ticket is not None:
                    events += model.learn_label((key, ticket) if plan.choices.key else ticket, label)
            except InputError as error:
                raise HalfLearned(f"the request, row {number}, column {quoted(outcome)}: {error}") from None
    _note_closed(learner, events := results.named_events(plan, events))
    return [ticket is not None for ticket in tickets], events


def name_of_ticket(plan: Roster) -> str:
    taken = *plan.having("key", "time", "label", "target"), *plan.key_parts
    return f"own_{TICKET}" if TICKET in taken else TICKET


def _tickets(learner: Learner, frame: Table, given: list[Any], name: str) -> list[int | None]:
    """The ticket that each row takes; None if that is not waiting, as when a request is repeated."""
    plan, model, found = learner.saved.plan, learner.model, []
    waiting: dict[str, dict[int, Any]] = {}
    by_time: dict[tuple[str, Any], list[int]] = {}
    times = (
        pd.DatetimeIndex(frame[plan.time]).tz_localize(None).tolist() if plan.time else [pd.NaT] * len(frame)
    )
    for number, (key, ticket, time) in enumerate(zip(_keys(plan, frame), given, times, strict=True)):
        where = f"the request, row {number}"
        if plan.choices.key and key not in model:
            raise InputError(f"{where}, column {quoted(plan.choices.key)}: there is no key {quoted(key)}")
        if key not in waiting:
            waiting[key] = model.tickets(key) if plan.choices.key else model.tickets
            for own, stamp in reversed(waiting[key].items()):
                by_time.setdefault((key, stamp), []).append(own)
        if ticket is None and pd.isna(time):
            raise InputError(f"{where} needs the {quoted(name)}{' or the time' * bool(plan.time)} of its row")
        if ticket is None:
            ticket = same.pop() if (same := by_time.get((key, time))) else None
        elif not (isinstance(ticket, str) and ticket.isdecimal() and len(ticket) < 20):
            raise InputError(f"{where}, column {quoted(name)}: {quoted(ticket)} is not a ticket")
        taken = ticket is not None and waiting[key].pop(int(ticket), None) is not None
        found.append(int(ticket) if taken else None)
    return found
