"""`bayes-rrnade compare`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ...errors import InputError
from . import model_file
from .console import progress_bar, say, warn
from .options import Input, Json, Model, OwnModel, Report, Text, option
from .tables import show_comparison, show_plan

if TYPE_CHECKING:
    from ..comparison import Comparison
    from ..io.stream import Stream

_SCORE = "Rank by `mean_log_density` or, for a target, `mae`; for a label, `log_loss` or `accuracy`."


def compare(
    source: Input,
    model: Model,
    own: OwnModel,
    score: Annotated[Text, option("--score", "NAME", _SCORE)] = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Find out whether forgetting helps on these rows, and which kind."""
    from ..io.outputs import check_files
    from ..io.writer import strict_json

    code = None if own.function is None or _is_rrnade(own.function) else model_file.split(own.function)
    read = [*source.files, code[0]] if code else source.files
    check_files(read, {"--json": "-" if as_json else None, "--report": report})
    settings = model.settings()
    ranking = {"score": score, "grid": _grid(settings.pop("forgetting", None))}
    if code:
        stream, found = _on_own_model(source, code, settings, own.settings() | ranking)
    elif own.function:
        stream, found = _on_rrnade(source, settings, own.settings() | ranking)
    elif given := own.settings():
        raise InputError(f"--{next(iter(given))} applies only to your own model: give --model too")
    else:
        stream, found = _on_estimators(source, settings, ranking)
    notes = stream.notes
    show_comparison(found)
    if as_json:
        summary = found.summary
        for method in summary["methods"]:
            method["unreadable_values"] += notes.unreadable.total()
        print(strict_json(summary | stream.summary()))
    if report:
        found.write_report(report, title=", ".join(Path(f).name for f in source.files), notes=notes.warnings)
        say(f"The charts are in {report}")


def _on_estimators(
    source: Input, settings: dict[str, Any], ranking: dict[str, Any]
) -> tuple["Stream", "Comparison"]:
    from ..io.notes import listed
    from ..io.stream import Stream
    from ..io.time_watch import SeveralSeries
    from ..job.settings import configured, keywords

    choices = configured(source.choices(), settings)
    try:
        stream = Stream(
            source.files, choices, source.spelling(), rows=source.rows, sort_pipes=True, warn=warn
        )
        plan = stream.plan
        show_plan(plan)
        outcome = {"label": plan.choices.label, "target": plan.choices.target}
        return stream, _run(stream, None, **outcome, **ranking, **keywords(plan, settings))
    except SeveralSeries as error:
        names = listed(error.columns)
        raise InputError(
            f"the input holds several series, told apart by {names}, and compare takes one: give it the rows "
            f"of one. If the rows are one series, give {names} to --inputs"
        ) from None


def _is_rrnade(name: str) -> bool:
    return name.casefold() == "rrnade"


def _on_rrnade(
    source: Input, settings: dict[str, Any], keywords: dict[str, Any]
) -> tuple["Stream", "Comparison"]:
    from ...models.rrnade import RRNADE
    from ..io.stream import Stream

    refused = [
        *(name for name in settings if name not in ("seed", "cell")),
        *filter(vars(source).get, ["label", "target"]),
    ]
    for name in refused:
        raise InputError(f"--{name.replace('_', '-')} does not apply with --model RRNADE")
    stream = Stream(
        source.files, source.choices(), source.spelling(), rows=source.rows, sort_pipes=True, warn=warn
    )
    show_plan(stream.plan)
    columns, inputs = stream.plan.having("modelled"), stream.plan.inputs
    model = RRNADE(len(columns), inputs=len(inputs), **settings)
    return stream, _run(stream, [*columns, *inputs], model=model, seed=settings.get("seed", 0), **keywords)


def _on_own_model(
    source: Input, code: tuple[str, str], settings: dict[str, Any], keywords: dict[str, Any]
) -> tuple["Stream", "Comparison"]:
    from ..io.model_stream import ModelStream
    from ..io.parameters import Parameters

    choices = source.choices()
    for name in (name for name, _ in choices.named() if name != "categories"):
        raise InputError(f"--{name} does not apply with --model: the function's parameters name its columns")
    if source.zone:
        raise InputError("--zone does not apply with --model: its dates are days since the first, in UTC")
    for name in (name.replace("_", "-") for name in settings if name != "seed"):
        raise InputError(f"--{name} does not apply with --model: it is a setting of the built-in estimators")
    with model_file.loaded(*code) as function:
        parameters = Parameters(function)
        stream = ModelStream(
            parameters, source.files, choices, source.spelling(), rows=source.rows, warn=warn
        )
        show_plan(stream.plan)
        return stream, _run(stream, model=function, **settings, **keywords)


def _run(stream: "Stream", columns: list[str] | None = None, **keywords: Any) -> "Comparison":
    from .. import comparison
    from ..io.ordering import without_overlap

    with progress_bar() as update, stream.notes.taking_warnings():
        return comparison.compare(
            (frame[columns] if columns else frame for frame in without_overlap(stream.frames(), stream.plan)),
            progress=lambda rows: update(rows, stream.expected_rows),
            **keywords,
        )


def _grid(forgetting: str | float | None) -> tuple[float, ...]:
    """The usual ρs, and the one given as --forgetting."""
    from ..comparison.methods import GRID

    if isinstance(forgetting, str):
        raise InputError(
            f"compare tries every kind of forgetting: --forgetting can only add a ρ, not {forgetting!r}"
        )
    return GRID if forgetting is None else (*GRID, forgetting)
