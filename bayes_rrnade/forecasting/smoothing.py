"""The filters' forecast: on values and on logs, with and without what seasons and inputs explain."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from . import filters, seasons
from .effects import effect
from .series import Season, Series
from .trials import Opinion, Trials

# Each choice comes with its prior weight. A bank has a filter for every sensible combination.
_LEVELS = {0.0: 0.5, 0.03: 0.5, 0.1: 1, 0.2: 1, 0.35: 1, 0.6: 1, 1.0: 1}  # The level's gain.
# The trend's gain, its damping, and the share of it that is used. A gain of 0 is the mean move so far.
_TRENDS = {(0, 0.5, 0): 1, (0, 0.995, 0.5): 1, (0, 0.995, 1): 0.5, (0.1, 0.95, 1): 0.3, (0.3, 0.85, 1): 0.3}
# For long series: the level's gain, and the gain and decay of a part that passes.
_PASSING = list(product((0.002, 0.01, 0.04), (0.4, 0.9), (0.7, 0.9, 0.98)))
_SEASON_GAINS = {(0.0, 0.0): 1, (0.15, 0.0): 0.3}  # Of the short season and the long one.
_LONG_SEASON_GAINS = {(0.5, 0.0): 0.3, (1.0, 0.0): 0.3, (0.2, 0.3): 0.3}
_LONG_SERIES = 200  # Places, before the filters for long series are tried.
_REACH, _CUT_BELOW = 3.0, 0.3  # Filters with a lower level's gain cut their errors at so many mean errors.
_NEGLIGIBLE = 0.003  # Of the largest weight.
_LOG_PRIOR, _RAW_PRIOR = 0.4, 0.3  # Of the logs against the values, and of no seasons against all.
_RESPONSE_TEMPER = 4.0  # Vague weights would make the errors of plain noise seem to last.
_LOG_REACH = 3.0  # A forecast of the logs stays within so many nats of those seen.


class Smoothed(NamedTuple):
    opinion: Opinion
    errors: np.ndarray  # [n] One step ahead; NaN where there is none.
    response: np.ndarray  # [horizon] ψ: how much of an error is still there so many steps later.


@cache
def _bank(periods: int, long_series: bool) -> tuple[np.ndarray, np.ndarray]:
    """The table [9, filters] and the prior [filters]."""
    gains = _SEASON_GAINS | (_LONG_SEASON_GAINS if long_series else {})
    gains = {pair: p for pair, p in gains.items() if not any(pair[periods:])}
    lines: list[tuple[float, ...]] = []
    for season, p in gains.items():
        for (level, q), (trend, r) in product(_LEVELS.items(), _TRENDS.items()):
            if not (level == 1 and any(season)) and not (level < 0.1 and trend[0]):
                lines.append((level, 0, 0, *trend, *season, _REACH if level < _CUT_BELOW else 1e9, p * q * r))
        for part in _PASSING if long_series else ():
            lines.append((*part, 0, 0.5, 0, *season, _REACH, p))
    table = np.array(lines, float).T.copy()
    return table[:-1], table[-1]


def _filter(y: np.ndarray, series: Series, trials: Trials, weight: np.ndarray) -> Smoothed:
    """Try the bank on `y`, and blend it by its errors. `weight` is that of each trial, in y's units."""
    n, (short, long) = len(y), (*series.periods, 1, 1)[:2]
    table, prior = _bank(len(series.periods), n >= _LONG_SERIES)
    losses = filters.losses(y, table, (short, long), trials, weight)
    weights, sharp = trials.weigh(losses, prior, np.array([1, _RESPONSE_TEMPER]))
    kept = sharp[:, 0] > _NEGLIGIBLE * sharp[:, 0].max()
    responses = filters.responses(table[:, kept], (short, long), n, series.horizon)
    response = np.average(responses, 1, sharp[kept, 0])
    kept = (weights > _NEGLIGIBLE * weights.max(axis=0)).any(axis=1)
    weights = (weights[kept] / weights[kept].sum(axis=0)).T
    return Smoothed(*filters.blend(y, table[:, kept], (short, long), trials, weights), response)


def explained(y: np.ndarray, series: Series) -> tuple[np.ndarray, np.ndarray]:
    """The parts of `y`, past and ahead, that are due to its inputs and periods, and to the date."""
    n, part, dated = len(y), effect(y, series), np.zeros(series.size)
    for period in series.periods:
        part += seasons.shape(y - part[:n], Season.of(period, series.size))
    for season in series.dated:
        dated += seasons.shape(y - part[:n] - dated[:n], season)
    return part, dated


def _views(y: np.ndarray, series: Series, profiles: list[np.ndarray]) -> Iterator[tuple[np.ndarray, float]]:
    """What may be taken out of `y` before it is filtered, with its prior weight."""
    part, dated = explained(y, series)
    yield np.zeros(series.size), _RAW_PRIOR if part.any() else 1.0
    if part.any():
        yield part, 1.0
    if dated.any():
        yield part + dated, 1.0
    for profile in profiles:
        yield profile + explained(y - profile[: len(y)], series)[0], 1.0


def smooth(series: Series, trials: Trials) -> Smoothed:
    values, n = series.values, len(series.values)
    found, priors = [], []
    for part, prior in _views(values, series, series.profiles):
        centre = values[0] - part[0]
        (tried, ahead), errors, response = _filter(values - part[:n] - centre, series, trials, trials.weight)
        opinion = Opinion(tried + part[trials.targets] + centre, ahead + part[n:] + centre)
        found.append(Smoothed(opinion, errors, response))
        priors.append(prior)
    if np.nanmin(values) > 0:
        logs = np.log(values)
        reach = np.nanmin(logs) - _LOG_REACH, np.nanmax(logs) + _LOG_REACH
        for part, prior in _views(logs, series, []):
            (tried, ahead), errors, response = _filter(
                logs - part[:n], series, trials, trials.weight * trials.truth
            )
            opinion = Opinion(
                *(np.exp(a.clip(*reach)) for a in (tried + part[trials.targets], ahead + part[n:]))
            )
            found.append(Smoothed(opinion, values - np.exp((logs - errors).clip(*reach)), response))
            priors.append(prior * _LOG_PRIOR)
    opinions, errors, responses = zip(*found, strict=True)
    weights = trials.weigh(trials.losses(np.array([o.tried for o in opinions])), np.array(priors))
    return Smoothed(trials.blend(list(opinions), weights), weights[:, 0] @ errors, weights[:, 0] @ responses)
