"""Jumps that no season or input explains: spells that have ended, steps, and one that may be either.

The series is forecast without them. Where one may last or come again, the forecast has both outcomes.
"""

from typing import NamedTuple

import numpy as np

from .series import Series
from .smoothing import Explained

_ODD = 4.0  # An odd move is so many times the ninth decile of all moves.
_WANDER = 2.0  # A step passes so many times that of the moves over as many places as it has lasted.
_BACK = 0.3  # A spell ends when no more than this share of its jump is left.
_LONGEST = 0.25  # Of the history. A longer spell is two steps.
_HABIT = 3  # More jumps than this, of at least half its size, make a jump a habit that trials can judge.
_STEP_ROWS = 3.0  # Without precedent, a jump that has lasted k values stays with the odds k² to this.
_AGAIN = 0.4  # The chance that a spell in the first year comes again in the next.
_NEAR = 5  # Values whose median is the level on one side of a jump.
_LEAST_VALUES = 12


class Doubt(NamedTuple):
    """Another outcome, in which values are larger by `size`, or by e to that power if it is a `ratio`."""

    chance: np.ndarray  # [horizon]
    size: float
    ratio: bool


def _ninth_decile(moves: np.ndarray) -> float:
    return np.sort(np.abs(moves))[(len(moves) - 1) * 9 // 10]


def _jumps(rest: np.ndarray, firm: np.ndarray) -> list[tuple[int, int, float]]:
    """Each one's first value, its length and its size. `rest` is the values less all that is explained.

    A season of few turns passes one turn's jump on to the others, so `firm`, without those, must show it too.
    """
    moves, found, after, stepped = np.diff(rest), [], 0, 0
    odd = _ODD * _ninth_decile(moves) + 1e-9
    calm = np.cumsum((moves - moves[np.abs(moves) <= odd].mean()) * (np.abs(moves) <= odd))
    is_odd = (np.abs(moves) > odd) & (np.sign(moves) * np.diff(firm) > odd / 2)
    for t in (np.flatnonzero(is_odd) + 1).tolist():
        away = rest[t : t + int(_LONGEST * len(rest))] - np.median(rest[max(t - _NEAR, stepped) : t])
        if t > after and away[0] / moves[t - 1] > 0.5:
            back = away / away[0] < _BACK
            length = int(back.argmax()) if back.any() else len(rest) - t
            size, lag = np.median(away[: min(length, _NEAR)]), min(length, len(away))
            if back.any() or abs(size) > _WANDER * _ninth_decile(calm[lag:] - calm[:-lag]):
                found.append((t, length, size))
            after, stepped = (
                (t + length, stepped) if back.any() else (t + 2, t)
            )  # A step may take a few moves.
    return found


def without_jumps(series: Series, explained: list[Explained]) -> tuple[Series, list[Doubt]]:
    """Jumps of a positive series are ratios."""
    y, positive, firm, loose = explained[-1]
    places = np.flatnonzero(~np.isnan(y))
    rest = y[places] - firm[places]
    jumps = _jumps(rest - loose[places], rest) if len(places) >= _LEAST_VALUES else []
    if not jumps:
        return series, []
    starts, lengths, sizes = map(np.array, zip(*jumps, strict=True))
    ended, shift, doubts = starts + lengths < len(places), np.zeros(len(y)), []
    for i, (start, length, size) in enumerate(jumps):
        alike, first = np.abs(sizes) > abs(size) / 2, places[start]
        rare = alike.sum() <= _HABIT
        if not ended[i] and ended[i + 1 :].all() and (rare or length <= _HABIT):
            earlier = np.sort(np.where(ended, lengths, np.inf)[:i][(alike & (lengths >= length))[:i]])
            lasted = len(earlier) - earlier.searchsorted(length + np.arange(series.horizon), "right")
            stays = (2 * length**2 / (length**2 + _STEP_ROWS) + lasted) / (2 + len(earlier))
            likely = stays.mean() > 0.5
            shift[np.s_[:first] if likely else np.s_[first:]] += size if likely else np.nan
            doubts.append(Doubt(1 - stays, -size, positive) if likely else Doubt(stays, size, positive))
        elif rare and ended[i]:
            shift[first : places[start + length]] = np.nan
            if first < series.year < len(y):  # No year before it says that it is no season.
                year_ago = len(y) - series.year + np.arange(series.horizon) % series.year
                again = (first <= year_ago) & (year_ago < places[start + length])
                doubts.append(Doubt(_AGAIN * again, size, positive))
        elif rare:
            shift[:first] += size
    values = series.values * np.exp(shift) if positive else series.values + shift
    return series._replace(values=values), doubts


def with_both_outcomes(quantiles: np.ndarray, levels: np.ndarray, doubt: Doubt) -> np.ndarray:
    """The mixture's quantiles [horizon, levels]."""
    mixed = quantiles.copy()
    others = quantiles * np.exp(doubt.size) if doubt.ratio else quantiles + doubt.size
    for step in np.flatnonzero(doubt.chance > levels[0]):
        own, other, chance = quantiles[step], others[step], doubt.chance[step]
        points = np.sort(np.r_[own, other])
        below = (1 - chance) * np.interp(points, own, levels) + chance * np.interp(points, other, levels)
        mixed[step] = np.interp(levels, below, points)
    return mixed
