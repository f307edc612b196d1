"""`bayes-rrnade compare`."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ..errors import InputError
from .console import console, progress_bar, say, warn
from .options import Input, Json, Model, Report, Text, option
from .tables import show_plan

if TYPE_CHECKING:
    import pandas as pd

    from ..comparison import Comparison
    from ..io.stream import Stream

_SCORE = "Rank by `mean_log_density` or, for a target, `mae`; for a label, `log_loss` or `accuracy`."


def compare(
    source: Input,
    model: Model,
    score: Annotated[Text, option("--score", "NAME", _SCORE)] = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Find out whether forgetting helps on these rows, and which kind."""
    from .. import comparison
    from ..io.stream import Stream
    from ..io.writer import strict_json
    from ..job.outputs import check_files
    from ..job.settings import configured, keywords

    check_files(source.files, {"--json": "-" if as_json else None, "--report": report})
    settings = model.settings()
    grid = _grid(settings.pop("forgetting", None))
    choices = configured(source.choices(), settings)
    stream = Stream(source.files, choices, source.spelling(), rows=source.rows, warn=warn)
    plan, notes = stream.plan, stream.notes
    show_plan(plan)
    reading = _Reading(stream, source.rows)
    with progress_bar() as update, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        found = comparison.compare(
            reading.frames(),
            label=plan.choices.label,
            target=plan.choices.target,
            score=score,
            grid=grid,
            progress=lambda rows: update(reading.share(rows), f"{rows:,} rows"),
            **keywords(plan, settings),
        )
    for message in (str(warning.message) for warning in caught if warning.category is UserWarning):
        notes.warn("leak" if "exact function" in message else message, message)
    show_comparison(found)
    if as_json:
        summary = found.summary
        for method in summary["methods"]:
            method["unreadable_values"] += notes.unreadable.total()
        roles = {name: column.role for name, column in plan.columns.items()}
        print(
            strict_json(summary | {"bad_lines": notes.bad_lines, "roles": roles, "warnings": notes.warnings})
        )
    if report:
        found.write_report(report, title=", ".join(Path(f).name for f in source.files), notes=notes.warnings)
        say(f"The charts are in {report}")


class _Reading:
    """A stream's frames, and how far along the models are, which lag far behind the reader."""

    def __init__(self, stream: "Stream", limit: int | None) -> None:
        self._stream, self._limit, self._read = stream, limit, 0

    def frames(self) -> Iterator["pd.DataFrame"]:
        for frame in self._stream:
            self._read += len(frame)
            yield frame

    def share(self, done: int) -> float | None:
        read = self._stream.progress
        shares = [] if read is None else [read * done / self._read]
        return max(shares + ([done / self._limit] if self._limit else []), default=None)


def _grid(forgetting: str | float | None) -> tuple[float, ...]:
    """The usual ρs, and the one given as --forgetting."""
    from ..comparison.methods import GRID

    if isinstance(forgetting, str):
        raise InputError(
            f"compare tries every kind of forgetting: --forgetting can only add a ρ, not {forgetting!r}"
        )
    return GRID if forgetting is None else (*GRID, forgetting)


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
    rows = comparison.summary["rows"]
    console().print(f"\n{rows:,} rows, ranked by {score.describe()}:\n")
    console().print(table)
    console().print(f"\n{ranking.verdict[0]}", style="bold")
    console().print("\n".join(ranking.verdict[1:]))
