"""The look of the charts, and their way into a page."""

import io
import re
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator

from ...estimators.values import timestamp
from .html import plain, tag
from .recorder import Recorder

INK, MUTED, GRID = "#1f2937", "#6b7280", "#e8eaee"
BLUE, PALE, RED, ORANGE, GREEN, PURPLE = "#2563eb", "#bcd3fb", "#dc2626", "#e08a00", "#0f8f6f", "#9350c8"
WIDTH = 10.5  # Inches.

_STYLE: dict[Any, Any] = {
    "font.size": 9,
    "font.family": "sans-serif",
    "text.parse_math": False,  # A column may be called "$ a day".
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": "#c9ced6",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.xmargin": 0,
    "axes.formatter.limits": (-5, 7),
    "axes.formatter.useoffset": False,
    "grid.color": GRID,
    "xtick.color": "#c9ced6",
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "ytick.major.size": 0,
    "ytick.minor.size": 0,
    "legend.frameon": False,
    "lines.linewidth": 1.4,
    "svg.fonttype": "none",  # Text stays text, in any script that the browser knows.
    "svg.hashsalt": "bayes_rrnade",
}


@contextmanager
def styled() -> Iterator[None]:
    """Our style, whatever the user's own matplotlib settings are. They are back in place afterwards."""
    usual = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(usual | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def chart(description: str, height: float, draw: Callable[..., None], *arguments: Any) -> Markup:
    """``draw(figure, *arguments)`` as inline SVG."""
    with styled():
        figure, text = Figure((WIDTH, height), layout="constrained"), io.StringIO()
        draw(figure, *arguments)
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = text.getvalue()
    box = re.findall(r'viewBox="[^"]*"', svg)[0]
    body = svg[svg.index(">", svg.index("<svg")) + 1 :]
    body = re.sub(r'<g id="[^"]*"', "<g", body)  # These would repeat from chart to chart.
    body = re.sub(r'(<path (?:id="\w+" )?d=")([^"]*)', lambda m: m[1] + _shorter(m[2]), body)
    body = re.sub(r"(<text [^>]*?)'DejaVu Sans'[^;\"]*", r"\1inherit", body)
    picture = Markup('<svg {} role="img" aria-label="{}">{}').format(
        Markup(box), plain(description), Markup(body)
    )
    return tag("div", picture, kind="chart")


def _shorter(path: str) -> str:
    return re.sub(r"\s*([MLCz])\s*", r"\1", re.sub(r"(\.\d\d)\d+", r"\1", path))


def short(name: Any, most: int = 40) -> str:
    text = plain(name)
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2 - 1) :]}"


def told_apart(names: Sequence[Any]) -> list[str]:
    """The names, cut as short as they can be while no two look alike.

    >>> told_apart(["x" * 25 + digit + "x" * 25 for digit in "12"])[0].count("1")
    1
    """
    for most in (40, 55, 70):
        if len(set(texts := [short(name, most) for name in names])) == len(texts):
            break
    return texts


def time_format(span: float) -> str:
    """A format fine enough for an axis that covers `span` seconds."""
    return "%Y-%m-%d" if span > 8 * 86400 else "%d %b %H:%M" if span > 900 else "%H:%M:%S"


def row_axis(axes: Axes, recorder: Recorder, ticks: int = 8) -> None:
    """Let positions run along the axes, labelled with their rows and, if there is a clock, their times."""
    times, edges = recorder.scores.low("time"), recorder.scores.edges()[:-1]
    times, edges = times[~np.isnan(times)], edges[~np.isnan(times)]

    def label(position: float, _: Any) -> str:
        row = f"{recorder.first_row + position:,.0f}"
        if not recorder.dated:
            return row
        return f"{row}\n{timestamp(np.interp(position, edges, times)):{time_format(np.ptp(times))}}"

    axes.set_xlim(0, max(recorder.rows - 1, 1))
    axes.xaxis.set_major_locator(MaxNLocator(ticks, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(label))
    axes.set_xlabel("row")


def fit(axes: Axes, *lines: np.ndarray, margin: float = 0.08) -> None:
    """Make the vertical axis fit these values, whatever else has been drawn."""
    values = np.concatenate([np.ravel(line) for line in lines])
    values = values[np.isfinite(values)]
    if len(values):
        room = max(margin * np.ptp(values), 1e-9 * np.abs(values).max()) if np.ptp(values) else None
        room = room or 0.1 * abs(values[0]) or 1.0
        axes.set_ylim(values.min() - room, values.max() + room)


def legend(figure: Any, entries: dict[str, Any]) -> None:
    figure.legend(entries.values(), entries.keys(), loc="outside upper left", ncols=len(entries))
