"""The sections of a page that tell of one model on one stream. One with nothing to show is empty."""

from collections import Counter
from typing import Any

import numpy as np
from markupsafe import Markup

from ...estimators.forecast import Forecast
from . import stream_charts as charts
from .drawing import chart
from .fan import draw_fan
from .html import section, table, tag
from .recorder import Recorder

_MOST_COLUMNS, _MOST_CLASSES = 8, 4  # That are shown.
_NOTHING = Markup()


def shown_columns(recorder: Recorder) -> list[Any]:
    """All the columns if they are few; else those with the most incidents or changes, and then the first."""
    changed = Counter(column for change in recorder.changes for column in change["columns"])
    blamed = recorder.troubles.blame()
    chosen = sorted(recorder.latest, key=lambda column: (-blamed[column], -changed[column]))[:_MOST_COLUMNS]
    return [column for column in recorder.latest if column in chosen]


def shown_parts(recorder: Recorder) -> list[tuple[str, str, Any]]:
    """The parts to draw: each one's name in the model, its name on the page, and its column if it has one."""
    columns = {str(column): column for column in shown_columns(recorder)}
    others = {str(column) for column in recorder.latest} - set(columns)
    parts, marked = [], next(iter(map(str, recorder.rates.names)), "").partition(": ")[0]
    for part in map(str, recorder.rates.names):
        kind, _, whose = part.partition(": ")
        whose = whose if recorder.labelled else str(recorder.named(whose))
        if whose not in others:
            parts.append(
                (part, f"{kind}: {whose}" if whose else kind, columns.get(whose) if kind == marked else None)
            )
    return parts[: 2 * _MOST_COLUMNS + 1]


def _drawn(recorder: Recorder) -> tuple[Recorder, str]:
    """The stream to draw, and a sentence that names its key if it has one."""
    whose = f" Drawn for {recorder.key or 'key'} = {recorder.drawn_key} alone, over its own rows."
    return recorder.drawn, whose if recorder.drawn is not recorder else ""


def data(whole: Recorder) -> Markup:
    recorder, whose = _drawn(whole)
    if recorder.labelled:
        return _classes(recorder, whose)
    if not (columns := shown_columns(recorder)):
        return _NOTHING
    text = "Each interval was predicted before its value was seen. One value in ten should fall outside."
    if recorder.data.width > 8:
        text += " On the left, where many rows share a pixel, only the extremes of both can be seen."
    if len(columns) < len(recorder.latest):
        text += f" These {len(columns)} columns have the most incidents and changes, or come first."
    picture = chart(
        "Data and intervals", max(0.9 + 1.25 * len(columns), 3), charts.draw_bands, recorder, columns
    )
    return section("The data under its predictions", text + whose, picture, _by_column(whole))


def _by_column(recorder: Recorder) -> Markup:
    if len(recorder.latest) < 2:
        return _NOTHING
    bins, changed = recorder.data, Counter(c for change in recorder.changes for c in change["columns"])
    lines = [
        (
            column,
            f"{bins.count((column, 'actual')).sum():,.0f}",
            _figure(bins.overall((column, "inside")), ".1%"),
            _figure(bins.overall((column, "error")), ".4g"),
            changed[column],
        )
        for column in recorder.latest
    ]
    heads = "column", "values", "inside the 90% interval", "mean absolute error", "changes"
    return tag("details", tag("summary", f"Figures for {len(lines)} columns"), table(heads, lines, "numbers"))


def _figure(value: float, form: str) -> str:
    return "" if np.isnan(value) else format(value, form)


def _classes(recorder: Recorder, whose: str) -> Markup:
    labels = [
        label for label, _ in recorder.classes.most_common() if (label, "actual") in recorder.data.names
    ]
    if not (labels := labels[: 1 if len(labels) == 2 else _MOST_CLASSES]):
        return _NOTHING
    text = (
        "How often a class came up in each stretch of rows, and how often the model, row by row and before "
        "seeing each label, expected it to."
    )
    if len(recorder.classes) > _MOST_CLASSES:
        text += f" These are the {len(labels)} commonest classes."
    picture = chart("Shares of classes", 1.2 + 1.3 * len(labels), charts.draw_classes, recorder, labels)
    return section("The labels under their predictions", text + whose, picture)


def scores(recorder: Recorder) -> Markup:
    if not recorder.scores.count("log_loss" if recorder.labelled else "log_density").any():
        return _NOTHING
    text = "Means over stretches of rows. In a worse one, the stream was noisier or surprised the model."
    return section("Score over time", text, chart("Score over time", 2.7, charts.draw_scores, recorder))


def memory(whole: Recorder) -> Markup:
    recorder, whose = _drawn(whole)
    if not (parts := shown_parts(recorder)):
        return _NOTHING
    text = (
        "Each part of the model keeps a share ρ of what it knows from one row to the next, and so remembers "
        "about 1/(1-ρ) rows. Dark is a long memory; pale is where that part let go of its past."
    )
    if any(column is not None for _, _, column in parts):
        text += " A red mark is a change reported in that column."
    if not recorder.labelled and any(part.startswith("linear: ") for part, _, _ in parts):
        text += " Each column has a linear regression; the network models what those leave over."
    if "combiner" in recorder.rates.names:
        text += " The combiner weighs the stored rows (memory), the linear models and the network."
    picture = chart(
        "Memory over time", max(0.9 + 0.25 * len(parts), 1.7), charts.draw_memory, recorder, parts
    )
    return section("What was forgotten, and when", text + whose, picture)


def calibration(recorder: Recorder) -> Markup:
    if recorder.reliability.any():
        text = (
            "Of the predictions made with a probability of 80%, 80% should be right: the points should lie "
            "on the dashed line. Under it, the model was too sure."
        )
        draw = charts.draw_reliability
    elif recorder.pit.any():
        text = (
            "If the probabilities are honest, the bars are level and the curve lies on the dashed line. High "
            "bars at both ends mean intervals that are too narrow; a hump in the middle, too wide."
        )
        draw = charts.draw_pit
    else:
        return _NOTHING
    return section("Can the probabilities be trusted?", text, chart("Calibration", 2.8, draw, recorder))


def fan(whole: Recorder, forecast: Forecast) -> Markup:
    recorder, whose = _drawn(whole)
    if not (columns := range(min(len(forecast.columns), _MOST_COLUMNS))):
        return _NOTHING
    text = (
        f"From {len(forecast.paths):,} sampled paths. The bands hold step by step: a whole path leaves them "
        "more often than one step does."
    )
    if len(columns) < len(forecast.columns):
        text += f" These are the first {len(columns)} of {len(forecast.columns):,} columns."
    picture = chart("Forecast", 1.5 + 1.6 * len(columns), draw_fan, recorder, forecast, columns)
    return section(f"The next {len(forecast):,} step{'s' * (len(forecast) > 1)}", text + whose, picture)
