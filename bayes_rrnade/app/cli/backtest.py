"""`bayes-rrnade backtest`."""

from collections import deque
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ...errors import InputError
from .console import console, printable, progress_bar, say, warn
from .options import Input, Json, Key, Model, Report, option
from .tables import show_plan

if TYPE_CHECKING:
    from ..backtesting import Backtest

_ORIGINS = "Forecasts of each series, spread over its later half: at most 100 by default."
_EVERY = "Forecast every N rows instead, back from the last rows."
_SEASON = "Steps in seasonal naive's season. By default `--period`, or found from the times."


def backtest(
    source: Input,
    model: Model,
    horizon: Annotated[int, option("--horizon", "N", "How many steps ahead.", min=1)],
    key: Key = None,
    origins: Annotated[int | None, option("--origins", "N", _ORIGINS, min=1)] = None,
    every: Annotated[int | None, option("--every", "N", _EVERY, min=1)] = None,
    season: Annotated[int | None, option("--season", "N", _SEASON, min=1)] = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Find out how good forecasts of these rows are, beside the last value and seasonal naive."""
    from .. import backtesting
    from ..io.ordering import without_overlap
    from ..io.outputs import check_files
    from ..io.stream import Stream
    from ..io.writer import strict_json
    from ..job.settings import configured, keywords

    check_files(source.files, {"--json": "-" if as_json else None, "--report": report})
    if source.label:
        raise InputError("forecasts are of numbers: give --target or --columns, not --label")
    settings = model.settings()
    choices = configured(source.choices(key), settings)
    stream = Stream(source.files, choices, source.spelling(), rows=source.rows, sort_pipes=True, warn=warn)
    plan, frames = stream.plan, stream.frames()
    if plan.time:  # Later rows may revise a role. Sorting reads them all before it gives the first.
        frames = chain(list(islice((found for found in frames if len(found[0])), 1)), frames)
    elif not any(each.live for each in stream.sources):
        deque(frames, 0)
        frames = Stream(source.files, None, source.spelling(), rows=source.rows, plan=plan).frames()
    show_plan(plan)
    with progress_bar() as update, stream.notes.taking_warnings():
        found = backtesting.backtest(
            without_overlap(frames, plan),
            horizon,
            target=plan.choices.target,
            key=plan.choices.key,
            origins=origins,
            every=every,
            season=season,
            sort=False,
            progress=lambda rows: update(rows, stream.expected_rows),
            **keywords(plan, settings),
        )
    _show(found)
    if as_json:
        print(strict_json(found.summary | stream.summary()))
    if report:
        title = ", ".join(Path(file).name for file in source.files)
        found.write_report(report, title=title, notes=stream.notes.warnings)
        say(f"The charts are in {report}")


def _show(found: "Backtest") -> None:
    from ..backtesting.tables import as_text

    findings = found._findings
    console().print(f"\n{findings.scope}:\n\n{as_text(findings)}", soft_wrap=True)
    console().print(f"\n{findings.verdict[0]}", style="bold")
    console().print("\n".join(map(printable, [*findings.verdict[1:], *findings.notes])))
