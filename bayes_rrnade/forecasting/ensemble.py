"""One column's distribution at each step ahead, from all the forecasters."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from . import FORECASTERS, direct, smoothing, spread, usual
from .series import Series
from .trials import Opinion, Trials

SCORES = np.linspace(-3.6, 3.6, 49)  # A distribution is held as its quantiles at these normal scores.
_JUDGED = np.array(
    [15, 20, 24, 28, 33]
)  # Those at which trials are scored: about 0.1, 0.3, 0.5, 0.7 and 0.9.
_SHARES = np.linspace(0, 1, 5)  # That a second forecaster may have beside a first.
_DIRECT_PRIOR = np.array([1, 1, 1, 1, 1.0])
_USUAL_ODDS, _TIED_ODDS = -4.0, 18.0
_CARRY = 0
_DIRECT_TEMPER, _USUAL_TEMPER = 1.0, 2.0
LEVELS, JUDGED_LEVELS = ndtr(SCORES), ndtr(SCORES[_JUDGED])
NETWORK = FORECASTERS.index("network")
_NETWORK_PRIOR, _NETWORK_TEMPER, _NETWORK_ROWS = np.array([1, 1, 1, 0.5, 0.2]), 0.5, 100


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


def marginals(series: Series, low: float, high: float, next_row: NextRow | None = None) -> Marginals:
    """`low` and `high` are the column's bounds."""
    trials, levels = Trials(series), ndtr(SCORES)
    smoothed = smoothing.smooth(series, trials)
    centre, regressed = smoothed.opinion, np.zeros(len(trials.steps))
    if (second := direct.regress(series, trials)) is not None:
        losses = trials.losses(_mixtures(centre.tried, second.tried))
        regressed = _SHARES @ trials.weigh(losses, _DIRECT_PRIOR, _DIRECT_TEMPER)
        second = second._replace(ahead=np.r_[second.ahead, centre.ahead[len(second.ahead) :]])
        centre = trials.blend([centre, second], np.array([1 - regressed, regressed]))
    rest = usual.resting(series, trials)
    moving = Opinion(*map(np.isnan, rest))
    centre = Opinion(
        *(np.where(m, c.clip(low, high), r) for m, c, r in zip(moving, centre, rest, strict=True))
    )
    scale, shape = spread.around(series, trials, centre, smoothed, moving.tried, levels)
    tried = (centre.tried[..., None] + (moving.tried * scale.tried)[..., None] * shape[_JUDGED]).clip(
        low, high
    )
    ahead = (centre.ahead[:, None] + scale.ahead[:, None] * shape).clip(low, high)

    plain_tried, plain_ahead = map(
        np.array, zip(*usual.quantiles(series, trials, levels[_JUDGED], levels), strict=True)
    )
    weights = trials.weigh(_pinball(trials, plain_tried), np.ones(len(plain_tried)))
    plain = np.einsum("mosq,ms->osq", plain_tried, weights)
    tied = np.mean(series.values[~np.isnan(series.values)] == np.nanmin(series.values))
    prior = np.exp(_SHARES * (_USUAL_ODDS + _TIED_ODDS * tied))
    share = _SHARES @ trials.weigh(_pinball(trials, _mixtures(tried, plain)), prior, _USUAL_TEMPER)
    tried, share = tried[:, 0] + share[0] * (plain - tried)[:, 0], trials.spread @ share
    ahead += share[:, None] * (np.einsum("mhq,mh->hq", plain_ahead, weights @ trials.spread.T) - ahead)
    regressed = trials.spread @ regressed * (np.arange(series.horizon) < trials.steps[-1])
    shares = np.column_stack([(1 - share) * (1 - regressed), (1 - share) * regressed, share, 0 * share])
    if next_row and (share := _network_share(series, trials, tried, next_row)):
        middle = len(SCORES) // 2
        ahead[1:] += (
            share
            * (next_row.ahead[middle] - ahead[0, middle])
            * smoothed.response[1:, None].clip(0, 1)
            * _CARRY
        )
        ahead[0] += share * (next_row.ahead - ahead[0])
        shares[0] *= 1 - share
        shares[0, NETWORK] = share
    ahead = np.where(moving.ahead[:, None], ahead.clip(low, high), rest.ahead[:, None])
    shares[~moving.ahead] = 0, 0, 1, 0
    return Marginals(ahead, shares, smoothed.errors, smoothed.response)
