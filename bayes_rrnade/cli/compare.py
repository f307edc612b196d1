"""`bayes-rrnade compare`."""

from pathlib import Path
from typing import Annotated

from ..errors import InputError
from .console import progress_bar, say, warn
from .options import Input, Json, Model, Report, Text, option
from .tables import show_comparison, show_plan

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
    with progress_bar() as update, notes.taking_warnings():
        found = comparison.compare(
            iter(stream),
            label=plan.choices.label,
            target=plan.choices.target,
            score=score,
            grid=grid,
            progress=lambda rows: update(rows, stream.expected_rows),
            **keywords(plan, settings),
        )
    show_comparison(found)
    if as_json:
        summary = found.summary
        for method in summary["methods"]:
            method["unreadable_values"] += notes.unreadable.total()
        print(strict_json(summary | stream.summary()))
    if report:
        found.write_report(report, title=", ".join(Path(f).name for f in source.files), notes=notes.warnings)
        say(f"The charts are in {report}")


def _grid(forgetting: str | float | None) -> tuple[float, ...]:
    """The usual ρs, and the one given as --forgetting."""
    from ..comparison.methods import GRID

    if isinstance(forgetting, str):
        raise InputError(
            f"compare tries every kind of forgetting: --forgetting can only add a ρ, not {forgetting!r}"
        )
    return GRID if forgetting is None else (*GRID, forgetting)
