"""Applies `pvb`, `hpp` and `mhpp` between kernel calls, with the block's Δλ held fixed."""

from typing import Any

import numpy as np

from ..inference.forgetting import DiagonalGaussian, Family, Fixed, NormalInverseGamma, Policy, Product
from ..kernels.density.linear import PRIOR_ROWS, Linear
from ..kernels.network.state import Weights

# The usual size of a residual is a geometric running mean. A block here is two of the kernel's, at 0.8.
_NOISE_KEPT, _NOISE_RATE = 0.64, 0.36


class _Network:
    def __init__(self, weights: Weights, report: np.ndarray) -> None:
        self.weights, self.report, self.rows = weights, report, weights.rows.copy()
        groups = np.repeat(np.arange(len(weights.rows)), np.diff(weights.bounds))
        self.family: Family = DiagonalGaussian(weights.prior_mean, weights.prior_precision, groups)
        self.previous = DiagonalGaussian.pack(weights.start_mean, weights.start_precision)
        self.delta = DiagonalGaussian.pack(weights.mean, weights.precision) - self.previous

    def keep(self, natural: np.ndarray) -> None:
        w = self.weights
        w.mean[:], w.precision[:] = DiagonalGaussian.unpack(natural)
        w.start_mean[:], w.start_precision[:], w.rows[:] = w.mean, w.precision, 0


class _Regressions:
    """The linear path, in units in which its prior is the identity. All lanes hold the same belief."""

    def __init__(self, linear: Linear) -> None:
        self.linear, self.report, self.rows = linear, linear.report, linear.added_rows.copy()
        columns, size = linear.prior.shape
        # The family wants y last, so a column's unused regressors move in front of it.
        order = np.array([[*range(p), *range(p + 1, size), p] for p in linear.size])
        self.index = np.arange(columns)[:, None, None], order[:, :, None], order[:, None, :]
        self.unit = np.sqrt(linear.prior[:, :, None]) * np.sqrt(linear.prior[:, None, :])
        self.used = np.tril(np.ones((size, size))) * (np.arange(size) <= linear.size[:, None])[:, :, None]
        prior = np.tile(np.eye(size), (columns, 1, 1))
        self.regressions = NormalInverseGamma(prior, np.full(columns, PRIOR_ROWS))
        self.family: Family = self.regressions
        self.previous = self.family.prior + self._pack(linear.gram[..., 0], linear.rows[:, 0])
        self.delta = self._pack(linear.added[..., :size], linear.added_rows)

    def _pack(self, lower: np.ndarray, rows: np.ndarray) -> np.ndarray:
        lower = lower * self.used / self.unit
        # A little more on the diagonal keeps the matrix positive definite where rounding would not.
        full = lower + lower.transpose(0, 2, 1) - lower * np.eye(lower.shape[1]) * (1 - 1e-12)
        return NormalInverseGamma.pack(full[self.index], rows)

    def keep(self, natural: np.ndarray) -> None:
        linear, (gram, rows) = self.linear, self.regressions.unpack(natural - self.family.prior)
        restored = np.empty_like(gram)
        restored[self.index] = gram
        linear.gram[:], linear.rows[:] = (restored * self.unit * self.used)[..., None], rows[:, None]
        linear.added[:], linear.added_rows[:] = 0, 0
        # The residuals' sums keep the same share of their rows as the regression has.
        squares, count = linear.residuals[..., 0].T
        linear.residuals[:] *= np.minimum(rows / np.maximum(count, 1e-9), 1)[:, None, None]
        noise = np.sqrt((linear.prior[np.arange(len(rows)), linear.size] + squares) / (PRIOR_ROWS + count))
        usual = np.where(linear.noise > 0, linear.noise, noise)
        linear.noise[:] = np.where(self.rows > 0, usual**_NOISE_KEPT * noise**_NOISE_RATE, linear.noise)


def forget(policy: Policy, state: Any) -> None:
    """End a block for the linear path and the network together, so that `hpp` has one ρ for both."""
    parts: list[_Network | _Regressions] = []
    if hasattr(state, "linear") and isinstance(state.linear, Linear) and len(state.linear.size):
        parts.append(_Regressions(state.linear))
    if not state.network.learning_rate:
        parts.append(_Network(state.network.weights, state.forgetting.report))
    if not parts:
        return
    family = Product(*(part.family for part in parts))
    previous, delta, rows = (
        np.concatenate([getattr(p, name) for p in parts]) for name in ("previous", "delta", "rows")
    )
    try:
        with np.errstate(all="ignore"):
            after, info = policy.step(family, previous, delta, rows)
        sound = np.isfinite(after).all()
    except np.linalg.LinAlgError:
        sound = False
    if not sound:  # Regressors so collinear that the policy cannot tell: keep everything.
        after, info = Fixed().step(family, previous, delta, rows)
    reports = np.split(
        np.column_stack([info.mean, info.lower, info.upper]), np.cumsum([len(p.rows) for p in parts])
    )
    for part, natural, report in zip(parts, family.unpack(after), reports, strict=False):
        part.keep(natural)
        part.report[:] = np.where(np.isfinite(report), report, 1.0)
