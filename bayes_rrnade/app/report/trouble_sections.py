"""The sections of a page that tell what went wrong: keys, incidents and changes."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from markupsafe import Markup

from . import trouble_charts as charts
from . import wording
from .drawing import chart
from .html import join, section, table, tag
from .recorder import Recorder
from .troubles import MOST, Span, Tally

_MOST_LANES, _MOST_LINES, _OPEN_LINES, _MOST_NAMED = 12, 50, 10, 5  # That are shown.
_NOTHING = Markup()


def _folded(heads: Sequence[Any], lines: Sequence[Sequence[Any]], kind: str, urgent: int = 0) -> Markup:
    """The first `urgent` lines are in sight, however many they are."""
    first, rest = lines[: (shown := max(urgent, _OPEN_LINES))], lines[shown:]
    more = tag("details", tag("summary", f"{len(rest)} more"), table(heads, rest, kind))
    return join([table(heads, first, kind), more if rest else ""])


def _by_column(words: Sequence[tuple[Any, str]]) -> Markup:
    lines = [tag("div", tag("b", column), f" {text}") for column, text in words[:_MOST_NAMED]]
    rest = len(words) - len(lines)
    return join([*lines, tag("div", f"and {rest} more", kind="rest") if rest else ""])


def _context(recorder: Recorder, events: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """The table's columns of keys and of times, where there are any."""
    columns = {"key": [event["key"] for event in events]} if recorder.keyed else {}
    if recorder.dated and any(event["time"] for event in events):
        columns["time"] = [(event["time"] or "").replace("T", " ") for event in events]
    return columns


def _event_table(
    recorder: Recorder, events: Sequence[Mapping[str, Any]], own: dict[str, list[Any]], urgent: int = 0
) -> Markup:
    columns = {"reported at row": [f"{event['row']:,}" for event in events]}
    columns |= {"began near row": [f"{event['since']:,}" for event in events]}
    columns |= _context(recorder, events) | own
    return _folded(list(columns), list(zip(*columns.values(), strict=True)), "events", urgent)


def keys(recorder: Recorder) -> Markup:
    troubles = recorder.troubles
    if not recorder.keyed or not (worst := troubles.worst_keys(_MOST_LINES)):
        return _NOTHING
    text = (
        "Keys that end silent or in an incident come first, and then those with the most rows in incidents. "
        "The chart runs over the rows of all keys."
    )
    if len(worst) < len(troubles.tallies):
        text += f" These are the worst {len(worst)} of the {len(troubles.tallies):,} that had any event."
    figures = {"incidents": "incidents", "rows": "rows in incidents"} if recorder.watched else {}
    figures |= {"silences": "silences", "changes": "changes"}
    figures |= {"anomalies": "anomalies"} if recorder.watched else {}
    lines = [
        (key, _state(tally := troubles.tallies[key]), *(f"{getattr(tally, name):,}" for name in figures))
        for key in worst
    ]
    lanes = worst[:_MOST_LANES]
    picture = chart("Events by key", 1.1 + 0.27 * len(lanes), charts.draw_keys, recorder, lanes)
    heads = recorder.key or "key", "at the end", *figures.values()
    urgent = sum(troubles.tallies[key].weight()[0] for key in worst)
    return section("Keys by trouble", text, picture, _folded(heads, lines, "numbers", urgent))


def _state(tally: Tally) -> Markup:
    states = ["silent"] * tally.silent + ["in an incident"] * bool(tally.open)
    return tag("b", ", ".join(states), kind="behind")


def incidents(recorder: Recorder) -> Markup:
    if not recorder.watched:
        return _NOTHING
    total, every = recorder.troubles.total("incidents"), recorder.troubles.spans
    text = (
        "An incident lasts for as long as the stream is away from its normal. An anomaly is one surprising "
        "row, and a change is a lasting shift."
    )
    if not total:
        return section("Incidents", f"No incident was reported. {text}", _timeline(recorder))
    spans = [span for span in every if span.is_incident]
    still = [span for span in spans if span.stop is None]
    longest = sorted((span for span in spans if span.stop is not None), key=lambda span: -span.rows)
    shown = still + sorted(longest[: max(_MOST_LINES - len(still), _OPEN_LINES)], key=lambda span: span.start)
    text += " Open ones come first. A closed one has each column's worst value."
    if recorder.keyed:
        text += " Each key counts its own rows."
    if len(shown) < total:
        text += f" The table has {len(shown)} of {total:,}: those still open, and the longest."
    if len(spans) < total:
        text += f" The charts have the longest {MOST:,}."
    own: dict[str, list[Any]] = {
        "rows": [f"{span.rows:,}" for span in shown],
        "ended": [_ending(span) for span in shown],
        "columns": [_by_column(wording.faults(span.latest)) for span in shown],
    }
    listed = _event_table(recorder, [span.event for span in shown], own, len(still))
    return section("Incidents", text, _timeline(recorder), listed)


def _timeline(recorder: Recorder) -> Markup:
    if recorder.keyed:
        return _NOTHING
    blamed, others = recorder.troubles.blame(), [*recorder.troubles.anomalies, *recorder.changes]
    named = Counter(column for event in others for column in event["columns"])
    ranked = sorted({**blamed, **named}, key=lambda column: (-blamed[column], -named[column]))
    if not (lanes := ranked[:_MOST_LANES]):
        return _NOTHING
    picture = chart("Incidents", 2.6 + 0.25 * len(lanes), charts.draw_incidents, recorder, lanes)
    note = f"The {len(lanes)} columns with the most events, of {len(ranked):,} that had any."
    return join([picture, tag("p", note, kind="how") if len(lanes) < len(ranked) else ""])


def _ending(span: Span) -> Any:
    return span.closing["reason"] if span.closing else tag("b", "still open", kind="behind")


def changes(recorder: Recorder) -> Markup:
    if recorder.batch:  # Nothing watches a user's own model for changes.
        return _NOTHING
    if not (every := recorder.changes):
        return section("Changes", "No lasting change was reported. Slow drift can go unreported.")
    text = "Lasting changes, with the strongest column first. Evidence is a log likelihood ratio."
    strongest = sorted(range(len(every)), key=lambda i: -every[i]["evidence"])[:_MOST_LINES]
    shown = [every[i] for i in sorted(strongest)]
    if recorder.keyed:
        text += " Each key counts its own rows."
    if len(shown) < len(every):
        text += f" These are the {len(shown)} strongest of {len(every):,}."
    moves = wording.label_moves if recorder.labelled else wording.moves
    own: dict[str, list[Any]] = {
        "what changed": [_by_column(moves(change)) for change in shown],
        "evidence": [f"{change['evidence']:.0f} nats" for change in shown],
    }
    return section("Changes", text, _event_table(recorder, shown, own))
