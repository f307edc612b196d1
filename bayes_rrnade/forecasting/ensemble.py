"""One column's distribution at each step ahead, from all the forecasters."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from . import FORECASTERS, USUAL, direct, interventions, smoothing, spread, usual
from .series import Series
from .trials import Opinion, Trials

SCORES = np.linspace(-3.6, 3.6, 49)  # A distribution is held as its quantiles at these normal scores.
_JUDGED = np.array([15, 20, 24, 28, 33])  # Where trials are scored: near 0.1, 0.3, 0.5, 0.7 and 0.9.
LEVELS, _JUDGED_LEVELS = ndtr(SCORES), ndtr(SCORES[_JUDGED])
_SHARES = np.linspace(0, 1, 5)  # That a second forecaster may have beside a first.
# The prior log odds of the usual values, and their rise with the share of values that are tied at the lowest.
_USUAL_ODDS, _TIED_ODDS = -4.0, 18.0
_SHARE_TEMPER = 3.0  # Neighbouring shares differ little, so their evidence counts for more.


class Marginals(NamedTuple):
    quantiles: np.ndarray  # [horizon, scores]
    weights: np.ndarray  # [horizon, forecasters]
    errors: np.ndarray  # [n] One step ahead; NaN where there is none.
    response: np.ndarray  # [horizon] ψ: how much of an error is still there so many steps later.


def _pinball(trials: Trials, tried: np.ndarray) -> np.ndarray:
    """The weighted losses [members, steps] of quantiles [members, origins, steps, levels]."""
    errors = trials.truth[..., None] - tried
    loss = errors @ _JUDGED_LEVELS - np.minimum(errors, 0) @ np.ones(len(_JUDGED))
    return trials.sums(loss).clip(0)


def _mixtures(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first + np.multiply.outer(_SHARES, second - first)


def _centre(
    series: Series, trials: Trials, filtered: Opinion, rare: np.ndarray
) -> tuple[Opinion, np.ndarray]:
    """The filters' medians blended with the regression's, and the latter's share [horizon]."""
    past, ahead = np.split(rare, [len(series.values)])  # The regression has no lags for such seasons.
    second = direct.regress(series._replace(values=series.values - past), trials)
    if second is None:
        return filtered, np.zeros(series.horizon)
    rest = filtered.ahead[len(second.ahead) :]
    second = Opinion(
        second.tried + past[trials.targets], np.r_[second.ahead + ahead[: len(second.ahead)], rest]
    )
    losses = trials.losses(_mixtures(filtered.tried, second.tried))
    share = _SHARES @ trials.weigh(losses, np.ones(len(_SHARES)), _SHARE_TEMPER)
    reached = np.arange(series.horizon) < trials.steps[-1]
    return trials.blend([filtered, second], np.array([1 - share, share])), trials.spread @ share * reached


def _with_usual(series: Series, trials: Trials, shaped: Opinion) -> tuple[np.ndarray, np.ndarray]:
    """The quantiles `shaped` blended with those of the usual values, and the latter's share [horizon]."""
    tried, ahead = map(np.array, zip(*usual.quantiles(series, trials, _JUDGED_LEVELS, LEVELS), strict=True))
    weights = trials.weigh(_pinball(trials, tried), np.ones(len(tried)))
    tried = np.einsum("mosq,ms->osq", tried, weights)
    ahead = np.einsum("mhq,mh->hq", ahead, weights @ trials.spread.T)
    tied = np.mean(series.values[~np.isnan(series.values)] == np.nanmin(series.values))
    prior = np.exp(_SHARES * (_USUAL_ODDS + _TIED_ODDS * tied))
    losses = _pinball(trials, _mixtures(shaped.tried, tried))
    # They may know no season, and the recent trials may hold no peak. So those can only speak against them.
    shares = (_SHARES @ trials.weigh(losses, prior, _SHARE_TEMPER, forgets) for forgets in (True, False))
    share = trials.spread @ np.minimum(*shares)
    return shaped.ahead + share[:, None] * (ahead - shaped.ahead), share


def marginals(series: Series, low: float, high: float) -> Marginals:
    """`low` and `high` are the column's bounds."""
    explained = smoothing.explain(series)
    given, (series, doubts) = series, interventions.without_jumps(series, explained)
    trials = Trials(series)
    explained = explained if series is given else smoothing.explain(series)
    smoothed, rare = smoothing.smooth(series, trials, explained)
    centre, regressed = _centre(series, trials, smoothed.opinion, rare)
    rest = usual.resting(series, trials)
    moving = Opinion(*map(np.isnan, rest))
    centre = Opinion(
        *(np.where(m, c.clip(low, high), r) for m, c, r in zip(moving, centre, rest, strict=True))
    )
    scale, shape = spread.around(series, trials, centre, smoothed, moving.tried, LEVELS)
    tried = centre.tried[..., None] + (moving.tried * scale.tried)[..., None] * shape[_JUDGED]
    ahead = centre.ahead[:, None] + scale.ahead[:, None] * shape
    ahead, plain = _with_usual(series, trials, Opinion(tried.clip(low, high), ahead.clip(low, high)))
    shares = np.zeros((series.horizon, len(FORECASTERS)))
    shares[:, : USUAL + 1] = np.column_stack([(1 - plain) * (1 - regressed), (1 - plain) * regressed, plain])
    ahead = np.where(moving.ahead[:, None], ahead.clip(low, high), rest.ahead[:, None])
    shares[~moving.ahead] = np.eye(len(FORECASTERS))[USUAL]
    response = smoothed.response
    for doubt in doubts:
        ahead = interventions.with_both_outcomes(ahead, LEVELS, doubt)
        response = np.maximum(response, min(10 * doubt.chance.min(), 1))  # A path keeps to one outcome.
    return Marginals(ahead.clip(low, high), shares, smoothed.errors, response)
