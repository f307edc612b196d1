"""From a plan and the user's settings to an estimator."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...errors import InputError
from ...estimators.classifier import Classifier
from ...estimators.density import DensityEstimator
from ...estimators.regressor import Regressor
from ...keyed import Keyed
from ...settings import TARGET, Name, gather
from ...table import Table, Values
from ..io import names
from ..io.notes import quoted
from ..io.options import Choices
from ..io.roster import NUMBER_ROLES, Roster

BY_COLUMN = "bounds", "direction", "min_deviation", "config"  # The settings that may name columns.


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
    roles = _roles(plan)
    incidents = of_incidents(plan, settings, [*plan.flags, *roles["watch"]])
    return settings | roles | {"time": plan.time} | own_bounds(plan, settings) | incidents


def _roles(plan: Roster) -> dict[str, tuple[str, ...]]:
    """A model takes what it must `watch` for numbers, even if it has had words there."""
    watch = tuple(name for name, column in plan.columns.items() if column.words)
    return {"inputs": tuple(plan.inputs), "categories": tuple(plan.having("category")), "watch": watch}


def own_bounds(plan: Roster, settings: dict[str, Any]) -> dict[str, Any]:
    """The `bounds` keyword, if given, under the names that the estimator knows."""
    known, bounds = plan.having(*NUMBER_ROLES, "empty"), {}
    for name, limits in settings.get("bounds", {}).items():
        if (column := names.find(name, known)) is None:
            raise names.unknown(name, known, "bounds", "the model")
        bounds[TARGET if column == plan.choices.target else column] = tuple(limits)
    return {"bounds": bounds} if bounds else {}


def of_incidents(plan: Roster, settings: dict[str, Any], watched: Sequence[str]) -> dict[str, Any]:
    """`watch`, with the inputs that are `watched` anyway, and any `direction` and `min_deviation`.

    They have the names that the estimator knows. An option wins over `--config` column by column.
    """
    in_file = gather({}, settings.get("config"), {})
    watch = list(dict.fromkeys([*watched, *(_column(plan, name, "config") for name in in_file.watch)]))
    found: dict[str, Any] = {"watch": tuple(watch)}
    for setting in ("direction", "min_deviation"):
        pairs = [*getattr(in_file, setting).items(), *settings.get(setting, {}).items()]
        if pairs:
            option = setting.replace("_", "-")
            found[setting] = {_with_incidents(plan, name, option, watch): value for name, value in pairs}
    return found


def _column(plan: Roster, name: Name, option: str) -> str:
    if (column := names.find(str(name), plan.columns)) is None:
        raise names.unknown(str(name), plan.columns, option, "the input")
    return column


def _with_incidents(plan: Roster, name: Name, option: str, watch: Sequence[str]) -> str:
    """The estimator's name for a column, which must be one that can have incidents."""
    if plan.choices.label:
        raise InputError(f"--{option} does not apply with --label: a classifier raises no incidents")
    target = plan.choices.target
    if target and name == TARGET and TARGET not in plan.columns:
        return TARGET
    column = _column(plan, name, option)
    if column == target:
        return TARGET
    role, reason = plan.columns[column].role, plan.columns[column].reason
    # A running job may --ignore a column, and keep the rest of its command.
    if column in watch or (not target and (role in ("modelled", "empty") or column in plan.scored)):
        return column
    why = f"only the target, {quoted(target)}, is" if target else f"its role is {role} ({reason})"
    raise InputError(f"--{option}: {quoted(column)} is not watched for incidents: {why}")


def build(plan: Roster, settings: dict[str, Any]) -> Any:
    """A new estimator of the kind that the plan calls for."""
    kind = Classifier if plan.choices.label else Regressor if plan.choices.target else DensityEstimator
    model = kind(**keywords(plan, settings))
    return Keyed(model, plan.choices.key) if plan.choices.key else model


def follow(plan: Roster, model: Any) -> Any:
    """The model, with the roles that the plan has revised since it was built. All that it learned stays."""
    had, roles = model.settings, _roles(plan)
    ignored = set(plan.having("ignored"))  # A running job may --ignore a column, which then is missing.
    kept = {setting: ignored.intersection(getattr(had, setting)) for setting in roles} | {"watch": had.watch}
    wanted = {setting: {*kept[setting], *columns} for setting, columns in roles.items()}
    if all(columns == set(getattr(had, setting)) for setting, columns in wanted.items()):
        return model
    revised: dict[str, Any] = {s: tuple(n for n in plan.columns if n in own) for s, own in wanted.items()}
    settings = replace(had, **revised)
    model._take_settings(settings)
    return model


def arguments(plan: Roster, frame: Table) -> tuple[Table, Values]:
    """The features, and any labels or targets."""
    outcome = plan.choices.outcome
    return (frame.without([outcome]), frame[outcome]) if outcome else (frame, None)
