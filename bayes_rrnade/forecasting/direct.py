"""A ridge regression for each step ahead, on the latest values, those a season back, and the inputs."""

from typing import NamedTuple

import numpy as np

from .effects import terms
from .series import Series, discounted_mean, filled, trailing_mean
from .trials import Opinion, Trials

_LEAST_ROWS = 150  # Beyond the longest lag.
_SQUASH = 2.0  # Values further than so many mean deviations from the median are squashed by asinh.
_RIDGE = 3.0  # In rows, as if so many had shown no effect of each feature.
_FOLDS = 5  # Each stretch of trials is forecast by a fit to the other rows.
_FADE = 1.5  # A row's weight falls by e to this power over the history.
_HUBER = 0.5  # The second fit weighs down residuals beyond so many mean residuals.
_MOST_LAGGED = 8  # Of the inputs' terms, those that also get lags.
_PROFILES = (0.6, 0.9)  # ρ a turn, of the means by phase.
_LONG_PROFILE = 0.75


class _Block(NamedTuple):
    """Features that are all read at one place: the origin or the target, so many whole turns back."""

    table: np.ndarray  # [places, features]
    of_target: bool
    period: int  # Go back in turns of this length until the target would be known. 0 for not at all.
    levelled: int  # The first so many features are in the series' units, and are taken less its level.


def _lagged(values: np.ndarray, lag: int) -> np.ndarray:
    return values[np.maximum(np.arange(len(values)) - lag, 0)]


def _blocks(z: np.ndarray, x: np.ndarray, others: np.ndarray, periods: tuple[int, ...]) -> list[_Block]:
    def block(own: list[np.ndarray], given: list[np.ndarray], of_target: bool, period: int = 0) -> _Block:
        table = np.column_stack([*own, *(part[: len(own[0])] if own else part for part in given)])
        return _Block(table.astype(np.float32), of_target, period, len(own))

    few, short = x[:, :_MOST_LAGGED], periods[0] if periods else 8
    widths = sorted({4, max(short // 2, 2), 2 * short, 7 * short, 28 * short})
    latest = [z, _lagged(z, 1), _lagged(z, 2), *(trailing_mean(z, width) for width in widths)]
    level, given_level = trailing_mean(z, short), trailing_mean(few, short)
    blocks = [block([], [x, _lagged(few, 1), given_level], True)]
    for period in periods:
        rhos = _PROFILES if period == short else (_LONG_PROFILE,)
        means = [discounted_mean(z, rho, period) for rho in rhos]
        given = [few, discounted_mean(few, rhos[-1], period)]
        around = [_lagged(z, 1), _lagged(means[0], 1), _lagged(z, period), trailing_mean(z, max(short // 4, 3))]
        blocks.append(block([z, *means, *around], given, True, period))
        blocks.append(block([z, _lagged(z, 1), *means, level, trailing_mean(means[-1], short)], [], False, period))
    return [*blocks, block(latest, [few, given_level, others], False)]


def _design(blocks: list[_Block], level: np.ndarray, origins: np.ndarray, steps: np.ndarray | int) -> np.ndarray:
    """[rows, features], where `origins` and `steps` broadcast to [rows]."""
    parts = []
    for table, of_target, period, levelled in blocks:
        back = -(-steps // period) * period if period else 0
        part = table[np.maximum(origins + steps * of_target - back, 0)]
        part[:, :levelled] -= level[origins, None]
        parts.append(part)
    return np.hstack(parts)


def _solve(grams: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """The coefficients [..., features] from Gram matrices whose last column is the target's."""
    return np.linalg.solve(grams[..., :-1, :-1] + np.diag(ridge), grams[..., :-1, -1:])[..., 0]


def _fit(table: np.ndarray, weight: np.ndarray, edges: np.ndarray, gap: int) -> np.ndarray:
    """[folds + 1, features]: without each stretch of rows between `edges`, and last with all rows."""
    rough = table[::3] * np.sqrt(weight[::3, None])
    gram = 3.0 * (rough.T @ rough).astype(float)
    ridge = np.full(len(gram) - 1, _RIDGE * gram[-1, -1] / weight.sum() + 1e-9) + 1e-5 * np.diag(gram)[:-1]
    size = np.abs(table @ np.r_[_solve(gram, ridge), -1].astype(np.float32))
    typical = float(size @ weight / weight.sum()) + 1e-12
    ridge = _RIDGE * typical**2 * 10 + 1e-6 * np.diag(gram)[:-1] + 1e-9
    table = table * np.sqrt(weight / np.maximum(size / (_HUBER * typical), 1))[:, None]
    grams = np.array([part.T @ part for part in np.split(table, edges)], float)
    total = grams.sum(axis=0)
    return _solve(np.concatenate([total - grams[1:], total[None]]), ridge)


def regress(series: Series, trials: Trials, dated: np.ndarray | None = None) -> Opinion | None:
    """None if the series is too short."""
    values, n = series.values, len(series.values)
    periods = tuple(period for period in series.periods if 3 * period <= n)
    start = max(periods, default=8)
    known = ~np.isnan(values)
    if known[start + trials.steps[-1] :].sum() < _LEAST_ROWS + 3 * series.inputs.shape[1]:
        return None
    centre = np.median(values[known])
    unit = _SQUASH * np.abs(values[known] - centre).mean() or 1.0
    z = np.arcsinh((filled(values) - centre) / unit)
    others = series.others - trailing_mean(series.others, start)
    others = np.arcsinh(others / (np.abs(others).mean(axis=0) + 1e-300)) / 2
    blocks = _blocks(z, terms(values, series) / 2, others, periods)
    level = trailing_mean(z, periods[0] if periods else 1).astype(np.float32)
    fade = (known * np.exp(np.linspace(-_FADE, 0, n))).astype(np.float32)
    tried, fits = np.empty(trials.targets.shape), []
    for s, step in enumerate(trials.steps.tolist()):
        origins = np.arange(start, n - step)
        target = (z[origins + step] - level[origins]).astype(np.float32)
        table = np.column_stack([_design(blocks, level, origins, step), target])
        rows = (trials.origins - start).clip(0, len(origins) - 1)
        edges = np.linspace(rows[0], len(origins), _FOLDS + 1)[:-1].astype(int)
        betas = _fit(table, fade[origins + step], edges, step)
        fold = np.searchsorted(edges, rows, "right") - 1
        tried[:, s] = (table[rows, :-1] * betas[fold]).sum(axis=1) + level[origins[rows]]
        fits.append(betas[-1])
    design = _design(blocks, level, np.full(series.horizon, n - 1), np.arange(1, series.horizon + 1))
    ahead = (design * (trials.spread @ np.array(fits))).sum(axis=1) + level[-1]
    low, high = z.min() - 1, z.max() + 1
    return Opinion(*(centre + unit * np.sinh(part.clip(low, high)) for part in (tried, ahead)))
