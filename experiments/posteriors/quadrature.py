"""Exact posteriors of models that are linear and Gaussian given their scales, which go on a grid."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from .models import GROUPS, INTERCEPT, NOISE, TAU, WEIGHT
from .moments import elements


def linear(x: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    design = np.column_stack([np.ones(len(y)), x])
    noise = _noise_grid(design, y)
    precision = np.diag(np.array([INTERCEPT] + [WEIGHT] * x.shape[1]) ** -2)
    names = ["intercept", *elements("weights", x.shape[1])]
    return _integrate(design, y, names, precision, {"noise": noise}, _log_half_normal(noise, NOISE))


def hierarchy(group: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    """The coefficients are mu, which no row sees, and the levels."""
    design = np.eye(1 + GROUPS)[1 + group]
    tau, noise = map(np.ravel, np.meshgrid(np.geomspace(0.01, 8 * TAU, 161), _noise_grid(design, y)))
    deviations = np.column_stack([-np.ones(GROUPS), np.eye(GROUPS)])  # levels - mu
    precision = deviations.T @ deviations / tau[:, None, None] ** 2
    precision[:, 0, 0] += INTERCEPT**-2
    log_prior = _log_half_normal(tau, TAU) + _log_half_normal(noise, NOISE)
    names = ["mu", *elements("levels", GROUPS)]
    return _integrate(design, y, names, precision, {"tau": tau, "noise": noise}, log_prior)


def _noise_grid(design: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Ten standard errors either side of the least-squares residuals' spread, even in the logarithm."""
    residuals = y - design @ np.linalg.lstsq(design, y)[0]
    return residuals.std() * np.exp(np.linspace(-10, 10, 81) / np.sqrt(2 * len(y)))


def _log_half_normal(scale: np.ndarray, sd: float) -> np.ndarray:
    """The density of log(scale), up to a constant."""
    return np.log(scale) - (scale / sd) ** 2 / 2


def _integrate(
    design: np.ndarray,
    y: np.ndarray,
    names: list[str],
    prior_precision: np.ndarray,
    grid: dict[str, np.ndarray],
    log_prior: np.ndarray,
) -> pd.DataFrame:
    """Mix the Gaussian posteriors of β at the grid's points, each weighted by its prior and its evidence.

    With y ~ N(Xβ, σ²) and β ~ N(0, Λ₀⁻¹): Λ = Λ₀ + XᵀX/σ², m = Λ⁻¹Xᵀy/σ², and up to a constant
    2 log p(y) = log|Λ₀| - log|Λ| - n log σ² - yᵀy/σ² + mᵀXᵀy/σ².
    """
    variance = grid["noise"] ** 2
    covariance = np.linalg.inv(prior_precision + design.T @ design / variance[:, None, None])
    mean = covariance @ (design.T @ y) / variance[:, None]
    volume = np.linalg.slogdet(prior_precision)[1] + np.linalg.slogdet(covariance)[1]
    misfit = len(y) * np.log(variance) + (y @ y - mean @ (design.T @ y)) / variance
    weights = softmax(log_prior + (volume - misfit) / 2)

    values = np.column_stack([mean, *grid.values()])
    within = np.pad(weights @ np.diagonal(covariance, axis1=1, axis2=2), (0, len(grid)))
    between = weights @ (values - weights @ values) ** 2
    return pd.DataFrame({"mean": weights @ values, "sd": np.sqrt(within + between)}, index=[*names, *grid])
