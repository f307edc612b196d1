"""Closed forms of R Normal-inverse-gamma regressions at once. Rows are z = (x, y): (R, rows, D+1)."""

import numpy as np
from scipy.special import digamma, gammaln

from ..inference.checks import positive
from ..inference.forgetting import NormalInverseGamma

VAGUE = 1e-6  # the prior's precision of a coefficient, in units of the noise's


def vague(count: int, regressors: int, scale: float, group: np.ndarray | None = None) -> NormalInverseGamma:
    """σ² ~ InverseGamma(1, scale²), which is worth two rows, and coefficients that are all but free."""
    gram = np.diag([*[VAGUE] * regressors, 2 * positive(scale, "scale") ** 2])
    return NormalInverseGamma(np.tile(gram, (count, 1, 1)), np.full(count, 2.0), group)


def levels(x: np.ndarray) -> np.ndarray:
    """Each column of x (rows, R) as a regression on a constant."""
    return np.stack([np.ones_like(x.T), x.T], axis=-1)


def statistics(z: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Δλ for rows with the given weights (R, rows)."""
    weights = np.ones(z.shape[:2]) if weights is None else weights
    return NormalInverseGamma.pack((z * weights[..., None]).mT @ z, weights.sum(axis=1))


def log_predictive(family: NormalInverseGamma, natural: np.ndarray, z: np.ndarray) -> np.ndarray:
    """y ~ StudentT(2a, m·x, b/a·(1 + xᵀΛ⁻¹x)): (R, rows)."""
    error, leverage, a, b = _errors(family, natural, z)
    spread = 2 * b * (1 + leverage)
    return (
        gammaln(a + 0.5) - gammaln(a) - np.log(np.pi * spread) / 2 - (a + 0.5) * np.log1p(error**2 / spread)
    )


def expected_log_likelihood(family: NormalInverseGamma, natural: np.ndarray, z: np.ndarray) -> np.ndarray:
    """E[log N(y; w·x, σ²)]: (R, rows)."""
    error, leverage, a, b = _errors(family, natural, z)
    return (digamma(a) - np.log(2 * np.pi * b) - a / b * error**2 - leverage) / 2


def draw(
    family: NormalInverseGamma, natural: np.ndarray, rng: np.random.Generator, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Coefficients (count, R, D) and the noise's standard deviations (count, R)."""
    mean, precision, a, b = family.standard(natural)
    scale = np.sqrt(b / rng.gamma(a, size=(count, len(a))))
    noise = np.linalg.solve(np.linalg.cholesky(precision).mT, rng.standard_normal((*mean.shape, count)))
    return mean + scale[..., None] * np.moveaxis(noise, -1, 0), scale


def _errors(family: NormalInverseGamma, natural: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
    mean, precision, a, b = family.standard(natural)
    x, y = z[..., :-1], z[..., -1]
    leverage = (x @ np.linalg.inv(precision) * x).sum(axis=-1)
    return y - (x @ mean[..., None])[..., 0], leverage, a[:, None], b[:, None]
