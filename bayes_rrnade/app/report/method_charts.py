"""Charts that set the methods of a comparison side by side."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from .drawing import BLUE, GREEN, INK, ORANGE, PURPLE, RED, fit, on_phone, panels, row_axis
from .ranking import LEARNED, Ranking
from .recorder import Recorder

_COLOURS = {
    LEARNED: BLUE,
    "none": RED,
    "average": GREEN,
    "windowed": PURPLE,
    "hpp": "#0ea5c6",
    "mhpp": "#e26aa5",
    "pvb": "#8a6d3b",
    "naive": "#9ca3af",
}


def _lines(ranking: Ranking) -> dict[str, dict[str, Any]]:
    """The look of each method that is drawn: of the fixed ρs under 1, only the best."""
    best = next(s.name for s in ranking.standings if s.rho is not None and s.rho < 1)
    called = f"best fixed ρ, {best}" if best == ranking.best_fixed.name else f"ρ = {best}"
    colours = _COLOURS | {best: ORANGE}
    return {
        s.name: {
            "color": colours[s.name],
            "label": called if s.name == best else s.name,
            "linewidth": 2 if s.name == LEARNED else 1.3,
            "zorder": 3 if s.name == LEARNED else 2,
        }
        for s in ranking.standings
        if s.name in colours
    }


def draw_lead(axes: Axes, recorder: Recorder, ranking: Ranking) -> None:
    """Each method's running total of its gain over `learned`."""
    series, score = ranking.series, ranking.score
    join, lines = series.joining(256), _lines(ranking)
    totals = {
        name: np.append(0, np.cumsum(score.sign * (series.sum(name, join) - series.sum(LEARNED, join))))
        for name in lines
    }
    for name, line in lines.items():
        axes.plot(series.edges(join), totals[name], **line)
    # The baseline is often so far behind that it would flatten all the others.
    fit(
        axes,
        *(
            np.maximum(total, totals["none"].min() if name == "naive" else -np.inf)
            for name, total in totals.items()
        ),
    )
    unit = {"accuracy": "right predictions", "mae": "absolute error saved"}.get(score.name, "nats")
    axes.set(title="Running total against learned forgetting", ylabel=f"{unit} (below 0: behind)")
    if on_phone(axes.figure):
        axes.legend(loc="upper center", bbox_to_anchor=(0.4, -0.3), ncols=2)
    else:
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5))
    row_axis(axes, recorder)


def _draw_level(axes: Axes, recorder: Recorder, ranking: Ranking) -> None:
    series, lines = ranking.series, _lines(ranking)
    join = series.joining(48, 25)
    shown = [name for name in lines if name in (LEARNED, "none", "naive") or name not in _COLOURS]
    for name in shown:
        axes.plot(series.centres(join), series.mean(name, join), **lines[name])
    axes.set_title(ranking.score.describe().capitalize())
    row_axis(axes, recorder, 4)


def draw_grid(axes: Axes, ranking: Ranking) -> None:
    """The score against the memory of a fixed ρ: the curve that tuning would search."""
    key = ranking.score.name
    scores = {s.name: float(np.array(s.summary[key], float)) for s in ranking.standings}
    fixed = sorted((s for s in ranking.standings if s.rho is not None), key=lambda s: s.rho or 0)
    x, y = np.arange(len(fixed)), [scores[s.name] for s in fixed]
    axes.plot(x, y, "o-", color=ORANGE, markersize=4, label="fixed ρ")
    axes.axhline(scores[LEARNED], color=BLUE, linewidth=2, label=LEARNED)
    best = fixed.index(ranking.best_fixed)
    axes.plot(best, y[best], "o", color=INK, markersize=10, fillstyle="none", label="best in hindsight")
    memories = ["∞" if s.rho == 1 else f"{1 / (1 - (s.rho or 0)):,.0f}" for s in fixed]
    labels = [f"{s.name}\n{memory}" for s, memory in zip(fixed, memories, strict=True)]
    every = -2 if on_phone(axes.figure) else -1
    axes.set_xticks(x[::every], labels[::every], size=8)
    axes.set(title="What tuning ρ would have given", xlim=(-0.4, x[-1] + 0.4))
    axes.set(xlabel="ρ, and its memory in rows", ylabel=ranking.score.title)
    axes.legend()


def draw_methods(figure: Any, recorder: Recorder, ranking: Ranking) -> None:
    top, bottom = figure.subfigures(2, height_ratios=(1, 1.3 if on_phone(figure) else 0.87), hspace=0.04)
    draw_lead(top.subplots(), recorder, ranking)
    level, grid = panels(bottom, 2)
    _draw_level(level, recorder, ranking)
    draw_grid(grid, ranking)
    for axes in (level, grid) if ranking.score.name == "accuracy" else ():
        axes.yaxis.set_major_formatter(PercentFormatter(1))
