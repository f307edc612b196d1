"""The forecasters. Each takes one series, and gives the deciles of its windows: [windows, steps, levels]."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from .sets import Protocol

DECILES = np.linspace(0.1, 0.9, 9)
CHRONOS = "amazon/chronos-bolt-small"
PEER_ROWS = 2048  # The latest rows that a peer is given: all that Chronos-Bolt can take.

Method = Callable[[pd.DataFrame, Protocol], np.ndarray]


def rolling(frame: pd.DataFrame, origins: Iterable[int], horizon: int, **settings: Any) -> Iterator[Any]:
    """One model's forecast from each origin. It is shown the time and the inputs of the steps ahead."""
    from bayes_rrnade import DensityEstimator

    model = DensityEstimator(**settings)
    known = [name for name in (*model.settings.inputs, model.settings.time) if name is not None]
    for origin in origins:
        model.run(frame.iloc[model.rows_seen : origin], intervals=False)
        yield model.forecast(horizon, frame[known].iloc[origin : origin + horizon] if known else None)


def ours(series: pd.DataFrame, protocol: Protocol) -> np.ndarray:
    """Default settings. It is told the time or else the period, and which columns are inputs."""
    clock: dict[str, Any] = {"time": "time"} if protocol.dated else {"period": protocol.period}
    frame = series if protocol.dated else series.drop(columns="time")
    inputs = list(series.columns.drop(["time", "value"]))
    forecasts = rolling(frame, protocol.origins(len(frame)), protocol.horizon, inputs=inputs, **clock)
    return np.stack([forecast.quantiles(DECILES).to_numpy() for forecast in forecasts])


def _pasts(series: pd.DataFrame, protocol: Protocol) -> list[np.ndarray]:
    """The values before each origin, with gaps filled from the last value before them."""
    values = series["value"].astype(float).ffill()
    return [values.iloc[:origin].dropna().to_numpy()[-PEER_ROWS:] for origin in protocol.origins(len(values))]


def seasonal_naive(series: pd.DataFrame, protocol: Protocol) -> np.ndarray:
    """The last season again, at every level: only its MASE means anything."""
    points = [np.resize(past[-protocol.season :], protocol.horizon) for past in _pasts(series, protocol)]
    return np.repeat(np.array(points)[..., None], len(DECILES), axis=2)


def auto_ets(series: pd.DataFrame, protocol: Protocol) -> np.ndarray:
    """statsforecast's, fitted anew for each window. It cannot use inputs."""
    from statsforecast.models import AutoETS

    widths = [20, 40, 60, 80]
    names = [*(f"lo-{width}" for width in reversed(widths)), "mean", *(f"hi-{width}" for width in widths)]
    model = AutoETS(season_length=protocol.period or 1)
    answers = (model.forecast(past, protocol.horizon, level=widths) for past in _pasts(series, protocol))
    return np.stack([np.column_stack([answer[name] for name in names]) for answer in answers])


@cache
def _pipeline() -> Any:
    import torch
    from chronos import BaseChronosPipeline

    torch.set_num_threads(1)
    return BaseChronosPipeline.from_pretrained(CHRONOS)


def chronos_bolt(series: pd.DataFrame, protocol: Protocol) -> np.ndarray:
    """A pretrained model of 48 million weights, on one core. It cannot use inputs."""
    import torch

    pasts = [torch.tensor(past, dtype=torch.float32) for past in _pasts(series, protocol)]
    levels = DECILES.round(1).tolist()
    return _pipeline().predict_quantiles(pasts, protocol.horizon, levels)[0].double().numpy()


METHODS: dict[str, Method] = {
    "ours": ours,
    "seasonal naive": seasonal_naive,
    "AutoETS": auto_ets,
    "Chronos-Bolt": chronos_bolt,
}
PACKAGES = {"AutoETS": "statsforecast", "Chronos-Bolt": "chronos"}  # That the peers import.
