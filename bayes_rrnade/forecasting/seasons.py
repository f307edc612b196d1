"""The seasons that a forecast takes, and their shapes."""

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d
from scipy.special import softmax

from ..series.cycles import find_period
from .series import LEAST_TURNS, Season, discounted_sums, filled

_RHOS = np.array([0.2, 0.7, 0.95])  # Of the memories of a shape, for each turn,
_RHO_PRIOR = np.array([0.05, 0.3, 1])
_JUDGED = 0.9  # and of the record by which those are weighed.
_NEAR = 5  # Turns, whose median is a phase's.
_WILD = 2.5  # Distances from a phase's median are cut to this multiple of their ninth decile.
_DOUBT = 0.35  # A harmonic's power must pass the noise by this times the log of the phases, as in the BIC.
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
    ratio = (ratio + uniform_filter1d(ratio, width, mode="reflect")) / 2
    doubt = max(_DOUBT * np.log(len(mean)), 1)
    return np.append(0, 1 - doubt / ratio.clip(doubt))


def _means(table: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, float]:
    """Each phase's mean for each turn and the next, from the others; and its share of one turn's variance.

    Memories are weighed by how they foretold each turn. A short one hardly looks at later turns.
    """
    turns, phases = table.shape
    both, counted = np.zeros((turns + 1, 4, phases)), known * _JUDGED ** np.arange(turns)[::-1, None]
    both[1:, 0], both[1:, 1], both[2:, 2], both[2:, 3] = table, known, table[:0:-1], known[:0:-1]
    earlier = np.array([discounted_sums(both, rho) for rho in _RHOS])
    foretold = earlier[:, :-1, 0] / earlier[:, :-1, 1].clip(1e-300)
    losses = (np.abs(table - foretold) * (earlier[:, :-1, 1] > 0) * counted).sum(axis=(1, 2))
    weights = softmax(np.log(_RHO_PRIOR) - counted[2:].sum() ** 0.7 * np.log(losses + 1e-300))
    sums = earlier[:, :, :2] + _RHOS[:, None, None, None] ** 4 * earlier[:, ::-1, 2:]
    counts = np.minimum((1 + _RHOS) / (1 - _RHOS), known.sum() / known.any(axis=0).sum())
    return np.einsum("m,mtp->tp", weights, sums[:, :, 0] / sums[:, :, 1].clip(1e-300)), weights @ (1 / counts)


def shape(values: np.ndarray, season: Season) -> np.ndarray:
    """The season's part in each place, past and ahead: discounted means by phase, shrunk by harmonic.

    A past place gets the shape of the other turns alone, so that no trial is helped by its own target.
    """
    n, turns = len(values), season.turn[len(values) - 1] + 1
    if np.count_nonzero(~np.isnan(values)) < LEAST_TURNS * season.length:
        return np.zeros(len(season.phase))
    in_all = season.turn[-1] + (season.phase[-1] - season.phase[0] + 1) / season.length
    width = min(round(len(season.phase) / in_all), n - 1)  # The places in one turn.
    table, at = np.full((turns, season.length), np.nan), (season.turn[:n], season.phase[:n])
    before = filled(values)[np.maximum(np.arange(n) - width, 0)]  # A gap moves as the turn before did.
    table[at] = values - _trend(before + filled(values - before), width)
    known = ~np.isnan(table)
    centre = _medians(table) if turns <= _NEAR else median_filter(filled(table), (_NEAR, 1), mode="mirror")
    distances = np.sort(np.abs(table - centre)[known])
    reach = _WILD * distances[len(distances) * 9 // 10] or np.inf
    table = np.where(known, centre + (table - centre).clip(-reach, reach), 0)
    means, share = _means(table, known)
    counts = known.sum(axis=0)
    missed = known * (table - means[:-1]) * np.sqrt((1 - 1 / counts.clip(1)) / (1 + share))
    shapes = np.fft.irfft(np.fft.rfft(means) * _gains(means[-1], missed, counts, share), season.length)
    return np.append(shapes[at], shapes[-1, season.phase[n:]])


def _in_places(period: float, n: int) -> int:
    """A season has a whole number of places: those of the fewest turns that keep in phase, or of one."""
    turns = np.arange(1, n / period / _LEAST_REPEATS + 1e-9)
    slips = np.abs(turns * period - np.round(turns * period)) / turns * min(n / period, 1 / (1 - _RHOS[-1]))
    return round(period * (turns[np.argmax(slips < period / 16)] if len(turns) else 1))


def periods(values: np.ndarray, named: list[int]) -> tuple[int, ...]:
    """At most two cycles: those `named` that the history is long enough for, then any that it shows."""
    found = sorted({period for period in named if 1 < period <= len(values) / LEAST_TURNS})[:2]
    values, n = filled(values), len(values)
    if not found and (period := find_period(values)):
        found = [_in_places(period, n)]
    if found and (period := find_period(values, found[-1])):
        is_multiple = abs(period / found[0] - round(period / found[0])) < 1 / 8
        found = found if is_multiple and len(named) > 1 else [found[0], _in_places(period, n)]
    if len(found) == 1 and len(named) < 2 and _DAY <= found[0] <= n / (_LEAST_REPEATS * _WEEK):
        found.append(_WEEK * found[0])
    return tuple(sorted(set(found)))
