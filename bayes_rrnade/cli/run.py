"""`bayes-rrnade run`."""

from typing import TYPE_CHECKING, Annotated, Any

from .console import progress_bar, say, warn
from .options import Checkpoint, Delay, Input, Json, Key, Model, Report, Text, option
from .tables import show_plan, show_summary

if TYPE_CHECKING:
    from ..job.session import Session


def run(
    source: Input,
    model: Model,
    key: Key = None,
    delay: Delay = None,
    out: Annotated[Text, option("--out", "FILE", "Write one line a row; `-` is standard output.")] = None,
    events: Annotated[Text, option("--events", "FILE", "Write anomalies and changes as JSON Lines.")] = None,
    checkpoint: Checkpoint = None,
    save_every: Annotated[float, option("--save-every", "SECONDS", "30 by default.", min=0)] = 30.0,
    report: Report = None,
    as_json: Json = False,
) -> int:
    """Predict each row, and then learn from it."""
    from ..io.writer import strict_json
    from ..job.session import Job, check_files, opened

    written = {"--json": "-" if as_json else None, "--out": out, "--events": events}
    check_files(source.files, written | {"--checkpoint": checkpoint, "--report": report})
    given = source.files, source.choices(key), source.spelling(), model.settings(), source.rows
    with opened(Job(*given, delay, out, events, checkpoint, save_every), warn) as session:
        learn(session, quiet="-" in (out, events))
    summary = session.summary()
    show_summary(summary)
    if as_json:
        print(strict_json(summary))
    return status(session)


def learn(session: "Session", quiet: bool = False, watch: Any = None) -> None:
    """Run a session under a progress bar."""
    if session.resumed:
        say(f"Going on from {session.job.checkpoint}, which has learned {session.model.rows_seen:,} rows.")
    show_plan(session.plan)
    with progress_bar(not quiet) as update:

        def step(frame: Any, result: Any) -> None:
            update(session.stream.progress, f"{session.rows:,} rows")
            if watch:
                watch(frame, result)

        session.run(step)


def status(session: "Session") -> int:
    """The exit status: 0, or 128 plus the number of the signal that stopped the job."""
    if not session.signal:
        return 0
    say("Stopped. The same command goes on from here." if session.job.checkpoint else "Stopped.")
    return 128 + session.signal
