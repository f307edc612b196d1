"""How near a fit's draws are to the truth."""

import numpy as np
import pandas as pd

from .cases import MIXTURE
from .moments import Draws, moments

HYPERPARAMETERS = ["mu", "tau"]


def against(exact: pd.DataFrame, draws: Draws) -> pd.DataFrame:
    """Each value's `error` of the mean in exact standard deviations, and `spread` over the exact one."""
    fitted = moments(draws).loc[exact.index]
    error = (fitted["mean"] - exact["mean"]).abs() / exact["sd"]
    return pd.DataFrame({"error": error, "spread": fitted["sd"] / exact["sd"]})


def found_components(draws: Draws) -> bool:
    """Whether every mean is within half its component's scale, every scale within 50%, every weight 0.1."""
    order = np.argsort(draws["means"].mean(axis=0))
    error = {site: np.abs(draws[site].mean(axis=0)[order] - MIXTURE[site]) for site in MIXTURE}
    half = np.array(MIXTURE["scales"]) / 2
    return bool(((error["means"] < half) & (error["scales"] < half) & (error["weights"] < 0.1)).all())


def network_rmse(draws: Draws, x: np.ndarray, y: np.ndarray) -> float:
    """Of the predictive mean, over the first 500 draws."""
    layers = zip(*(draws[site][:500] for site in ("slopes", "biases", "weights", "intercept")), strict=True)
    outputs = [np.tanh(np.outer(x, slopes) + biases) @ weights + b for slopes, biases, weights, b in layers]
    return float(np.sqrt(np.mean((np.mean(outputs, axis=0) - y) ** 2)))
