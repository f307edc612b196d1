"""One column's distribution at each step ahead, from all the forecasters."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from . import FORECASTERS, departures, direct, smoothing, spread, usual
from .series import Series
from .trials import Opinion, Trials

SCORES = np.linspace(-3.6, 3.6, 49)  # A distribution is held as its quantiles at these normal scores.
_JUDGED = np.array([15, 20, 24, 28, 33])  # Where trials are scored: near 0.1, 0.3, 0.5, 0.7 and 0.9.
LEVELS, JUDGED_LEVELS = ndtr(SCORES), ndtr(SCORES[_JUDGED])
_FILTERS, _USUAL, NETWORK = map(FORECASTERS.index, ("filters", "usual values", "network"))
_SHARES = np.linspace(0, 1, 5)  # That a second forecaster may have beside a first.
# The prior log odds of the usual values, and their rise with the share of values that are tied at the lowest.
_USUAL_ODDS, _TIED_ODDS = -4.0, 18.0
_USUAL_TEMPER = 2.0  # Their evidence counts double, so that it can overcome those odds.
_NETWORK_PRIOR = np.array([1, 1, 1, 0.5, 0.2])  # Of its shares. Alone it is seldom the best.
_NETWORK_TEMPER = 0.5  # Its record is a sample of draws, so it counts half.
_NETWORK_ROWS = 100  # With fewer it has hardly left its prior.


class NextRow(NamedTuple):
    """The network's distribution of the next value, and its record."""

    back: np.ndarray  # [rows] How many places before the last each of its latest predictions was for.
    tried: np.ndarray  # [rows, judged levels]
    ahead: np.ndarray  # [scores]

    def over(self, unit: float) -> "NextRow":
        return NextRow(self.back, self.tried / unit, self.ahead / unit)


class Marginals(NamedTuple):
    quantiles: np.ndarray  # [horizon, scores]
    weights: np.ndarray  # [horizon, forecasters]
    errors: np.ndarray  # [n] One step ahead; NaN where there is none.
    response: np.ndarray  # [horizon] ψ: how much of an error is still there so many steps later.


def _pinball(trials: Trials, tried: np.ndarray) -> np.ndarray:
    """The weighted losses [members, steps] of quantiles [members, origins, steps, levels]."""
    errors = trials.truth[..., None] - tried
    loss = errors @ JUDGED_LEVELS - np.minimum(errors, 0) @ np.ones(len(_JUDGED))
    return trials.sums(loss).clip(0)


def _mixtures(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first + np.multiply.outer(_SHARES, second - first)


def _network_share(series: Series, trials: Trials, tried: np.ndarray, next_row: NextRow) -> float:
    """Its share beside the others' quantiles `tried` [origins, levels], by the record one step ahead."""
    n = len(series.values)
    _, ours, its = np.intersect1d(trials.origins + 1, n - 1 - next_row.back, return_indices=True)
    counted = trials.weight[ours, 0] > 0
    if n < _NETWORK_ROWS or not counted.any() or not np.isfinite(next_row.ahead).all():
        return 0.0
    errors = trials.truth[ours, :1] - _mixtures(tried[ours], next_row.tried[its])
    losses = np.log((errors * JUDGED_LEVELS - np.minimum(errors, 0)).sum(axis=2) @ counted + 1e-300)
    weights = _NETWORK_PRIOR * np.exp(-_NETWORK_TEMPER * counted.sum() * (losses - losses.min()))
    return float(_SHARES @ weights / weights.sum())


def _centre(series: Series, trials: Trials, filtered: Opinion) -> tuple[Opinion, np.ndarray]:
    """The filters' medians blended with the regression's, and the latter's share [horizon]."""
    second = direct.regress(series, trials)
    if second is None:
        return filtered, np.zeros(series.horizon)
    losses = trials.losses(_mixtures(filtered.tried, second.tried))
    share = _SHARES @ trials.weigh(losses, np.ones(len(_SHARES)))
    second = second._replace(ahead=np.r_[second.ahead, filtered.ahead[len(second.ahead) :]])
    reached = np.arange(series.horizon) < trials.steps[-1]
    return trials.blend([filtered, second], np.array([1 - share, share])), trials.spread @ share * reached


def _with_usual(series: Series, trials: Trials, shaped: Opinion) -> tuple[Opinion, np.ndarray]:
    """The quantiles `shaped` blended with those of the usual values, and the latter's share [horizon]."""
    tried, ahead = map(np.array, zip(*usual.quantiles(series, trials, JUDGED_LEVELS, LEVELS), strict=True))
    weights = trials.weigh(_pinball(trials, tried), np.ones(len(tried)))
    tried = np.einsum("mosq,ms->osq", tried, weights)
    ahead = np.einsum("mhq,mh->hq", ahead, weights @ trials.spread.T)
    tied = np.mean(series.values[~np.isnan(series.values)] == np.nanmin(series.values))
    prior = np.exp(_SHARES * (_USUAL_ODDS + _TIED_ODDS * tied))
    share = _SHARES @ trials.weigh(_pinball(trials, _mixtures(shaped.tried, tried)), prior, _USUAL_TEMPER)
    tried, share = shaped.tried + share[:, None] * (tried - shaped.tried), trials.spread @ share
    return Opinion(tried, shaped.ahead + share[:, None] * (ahead - shaped.ahead)), share


def marginals(series: Series, low: float, high: float, next_row: NextRow | None = None) -> Marginals:
    """`low` and `high` are the column's bounds."""
    trials = Trials(series)
    smoothed = smoothing.smooth(series, trials)
    centre, regressed = _centre(series, trials, smoothed.opinion)
    rest = usual.resting(series, trials)
    moving = Opinion(*map(np.isnan, rest))
    centre = Opinion(
        *(np.where(m, c.clip(low, high), r) for m, c, r in zip(moving, centre, rest, strict=True))
    )
    scale, shape = spread.around(series, trials, centre, smoothed, moving.tried, LEVELS)
    tried = centre.tried[..., None] + (moving.tried * scale.tried)[..., None] * shape[_JUDGED]
    ahead = centre.ahead[:, None] + scale.ahead[:, None] * shape
    (tried, ahead), plain = _with_usual(series, trials, Opinion(tried.clip(low, high), ahead.clip(low, high)))
    shares = np.column_stack([(1 - plain) * (1 - regressed), (1 - plain) * regressed, plain, 0 * plain])
    if next_row and (share := _network_share(series, trials, tried[:, 0], next_row)):
        ahead[0] += share * (next_row.ahead - ahead[0])
        shares[0] *= 1 - share
        shares[0, NETWORK] = share
    ahead = np.where(moving.ahead[:, None], ahead.clip(low, high), rest.ahead[:, None])
    shares[~moving.ahead] = np.eye(len(FORECASTERS))[_USUAL]
    ahead, stays = departures.held(series.values, ahead, LEVELS)
    shares += stays[:, None] * (np.eye(len(FORECASTERS))[_FILTERS] - shares)  # One is the last value.
    return Marginals(ahead.clip(low, high), shares, smoothed.errors, smoothed.response)
