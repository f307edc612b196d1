"""From a plan and the user's settings to an estimator."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ..estimators.classifier import Classifier
from ..estimators.density import DensityEstimator
from ..estimators.regressor import Regressor
from ..io import names
from ..io.options import Choices
from ..io.roster import NUMBER_ROLES, Roster
from ..keyed import Keyed
from ..settings import TARGET, gather


def configured(choices: Choices, settings: dict[str, Any]) -> Choices:
    """Check the settings, and add to the choices the columns that a `--config` file names."""
    given = dict(settings)
    found = gather({}, given.pop("config", None), given)
    return replace(
        choices,
        time=choices.time or (() if found.time is None else (str(found.time),)),
        inputs=choices.inputs or tuple(map(str, found.inputs)),
        categories=choices.categories or tuple(map(str, found.categories)),
    )


def keywords(plan: Roster, settings: dict[str, Any]) -> dict[str, Any]:
    """The estimator's keywords: the settings, with the plan's time, inputs and categories."""
    roles = {"inputs": tuple(plan.inputs), "categories": tuple(plan.having("category")), "time": plan.time}
    return settings | roles | own_bounds(plan, settings)


def own_bounds(plan: Roster, settings: dict[str, Any]) -> dict[str, Any]:
    """The `bounds` keyword, if given, under the names that the estimator knows."""
    known, bounds = plan.having(*NUMBER_ROLES, "empty"), {}
    for name, limits in settings.get("bounds", {}).items():
        if (column := names.find(name, known)) is None:
            raise names.unknown(name, known, "bounds", "the model")
        bounds[TARGET if column == plan.choices.target else column] = tuple(limits)
    return {"bounds": bounds} if bounds else {}


def build(plan: Roster, settings: dict[str, Any]) -> Any:
    """A new estimator of the kind that the plan calls for."""
    kind = Classifier if plan.choices.label else Regressor if plan.choices.target else DensityEstimator
    model = kind(**keywords(plan, settings))
    return Keyed(model, plan.choices.key) if plan.choices.key else model


def arguments(plan: Roster, frame: pd.DataFrame) -> tuple[Any, ...]:
    """What the estimator's `run` takes: `(frame,)`, or `(features, outcomes)`."""
    outcome = plan.choices.outcome
    return (frame.drop(columns=outcome), frame[outcome]) if outcome else (frame,)
