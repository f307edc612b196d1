"""A method's figures on a set, as the sources of the published ones define them."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd

from .methods import DECILES, Method
from .sets import Protocol

_WARM_UP_ROWS = 200


def seasonal_change(past: pd.Series, season: int) -> float:
    """MASE's scale. A window whose past never changed has none, and is left out of the scaled scores."""
    return past.diff(season).abs().mean() or np.nan


def scores(series: list[pd.DataFrame], protocol: Protocol, deciles: np.ndarray) -> dict[str, float]:
    """`deciles` is [windows of all the series, steps, levels]. Missing values are not scored."""
    windows = [(one["value"], origin) for one in series for origin in protocol.origins(len(one))]
    actual = np.array([values.iloc[at : at + protocol.horizon] for values, at in windows], float)
    scale = np.array([[seasonal_change(values.iloc[:at], protocol.season)] for values, at in windows])
    over = deciles - actual[:, :, None]
    loss = 2 * (over * ((over > 0) - DECILES)).mean(axis=2)
    lowest, median, highest = over[:, :, 0], over[:, :, len(DECILES) // 2], over[:, :, -1]
    return {
        "values": int(np.isfinite(actual).sum()),
        "mase": np.nanmean(np.abs(median) / scale),
        "loss": np.nanmean(loss / scale)
        if protocol.scaled_loss
        else np.nansum(loss) / np.nansum(abs(actual)),
        "coverage_80": ((lowest <= 0) & (highest >= 0)).sum() / np.isfinite(actual).sum(),
    }


def measure(method: Method, series: list[pd.DataFrame], protocol: Protocol) -> dict[str, float]:
    """The scores, and the processor time of learning and forecasting, without loading and compiling."""
    method(series[0].tail(_WARM_UP_ROWS + protocol.horizon), replace(protocol, windows=1))
    began = time.process_time()
    deciles = np.concatenate([method(one, protocol) for one in series])
    seconds = time.process_time() - began
    return {"series": len(series), **scores(series, protocol, deciles), "seconds": seconds}
