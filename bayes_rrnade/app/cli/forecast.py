"""`bayes-rrnade forecast`."""

from contextlib import closing
from typing import Annotated

from .console import warn
from .options import Checkpoint, Input, Json, Key, Model, Report, Text, option
from .run import learn, recorder_for, status
from .tables import show_forecast, show_summary, show_weights


def forecast(
    source: Input,
    model: Model,
    horizon: Annotated[int, option("--horizon", "N", "How many steps ahead.", min=1, max=100_000)],
    future: Annotated[Text, option("--future", "FILE", "Known inputs and times, one row a step.")] = None,
    future_sheet: Annotated[Text, option("--future-sheet", "NAME", "The sheet of `--future`.")] = None,
    key: Key = None,
    out: Annotated[Text, option("--out", "FILE", "Write the quantiles; `-` is standard output.")] = None,
    checkpoint: Checkpoint = None,
    report: Report = None,
    as_json: Json = False,
) -> int:
    """Learn from the rows, and then forecast those to come."""
    from ..io.outputs import Output, check_files
    from ..io.writer import strict_json
    from ..job.future import forecast_table, known_inputs
    from ..job.order import Job
    from ..job.session import opened

    written = {"--json": "-" if as_json else None, "--out": out, "--checkpoint": checkpoint}
    check_files([*source.files, future or "-"], written | {"--report": report})
    given = source.files, source.choices(key), source.spelling(), model.settings(), source.rows
    with opened(Job(*given, checkpoint=checkpoint, sort_pipes=True), warn) as session:
        known = known_inputs(session.stream, future, horizon, future_sheet)
        recorder, keyed_by = recorder_for(session) if report else None, session.plan.choices.key
        if recorder and known is not None and keyed_by in known:
            recorder.follow(known[keyed_by].iloc[0])
        learn(session, recorder)
        if session.signal:
            return status(session)
        stream, shown = session.stream, recorder.drawn_key if recorder else None
        with stream.notes.taking_warnings():
            table, weights, whose, paths = forecast_table(stream, session.model, horizon, known, shown)
        summary = session.summary()
    show_summary(summary)
    show_forecast(table, paths.columns)
    show_weights(weights)
    if out:
        with closing(Output(out)) as output:
            output.write_rows(table, list(table.columns))
    if recorder and report:
        from ..report.page import write_page

        if keyed_by:
            recorder.follow(whose)
        fan = paths if whose == recorder.drawn_key else None
        write_page(report, recorder, forecast=fan, notes=summary["warnings"])
    if as_json:
        print(
            strict_json(summary | {"forecast": table.to_dict("records"), "weights": weights.to_dict("index")})
        )
    return 0
