"""Forecasts from a job's model, and the file of known inputs that they may use."""

import datetime
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...errors import InputError
from ...estimators.forecast import Forecast
from ..io import keys, names
from ..io.block import Block, joined
from ..io.dates import TIME
from ..io.notes import listed
from ..io.ordering import order_of
from ..io.roster import Column, Roster
from ..io.stream import Stream
from ..io.time_watch import refuse_mixed
from ..io.wall_clock import file_times
from .results import as_given, key_columns


def given_columns(plan: Roster) -> list[str]:
    """The columns that a forecast is conditioned on."""
    return plan.having("input", "category", *(["modelled"] if plan.choices.target else []))


def known_inputs(
    stream: Stream, path: str | None, horizon: int, sheet: str | None = None
) -> pd.DataFrame | None:
    """The rows of `--future`, if given. Whatever stands in a forecast's way is said before any learning."""
    plan = stream.plan
    if plan.choices.label:
        raise InputError("forecasts are of numbers: give --target or --columns, not --label")
    known = None
    if path:  # It is read as the stream's files were.
        own = plan_of_future(plan)
        spelling = replace(stream.sources[0].spelling, names=(), skip_lines=None, long=())
        spelling = replace(spelling, sheet=sheet, sheet_option="--future-sheet")
        file = Stream([path], None, spelling, plan=own, warn=stream.notes.show)
        known = future_rows(own, [block for block in file.blocks() if len(block)], file.convert, path)
        keyed = plan.choices.key in known.columns
        counts = known[plan.choices.key].value_counts() if keyed else pd.Series([len(known)])
        if counts.min() < horizon:
            whose = f" for {counts.idxmin()!r}" if keyed else ""
            raise InputError(f"--future: {path} has {counts.min():,} rows{whose}; --horizon is {horizon:,}")
    if unknown := [name for name in given_columns(plan) if known is None or name not in known]:
        advice = "Give their values in --future, or leave them out with --ignore"
        stream.notes.warn("future", f"the forecast must do without {listed(unknown)}. {advice}")
    return known


def plan_of_future(plan: Roster) -> Roster:
    own = plan.copy()
    own.choices = replace(
        plan.choices, target=None, columns=(*given_columns(plan), *plan.having("time", "key"))
    )
    return own


def future_rows(
    own: Roster, blocks: Sequence[Block], convert: Callable[[Block], pd.DataFrame], path: str
) -> pd.DataFrame:
    """`convert` reads by `own`, which is a `plan_of_future`."""
    wanted, blocks = list(own.choices.columns), [keys.with_key(block, own.key_parts) for block in blocks]
    present = {names.find(name, wanted) for block in blocks for name in block.cells} - {None}
    if not present:
        usable = f"any of {listed(wanted)}" if wanted else "a use: the model has no --inputs and no --time"
        raise InputError(f"--future: {path} has no rows with {usable}")
    own.columns |= {name: Column("ignored", "") for name in own.columns if name not in present}
    if own.clock and not present.issuperset(own.clock.columns):
        own.clock = None
    refuse_mixed(own, whole := joined(blocks))
    frame = convert(whole)
    return frame.take(order_of(frame, own))


class Forecasts(NamedTuple):
    table: pd.DataFrame  # The quantiles, one line a step and key.
    weights: pd.DataFrame  # The forecasters' mean weights, one line a column.
    key: Any  # One key,
    drawn: Forecast  # and its forecast.


def forecast_table(
    stream: Stream, model: Any, horizon: int, known: pd.DataFrame | None, shown: Any = None
) -> Forecasts:
    """The key whose paths are kept is `shown`, or else the first."""
    plan = stream.plan
    key, tables, weights, kept = plan.choices.key, [], [], None
    for value, given, drawn in _forecasts(key, model, horizon, known):
        if plan.choices.target:
            drawn = replace(drawn, columns=[plan.choices.target])
        tables.append(quantile_table(plan, value, drawn, given))
        weights.append(drawn.weights.groupby("column", sort=False).mean())
        if kept is None or value == shown:
            kept = value, drawn
    if kept is None:
        raise InputError(f"--future has none of the model's values of {key!r}")
    if known is not None and key in known and (new := [v for v in known[key].unique() if v not in model]):
        stream.notes.warn("new keys", f"--future: no forecast for {listed(new)}, of which no row was learned")
    mean_weights = pd.concat(weights).groupby("column", sort=False).mean()
    return Forecasts(pd.concat(tables, ignore_index=True), mean_weights, *kept)


def quantile_table(
    plan: Roster, key: str | None, drawn: Forecast, given: pd.DataFrame | None
) -> pd.DataFrame:
    """One line a step, with the key and the time as the file has them."""
    table = drawn.quantiles().reset_index()
    if plan.time in table.columns and plan.time:
        _date(table, plan, plan.time, key or "", given)
    own = key_columns(plan, np.full(len(table), key, object)) if plan.choices.key else {}
    for name, values in reversed(own.items()):
        table.insert(0, f"input_{name}" if name in table else name, values)
    return table


def _date(table: pd.DataFrame, plan: Roster, time: str, key: str, given: pd.DataFrame | None) -> None:
    """Turn the model's times into the file's. Those with an offset are in UTC, and get a local column too."""
    ahead = table[time].to_numpy(TIME)
    times, offsets = plan.wall.in_utc(key, ahead)
    if offsets is None:
        table[time] = as_given(plan, table[time].array)
        return
    if given is not None and time in given and isinstance(given.index, pd.DatetimeIndex):
        stated = file_times(given[: len(table)], time)
        later = np.nan_to_num((stated - times) / np.timedelta64(1, "s"))
        times, offsets = np.where(np.isnat(stated), times, stated), offsets - later
    table[time] = times
    zones = (datetime.timezone(datetime.timedelta(seconds=offset)) for offset in offsets)
    local = (t.tz_localize("UTC").tz_convert(zone) for t, zone in zip(table[time], zones, strict=True))
    table[f"local_{time}"] = [stamp.isoformat() for stamp in local]


def _forecasts(
    key: str | None, model: Any, horizon: int, known: pd.DataFrame | None
) -> Iterator[tuple[Any, pd.DataFrame | None, Forecast]]:
    """Each key, its known rows, and its forecast."""
    if key is None:
        yield None, known, model.forecast(horizon, known)
        return
    own = dict(iter(known.groupby(key))) if known is not None and key in known else None
    for value in model.keys():  # noqa: SIM118
        if own is None or value in own:
            given = known if own is None else own[value]
            yield value, given, model.forecast(value, horizon, given)
