"""One column's distribution at each step ahead, from all the forecasters."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from . import direct, smoothing, spread, usual
from .series import Series
from .trials import Opinion, Trials

SCORES = np.linspace(-3.6, 3.6, 49)  # A distribution is held as its quantiles at these normal scores.
_JUDGED = np.array([15, 20, 24, 28, 33])  # Those at which trials are scored: about 0.1, 0.3, 0.5, 0.7 and 0.9.
_SHARES = np.linspace(0, 1, 5)  # That a second forecaster may have beside a first.
_DIRECT_PRIOR = np.array([1, 1, 1, 1, 1.0])
_USUAL_ODDS, _TIED_ODDS = -4.0, 18.0
_DIRECT_TEMPER, _USUAL_TEMPER = 1.0, 2.0
FORECASTERS = ("filters", "regression", "usual values")


class Marginals(NamedTuple):
    quantiles: np.ndarray  # [horizon, scores]
    weights: np.ndarray  # [horizon, forecasters]
    errors: np.ndarray  # [n] One step ahead; NaN where there is none.
    response: np.ndarray  # [horizon] ψ: how much of an error is still there so many steps later.


def _pinball(trials: Trials, tried: np.ndarray) -> np.ndarray:
    """The weighted losses [members, steps] of quantiles [members, origins, steps, levels]."""
    errors = trials.truth[..., None] - tried
    loss = errors @ ndtr(SCORES[_JUDGED]) - np.minimum(errors, 0) @ np.ones(len(_JUDGED))
    return np.einsum("mos,os->ms", loss, trials.weight).clip(0)


def _mixtures(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first + np.multiply.outer(_SHARES, second - first)


def marginals(series: Series, low: float, high: float) -> Marginals:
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
    centre = Opinion(*(np.where(m, c.clip(low, high), r) for m, c, r in zip(moving, centre, rest, strict=True)))
    scale, shape = spread.around(series, trials, centre, smoothed, moving.tried, levels)
    tried = (centre.tried[..., None] + (moving.tried * scale.tried)[..., None] * shape[_JUDGED]).clip(low, high)
    ahead = (centre.ahead[:, None] + scale.ahead[:, None] * shape).clip(low, high)

    plain_tried, plain_ahead = map(np.array, zip(*usual.quantiles(series, trials, levels[_JUDGED], levels), strict=True))
    weights = trials.weigh(_pinball(trials, plain_tried), np.ones(len(plain_tried)))
    losses = _pinball(trials, _mixtures(tried, np.einsum("mosq,ms->osq", plain_tried, weights)))
    tied = np.mean(series.values[~np.isnan(series.values)] == np.nanmin(series.values))
    prior = np.exp(_SHARES * (_USUAL_ODDS + _TIED_ODDS * tied))
    share = trials.spread @ (_SHARES @ trials.weigh(losses, prior, _USUAL_TEMPER))
    ahead += share[:, None] * (np.einsum("mhq,mh->hq", plain_ahead, weights @ trials.spread.T) - ahead)

    ahead, share = np.where(moving.ahead[:, None], ahead, rest.ahead[:, None]), np.where(moving.ahead, share, 1)
    regressed = trials.spread @ regressed
    shares = np.column_stack([(1 - share) * (1 - regressed), (1 - share) * regressed, share])
    return Marginals(ahead, shares, smoothed.errors, smoothed.response)
