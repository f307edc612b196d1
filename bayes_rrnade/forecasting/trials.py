"""Forecasts from past origins, and the weights that their errors earn."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from .series import Series, filled

DENSE = 48  # The latest origins are all tried.
_SPARSE = 144  # So many more are spread over the rest of the span.
_MOST_STEPS = 12  # Of those ahead that are tried. The others take after their neighbours.
_SPAN_ROWS, _SPAN_HORIZONS = 400, 40  # The origins reach back so many places, horizons or short cycles.
_FADE = 1.0  # An origin's weight falls by e to this power over that span, or over a shorter history.
_FIRST_ORIGIN, _FIRST_SHARE = 3, 0.15  # A forecaster has seen so many values, and this share of all.
# Trials overlap, so n of them at step s count as _TEMPER·n^_GROWTH / s^_OVERLAP independent ones.
_TEMPER, _GROWTH, _OVERLAP = 2.0, 0.5, 0.2
_RECENT, _CHANGE_ODDS = 0.1, -1.5  # The span's recent share, and the log odds of a change before it.
_MOST_NATS = 500.0  # Behind the best. Further back, exp turns slow, and the weight is nil anyway.


class Opinion(NamedTuple):
    """What one forecaster says."""

    tried: np.ndarray  # [origins, steps]
    ahead: np.ndarray  # [horizon]


class Trials:
    """The origins and the steps ahead at which forecasters are tried.

    Attributes:
        origins: [origins] The place of the last value that each trial has seen, ascending.
        steps: [steps] Ascending from 1.
        targets: [origins, steps] The places that are forecast.
        truth: Their values; the last value where there is none.
        weight: Of each trial, by its age and the origins that it stands for; 0 where there is no truth.
        count: [steps] The sum of the weights.
        recent: [steps] The first origin whose target is recent.
        spread: [horizon, steps] The matrix that interpolates from the steps tried to all steps.
    """

    def __init__(self, series: Series) -> None:
        values, n = series.values, len(series.values)
        span = max(_SPAN_ROWS, _SPAN_HORIZONS * max([series.horizon, *series.periods[:1]]))
        first = min(max(_FIRST_ORIGIN - 1, int(_FIRST_SHARE * n), n - span), n - 2)
        edge = max(n - 1 - DENSE, first)
        stride = max(math.ceil((edge - first) / _SPARSE), 1)
        while any(math.gcd(stride, period) > 1 for period in series.periods):
            stride += 1  # So that the origins fall on every phase.
        self.origins = np.r_[np.arange(edge - stride, first - 1, -stride)[::-1], edge : n - 1]
        self.steps = _steps(min(series.horizon, max((n - 1 - first) * 2 // 3, 1)))
        targets = self.origins[:, None] + self.steps
        self.targets = np.minimum(targets, n - 1)
        known = (targets < n) & ~np.isnan(values[self.targets])
        self.truth = np.where(known, values[self.targets], filled(values)[-1])
        stands_for = np.where(self.origins < edge, stride, 1)[:, None]
        self.weight = known * stands_for * np.exp(-_FADE * (n - 1 - self.targets) / min(span, n))
        self.count = self.weight.sum(axis=0)
        ahead, tried = np.log(np.arange(1, series.horizon + 1)), np.log(self.steps)
        self.spread = np.column_stack([np.interp(ahead, tried, unit) for unit in np.eye(len(tried))])
        self.recent = np.searchsorted(self.origins, n - min(span, 1.5 * n) * _RECENT - self.steps)
        is_recent = np.arange(len(self.origins))[:, None] >= self.recent
        self._parts = np.array([self.weight * ~is_recent, self.weight * is_recent])
        counts = np.array([self.count, *self._parts.sum(axis=1)])
        self._evidence = _TEMPER * counts**_GROWTH / self.steps**_OVERLAP
        self._pooling = (np.sqrt(self.count) + 1e-9) / (np.sqrt(self.count) + 1e-9).sum()

    def sums(self, losses: np.ndarray) -> np.ndarray:
        """From [members, origins, steps], weighted sums [2, members, steps]: older origins, then recent."""
        return np.einsum("mos,pos->pms", losses, self._parts)

    def losses(self, tried: np.ndarray) -> np.ndarray:
        """The `sums` of the absolute errors of forecasts [members, origins, steps]."""
        return self.sums(np.abs(tried - self.truth))

    def _likelihoods(self, losses: np.ndarray) -> np.ndarray:
        """log loss^(-evidence), as of Laplace errors of unknown scale: [all|older|recent, steps, members].

        The loss is pooled over the steps: one step's own says too little.
        """
        by_step, middle = losses.transpose(0, 2, 1), losses.shape[1] // 2
        sums = np.fmin([by_step[0] + by_step[1], *by_step], 1e300)  # A filter may be unstable.
        floor = 1e-6 * np.sort(sums)[..., middle, None] + 1e-300
        return -self._evidence[..., None] * (self._pooling @ np.log(sums + floor))[:, None]

    def weigh(
        self, losses: np.ndarray, prior: np.ndarray, temper: float | np.ndarray = 1.0, forgets: bool = True
    ) -> np.ndarray:
        """The members' posterior [members, steps] from their `losses`, or a stack with one for each `temper`.

        If it `forgets`, the older trials are dropped as far as the recent ones are likelier without them.
        """
        whole, older, recent = self._likelihoods(losses)
        scores = np.moveaxis(np.multiply.outer(temper, [whole, recent, older, older + recent]), -3, 0)
        (weights, afresh, *_), (_, changed, before, both) = _softmax(scores + np.log(prior / prior.sum()))
        if forgets and self._evidence[1, 0] >= self._evidence[2, 0]:
            weights = weights + expit(changed - (both - before) + _CHANGE_ODDS) * (afresh - weights)
        return weights.swapaxes(-1, -2)

    def blend(self, opinions: list[Opinion], weights: np.ndarray) -> Opinion:
        tried, ahead = map(np.array, zip(*opinions, strict=True))
        return Opinion(
            np.einsum("mos,ms->os", tried, weights), (ahead * (weights @ self.spread.T)).sum(axis=0)
        )


def _softmax(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Along the last axis: the shares, and the log of their divisor."""
    top = scores.max(axis=-1, keepdims=True)
    weights = np.exp(np.maximum(scores - top, -_MOST_NATS))
    total = weights.sum(axis=-1, keepdims=True)
    return weights / total, top + np.log(total)


def _steps(last: int) -> np.ndarray:
    """From 1 to `last`, close together at first."""
    if last <= _MOST_STEPS:
        return np.arange(1, last + 1)
    return np.unique(np.round(np.geomspace(2, last + 1, _MOST_STEPS)).astype(int) - 1)
