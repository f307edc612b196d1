"""Checks of the settings that the streaming models share."""

from math import isfinite
from numbers import Integral, Real
from typing import Any

from ..errors import InputError


def whole(value: Any, name: str, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)


def positive(value: Any, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not isfinite(value) or value <= 0:
        raise InputError(f"{name} must be a positive number, not {value!r}")
    return float(value)
