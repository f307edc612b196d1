"""Forecasts from a job's model, and the file of known inputs that they may use."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from ..errors import InputError
from ..estimators.forecast import Forecast
from ..io import names
from ..io.notes import listed
from ..io.options import Spelling
from ..io.roster import Column, Roster
from ..io.stream import Stream
from .results import as_given


def given_columns(plan: Roster) -> list[str]:
    """The columns that a forecast is conditioned on."""
    return plan.having("input", "category", *(["modelled"] if plan.choices.target else []))


def known_inputs(stream: Stream, path: str | None, horizon: int) -> pd.DataFrame | None:
    """The rows of `--future`, if given. Whatever stands in a forecast's way is said before any learning."""
    plan = stream.plan
    if plan.choices.label:
        raise InputError("forecasts are of numbers: give --target or --columns, not --label")
    known = read_future(path, plan, stream.sources[0].spelling, stream.notes.show) if path else None
    if known is not None:
        keyed = plan.choices.key in known.columns
        counts = known[plan.choices.key].value_counts() if keyed else pd.Series([len(known)])
        if counts.min() < horizon:
            whose = f" for {counts.idxmin()!r}" if keyed else ""
            raise InputError(f"--future: {path} has {counts.min():,} rows{whose}; --horizon is {horizon:,}")
    if unknown := [name for name in given_columns(plan) if known is None or name not in known]:
        advice = "Give their values in --future, or leave them out with --ignore"
        stream.notes.warn("future", f"the forecast must do without {listed(unknown)}. {advice}")
    return known


def read_future(
    path: str, plan: Roster, spelling: Spelling, warn: Callable[[str], None] | None
) -> pd.DataFrame:
    """Those of the time, the key and the given columns that a file has, read as the stream's were."""
    wanted = [*given_columns(plan), *plan.having("time", "key")]
    own = copy.deepcopy(plan)
    own.choices = replace(plan.choices, target=None, columns=tuple(wanted))
    spelling = replace(spelling, names=(), skip_lines=None)
    stream = Stream([path], None, spelling, plan=own, time_series=True, warn=warn)
    blocks = [block for block in stream.blocks() if len(block)]
    present = {names.find(name, wanted) for block in blocks for name in block.cells} - {None}
    if not present:
        usable = f"any of {listed(wanted)}" if wanted else "a use: the model has no --inputs and no --time"
        raise InputError(f"--future: {path} has no rows with {usable}")
    own.columns |= {name: Column("ignored", "") for name in own.columns if name not in present}
    if own.clock and not present.issuperset(own.clock.columns):
        own.clock = None
    return pd.concat(map(stream.convert, blocks), ignore_index=True)


def forecast_table(
    stream: Stream, model: Any, horizon: int, known: pd.DataFrame | None, shown: Any = None
) -> tuple[pd.DataFrame, Any, Forecast]:
    """The quantiles, one line a step and key; and one key with its forecast: `shown`, or else the first."""
    plan = stream.plan
    key, tables, kept = plan.choices.key, [], None
    for value, drawn in _forecasts(key, model, horizon, known):
        if plan.choices.target:
            drawn = replace(drawn, columns=[plan.choices.target])
        table = drawn.quantiles().reset_index()
        if plan.time in table.columns and plan.time:
            table[plan.time] = as_given(plan, table[plan.time])
        if key:
            table.insert(0, f"input_{key}" if key in table else key, value)
        tables.append(table)
        if kept is None or value == shown:
            kept = value, drawn
    if kept is None:
        raise InputError(f"--future has none of the model's values of {key!r}")
    if known is not None and key in known and (new := [v for v in known[key].unique() if v not in model]):
        stream.notes.warn("new keys", f"--future: no forecast for {listed(new)}, of which no row was learned")
    return pd.concat(tables, ignore_index=True), *kept


def _forecasts(
    key: str | None, model: Any, horizon: int, known: pd.DataFrame | None
) -> Iterator[tuple[Any, Forecast]]:
    if key is None:
        yield None, model.forecast(horizon, known)
        return
    own = dict(iter(known.groupby(key))) if known is not None and key in known else None
    for value in model.keys():  # noqa: SIM118
        if own is None or value in own:
            yield value, model.forecast(value, horizon, known if own is None else own[value])
