"""Incidents, silences, anomalies and changes along the stream."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from .drawing import INK, ORANGE, PURPLE, RED, legend, row_axis, told_apart
from .recorder import Recorder
from .troubles import Span, place

INCIDENT: dict[str, Any] = {"color": ORANGE, "alpha": 0.35, "linewidth": 0}
_BAR: dict[str, Any] = {"color": ORANGE, "linewidth": 0}
_SILENCE: dict[str, Any] = {"color": "#b4bac4", "linewidth": 0}
_ANOMALY: dict[str, Any] = {"color": PURPLE, "marker": "o", "markersize": 3.5, "linewidth": 0}
_CHANGE: dict[str, Any] = {"color": RED, "marker": "v", "markersize": 5, "linewidth": 0}
_PLACES = 400  # Along a chart. A span takes one at least, and a place has one mark of a kind at most.


def _bars(recorder: Recorder, spans: Iterable[Span]) -> list[tuple[float, float]]:
    """The left end and the width of each stretch that the spans, which are in order, cover."""
    bars: list[tuple[float, float]] = []
    for span in spans:
        left = float(max(span.start - recorder.first_row, 0))
        right = float(recorder.rows if span.stop is None else span.stop - recorder.first_row)
        right = max(right, left + recorder.rows / _PLACES)
        if bars and left <= bars[-1][1]:
            left, right = bars[-1][0], max(bars.pop()[1], right)
        bars.append((left, right))
    return [(left, right - left) for left, right in bars]


def shade(axes: Axes, recorder: Recorder, spans: Iterable[Span]) -> None:
    axes.broken_barh(_bars(recorder, spans), (0, 1), transform=axes.get_xaxis_transform(), **INCIDENT)


def _mark(
    axes: Axes, recorder: Recorder, events: Iterable[Mapping[str, Any]], y: float, style: dict[str, Any]
) -> None:
    positions = (place(event) - recorder.first_row for event in events)
    if x := list({_PLACES * position // recorder.rows: position for position in positions}.values()):
        axes.plot(x, [y] * len(x), clip_on=False, **style)


def _lanes(axes: Axes, recorder: Recorder, names: Sequence[Any], by_key: bool) -> None:
    """A lane for each of these keys, or columns."""
    spans, anomalies, changes = recorder.troubles.spans, recorder.troubles.anomalies, recorder.changes
    for y, name in enumerate(names):
        own = [span for span in spans if span.key == name] if by_key else recorder.troubles.faults(name)
        for is_incident, style in ((True, _BAR), (False, _SILENCE)):
            bars = _bars(recorder, (span for span in own if span.is_incident == is_incident))
            axes.broken_barh(bars, (y - 0.36, 0.72), **style)
        for events, offset, style in ((anomalies, 0.15, _ANOMALY), (changes, -0.15, _CHANGE)):
            named = (e for e in events if (e["key"] == name if by_key else name in e["columns"]))
            _mark(axes, recorder, named, y + offset, style)
    axes.set_yticks(range(len(names)), told_apart(names), color=INK)
    axes.set_ylim(len(names) - 0.5, -0.5)
    row_axis(axes, recorder)


def _legend(figure: Any, recorder: Recorder) -> None:
    entries: dict[str, Any] = {} if recorder.labelled else {"incident": Patch(**_BAR)}
    entries |= {"silent": Patch(**_SILENCE)} if recorder.troubles.total("silences") else {}
    entries |= {} if recorder.labelled else {"anomaly": Line2D([], [], **_ANOMALY)}
    legend(figure, entries | {"change": Line2D([], [], **_CHANGE)})


def draw_incidents(figure: Any, recorder: Recorder, columns: Sequence[Any]) -> None:
    """The incident score under every incident, and below it the events of each of `columns`."""
    top, lanes = figure.subplots(2, sharex=True, height_ratios=(5, len(columns) + 0.5))
    top.plot(recorder.scores.centres(), recorder.scores.high("incident"), color=INK, linewidth=0.8)
    shade(top, recorder, recorder.troubles.spans)
    top.set_title("Incident score")
    top.set_ylim(bottom=0)
    _lanes(lanes, recorder, columns, by_key=False)
    _legend(figure, recorder)


def draw_keys(figure: Any, recorder: Recorder, keys: Sequence[Any]) -> None:
    _lanes(figure.subplots(), recorder, keys, by_key=True)
    _legend(figure, recorder)
