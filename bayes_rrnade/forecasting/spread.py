"""How far off a forecast may be, from how far off its trials were.

An error is a scale times a draw from one shape. The log scale is a smooth function of the step, plus terms
for how rough the series has lately been, for the forecast's level, and for the target's phase.
"""

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.special import stdtrit

from .series import Series, discounted_mean
from .smoothing import Smoothed
from .trials import Opinion, Trials

_POWERS = np.array([0.4, 0.5, 0.7])  # The prior means of the three terms' coefficients,
_POWER_ROWS = 3.0  # and their prior precision.
_ROUGH_ROWS = 12  # The memory of the roughness, in places, or the short cycle's length if that is more.
_PHASE_DOUBT = 8.0  # A phase's errors are pooled with so many ordinary ones.
_STEP_DOUBT = 20.0  # Independent trials at which a step's own errors count as much as the filters' theory.
_OPTIMISM = 2.0  # Trials flatter the forecasters that they chose: by this much over the number of trials,
_UNSEEN = 1.0  # and by this times the step over the length of the history.
_FREEDOM, _SHAPE_DOUBT = 5, 60.0  # The shape's prior is Student's t, and counts as so many trials.
_CUT = 6.0  # Scales. A larger error counts as this much.
_ENOUGH = 10  # Values, from which on the trials alone give the scale.
_T_SIZE = 0.949  # The mean of |t| at that freedom.


def for_few(values: np.ndarray, horizon: int, levels: np.ndarray) -> np.ndarray:
    """What a few values' quantiles [horizon, levels] are widened by, since they may agree by chance.

    With one value, the series is a random walk whose steps are a fifth of its size.
    """
    known = values[~np.isnan(values)]
    step = max(1 - len(known) / _ENOUGH, 0) * (np.abs(known).mean() / 5 if known.any() else 1)
    scale = step * np.sqrt(np.arange(1, horizon + 1))
    return np.outer(scale, stdtrit(_FREEDOM, levels) / _T_SIZE)


def _relative(sizes: np.ndarray, typical: float) -> np.ndarray:
    return np.log(sizes / typical + 0.05) if typical > 0 else np.zeros(sizes.shape)


def _terms(series: Series, trials: Trials, centre: Opinion, errors: np.ndarray) -> Opinion:
    """With a last axis for the three terms."""
    n, period = len(errors), series.periods[0] if series.periods else 1
    known = ~np.isnan(errors)
    sizes = np.abs(np.nan_to_num(errors))
    sizes = sizes.clip(0, 3 * np.quantile(sizes, 0.98) or np.inf)
    typical = sizes.sum() / max(known.sum(), 1)
    rough = discounted_mean(np.where(known, sizes, typical), 1 - 1 / max(_ROUGH_ROWS, period))
    rough = _relative((rough * np.arange(n) + 4 * typical) / (np.arange(n) + 4), typical)
    level = np.nanmean(series.values) if np.nanmin(series.values) >= 0 else 0.0
    phase, weight = trials.targets % period, trials.weight
    missed = np.abs(trials.truth - centre.tried) / np.exp(rough[trials.origins, None])
    missed = (missed / ((missed * weight).sum(axis=0) / (trials.count + 1e-300) + 1e-300)).clip(0, _CUT)
    visits = np.bincount(phase.ravel(), (weight > 0).ravel(), period)
    sums = np.bincount(phase.ravel(), (missed * (weight > 0)).ravel(), period)
    width = 1 + 2 * (period // 20)
    sums, visits = (width * uniform_filter1d(a, width, mode="wrap") for a in (sums, visits))
    doubt = _PHASE_DOUBT * max(visits.mean() / width / (n / period), 1)
    by_phase = np.log((sums + doubt) / (visits + doubt))
    parts = (
        (rough[trials.origins, None], centre.tried, phase),
        (rough[-1], centre.ahead, np.arange(n, series.size) % period),
    )
    return Opinion(
        *(
            np.stack(np.broadcast_arrays(r, _relative(c.clip(0), level), by_phase[p]), axis=-1)
            for r, c, p in parts
        )
    )


def _by_step(sizes: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """The mean of `sizes` [origins, steps] at each step, with the wildest cut."""
    count = weight.sum(axis=0) + 1e-300
    mean = (sizes * weight).sum(axis=0) / count
    return (np.minimum(sizes, _CUT * mean) * weight).sum(axis=0) / count


def _powers(sizes: np.ndarray, terms: np.ndarray, weight: np.ndarray, trials_worth: float) -> np.ndarray:
    """The terms' coefficients, by Fisher scoring under Laplace errors."""
    share = weight / (weight.sum() + 1e-300)
    centred = terms - np.einsum("osk,os->sk", terms, weight) / (weight.sum(axis=0)[:, None] + 1e-300)
    flat, powers = centred.reshape(-1, len(_POWERS)), _POWERS
    fisher = trials_worth * flat.T @ (flat * share.reshape(-1, 1)) + _POWER_ROWS * np.eye(len(_POWERS))
    for _ in range(2):
        scaled = sizes / np.exp(centred @ powers)
        surprise = (scaled / (_by_step(scaled, weight) + 1e-300)).clip(0, _CUT) - 1
        gradient = trials_worth * (surprise * share).ravel() @ flat - _POWER_ROWS * (powers - _POWERS)
        powers = (powers + np.linalg.solve(fisher, gradient)).clip(0, 1.1)
    return powers


def _shape(z: np.ndarray, weight: np.ndarray, trials_worth: float, levels: np.ndarray) -> np.ndarray:
    """Quantiles of the standardised errors `z`, drawn towards Student's t, and most so in the tails."""
    prior, order = stdtrit(_FREEDOM, levels) / _T_SIZE, z.argsort()
    z, weight = z[order], weight[order]
    shares = (weight.cumsum() - weight / 2) / weight.sum()
    seen = np.interp(levels, shares, z) - np.interp(0.5, shares, z)
    worth = trials_worth * (10 * np.minimum(levels, 1 - levels)).clip(0, 1)
    return np.maximum.accumulate(prior + (seen - prior) * worth / (worth + _SHAPE_DOUBT))


def around(
    series: Series,
    trials: Trials,
    centre: Opinion,
    smoothed: Smoothed,
    counted: np.ndarray,
    levels: np.ndarray,
) -> tuple[Opinion, np.ndarray]:
    """The scale of each error, and the shape's quantiles at `levels`. Only the trials `counted` count."""
    n, errors, weight = len(series.values), trials.truth - centre.tried, trials.weight * counted
    if not (weight * np.abs(errors)).any():
        return Opinion(np.zeros(errors.shape), np.zeros(series.horizon)), np.zeros(len(levels))
    terms, count = _terms(series, trials, centre, smoothed.errors), weight.sum(axis=0)
    worth = count / np.sqrt(trials.steps)
    powers = _powers(np.abs(errors), terms.tried, weight, worth.mean())
    factors = Opinion(*(np.exp(part @ powers) for part in terms))
    sizes = _by_step(np.abs(errors) / factors.tried, weight)
    theory = np.sqrt(np.cumsum(smoothed.response**2))
    ratio = np.log(sizes.clip(1e-3 * sizes.max()) / theory[trials.steps - 1])
    trust = count / trials.steps
    common = trust @ ratio / trust.sum()
    ratio = common + (ratio - common) * count / (count + _STEP_DOUBT + 1e-300)
    steps = np.arange(1, series.horizon + 1)
    margin = (1 + _OPTIMISM / (count[0] + 1)) * (1 + _UNSEEN * np.minimum(steps / n, 1))
    tried = factors.tried * np.exp(ratio) * theory[trials.steps - 1]
    ahead = factors.ahead * np.exp(trials.spread @ ratio) * theory * margin
    used = weight > 0
    return Opinion(tried, ahead), _shape(
        (errors / tried)[used], weight[used], worth.sum() ** 0.5 * worth.max() ** 0.5, levels
    )
