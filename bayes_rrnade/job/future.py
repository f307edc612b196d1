"""Forecasts from a job's model, and the file of known inputs that they may use."""

import copy
from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from ..errors import InputError
from ..estimators.forecast import Forecast
from ..io import names
from ..io.notes import listed
from ..io.options import Spelling
from ..io.plan import Column, Plan
from ..io.stream import Stream
from ..settings import TARGET


def given_columns(plan: Plan) -> list[str]:
    """The columns that a forecast is conditioned on."""
    return plan.having("input", "category", *(["modelled"] if plan.choices.target else []))


def read_future(path: str, plan: Plan, spelling: Spelling, warn: Callable[[str], None]) -> pd.DataFrame:
    """Those of the time, the key and the given columns that a file has, read as the stream's were."""
    wanted = [*given_columns(plan), *plan.having("time", "key")]
    own = copy.deepcopy(plan)
    own.choices = replace(plan.choices, target=None, columns=tuple(wanted))
    stream = Stream([path], None, replace(spelling, names=(), skip_lines=None), plan=own, warn=warn)
    blocks = [block for block in stream.blocks() if len(block)]
    present = {names.find(name, wanted) for block in blocks for name in block.cells} - {None}
    if not present:
        usable = f"any of {listed(wanted)}" if wanted else "a use: the model has no --inputs and no --time"
        raise InputError(f"--future: {path} has no rows with {usable}")
    own.columns |= {name: Column("ignored", "") for name in own.columns if name not in present}
    if own.clock and not present.issuperset(own.clock.columns):
        own.clock = None
    return pd.concat(map(stream.convert, blocks), ignore_index=True)


def named(plan: Plan, forecast: Forecast) -> Forecast:
    """The forecast, with the target called as in the file."""
    own = {TARGET: plan.choices.target} if plan.choices.target else {}
    return replace(forecast, columns=[own.get(name, name) for name in forecast.columns])
