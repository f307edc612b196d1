"""Charts of one model on one stream. Each draws on the figure or subfigure that it is given."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from .drawing import BLUE, INK, MUTED, PALE, RED, fit, legend, on_phone, panels, row_axis, short, told_apart
from .outcomes import Band
from .recorder import Recorder
from .trouble_charts import INCIDENT, shade

CLOSE_UP = 100  # Rows.
_VEIL = "#8fb6f8"  # The band, where it lies over the data.
_MOST_MARKS = 40
_LONGEST = 1e4  # Memories beyond this many rows share one colour.
_CHANGE: dict[str, Any] = {"color": RED, "linewidth": 1, "linestyle": (0, (3, 2)), "zorder": 3}


def _changes_in(recorder: Recorder, column: Any) -> list[int]:
    """The positions of the strongest changes that name `column`."""
    own = [c for c in recorder.changes if column in c["columns"]]
    return [c["row"] - recorder.first_row for c in sorted(own, key=lambda c: -c["evidence"])[:_MOST_MARKS]]


def _whole_stream(axes: Axes, recorder: Recorder, column: Any) -> None:
    """What every row, drawn one by one, would cover."""
    data, x = recorder.data, recorder.data.centres()
    low, high = data.low((column, "actual")), data.high((column, "actual"))
    axes.plot(np.repeat(x, 2), np.column_stack([low, high]).ravel(), color=INK, linewidth=0.4)
    ends = data.low((column, "lower")), data.high((column, "upper"))
    axes.fill_between(x, *ends, color=_VEIL, alpha=0.6, linewidth=0, zorder=2.2)
    for position in _changes_in(recorder, column):
        axes.axvline(position, **_CHANGE)
    shade(axes, recorder, recorder.troubles.faults(column))
    fit(axes, low, high, margin=0.15)
    row_axis(axes, recorder, 6)


def _close_up(axes: Axes, band: Band) -> None:
    x = np.arange(1 - len(band.actual), 1)
    missed = band.inside() == 0
    axes.fill_between(x, band.lower, band.upper, color=PALE, linewidth=0)
    axes.plot(x, band.median, color=BLUE, linewidth=0.9)
    axes.plot(x[~missed], band.actual[~missed], ".", color=INK, markersize=3)
    axes.plot(x[missed], band.actual[missed], ".", color=RED, markersize=4.5)
    fit(axes, band.actual, band.lower[len(x) // 4 :], band.upper[len(x) // 4 :])
    axes.set_xlim(x[0] - 1, 1)
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
    axes.set_xlabel("rows before the last")


def draw_bands(figure: Any, recorder: Recorder, columns: Sequence[Any]) -> None:
    """Each column under its 90% intervals: the whole stream and, where there is room, the latest rows."""
    widths = (1,) if on_phone(figure) else (2.3, 1)
    grid = figure.subplots(len(columns), len(widths), sharex="col", width_ratios=widths, squeeze=False)
    entries = {
        "data": Line2D([], [], color=INK, marker=".", linewidth=0.6),
        "predicted 90% interval": Patch(color=PALE),
        "incident": Patch(**INCIDENT),
        "change reported": Line2D([], [], **_CHANGE),
    }
    for axes, column in zip(grid[:, 0], columns, strict=True):
        _whole_stream(axes, recorder, column)
        axes.set_title(short(column, 70))
    if not on_phone(figure):
        for axes, column in zip(grid[:, 1], columns, strict=True):
            _close_up(axes, Band(*recorder.latest[column][:, -CLOSE_UP:]))
        rows = min(CLOSE_UP, len(recorder.latest_times))
        grid[0, 1].set_title(f"the last {rows} rows", color=MUTED, weight="normal")
        entries["predicted median"] = Line2D([], [], color=BLUE)
        entries["outside the interval"] = Line2D([], [], color=RED, marker=".", linewidth=0)
    for axes in grid.flat:
        axes.yaxis.set_major_locator(MaxNLocator(4))
    for axes in grid[:-1].flat:
        axes.set_xlabel("")
    legend(figure, entries)


def draw_classes(figure: Any, recorder: Recorder, labels: Sequence[Any]) -> None:
    """Each class's share of a stretch of rows, under the band Σp ± 1.645·√Σp(1-p) of its predictions."""
    data, join = recorder.data, recorder.data.joining(128, 20)
    grid, x = figure.subplots(len(labels), sharex=True, squeeze=False)[:, 0], data.centres(join)
    # A class's own series start only with the chunk that brings it, so count the rows by the first class.
    rows = data.count((next(iter(recorder.classes)), "actual"), join)
    rows[rows == 0] = np.nan
    for axes, label in zip(grid, labels, strict=True):
        actual, expected = (data.sum((label, kind), join) / rows for kind in ("actual", "expected"))
        reach = 1.645 * np.sqrt(np.maximum(data.sum((label, "variance"), join), 0)) / rows
        axes.fill_between(x, *np.clip([expected - reach, expected + reach], 0, 1), color=PALE, linewidth=0)
        axes.plot(x, expected, color=BLUE, linewidth=0.9)
        axes.plot(x, actual, ".", color=INK, markersize=3.5)
        for position in _changes_in(recorder, recorder.outcome):
            axes.axvline(position, **_CHANGE)
        axes.set_title(f"{short(recorder.outcome)} = {short(label)}")
        axes.yaxis.set_major_formatter(PercentFormatter(1, 0))
    row_axis(grid[-1], recorder)
    entries = {
        "share of the rows": Line2D([], [], color=INK, marker=".", linewidth=0),
        "predicted share": Line2D([], [], color=BLUE),
        "its 90% band": Patch(color=PALE),
        "change reported": Line2D([], [], **_CHANGE),
    }
    legend(figure, entries)


def draw_scores(figure: Any, recorder: Recorder) -> None:
    scores, join = recorder.scores, recorder.scores.joining(64, 50)
    x, (left, right) = scores.centres(join), panels(figure, 2)
    line = {"color": BLUE, "marker": ".", "markersize": 3}
    if recorder.labelled:
        left.plot(x, scores.mean("log_loss", join), **line)
        left.set_title("Log loss, nats a row (lower is better)")
        right.plot(x, scores.mean("right", join), label="achieved", **line)
        right.plot(x, scores.mean("stated", join), color=MUTED, linewidth=1, label="expected by the model")
        right.set_title("Accuracy")
        right.legend(ncols=2)
    else:
        left.plot(x, scores.mean("log_density", join), **line)
        left.set_title("Log density, nats a row (higher is better)")
        right.plot(x, scores.mean("inside", join), **line)
        right.axhline(0.9, color=MUTED, linewidth=1, linestyle="--")
        right.set_title("Values inside their 90% interval")
        fit(right, scores.mean("inside", join), np.array([0.8, 1]), margin=0.03)
    right.yaxis.set_major_formatter(PercentFormatter(1, 0))
    for axes in (left, right):
        row_axis(axes, recorder, 4)


def draw_memory(figure: Any, recorder: Recorder, parts: Sequence[tuple[str, str, Any]]) -> None:
    """1/(1-ρ) over time. Each of `parts` is its name in the model, its name here, and its column."""
    rates, axes = recorder.rates, figure.subplots()
    join = rates.joining(256)
    memory = 1 / np.maximum([rates.mean(part, join) for part, _, _ in parts], 1 / _LONGEST)
    extent = 0, memory.shape[1] * join * rates.width, len(parts) - 0.5, -0.5
    scale = LogNorm(10, _LONGEST, clip=True)
    image = axes.imshow(memory, cmap="YlGnBu", norm=scale, aspect="auto", interpolation="none", extent=extent)
    axes.hlines(np.arange(len(parts) - 1) + 0.5, 0, extent[1], color="white", linewidth=2)
    for line, (_, _, column) in enumerate(parts):
        marks = [] if column is None else _changes_in(recorder, column)
        axes.plot(marks, [line] * len(marks), "v", color=RED, markeredgecolor="white", markersize=7)
    axes.set_yticks(range(len(parts)), told_apart([name for _, name, _ in parts]), color=INK)
    axes.grid(False)
    axes.spines[:].set_visible(False)
    row_axis(axes, recorder)
    where = {"location": "top"} if on_phone(figure) else {"aspect": 3 + 1.2 * len(parts), "pad": 0.015}
    figure.figure.set_figheight(figure.figure.get_figheight() + 0.7 * on_phone(figure))
    bar = figure.colorbar(image, ax=axes, label="memory in rows", **where)
    bar.set_ticks([10, 100, 1000, _LONGEST], labels=["≤ 10", "100", "1,000", "≥ 10,000"])
    bar.minorticks_off()
    bar.outline.set_visible(False)


def draw_pit(figure: Any, recorder: Recorder) -> None:
    left, right = panels(figure, 2)
    share = recorder.pit / recorder.pit.sum()
    heights = share.reshape(20, -1).sum(axis=1)
    left.bar(np.arange(20) / 20 + 0.025, heights, 0.045, color=PALE)
    left.axhline(0.05, color=INK, linewidth=1, linestyle="--")
    left.set(title="Where the values fell", xlabel="quantile of the prediction", ylabel="share of values")
    left.set_ylim(0, max(0.075, 1.08 * heights.max()))
    half = len(share) // 2
    levels = np.arange(half + 1) / half
    covered = np.append(0, np.cumsum(share[half:] + share[half - 1 :: -1]))
    _against_diagonal(right, "Coverage of every central interval", "promised", "achieved")
    right.plot(levels, covered, color=BLUE)
    lines = [f"the {p:.0%} interval covered {np.interp(p, levels, covered):.1%}" for p in (0.5, 0.9, 0.99)]
    right.text(0.98, 0.05, "\n".join(lines), ha="right", linespacing=1.5)
    _percentages(left)


def draw_reliability(figure: Any, recorder: Recorder) -> None:
    left, right = panels(figure, 2)
    rows, stated, right_ones = recorder.reliability
    left.bar(np.arange(10) / 10 + 0.05, rows / rows.sum(), 0.092, color=PALE)
    left.set(title="How sure it was", xlabel="probability of the predicted class", ylabel="share of rows")
    _against_diagonal(right, "How often it was right", "probability of the predicted class", "right")
    some = rows >= min(10, rows.max())
    right.plot(stated[some] / rows[some], right_ones[some] / rows[some], "o-", color=BLUE, clip_on=False)
    _percentages(left)


def _against_diagonal(axes: Axes, title: str, x: str, y: str) -> None:
    axes.plot([0, 1], [0, 1], color=INK, linewidth=1, linestyle="--")
    axes.set(title=title, xlabel=x, ylabel=y, ylim=(0, 1))
    _percentages(axes)


def _percentages(axes: Axes) -> None:
    axes.set_xlim(0, 1)
    axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1, 0))
