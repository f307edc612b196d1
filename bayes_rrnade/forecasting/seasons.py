"""The seasons that a forecast takes, and their shapes."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from ..series.cycles import find_period
from .series import Season, filled

_LEAST_TURNS = 1.6  # Of a cycle, before anything is said of its shape.
_MEMORY_TURNS = 12.0  # A turn's weight in the shape falls by e over so many turns.
_WILD = 2.5  # Distances from a phase's median are cut to this multiple of their ninth decile.
_OWN_POWER = 0.5  # A harmonic's power is judged this much by itself, and otherwise by its neighbours.
_DOUBT = 1.0  # It must pass this multiple of the noise.
_LEAST_REPEATS = 3  # Of a season that is made of several turns.
_DAY, _WEEK = 24, 7  # A cycle of so many places or more is often a day, so that its week is worth a try.


def _trend(values: np.ndarray, width: int) -> np.ndarray:
    """The centred mean over one turn. Within half a turn of either end it goes on as a line."""
    n, half = len(values), width // 2
    sums = np.append(0, np.cumsum(values - values[0]))
    means = values[0] + (sums[width:] - sums[:-width]) / width
    reach, first = min(width, len(means) - 1), (width - 1) / 2
    slopes = (means[reach] - means[0]) / reach, (means[-1] - means[-1 - reach]) / reach
    inner = means if width % 2 else (means[1:] + means[:-1]) / 2
    before, after = np.arange(half) - first, np.arange(n - half, n) - (n - 1 - first)
    return np.concatenate([means[0] + slopes[0] * before, inner, means[-1] + slopes[1] * after])


def _medians(table: np.ndarray) -> np.ndarray:
    """Of each column, leaving out NaN. A column of nothing else gets NaN."""
    ordered, counts = np.sort(table, axis=0), (~np.isnan(table)).sum(axis=0)
    columns = np.arange(table.shape[1])
    return (ordered[(counts - 1) // 2, columns] + ordered[counts // 2, columns]) / 2


def _gains(mean: np.ndarray, residuals: np.ndarray, counts: np.ndarray, share: float) -> np.ndarray:
    """Wiener's gain for each harmonic of `mean`, whose variance is `share` of a single turn's."""
    freedom = max((counts - 1).clip(0).sum() / len(mean), 1e-9)
    noise = (np.abs(np.fft.rfft(residuals)[:, 1:]) ** 2).sum(axis=0) / freedom * share
    power, width = np.abs(np.fft.rfft(mean)[1:]) ** 2, 5 + 2 * (len(mean) // 100)
    noise = uniform_filter1d(noise, width, mode="reflect").clip(0) + 1e-12 * power.max() + 1e-300
    ratio = power / noise
    ratio = _OWN_POWER * ratio + (1 - _OWN_POWER) * uniform_filter1d(ratio, width, mode="reflect")
    return np.append(0, 1 - _DOUBT / ratio.clip(_DOUBT))


def shape(values: np.ndarray, season: Season) -> np.ndarray:
    """The season's part in each place, past and ahead: discounted means by phase, shrunk by harmonic.

    A past place gets the shape of the other turns alone, so that no trial is helped by its own target.
    """
    n, turns = len(values), season.turn[len(values) - 1] + 1
    if np.count_nonzero(~np.isnan(values)) < _LEAST_TURNS * season.length:
        return np.zeros(len(season.phase))
    in_all = season.turn[-1] + (season.phase[-1] - season.phase[0] + 1) / season.length
    width = min(round(len(season.phase) / in_all), n - 1)  # The places in one turn.
    table, at = np.full((turns, season.length), np.nan), (season.turn[:n], season.phase[:n])
    table[at] = values - _trend(filled(values), width)
    known, centre = ~np.isnan(table), _medians(table)
    distances = np.sort(np.abs(table - centre)[known])
    reach = _WILD * distances[len(distances) * 9 // 10] or np.inf
    table = np.where(known, centre + (table - centre).clip(-reach, reach), 0)
    weights = known * np.exp(np.arange(1 - turns, 1) / max(_MEMORY_TURNS, turns / 200))[:, None]
    sums, total = (weights * table).sum(axis=0), weights.sum(axis=0) + 1e-300
    mean, seen = sums / total, known.any(axis=0)
    share = np.mean(((weights / total) ** 2).sum(axis=0)[seen])
    gains = _gains(mean, known * (table - mean), known.sum(axis=0), share)
    rest = total - weights
    others = np.where(rest > 1e-9 * total, (sums - weights * table) / rest.clip(1e-300), 0)
    shapes = np.fft.irfft(np.fft.rfft(np.vstack([others, mean])) * gains, season.length)
    return np.append(shapes[at], shapes[-1, season.phase[n:]])


def _in_places(period: float, n: int) -> int:
    """A season has a whole number of places: those of the fewest turns that keep in phase, or of one."""
    turns = np.arange(1, n / period / _LEAST_REPEATS + 1e-9)
    slips = np.abs(turns * period - np.round(turns * period)) / turns * min(n / period, _MEMORY_TURNS)
    return round(period * (turns[np.argmax(slips < period / 16)] if len(turns) else 1))


def periods(values: np.ndarray, named: list[int]) -> tuple[int, ...]:
    """At most two cycles: those `named` that the history is long enough for, then any that it shows."""
    found = sorted({period for period in named if 1 < period <= len(values) / _LEAST_TURNS})[:2]
    values, n = filled(values), len(values)
    if not found and (period := find_period(values)):
        found = [_in_places(period, n)]
    if found and (period := find_period(values, found[-1])):
        is_multiple = abs(period / found[0] - round(period / found[0])) < 1 / 8
        found = found if is_multiple and len(named) > 1 else [found[0], _in_places(period, n)]
    if len(found) == 1 and len(named) < 2 and _DAY <= found[0] <= n / (_LEAST_REPEATS * _WEEK):
        found.append(_WEEK * found[0])
    return tuple(sorted(set(found)))
