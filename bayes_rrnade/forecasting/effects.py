"""What the known inputs add to a series, whatever the step ahead."""

import numpy as np

from .series import Series, filled, phase_means

_ROWS_A_TERM = 60  # Inputs get bends only while there are so many rows for each term.
_KNOTS = (0.3, 0.7)  # The quantiles at which they bend.
_MEMORIES = (0.0, 0.5, 0.9)  # The autocorrelations that the noise may have.
_FADE = 2.0  # A row's weight falls by e to this power over the history.
_REACH = 6.0  # Standard deviations beyond the inputs seen, past which an effect grows no more.
_SWEEPS = 4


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
            cycle = phase_means(filled(y)[:, None], period)[np.arange(series.size) % period]
            columns.append((x - low)[:, flags] * (cycle - cycle.mean()))
    x = np.hstack(columns)
    x = x[:, np.ptp(x[:n], axis=0) > 0]
    x = (x - x[:n].mean(axis=0)) / x[:n].std(axis=0)
    return x.clip(x[:n].min(axis=0) - _REACH, x[:n].max(axis=0) + _REACH)


def _fit(table: np.ndarray, weight: np.ndarray) -> tuple[float, np.ndarray]:
    """Regress the last column on the others, each with a prior variance of its own (MacKay's updates)."""
    table = table - weight @ table / weight.sum()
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
    """[n + horizon], by generalised least squares on what the cycles leave of both sides."""
    n = len(y)
    if not series.inputs.shape[1] or not (x := terms(y, series)).shape[1]:
        return np.zeros(series.size)
    table, known = np.column_stack([x[:n], filled(y)]), ~np.isnan(y)
    for period in [p for p in series.periods if 4 * p <= n][-1:]:
        table -= phase_means(table * known[:, None], period) / phase_means(1.0 * known[:, None], period).clip(
            1e-9
        )
    weight = np.exp(np.linspace(-_FADE, 0, n))[1:] * known[1:]
    fits = [_fit(table[1:] - rho * table[:-1] * known[:-1, None], weight) for rho in _MEMORIES]
    return x @ min(fits, key=lambda fit: fit[0])[1]
