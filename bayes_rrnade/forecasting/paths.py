"""Paths that are joint over steps and columns, and have each step's distribution: a Gaussian copula."""

import numpy as np
from scipy import fft
from scipy.special import ndtri

from .columns import Outlook
from .ensemble import SCORES

_RECENT = 512  # Places whose errors show how the columns move together.
_CUT = 4.0  # Mean errors. A larger one counts as this much.


def _loadings(outlooks: list[Outlook]) -> tuple[np.ndarray, np.ndarray]:
    """A column's shock is loadings·(common shocks) + own·(its own shock): [columns, factors], [columns]."""
    if len(outlooks) == 1:
        return np.zeros((1, 0)), np.ones(1)
    errors = np.array([outlook.marginals.errors[-_RECENT:] for outlook in outlooks])
    rows, errors = np.count_nonzero(~np.isnan(errors), axis=1), np.nan_to_num(errors)
    errors = (errors / (np.abs(errors).mean(axis=1, keepdims=True) + 1e-300)).clip(-_CUT, _CUT)
    errors *= np.sqrt(rows / (rows + 1) / ((errors**2).sum(axis=1) + 1e-300))[:, None]
    vectors, sizes, _ = np.linalg.svd(errors, full_matrices=False)
    return vectors * sizes, np.sqrt(1 - (errors**2).sum(axis=1))


def _values(outlook: Outlook, shocks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """From `shocks` [steps, paths]. Each step's draws fall one in each equal slice of its distribution."""
    quantiles, (steps, paths) = outlook.marginals.quantiles, shocks.shape
    length = fft.next_fast_len(2 * steps, real=True)
    response = fft.rfft(outlook.marginals.response[:steps], length)[:, None]
    order = fft.irfft(fft.rfft(shocks, length, axis=0) * response, length, axis=0)[:steps].argsort(axis=1)
    scores = ndtri((np.arange(paths) + rng.random(shocks.shape)) / paths)
    at = (scores.clip(SCORES[0], SCORES[-1]) - SCORES[0]) / (SCORES[1] - SCORES[0])
    below = np.minimum(at.astype(int), len(SCORES) - 2)
    lines, values = np.arange(steps)[:, None], np.empty(shocks.shape)
    low, high = (quantiles.take(lines * len(SCORES) + place) for place in (below, below + 1))
    values.put(lines * paths + order, low + (high - low) * (at - below))
    if outlook.total is not None:
        values = outlook.total + values.cumsum(axis=0)
    return values.round() + 0.0 if outlook.whole else values


def draw(outlooks: list[Outlook], steps: np.ndarray, paths: int, rng: np.random.Generator) -> np.ndarray:
    """[paths, steps, columns]. `steps` count back from the end of the outlooks, where -1 is the last."""
    loadings, own = _loadings(outlooks)
    longest = max(len(outlook.marginals.quantiles) for outlook in outlooks)
    common, drawn = rng.standard_normal((longest, paths, loadings.shape[1])), []
    for outlook, loading, rest in zip(outlooks, loadings, own, strict=True):
        shocks = common[-len(outlook.marginals.quantiles) :] @ loading
        drawn.append(_values(outlook, shocks + rest * rng.standard_normal(shocks.shape), rng)[steps].T)
    return np.stack(drawn, axis=-1)
