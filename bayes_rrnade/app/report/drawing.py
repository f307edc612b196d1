"""The look of the charts, and their way into a page."""

import io
import re
import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, StrMethodFormatter

from ...estimators.values import timestamp
from .html import plain, tag
from .recorder import Recorder

INK, MUTED, GRID = "#1f2937", "#6b7280", "#e8eaee"
BLUE, PALE, RED, ORANGE, GREEN, PURPLE = "#2563eb", "#bcd3fb", "#dc2626", "#e08a00", "#0f8f6f", "#9350c8"
WIDTH, _PHONE_WIDTH = 10.5, 4.0  # Inches.
# For ticks a year, a month, a day, an hour, a minute and a second apart.
_DATES = "%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%H:%M:%S"
_FIRST_DATES = "%Y", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M:%S"
_YEARS = "", "%Y", "%Y", "%Y", "%d %b %Y", "%d %b %Y"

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
}


@contextmanager
def styled() -> Iterator[None]:
    """Our style, whatever the user's own matplotlib settings are. They are back in place afterwards."""
    usual = {key: value for key, value in matplotlib.rcParamsDefault.items() if key != "backend"}
    with matplotlib.rc_context(usual | _STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def chart(description: str, height: float, draw: Callable[..., None], *arguments: Any) -> Markup:
    """``draw(figure, *arguments)`` as inline SVG, once for a wide screen and once for a phone."""
    pictures = []
    for kind, width in (("wide", WIDTH), ("phone", _PHONE_WIDTH)):
        with styled(), matplotlib.rc_context({"svg.hashsalt": kind}):
            draw(figure := Figure((width, height), layout="constrained"), *arguments)
            if on_phone(figure):
                _wrap_words(figure)
            pictures.append(tag("div", _svg(figure, description), kind=kind))
    return tag("div", *pictures, kind="chart")


def on_phone(figure: Any) -> bool:
    return bool(figure.figure.get_figwidth() < WIDTH)


def panels(figure: Any, count: int) -> np.ndarray:
    """Axes side by side, or on a phone one under the other."""
    if not on_phone(figure):
        return figure.subplots(1, count)
    figure.figure.set_figheight(figure.figure.get_figheight() + 2 * (count - 1))
    return figure.subplots(count)


def _wrap_words(figure: Figure) -> None:
    for axes in figure.axes:
        axes.set_title(textwrap.fill(axes.get_title("left"), 36))
        if axes.yaxis_inverted():  # Its labels are names.
            names = [textwrap.fill(short(label.get_text(), 32), 18) for label in axes.get_yticklabels()]
            axes.set_yticks(axes.get_yticks(), names, size=8)
            figure.set_figheight(figure.get_figheight() + 0.1 * "".join(names).count("\n"))


def _svg(figure: Figure, description: str) -> Markup:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    svg = text.getvalue()
    box = re.findall(r'viewBox="[^"]*"', svg)[0]
    body = svg[svg.index(">", svg.index("<svg")) + 1 :]
    body = re.sub(r'<g id="[^"]*"', "<g", body)  # These would repeat from chart to chart.
    body = re.sub(r'(<path (?:id="\w+" )?d=")([^"]*)', lambda m: m[1] + _shorter(m[2]), body)
    body = re.sub(r"(<text [^>]*?)'DejaVu Sans'[^;\"]*", r"\1inherit", body)
    opening = Markup('<svg {} role="img" aria-label="{}">').format(Markup(box), plain(description))
    return opening + Markup(body)


def _shorter(path: str) -> str:
    return re.sub(r"\s*([MLCz])\s*", r"\1", re.sub(r"(\d\d\.\d|\.\d\d)\d+", r"\1", path))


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
    ticks = 3 if on_phone(axes.figure) else ticks
    axes.xaxis.set_major_locator(MaxNLocator(ticks, integer=True, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(label))
    axes.set_xlabel("row")


def are_dates(times: np.ndarray) -> bool:
    """Of seconds. A clock that starts in 1970 is taken for a plain counter."""
    return bool(np.isfinite(times).all() and not 0 <= times.min() < 365 * 86400)


def as_dates(times: np.ndarray) -> np.ndarray:
    return (times * 1e6).astype("datetime64[us]")


def time_axis(axes: Axes, places: np.ndarray, counted: str) -> None:
    """Label the axis with dates if the `places` on it are dates, and else with what is `counted`."""
    most = 5 if on_phone(axes.figure) else 10
    if places.dtype.kind == "M":
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=most // 2, maxticks=most + 1))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator, None, _DATES, _YEARS, _FIRST_DATES))
    else:
        axes.xaxis.set_major_locator(MaxNLocator(most // 2 + 2, integer=True, min_n_ticks=1))
        axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        axes.set_xlabel(counted)


def fit(axes: Axes, *lines: np.ndarray, margin: float = 0.08) -> None:
    """Make the vertical axis fit these values, whatever else has been drawn."""
    values = np.concatenate([np.ravel(line) for line in lines])
    values = values[np.isfinite(values)]
    if len(values):
        room = max(margin * np.ptp(values), 1e-9 * np.abs(values).max()) if np.ptp(values) else None
        room = room or 0.1 * abs(values[0]) or 1.0
        axes.set_ylim(values.min() - room, values.max() + room)


def legend(figure: Any, entries: dict[str, Any]) -> None:
    columns = 2 if on_phone(figure) else len(entries)
    figure.figure.set_figheight(figure.figure.get_figheight() + 0.2 * ((len(entries) - 1) // columns))
    figure.legend(entries.values(), entries.keys(), loc="outside upper left", ncols=columns)
