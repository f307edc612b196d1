"""The page as a whole: one HTML file, without scripts, that asks nothing of the network."""

from collections.abc import Hashable, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

from markupsafe import Markup

from ... import __version__
from ...checkpoint import StrPath
from ...errors import InputError
from ...estimators.forecast import Forecast
from ...estimators.result import Result
from ...settings import TARGET
from . import method_sections, sections, trouble_sections
from .html import join, tag, verdict
from .outcomes import with_outcome
from .ranking import SCORES, Ranking
from .recorder import Recorder

_HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" '
    "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">"
    '<link rel="icon" href="data:,">'
)
_HINTS = {
    "mean_log_density": "nats; higher is better",
    "mae": "of the predicted medians",
    "log_loss": "nats; lower is better",
    "accuracy": "each label predicted first",
}


def _cards(recorder: Recorder) -> Markup:
    summary = recorder.totals.summary()
    cards = [(f"{recorder.rows:,}", "rows", "predicted, then learned")]
    for name, score in SCORES.items():
        if summary.get(name) is not None and (name != "mae" or len(recorder.latest) == 1):
            cards.append((score.value(summary[name]), score.title, _HINTS[name]))
    if summary.get("coverage_90") is not None:
        cards.append((f"{summary['coverage_90']:.1%}", "in the 90% intervals", "90% is ideal"))
    troubles = recorder.troubles
    if recorder.watched:
        found, still = troubles.total("incidents"), troubles.total("open")
        cards.append((f"{found:,}", "incident" if found == 1 else "incidents", f"{still:,} still open"))
    if troubles.total("silences"):
        found = troubles.total("silent")
        cards.append((f"{found:,}", "silent key" if found == 1 else "silent keys", "at the end"))
    found = len(summary["changes"])
    if recorder.batch:
        cards.append((f"{-(-recorder.rows // recorder.batch):,}", "batches", f"of {recorder.batch:,} rows"))
    else:
        cards.append((f"{found:,}", "change" if found == 1 else "changes", "reported as they came"))
    boxes = (tag("div", tag("b", value), name, tag("small", hint)) for value, name, hint in cards)
    return tag("div", *boxes, kind="cards")


def _body(recorder: Recorder, ranking: Ranking | None, forecast: Forecast | None) -> list[Markup]:
    parts = [] if forecast is None else [sections.fan(recorder, forecast)]
    if not recorder.rows:
        return [*parts, tag("p", "No rows were learned in this run.")]
    if ranking:
        parts += [
            verdict(*ranking.verdict),
            method_sections.standings(recorder, ranking),
            method_sections.over_time(recorder, ranking),
        ]
    parts += [_cards(recorder), trouble_sections.keys(recorder), trouble_sections.incidents(recorder)]
    parts += [sections.data(recorder), trouble_sections.changes(recorder)]
    parts += [Markup() if ranking else sections.scores(recorder), sections.memory(recorder)]
    return [*parts, sections.calibration(recorder)]


def write_page(
    path: StrPath,
    recorder: Recorder,
    *,
    title: str = "",
    ranking: Ranking | None = None,
    forecast: Forecast | None = None,
    notes: Sequence[str] = (),
) -> None:
    """`notes` are shown as warnings, and a `forecast`, which is that of the drawn key, at the top."""
    kind = "Comparison of forgetting" if ranking else "Run" if forecast is None else "Forecast"
    title = title or recorder.title or "A stream"
    write_html(path, kind, title, notes, _body(recorder, ranking, forecast))


def write_html(path: StrPath, kind: str, title: str, notes: Sequence[str], parts: Sequence[Markup]) -> None:
    style = Markup(files(__package__).joinpath("page.css").read_text("utf-8"))
    body = tag(
        "main",
        tag("header", tag("p", f"bayes-rrnade · {kind}"), tag("h1", title)),
        *(tag("p", tag("b", "Warning: "), note, kind="warning") for note in notes),
        *parts,
        tag("footer", f"Made by bayes-rrnade {__version__}. This page holds values from the data."),
    )
    head = tag("head", _HEAD, tag("title", f"{title} · {kind}"), tag("style", style))
    page = join([Markup('<!DOCTYPE html>\n<html lang="en">'), head, tag("body", body), Markup("</html>\n")])
    try:
        Path(path).write_text(page, "utf-8")
    except OSError as error:
        raise InputError(f"cannot write the page to {path}: {error.strerror}") from None


def write_report(
    path: StrPath,
    result: Result,
    frame: Any,
    y: Any = None,
    *,
    forecast: Forecast | Mapping[Any, Forecast] | None = None,
    time: Hashable | None = None,
    title: str = "",
) -> None:
    """Write the page of ``bayes-rrnade run --report``: one HTML file that needs no network.

    Args:
        path: The file to write.
        result: What `run` returned.
        frame: The rows that `run` was given.
        y: The labels or targets that it was given, if any.
        forecast: What `forecast` returned after that run, to be drawn as a fan chart. For a keyed
            model, forecasts by key: the page draws the first of these keys, and otherwise the worst.
        time: The column of timestamps, for the axes. An index of timestamps is used unasked.
        title: What the page calls the stream.
    """
    if not isinstance(result, Result):
        raise InputError(f"result must be what `run` returned, not {type(result).__name__}")
    frame, outcome = with_outcome(frame, y, "label" if "log_loss" in result.rows else TARGET)
    recorder = Recorder(title, outcome, time)
    if isinstance(forecast, Mapping):
        key, forecast = next(iter(forecast.items()), (None, None))
        if forecast is not None and "key" in result.rows:
            recorder.follow(key)
    if not isinstance(forecast, Forecast | None):
        raise InputError(f"forecast must be what `forecast` returned, not {type(forecast).__name__}")
    recorder.add(frame, result)
    write_page(path, recorder, forecast=forecast)
