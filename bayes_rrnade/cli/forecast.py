"""`bayes-rrnade forecast`."""

from contextlib import closing
from typing import TYPE_CHECKING, Annotated

from ..errors import InputError
from .console import warn
from .options import Checkpoint, Input, Json, Key, Model, Report, Text, option
from .run import learn, status
from .tables import show_forecast, show_summary

if TYPE_CHECKING:
    import pandas as pd

    from ..job.session import Session


def forecast(
    source: Input,
    model: Model,
    horizon: Annotated[int, option("--horizon", "N", "How many steps ahead.", min=1, max=100_000)],
    future: Annotated[Text, option("--future", "FILE", "Known inputs and times, one row a step.")] = None,
    key: Key = None,
    out: Annotated[Text, option("--out", "FILE", "Write the quantiles; `-` is standard output.")] = None,
    checkpoint: Checkpoint = None,
    report: Report = None,
    as_json: Json = False,
) -> int:
    """Learn from the rows, and then forecast those to come."""
    from ..io.writer import strict_json
    from ..job import future as futures
    from ..job.outputs import Output
    from ..job.session import Job, check_files, opened

    written = {"--json": "-" if as_json else None, "--out": out, "--checkpoint": checkpoint}
    check_files([*source.files, future or "-"], written | {"--report": report})
    given = source.files, source.choices(key), source.spelling(), model.settings(), source.rows
    with opened(Job(*given, checkpoint=checkpoint), warn) as session:
        known = _known_inputs(session, future, horizon)
        learn(session)
    if session.signal:
        return status(session)
    drawn = futures.named(session.plan, session.model.forecast(horizon, known))
    table = drawn.quantiles().reset_index()
    summary = session.summary()
    show_summary(summary)
    if out:
        with closing(Output(out, [])) as output:
            output.write_rows(table, list(table.columns))
    if as_json:
        print(strict_json(summary | {"forecast": table.to_dict("records")}))
    show_forecast(table, drawn.columns)
    return 0


def _known_inputs(session: "Session", future: str | None, horizon: int) -> "pd.DataFrame | None":
    from ..io.notes import listed
    from ..job.future import given_columns, read_future

    plan, notes = session.plan, session.stream.notes
    if plan.choices.label:
        raise InputError("forecasts are of numbers: give --target or --columns, not --label")
    known = read_future(future, plan, session.stream.sources[0].spelling, warn) if future else None
    if known is not None and len(known) < horizon:
        raise InputError(f"--future: {future} has {len(known):,} rows, and --horizon is {horizon:,}")
    if unknown := [name for name in given_columns(plan) if known is None or name not in known]:
        advice = "Give their values in --future, or leave them out with --ignore"
        notes.warn("future", f"the forecast must do without {listed(unknown)}, and may be poor. {advice}")
    return known
