"""Every setting of an estimator, with its default and its check."""

import math
import os
import tomllib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

from .errors import InputError
from .inference.forgetting import Learned, Policy, resolve
from .models.layout import CELLS

Name = str | int  # Of a column.
Config = str | os.PathLike[str] | Mapping[str, Any]
TARGET = "target"  # What a regressor calls its modelled column.
EXPERTS = ("network", "memory", "linear", "labels")  # Of a classifier.
DIRECTIONS = {"up": 1, "down": -1, "both": 0}  # In which a column can have an incident.

_CHOICES = {
    "trainer": ("svi", "windowed"),
    "engine": ("compiled", "pyro"),
    "cell": CELLS,
    "head": ("columns", "joint", "full"),
}
_WHOLE_NUMBERS = {
    "seed": (0, 2**63 - 1),
    "hidden": (1, 1024),
    "encoder": (1, 1024),
    "components": (1, 256),
    "window": (1, 1024),
    "likelihood_length": (1, 1024),
    "max_categories": (1, 4096),
    "max_waiting": (1, 10_000_000),
    "memory": (0, 1_000_000),
    "cool_down": (0, 10**9),
    "period": (2, 1_000_000),
}


@dataclass(frozen=True)
class Settings:
    """See docs/api.md for what each one means."""

    forgetting: Policy = field(default_factory=Learned)
    trainer: str = "svi"
    engine: str = "compiled"
    cell: str | Callable[..., Any] = "gru"
    head: str | Callable[..., Any] = "columns"
    inputs: tuple[Name, ...] = ()
    categories: tuple[Name, ...] = ()
    time: Name | None = None
    period: int | None = None
    seed: int = 0
    bounds: Mapping[Name, tuple[float | None, float | None]] = field(default_factory=dict)
    alarm_budget: float = 1e-4
    cool_down: int = 50
    hidden: int = 8
    encoder: int = 8
    components: int = 5
    window: int = 2
    likelihood_length: int = 1
    learning_rate: float = 0.003
    published: bool = False
    max_categories: int = 32
    max_waiting: int = 10_000
    memory: int = 4096
    experts: tuple[str, ...] = EXPERTS
    watch: tuple[Name, ...] = ()
    direction: Mapping[Name, str] = field(default_factory=dict)
    min_deviation: Mapping[Name, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._set("forgetting", resolve(self.forgetting))
        self._set("bounds", _bounds(self.bounds))
        self._set("direction", _by_column("direction", self.direction, _direction))
        self._set("min_deviation", _by_column("min_deviation", self.min_deviation, _deviation))
        for name in ("inputs", "categories", "watch"):
            self._set(name, _names(name, getattr(self, name)))
        self._set("experts", _experts(self.experts))
        for name, choices in _CHOICES.items():
            value = getattr(self, name)
            if value not in choices and not (name in ("cell", "head") and callable(value)):
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
        for name, (low, high) in _WHOLE_NUMBERS.items():
            value = getattr(self, name)
            if name == "period" and value is None:
                continue
            if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
                raise InputError(f"{name} must be a whole number from {low} to {high}, not {value!r}")
            self._set(name, int(value))
        for name in ("alarm_budget", "learning_rate"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 < float(value) < 1:
                raise InputError(f"{name} must be a number between 0 and 1, not {value!r}")
            self._set(name, float(value))
        self._check_together()

    def _set(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)

    def _check_together(self) -> None:
        if not isinstance(self.published, bool):
            raise InputError(f"published must be true or false, not {self.published!r}")
        if not isinstance(self.time, str | int | None):
            raise InputError(f"time must name one column of dates and times, not {self.time!r}")
        if self.likelihood_length > self.window:
            raise InputError(
                f"likelihood_length ({self.likelihood_length}) cannot exceed window ({self.window})"
            )
        if self.engine == "compiled" and (callable(self.cell) or callable(self.head) or self.head == "full"):
            what = "the full-covariance head" if self.head == "full" else "a cell or head of your own"
            raise InputError(f'{what} runs on the Pyro engine only: pass engine="pyro"')
        if isinstance(self.forgetting, Learned) and self.forgetting != Learned():
            raise InputError("the estimators learn γ on a grid of their own: pass forgetting='learned'")
        if self.experts == ("memory",) and not self.memory:
            raise InputError("memory=0 switches the only expert off")
        if self.published and self.head == "columns":
            self._set("head", "joint")

    def describe(self) -> dict[str, Any]:
        """As JSON values. A cell or head of the user's own is given as None."""
        values = {f.name: getattr(self, f.name) for f in fields(self)}
        values |= {"forgetting": self.forgetting.describe()}
        values |= {name: list(values[name].items()) for name in ("bounds", "direction", "min_deviation")}
        return {name: None if callable(value) else value for name, value in values.items()}


def storable(settings: Settings) -> dict[str, Any]:
    """What a checkpoint keeps. The defaults of `Learned` play no part in an estimator, and may change."""
    values = settings.describe()
    return values | (
        {"forgetting": {"policy": "learned"}} if isinstance(settings.forgetting, Learned) else {}
    )


def _names(setting: str, value: Any) -> tuple[Name, ...]:
    names = tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
    if not all(isinstance(name, str | int) for name in names):
        raise InputError(f"{setting} must be a list of column names, not {value!r}")
    return names


def _experts(value: Any) -> tuple[str, ...]:
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    if not names or any(name not in EXPERTS for name in names):
        raise InputError(f"experts must be one or more of {', '.join(EXPERTS)}, not {value!r}")
    return tuple(name for name in EXPERTS if name in names)


def _by_column(setting: str, given: Any, read: Callable[[Any, Any], Any]) -> dict[Name, Any]:
    """A lone value is that of a regressor's target."""
    try:
        pairs = {TARGET: given} if isinstance(given, str | Real) else dict(given)
    except (TypeError, ValueError):
        raise InputError(f"{setting} must map columns to values, not {given!r}") from None
    return {name: read(name, pairs[name]) for name in _names(setting, pairs)}


def _direction(name: Name, value: Any) -> str:
    if not isinstance(value, str) or value.lower() not in DIRECTIONS:
        raise InputError(f"direction of {name!r} must be up, down or both, not {value!r}")
    return value.lower()


def _deviation(name: Name, value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"min_deviation of {name!r} must be a number of 0 or more, not {value!r}")
    return float(value)


def _bounds(given: Any) -> dict[Name, tuple[float | None, float | None]]:
    try:
        if isinstance(given, tuple | list) and given and all(isinstance(end, Real | None) for end in given):
            given = {TARGET: given}
        bounds = {
            name: (
                None if low is None or low == -math.inf else float(low),
                None if high is None or high == math.inf else float(high),
            )
            for name, (low, high) in dict(given).items()
        }
    except (TypeError, ValueError):
        raise InputError(
            f"bounds must map columns to (low, high), with None for no bound, not {given!r}"
        ) from None
    for name, (low, high) in bounds.items():
        if not (-math.inf if low is None else low) < (math.inf if high is None else high):
            raise InputError(f"bounds of {name!r}: the lower one, {low}, must be under the upper one, {high}")
    return bounds


def _read(path: str | os.PathLike[str]) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            return tomllib.loads(file.read().decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read settings from {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None


def gather(defaults: Mapping[str, Any], config: Config | None, given: Mapping[str, Any]) -> Settings:
    """An estimator's own defaults, overridden by `config`, overridden by the keywords that are not None."""
    from_file = config is not None and not isinstance(config, Mapping)
    values = dict(config or {}) if isinstance(config, Mapping | None) else _read(config)
    known = [f.name for f in fields(Settings)]
    for name in (*values, *given):
        if name not in known:
            where = f"{config}: " if from_file and name in values else ""
            hint = "".join(f"; did you mean {match!r}?" for match in get_close_matches(str(name), known, 1))
            raise InputError(f"{where}there is no setting {name!r}{hint}")
    return Settings(**{**defaults, **values, **{k: v for k, v in given.items() if v is not None}})
