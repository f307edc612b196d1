"""The charts of a backtest."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from ...estimators.values import timestamp
from ..report.drawing import (
    BLUE,
    INK,
    MUTED,
    ORANGE,
    PALE,
    are_dates,
    as_dates,
    legend,
    panels,
    short,
    time_axis,
)
from .series import LAST, MODEL, SEASONAL
from .tally import COVERAGE, LOSS, MASE, Example, Tally, means

_LOOKS: dict[str, dict[str, Any]] = {
    MODEL: {"color": BLUE, "linewidth": 2, "zorder": 3},
    LAST: {"color": "#9ca3af"},
    SEASONAL: {"color": ORANGE},
}
_MOST_POINTS = 400  # Of a line by step.
_MOST_MARKED = 30


def _lines(axes: Axes, x: np.ndarray, counted: str, table: np.ndarray, methods: Sequence[str]) -> None:
    for i, method in enumerate(methods):
        axes.plot(x, table[:, i], marker="." if len(x) <= _MOST_MARKED else "", **_LOOKS[method])
    axes.margins(x=0.02, y=0.1)
    axes.set_ylim(bottom=0)
    time_axis(axes, x, counted)


def _places(times: np.ndarray, counts: np.ndarray) -> np.ndarray:
    dated = len(times) and are_dates(times) and (np.diff(times) > 0).all()
    return as_dates(times) if dated else counts


def _keys(methods: Sequence[str]) -> dict[str, Any]:
    return {method: Line2D([], [], **_LOOKS[method]) for method in methods}


def draw_steps(figure: Any, tally: Tally) -> None:
    starts = np.arange(0, tally.horizon, -(-tally.horizon // _MOST_POINTS))
    table, grid = means(np.add.reduceat(tally.steps, starts)), panels(figure, 3)
    titles = {MASE: "MASE", LOSS: "Quantile loss", COVERAGE: "In the 80% intervals"}
    for axes, (which, title) in zip(grid, titles.items(), strict=True):
        _lines(axes, starts + 1, "steps ahead", table[:, :, which], tally.methods)
        axes.set_title(title)
    grid[-1].axhline(0.8, color=INK, linewidth=0.8, linestyle=":")
    grid[-1].set_ylim(0, 1.02)
    grid[-1].yaxis.set_major_formatter(PercentFormatter(1))
    legend(figure, _keys(tally.methods))


def draw_blocks(figure: Any, tally: Tally) -> None:
    axes, blocks = figure.subplots(), tally.blocks[None]
    x = _places(np.array(list(tally.block_times.values())), np.array(list(blocks)))
    _lines(axes, x, "row of the origins", means(np.array(list(blocks.values())))[:, :, MASE], tally.methods)
    axes.set_ylabel("MASE")
    legend(figure, _keys(tally.methods))


def draw_examples(figure: Any, examples: Sequence[tuple[str, Example]], methods: Sequence[str]) -> None:
    grid = figure.subplots(len(examples), squeeze=False)[:, 0]
    for axes, (kind, example) in zip(grid, examples, strict=True):
        data, past = np.r_[example.past, example.actual], len(example.past)
        x = _places(example.times, np.arange(len(data)) - past + 1)
        ahead, deciles, alone = x[past:], example.guesses[MODEL].quantiles, len(example.actual) == 1
        axes.fill_between(ahead, deciles[0], deciles[-1], color=PALE, linewidth=8 * alone)
        for method in methods:
            axes.plot(ahead, example.guesses[method].point, marker="." * alone, **_LOOKS[method])
        axes.plot(x, data, ".-", color=INK, linewidth=0.9, markersize=2.5, zorder=4)
        axes.axvline(x[past - 1], color=MUTED, linewidth=0.8, linestyle=":")
        axes.margins(x=0.01)
        axes.set_title(f"{kind}: {_place(example)} (MASE {example.mase:.2f})")
        time_axis(axes, x, "steps after the origin")
    data_key = {"data": Line2D([], [], color=INK, linewidth=0.9)}
    legend(figure, data_key | _keys(methods) | {"the model's 80% interval": Patch(color=PALE)})


def _place(example: Example) -> str:
    whose = "" if example.key is None else f" of {short(example.key)}"
    time = example.time
    when = "" if np.isnan(time) else f", {timestamp(time):%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    return f"{short(example.column)}{whose} after {example.origin:,} rows{when}"
