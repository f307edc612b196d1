"""The filters' forecast: on values and on logs, with and without what seasons and inputs explain."""

from collections.abc import Iterator
from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np

from . import filters, seasons
from .effects import effect
from .series import Series, phase_means
from .trials import Opinion, Trials

# Each choice comes with its prior weight. A bank has a filter for every sensible combination.
_LEVELS = {0.0: 0.5, 0.03: 0.5, 0.1: 1, 0.2: 1, 0.35: 1, 0.6: 1, 1.0: 1}  # The level's gain.
# The trend's gain, its damping, and the share of it that is used. A gain of 0 is the mean move so far.
_TRENDS = {(0, 0.5, 0): 1, (0, 0.995, 0.5): 1, (0, 0.995, 1): 0.5, (0.1, 0.98, 0.7): 0.7, (0.3, 0.8, 1): 0.5}
# For long series: the level's gain, and the gain and decay of a part that passes.
_PASSING = list(product((0.002, 0.02), (0.4, 0.8, 1), (0.7, 0.9, 0.96, 0.99)))
_LONG_SERIES = 200  # Places, before the filters for long series are tried.
_REACH, _CUT_BELOW = 3.0, 0.3  # Filters with a lower level's gain cut their errors at so many mean errors.
_NEGLIGIBLE = 0.003  # Of the largest weight.
_LOG_PRIOR, _RAW_PRIOR = 0.4, 0.3  # Of the logs against the values, and of no seasons against all.
_RESPONSE_TEMPER = 4.0  # Vague weights would make the errors of plain noise seem to last.
_FIRM_TURNS = 3  # With fewer before the present one, a cycle is rare.
_LOG_REACH = 3.0  # A forecast of the logs stays within so many nats of those seen.


class Smoothed(NamedTuple):
    opinion: Opinion
    errors: np.ndarray  # [n] One step ahead; NaN where there is none.
    response: np.ndarray  # [horizon] ψ: how much of an error is still there so many steps later.


class Explained(NamedTuple):
    values: np.ndarray  # [n]
    logs: bool
    firm: np.ndarray  # [n + horizon] The part due to inputs, a profile and frequent cycles,
    rare: np.ndarray  # and that due to rare ones and the date.


@cache
def _bank(long_series: bool) -> tuple[np.ndarray, np.ndarray]:
    """The table [7, filters] and the prior [filters]."""
    lines: list[tuple[float, ...]] = [
        (level, 0, 0, *trend, _REACH if level < _CUT_BELOW else 1e9, p * q)
        for (level, p), (trend, q) in product(_LEVELS.items(), _TRENDS.items())
        if not (level < 0.1 and trend[0])
    ]
    lines += [(*part, 0, 0.5, 0, _REACH, 1) for part in _PASSING if long_series]
    table = np.array(lines, float).T.copy()
    return table[:-1], table[-1]


def _filter(y: np.ndarray, series: Series, trials: Trials, weight: np.ndarray) -> Smoothed:
    """Try the bank on `y`, and blend it by its errors. `weight` is that of each trial, in y's units."""
    n, (table, prior) = len(y), _bank(len(y) >= _LONG_SERIES)
    losses = filters.losses(y, table, trials, weight)
    weights, sharp = trials.weigh(losses, prior, np.array([1, _RESPONSE_TEMPER]))
    kept = sharp[:, 0] > _NEGLIGIBLE * sharp[:, 0].max()
    responses = filters.responses(table[:, kept], n, series.horizon)
    response = np.average(responses, 1, sharp[kept, 0])
    kept = (weights > _NEGLIGIBLE * weights.max(axis=0)).any(axis=1)
    weights = (weights[kept] / weights[kept].sum(axis=0)).T
    return Smoothed(*filters.blend(y, table[:, kept], trials, weights), response)


def _explain(y: np.ndarray, series: Series, logs: bool, known: np.ndarray | float = 0.0) -> Explained:
    n, parts = len(y), np.zeros((2, series.size))
    parts[0] += known
    parts[0] += effect(y - parts[0, :n], series)
    cycles, plain = series.seasons, np.zeros(n)
    if len(series.periods) == 2:  # The week first, or a day's shape would seem to drift at each weekend.
        cycles[:2] = cycles[1::-1]
        plain = phase_means((y - parts[0, :n])[:, None], cycles[1].phase[:n], ~np.isnan(y))[:, 0]
    for season in cycles:
        rare = season.turn[n - 1] < _FIRM_TURNS or season.length not in series.periods
        parts[int(rare)] += seasons.shape(y - parts.sum(axis=0)[:n] - plain, season)
        plain *= 0
    return Explained(y, logs, *parts)


def explain(series: Series) -> list[Explained]:
    """Of the values, of their logs if all are positive, and of the values with each profile."""
    y = series.values
    logs = [_explain(np.log(y), series, True)] if np.nanmin(y) > 0 else []
    return [_explain(y, series, False), *logs, *(_explain(y, series, False, own) for own in series.profiles)]


def _views(firm: np.ndarray, rare: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """What may be taken out of the values before they are filtered, with its prior weight."""
    yield 0 * firm, _RAW_PRIOR if firm.any() or rare.any() else 1.0
    if firm.any():
        yield firm, 1.0
    if rare.any():
        yield firm + rare, 1.0


def smooth(series: Series, trials: Trials, explained: list[Explained]) -> tuple[Smoothed, np.ndarray]:
    """Also the part [n + horizon] that rare seasons have earned."""
    n, found, priors, with_rare = len(series.values), [], [], []
    for y, logs, firm, rare in explained:
        weight, reach = (
            trials.weight * trials.truth**logs,
            (np.nanmin(y) - _LOG_REACH, np.nanmax(y) + _LOG_REACH),
        )
        for part, prior in _views(firm, rare):
            (tried, ahead), errors, response = _filter(y - part[:n], series, trials, weight)
            tried, ahead = tried + part[trials.targets], ahead + part[n:]
            if logs:
                tried, ahead, fitted = (np.exp(each.clip(*reach)) for each in (tried, ahead, y - errors))
                errors = series.values - fitted
            found.append(Smoothed(Opinion(tried, ahead), errors, response))
            priors.append(prior * _LOG_PRIOR**logs)
            with_rare.append(False)
        with_rare[-1] = bool(rare.any())
    opinions, errors, responses = zip(*found, strict=True)
    # The recent trials may hold no December, so they alone say nothing of a season. Its shape has a memory.
    weights = trials.weigh(
        trials.losses(np.array([o.tried for o in opinions])), np.array(priors), forgets=False
    )
    smoothed = Smoothed(
        trials.blend(list(opinions), weights), weights[:, 0] @ errors, weights[:, 0] @ responses
    )
    return smoothed, weights[with_rare, 0].sum() * explained[0].rare
