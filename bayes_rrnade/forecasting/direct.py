"""A ridge regression for each step ahead, on the latest values, those a season back, and the inputs."""

from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np

from .effects import effect, terms
from .series import Series, discounted_mean, filled, trailing_mean
from .trials import Opinion, Trials

_LEAST_ROWS = 150  # Beyond the longest lag.
_RECENT, _UNIT = 300, 0.7  # asinh is centred on so many places' median, with so many mean deviations as unit.
_ROUGH_ROWS = 800  # A sample of so many rows serves the first fit, which only finds the outliers.
_KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)  # The quantiles of the inputs' joint effect at which it may bend.
_RIDGE = 120.0  # In rows, as if so many had shown no effect of each feature.
_FOLDS = 5  # Each of so many stretches of trials is forecast by a fit to the rows before it.
_FADE = 1.5  # A row's weight falls by e to this power over the history.
_ALIKE = 1.0  # And by e to twice this, from the present phase of the short cycle to the opposite one.
_HUBER = 0.5  # The second fit weighs down residuals beyond so many mean residuals.
_MOST_LAGGED = 8  # Of the inputs' terms, those that also get lags.
# ρ a turn, of the means by phase in the short cycle, and the long.
_PROFILES, _LONG_PROFILE = (0.6, 0.9), 0.75


class _Block(NamedTuple):
    """Features that are all read at one place: the origin or the target, so many whole turns back."""

    table: np.ndarray  # [features, places]
    of_target: bool
    period: int  # Go back in turns of this length until the target would be known. 0 for not at all.
    levelled: int  # The first so many features are in the series' units, and are taken less its level.


def _lagged(values: np.ndarray, lag: int) -> np.ndarray:
    return values[np.maximum(np.arange(len(values)) - lag, 0)]


def _blocks(z: np.ndarray, x: np.ndarray, others: np.ndarray, periods: tuple[int, ...]) -> list[_Block]:
    def block(own: list[np.ndarray], given: list[np.ndarray], of_target: bool, period: int = 0) -> _Block:
        table = np.column_stack([*own, *(part[: len(own[0])] if own else part for part in given)])
        return _Block(np.ascontiguousarray(table.T, np.float32), of_target, period, len(own))

    few, short = x[:, :_MOST_LAGGED], periods[0] if periods else 8
    widths = sorted({4, max(short // 2, 2), 2 * short, 7 * short, 28 * short})
    latest = [z, _lagged(z, 1), _lagged(z, 2), *(trailing_mean(z, width) for width in widths)]
    level, given_level = trailing_mean(z, short), trailing_mean(few, short)
    blocks = [block([], [x, _lagged(few, 1), given_level], True)]
    for period in periods:
        rhos = _PROFILES if period == short else (_LONG_PROFILE,)
        means = [discounted_mean(z, rho, period) for rho in rhos]
        given = [few, discounted_mean(few, rhos[-1], period)]
        around = [
            _lagged(z, 1),
            _lagged(means[0], 1),
            _lagged(z, period),
            trailing_mean(z, max(short // 4, 3)),
        ]
        blocks.append(block([z, *means, *around], given, True, period))
        blocks.append(
            block([z, _lagged(z, 1), *means, level, trailing_mean(means[-1], short)], [], False, period)
        )
    return [*blocks, block(latest, [few, given_level, others], False)]


def _design(blocks: list[_Block], level: np.ndarray, origins: np.ndarray | range, steps: Any) -> np.ndarray:
    """[features + 1, rows], with room for the target. A range of origins with one step is the quick way."""
    table, at = np.empty((sum(len(block.table) for block in blocks) + 1, len(origins)), np.float32), 0
    level = level[origins.start : origins.stop] if isinstance(origins, range) else level[origins]
    for features, of_target, period, levelled in blocks:
        shift = steps * of_target - (-(-steps // period) * period if period else 0)
        if isinstance(origins, range):
            features = features[:, origins.start + shift : origins.stop + shift]
        else:
            features = features.take(origins + shift, axis=1, mode="clip")
        np.subtract(features[:levelled], level, out=table[at : at + levelled])
        table[at + levelled : at + len(features)] = features[levelled:]
        at += len(features)
    return table


def _solve(grams: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """The coefficients [..., features] from Gram matrices whose last column is the target's."""
    return np.linalg.solve(grams[..., :-1, :-1] + np.diag(ridge), grams[..., :-1, -1:])[..., 0]


def _fit(table: np.ndarray, weight: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """[folds + 1, features]: from the rows before each of `edges`, and last from all rows."""
    stride = 1 + len(weight) // _ROUGH_ROWS
    rough = table[:, ::stride] * np.sqrt(weight[::stride])
    gram = (rough @ rough.T).astype(float)
    ridge = 1e-3 * np.diag(gram)[:-1] + 1e-9
    size = np.abs(np.append(_solve(gram, ridge), -1).astype(np.float32) @ table)
    typical = float(size @ weight / weight.sum()) + 1e-12
    table *= np.sqrt(weight / np.maximum(size / (_HUBER * typical), 1))
    parts = (table[:, start:stop] for start, stop in pairwise([0, *edges.tolist(), len(weight)]))
    grams = np.array(list(accumulate((part @ part.T).astype(float) for part in parts)))
    return _solve(grams, _RIDGE * typical**2 + 1e-6 * np.diag(grams[-1])[:-1] + 1e-9)


def _inputs(z: np.ndarray, series: Series) -> np.ndarray:
    """Their joint effect, which may bend as a supply curve does, and then their own terms."""
    x, joint = terms(z, series), effect(z, series)
    if not (size := joint[: len(z)].std()):
        return x
    knots = np.quantile(joint[: len(z)], _KNOTS)
    return np.column_stack([joint / size, (joint[:, None] - knots).clip(0) / size, x])


def _squashed(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """asinh of the values, which makes spikes count for less; and its centre and unit."""
    centre = np.median(values[-_RECENT:], axis=0)
    spread = np.abs(values[-_RECENT:] - centre).mean(axis=0)
    unit = _UNIT * np.where(spread > 0, spread, 1)
    return np.arcsinh((values - centre) / unit), centre, unit


def _others(values: np.ndarray, width: int) -> np.ndarray:
    """Other columns' latest values and steps, and their distance from their own level."""
    z = _squashed(values)[0]
    return np.hstack([z, z - _lagged(z, 1), z - trailing_mean(z, width)])


def regress(series: Series, trials: Trials) -> Opinion | None:
    """None if the series is too short."""
    values, n = series.values, len(series.values)
    periods = tuple(period for period in series.periods if 3 * period <= n)
    start = max(periods, default=8)
    last = trials.steps[-1]
    known = ~np.isnan(values)
    if known[start + 2 * last :].sum() < _LEAST_ROWS + 3 * series.inputs.shape[1]:
        return None
    z, centre, unit = _squashed(filled(values))
    x = _inputs(z, series) / 2
    blocks = _blocks(z, x, _others(series.others, start), periods)
    level = trailing_mean(z, periods[0] if periods else 1).astype(np.float32)
    fade = (known * np.exp(np.linspace(-_FADE, 0, n))).astype(np.float32)
    alike = np.exp(_ALIKE * np.cos(2 * np.pi * (n - 1 - np.arange(n)) / (periods[0] if periods else 1)))
    alike = (alike / alike.mean()).astype(np.float32)
    tried, fits = np.empty(trials.targets.shape), []
    for s, step in enumerate(trials.steps.tolist()):
        origins = range(start + step, n - step)
        table, targets = _design(blocks, level, origins, step), slice(origins.start + step, n)
        table[-1] = z[targets] - level[origins.start : origins.stop]
        rows = (trials.origins - origins.start).clip(0, len(origins) - 1)
        edges = rows[0] + np.arange(_FOLDS) * (len(origins) - rows[0]) // _FOLDS
        betas = _fit(table, fade[targets] * alike[origins.start : origins.stop], edges)
        design = _design(blocks, level, np.minimum(trials.origins, origins.stop - 1), step)[:-1]
        tried[:, s] = (betas @ design)[edges.searchsorted(rows, "right") - 1, np.arange(len(rows))]
        fits.append(betas[-1])
    tried += level[trials.origins, None]
    # A step between those fitted is the next of them, from an earlier origin.
    steps = np.arange(1, last + 1)
    which = np.searchsorted(trials.steps, steps)
    earlier = n - 1 + steps - trials.steps[which]
    design = _design(blocks, level, earlier, trials.steps[which])[:-1]
    ahead = (design.T * np.array(fits)[which]).sum(axis=1) + level[earlier]
    low, high = z.min() - 1, z.max() + 1
    return Opinion(*(centre + unit * np.sinh(part.clip(low, high)) for part in (tried, ahead)))
