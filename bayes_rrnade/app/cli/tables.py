"""What people read: how the columns were taken, how the run went, forecasts and comparisons."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from .console import console, printable

if TYPE_CHECKING:
    import pandas as pd

    from ..comparison import Comparison
    from ..io.roster import Roster

_ROLES = ["label", "target", "modelled", "input", "category", "time", "key", "empty", "ignored"]
_MOST_EVENTS = 3  # Of each kind, that a summary spells out.
_FIGURES = {
    "mean_log_density": (
        "mean log density",
        "{:.4f} nats a row, after the first 100 rows (higher is better)",
    ),
    "coverage_90": ("90% intervals", "covered {:.1%} of the values"),
    "mae": ("mean absolute error", "{:.6g}"),
    "accuracy": ("accuracy", "{:.2%}"),
    "log_loss": ("log loss", "{:.4f} nats a row (lower is better)"),
}
_FATES = {
    "rows_skipped": ("skipped", "{:,} rows that were learned before"),
    "rows_late": ("late", "{:,} rows that were scored, but not learned: their stream is past them"),
    "rows_muted": ("muted", "{:,} rows"),
}
_PROBLEMS = {
    "unreadable_values": "values taken as missing",
    "bad_lines": "bad lines skipped",
    "refused_updates": "updates rolled back",
}


def show_table(rows: Sequence[tuple[str, ...]], screen: Any = None) -> None:
    """Aligned lines, never wrapped: logs are searched line by line."""
    from rich.text import Text

    widths = [max(map(len, column)) + 2 for column in zip(*rows, strict=True)]
    for row in rows:
        first, *rest = (printable(cell).ljust(width) for cell, width in zip(row, widths, strict=True))
        (screen or console()).print(Text.assemble((first, "bold"), "".join(rest).rstrip()), soft_wrap=True)


def _some(names: list[str], most: int = 30) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def show_plan(plan: "Roster") -> None:
    groups = defaultdict(list)
    for name, column in plan.columns.items():
        groups[column.role, column.reason].append(name)
    ordered = sorted(groups, key=lambda group: _ROLES.index(group[0]))
    show_table([(role, f"{_some(groups[role, reason])} ({reason})") for role, reason in ordered])


def _events(summary: dict[str, Any]) -> list[tuple[str, str]]:
    """What went wrong in this run, and what is wrong still."""
    from ..report import wording

    moves = wording.label_moves if "log_loss" in summary else wording.moves
    rows = []
    if summary["rows"] and "incidents" in summary:
        rows += _latest("incidents", summary["incidents"], wording.faults)
    if summary.get("open_incidents"):
        rows += _latest("still open", summary["open_incidents"], wording.faults)
    if silent := summary.get("silent_keys"):
        rows.append(("silent keys", _some(list(map(str, silent)), 10)))
    if summary["rows"] and "changes" in summary:
        rows += _latest("changes", summary["changes"], moves)
    return rows


def _latest(name: str, events: list[Any], words: Callable[[Any], list[Any]]) -> list[tuple[str, str]]:
    """A count, and a line for each of the last few."""
    count = f"{len(events):,}" + (", the latest:" if len(events) > _MOST_EVENTS else "")
    rows = [(name, count if events else "none found")]
    for event in events[-_MOST_EVENTS:]:
        where = [f"row {event['row']:,}"] if event["row"] is not None else []
        where += [f"key {event['key']}"] if "key" in event else []
        columns = [f"{column} {text}" for column, text in words(event)]
        more = [f"and {len(columns) - 2} more"] if len(columns) > 2 else []
        rows.append(("", f"{', '.join(where)}: {'; '.join(columns[:2] + more)}"))
    return rows


def show_summary(summary: dict[str, Any]) -> None:
    speed = f" at {summary['rows_per_second']:,.0f} a second" if summary.get("rows_per_second") else ""
    rows = [("rows", f"{summary['rows']:,}{speed}")]
    rows += [(name, text.format(summary[key])) for key, (name, text) in _FATES.items() if summary.get(key)]
    if "total" in summary:
        rows.append(("in the checkpoint", f"{summary['total']['rows']:,} rows"))
    rows += [
        (name, text.format(summary[k])) for k, (name, text) in _FIGURES.items() if summary.get(k) is not None
    ]
    rows += _events(summary)
    rows += [(name, f"{summary[key]:,}") for key, name in _PROBLEMS.items() if summary.get(key)]
    console().print()
    show_table(rows)


def show_checkpoint(found: dict[str, Any], settings: dict[str, Any]) -> None:
    """Of the model's settings, only these are shown."""
    from rich.console import Console

    from ..report import wording

    rows = [("saved", f"{found['saved']}, {found['bytes']:,} bytes")]
    rows += [(name.replace("_", " "), str(found[name])) for name in ("kind", "last_time") if found.get(name)]
    rows += [("rows", f"{found['rows']:,}")] if found["rows"] is not None else []
    given = (found.get("options", {}) | settings).items()
    rows += [("settings", ", ".join(f"{name}={json.dumps(value)}" for name, value in given))] if given else []
    for role in _ROLES:
        if names := [str(name) for name, own in found.get("columns", {}).items() if own == role]:
            rows.append((role, _some(names)))
    if "keys" in found:
        rows.append(("keys", f"{len(found['keys']):,}: {_some(list(map(str, found['keys'])), 10)}"))
    if "open_incidents" in found:
        rows += _latest("open incidents", found["open_incidents"], wording.faults)
    if silent := found.get("silent_keys"):
        rows.append(("silent keys", _some(list(map(str, silent)), 10)))
    rows += [("muted", mute) for mute in found.get("mutes", ())]
    for copy in found.get("kept", ()):
        holds = "unreadable" if copy["rows"] is None else f"{copy['rows']:,} rows"
        last = f" up to {copy['last_time']}" if copy["last_time"] else ""
        rows.append((f"kept {copy['number']}", f"{holds}{last}, saved {copy['saved']}"))
    show_table(rows, Console(markup=False, highlight=False, emoji=False))


def show_forecast(table: "pd.DataFrame", columns: list[str], most: int = 24) -> None:
    """The first steps of the first few columns: medians, with their 90% intervals."""
    places = [name for name in table.columns[:2] if not re.search(r"_q\d\d$", name)]
    if (local := f"local_{places[-1]}") in table and table[local].notna().all():
        places[-1] = local
    rows = [(*map(str, places), *(f"{name} (90% interval)" for name in columns[:2]))]
    for line in table[:most].to_dict("records"):
        ranges = (
            "{:.5g} ({:.5g} to {:.5g})".format(*(line[f"{c}_q{q}"] for q in ("50", "05", "95")))
            for c in columns[:2]
        )
        rows.append((*(str(line[place]) for place in places), *ranges))
    console().print()
    show_table(rows)
    if len(table) > most or len(columns) > 2:
        console().print("This is the beginning; --out and --json have every step and column.")


def show_weights(weights: "pd.DataFrame") -> None:
    shares = weights.mean().sort_values(ascending=False)
    listed = ", ".join(f"{name} {share:.0%}" for name, share in shares.items() if round(100 * share, 0) > 0)
    if listed:
        console().print(f"The forecasters' weights: {listed}.")


def show_comparison(comparison: "Comparison") -> None:
    from rich import box
    from rich.table import Table

    ranking = comparison._ranking
    score, others = ranking.score, ranking.other_figures()
    table = Table(
        "method, or fixed ρ", box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, collapse_padding=True
    )
    table.columns[0].max_width = 12
    for head in (score.title, "gain over learned", "95% interval", *(title for title, _ in others)):
        table.add_column(head, justify="right", overflow="fold", max_width=None if "%" in head else 10)
    for i, s in enumerate(ranking.standings):
        own = s.name == "learned"
        gain = ("", "") if own else (score.amount(s.gain), score.interval(s.lower, s.upper))
        figures = score.value(s.summary[score.name]), *gain, *(cells[i] for _, cells in others)
        table.add_row(s.name, *figures, style="bold" if own else None)
    summary = comparison.summary
    batches = f" in batches of {summary['batch']:,}" if "batch" in summary else ""
    console().print(f"\n{summary['rows']:,} rows{batches}, ranked by {score.describe()}:\n")
    console().print(table)
    console().print(f"\n{ranking.verdict[0]}", style="bold")
    console().print("\n".join(ranking.verdict[1:]))
