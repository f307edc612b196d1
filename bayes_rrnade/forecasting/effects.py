"""What the known inputs add to a series, whatever the step ahead."""

from itertools import pairwise

import numpy as np

from .series import LEAST_TURNS, Series, filled, phase_means

_ROWS_A_TERM = 60  # Inputs get bends only while there are so many rows for each term.
_KNOTS = (0.2, 0.5, 0.8)  # The quantiles at which they bend.
_MEMORIES = (0.0, 0.5, 0.9)  # The autocorrelations that the noise may have.
_FADE = 3.0  # A row's weight falls by e to this power over the history.
_REACH = 6.0  # Standard deviations beyond the inputs seen, past which an effect grows no more.
_SWEEPS, _FOLDS = 4, 3
_EARNED = 2 / 3  # An effect counts in full if this share of it came true: the fits tried had fewer rows.


def terms(y: np.ndarray, series: Series) -> np.ndarray:
    """The inputs standardised, [n + horizon, terms]. Numbers may bend, and flags may resize a cycle."""
    n, x = len(y), series.inputs
    x = x[:, np.ptp(x[:n], axis=0) > 0]
    columns = [x]
    if x.shape[1] and (1 + len(_KNOTS)) * x.shape[1] * _ROWS_A_TERM <= n:
        low, high = x[:n].min(axis=0), x[:n].max(axis=0)
        flags = ((x[:n] == low) | (x[:n] == high)).all(axis=0)
        columns += [(x[:, ~flags] - knot).clip(0) for knot in np.quantile(x[:n, ~flags], _KNOTS, axis=0)]
        for period in series.periods[:1]:
            cycle = phase_means(y[:, None], np.arange(n) % period, ~np.isnan(y))[
                np.arange(series.size) % period
            ]
            columns.append((x - low)[:, flags] * (cycle - cycle.mean()))
    x = np.hstack(columns)
    x = x[:, np.ptp(x[:n], axis=0) > 0]
    x = (x - x[:n].mean(axis=0)) / x[:n].std(axis=0)
    return x.clip(x[:n].min(axis=0) - _REACH, x[:n].max(axis=0) + _REACH)


def _fit(table: np.ndarray, weight: np.ndarray) -> tuple[float, np.ndarray]:
    """Regress the last column on the others, each with a prior variance of its own (MacKay's updates)."""
    gram, rows = table.T @ (table * weight[:, None]), weight.sum()
    xx, xy, yy = gram[:-1, :-1], gram[:-1, -1], gram[-1, -1] + 1e-300
    ridge = np.ones(len(xy))
    for _ in range(_SWEEPS):
        covariance = np.linalg.inv(xx + np.diag(ridge))
        beta, used = covariance @ xy, (1 - ridge * np.diag(covariance)).clip(1e-9)
        noise = max(yy - 2 * beta @ xy + beta @ xx @ beta, 1e-12 * yy) / max(rows - used.sum(), 1)
        ridge = (used * noise / (beta**2 + 1e-12 * noise)).clip(1e-6, 1e9)
    return noise, beta


def effect(y: np.ndarray, series: Series) -> np.ndarray:
    """[n + horizon], by generalised least squares on what the seasons leave of both sides.

    It counts as far as fits to earlier rows alone have foretold later ones.
    """
    n = len(y)
    if not series.inputs.shape[1] or not (x := terms(y, series)).shape[1]:
        return np.zeros(series.size)
    table, known = np.column_stack([x[:n], filled(y)]), ~np.isnan(y)
    for season in series.seasons:
        if n >= LEAST_TURNS * season.length:
            table -= phase_means(table, season.phase[:n], known)
    weight = np.exp(np.linspace(-_FADE, 0, n))[1:] * known[1:]
    tables = [table[1:] - rho * table[:-1] * known[:-1, None] for rho in _MEMORIES]
    tables = [each - weight @ each / (weight.sum() + 1e-300) for each in tables]
    (_, beta), table = min(((_fit(each, weight), each) for each in tables), key=lambda fit: fit[0][0])
    edges = (np.linspace(0, n - 1, _FOLDS + 2)[1:]).astype(int)
    foretold = np.concatenate([table[a:b, :-1] @ _fit(table[:a], weight[:a])[1] for a, b in pairwise(edges)])
    truth, counted = table[edges[0] :, -1], weight[edges[0] :] * foretold
    earned = counted @ truth / (counted @ foretold + 1e-300)
    return x @ beta * np.clip(earned / _EARNED, 0, 1)
