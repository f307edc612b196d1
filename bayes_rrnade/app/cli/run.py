"""`bayes-rrnade run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ...errors import InputError
from .console import progress_bar, say, warn
from .options import Checkpoint, Delay, Input, Json, Keep, Key, Model, Report, SaveEvery, Text, option
from .tables import show_plan, show_summary

if TYPE_CHECKING:
    from ..job.session import Session
    from ..report.recorder import Recorder


def run(
    source: Input,
    model: Model,
    key: Key = None,
    delay: Delay = None,
    out: Annotated[Text, option("--out", "FILE", "Write one line a row; `-` is standard output.")] = None,
    events: Annotated[
        Text, option("--events", "FILE", "Write incidents and other events as JSON Lines.")
    ] = None,
    checkpoint: Checkpoint = None,
    save_every: SaveEvery = 30.0,
    keep: Keep = None,
    report: Report = None,
    as_json: Json = False,
) -> int:
    """Predict each row, and then learn from it."""
    from ..io.outputs import check_files
    from ..io.writer import strict_json
    from ..job.order import Job
    from ..job.session import opened

    written = {"--json": "-" if as_json else None, "--out": out, "--events": events}
    check_files(source.files, written | {"--checkpoint": checkpoint, "--report": report})
    if keep and not checkpoint:
        raise InputError("--keep needs --checkpoint")
    given = source.files, source.choices(key), source.spelling(), model.settings(), source.rows
    with opened(Job(*given, delay, out, events, checkpoint, save_every, keep=keep), warn) as session:
        recorder = recorder_for(session) if report else None
        learn(session, recorder, quiet="-" in (out, events))
        summary = session.summary()
    show_summary(summary)
    if recorder and report:
        from ..report.page import write_page

        write_page(report, recorder, notes=summary["warnings"])
    if as_json:
        print(strict_json(summary))
    return status(session)


def learn(session: "Session", recorder: "Recorder | None", quiet: bool = False) -> None:
    """Run a session under a progress bar, and record it if there is a `recorder`."""
    from ..job.incidents import open_incidents

    if session.resumed:
        say(f"Going on from {session.job.checkpoint}, which has learned {session.model.rows_seen:,} rows.")
    show_plan(session.plan)
    with progress_bar(not quiet) as update:

        def step(frame: Any, result: Any) -> None:
            update(session.rows, session.stream.expected_rows)
            if recorder:
                recorder.add(frame, result)

        session.run(step)
    if recorder:
        recorder.renew(open_incidents(session.model))


def recorder_for(session: "Session") -> "Recorder":
    from ..job.incidents import open_incidents
    from ..report.recorder import Recorder

    plan, names = session.plan, [Path(source.name).name for source in session.stream.sources]
    title = ", ".join(names) if len(names) < 4 else f"{names[0]} to {names[-1]}"
    recorder = Recorder(title, plan.choices.outcome, plan.time, plan.choices.key)
    recorder.carry(open_incidents(session.model), session.model.silent if plan.choices.key else ())
    return recorder


def status(session: "Session") -> int:
    """The exit status: 0, or 128 plus the number of the signal that stopped the job."""
    if not session.signal:
        return 0
    say("Stopped. The same command goes on from here." if session.job.checkpoint else "Stopped.")
    return 128 + session.signal
