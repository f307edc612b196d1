"""The fan chart of a forecast."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from ...estimators.forecast import Forecast
from .drawing import BLUE, INK, MUTED, PALE, are_dates, as_dates, fit, legend, short, time_axis
from .recorder import Recorder

_DARKER = "#86aef5"
_MOST_STEPS = 600  # That are drawn.


def _places(recorder: Recorder, forecast: Forecast) -> tuple[np.ndarray, np.ndarray]:
    """Where the latest rows and the steps lie on the axis: at their times if all have one, else in a row."""
    times = recorder.latest_times[-max(3 * len(forecast), 72) :]
    if isinstance(forecast.index, pd.DatetimeIndex) and recorder.dated and are_dates(times):
        return as_dates(times), forecast.index.to_numpy("datetime64[us]")
    return np.arange(1 - len(times), 1), np.arange(1, len(forecast) + 1)


def draw_fan(figure: Any, recorder: Recorder, forecast: Forecast, columns: Sequence[int]) -> None:
    past, future = _places(recorder, forecast)
    steps = np.unique(np.linspace(0, len(future) - 1, _MOST_STEPS).round().astype(int))
    grid, x = figure.subplots(len(columns), sharex=True, squeeze=False)[:, 0], future[steps]
    for axes, j in zip(grid, columns, strict=True):
        name = recorder.named(forecast.columns[j])
        q = np.quantile(forecast.paths[:, steps, j], (0.05, 0.25, 0.5, 0.75, 0.95), axis=0, method="weibull")
        for low, high, colour in ((0, 4, PALE), (1, 3, _DARKER)):
            axes.fill_between(x, q[low], q[high], color=colour, linewidth=8 * (len(x) == 1))
        axes.plot(x, q[2], color=BLUE, linewidth=1.8, marker="." if len(x) == 1 else "")
        history = recorder.latest[name][0, -len(past) :] if name in recorder.latest else np.empty(0)
        if len(history):
            axes.plot(past, history, ".-", color=INK, linewidth=0.9, markersize=2.5)
            axes.axvline(past[-1], color=MUTED, linewidth=0.8, linestyle=":")
        fit(axes, history, q)
        axes.margins(x=0.01)
        axes.set_title(short(name, 70))
    time_axis(grid[-1], future, "steps after the last row")
    entries = {
        "data": Line2D([], [], color=INK, linewidth=0.9),
        "median": Line2D([], [], color=BLUE),
        "50% of paths": Patch(color=_DARKER),
        "90% of paths": Patch(color=PALE),
    }
    legend(figure, entries)
