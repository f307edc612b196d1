"""From a table of past rows to each column's distribution at each step ahead."""

from typing import NamedTuple

import numpy as np

from ..series import totals
from . import FORECASTERS, LAST_VALUE, LEAST_VALUES, ensemble, seasons, spread
from .dates import dated_seasons
from .ensemble import LEVELS, SCORES, Marginals
from .profiles import Profile, usual_values
from .series import Series, filled

_MOST_PATTERNS = 3  # Of inputs that are missing ahead, each of which costs a forecast.
_MOST_OTHERS = 4  # Neighbouring columns whose latest values a column is regressed on.
_TOTAL_PLACES, _LEAST_MOVES = 100, 3  # A total's paths never turn back, if it has not in so many places.
_FENCE = 3.0  # No quantile is further from the values than so many times their range, or more for a far step.


class Table(NamedTuple):
    """Rows on a regular grid of n past places, and those ahead. NaN is missing."""

    values: np.ndarray  # [n, columns]
    inputs: np.ndarray  # [n + horizon, inputs]
    times: np.ndarray  # [n + horizon] In seconds.
    cycles: tuple[float, ...]  # Of the calendar, in places.
    period: int | None  # Named by the user.
    profiles: list[Profile]


class Column(NamedTuple):
    """What is known of a column beyond its values."""

    low: float
    high: float
    resets: bool  # It is a total that goes back to zero at regular times.


class Outlook(NamedTuple):
    """The distribution of a column, or of a total's increments, from its last known value on."""

    marginals: Marginals
    total: float | None  # The value that the increments add to.
    whole: bool


def _direction(values: np.ndarray) -> int:
    """1 or -1 for a running total, and otherwise 0."""
    known = values[~np.isnan(values)]
    moves = np.diff(known)
    sign = totals.direction(np.sum(moves > 0), np.sum(moves < 0), _LEAST_MOVES, False)
    against = (t for t in np.flatnonzero(sign * moves < 0) if t >= len(moves) - _TOTAL_PLACES)
    return sign * (len(moves) >= _TOTAL_PLACES and all(totals.is_reset(*known[t : t + 2]) for t in against))


def _patterns(known: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    """Pairs of the inputs to use and the steps to use them for, from which are `known` [steps, inputs]."""
    if (known == known[0]).all():
        return [(known[0], np.ones(len(known), bool))]
    kinds, kind, counts = np.unique(known, axis=0, return_inverse=True, return_counts=True)
    pairs = [(kinds[k], kind.ravel() == k) for k in np.argsort(-counts, kind="stable")[:_MOST_PATTERNS]]
    rest = ~np.any([steps for _, steps in pairs], axis=0)
    return pairs + ([(known[rest].all(axis=0), rest)] if rest.any() else [])


def _marginals(
    table: Table, j: int, values: np.ndarray, column: Column, profiles: list[np.ndarray]
) -> Marginals:
    n, size = table.values.shape[0], len(table.times)
    first, last = np.flatnonzero(~np.isnan(values))[[0, -1]]
    past = slice(first, last + 1)
    unit = 2.0 ** np.frexp(np.nanmax(np.abs(values)))[1]  # So that no square overflows.
    values = values[past] / unit
    dated = dated_seasons(values, table.times[first:], table.cycles)
    named = [int(cycle) for cycle in table.cycles[: -1 if dated else None] if cycle.is_integer()]
    undated = values
    for season in dated:
        undated = undated - seasons.shape(undated, season)[: len(values)]
    periods = seasons.periods(undated, [table.period, *named] if table.period else named)
    neighbours = sorted(range(table.values.shape[1]), key=lambda i: abs(i - j))[1 : 1 + _MOST_OTHERS]
    inputs, found = filled(table.inputs)[first:], None
    for usable, steps in _patterns(~np.isnan(table.inputs[n:])):
        others = np.hstack([filled(table.values[past, neighbours]), inputs[: len(values), ~usable]])
        series = Series(
            values,
            size - 1 - last,
            periods,
            dated,
            inputs[:, usable],
            others[:, :_MOST_OTHERS],
            [profile[first:] / unit for profile in profiles],
            round(table.cycles[-1]) if table.cycles else table.period or 0,
        )
        new = ensemble.marginals(series, column.low / unit, column.high / unit)
        found, steps = found or new, n - 1 - last + np.flatnonzero(steps)
        found.quantiles[steps], found.weights[steps] = new.quantiles[steps], new.weights[steps]
    assert found is not None
    low, high = np.nanmin(values), np.nanmax(values)
    reach = _FENCE * (high - low) * (1 + np.arange(1, size - last)[:, None] / len(values))
    errors = np.full(n, np.nan)
    errors[past] = found.errors
    few = spread.for_few(values * unit, size - 1 - last, LEVELS)
    return found._replace(
        quantiles=found.quantiles.clip(low - reach, high + reach) * unit + few, errors=errors
    )


def _last_value(table: Table, values: np.ndarray, column: Column) -> Marginals:
    """For too few values: a random walk, whose steps are as large as their whole range, and more."""
    last = np.flatnonzero(~np.isnan(values))[-1]
    steps = np.arange(1, len(table.times) - last)
    walk = np.outer((np.nanmax(values) - np.nanmin(values)) * np.sqrt(steps), SCORES)
    quantiles = values[last] + walk + spread.for_few(values, len(steps), LEVELS)
    weights = np.eye(len(FORECASTERS))[np.full(len(steps), LAST_VALUE)]
    return Marginals(quantiles.clip(column.low, column.high), weights, np.nan * values, np.ones(len(steps)))


def outlook(table: Table, j: int, column: Column) -> Outlook:
    """Of column j, which has a value."""
    values = table.values[:, j]
    known = values[~np.isnan(values)]
    whole = bool((known == np.round(known)).all())
    if len(known) < LEAST_VALUES:
        return Outlook(_last_value(table, values, column), None, False)
    if not column.resets and (sign := _direction(values)):
        moves, last = np.r_[np.nan, np.diff(values)], np.flatnonzero(~np.isnan(values))[-1]
        moves[sign * moves < 0] = np.nan
        if np.count_nonzero(~np.isnan(moves)) >= LEAST_VALUES:
            limits = (0.0, np.inf) if sign > 0 else (-np.inf, 0.0)
            found = _marginals(table, j, moves, Column(*limits, False), [])
            since = slice(last + 1 - len(table.times), None)
            return Outlook(found._replace(quantiles=found.quantiles[since]), known[-1], whole)
    return Outlook(_marginals(table, j, values, column, usual_values(table.profiles, j, values)), None, whole)
