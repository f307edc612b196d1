"""From what a user writes for `forgetting=` to a policy."""

from collections.abc import Mapping
from dataclasses import fields
from numbers import Real
from typing import Any

from ...errors import InputError
from .base import Policy
from .learned import Learned
from .policies import HPP, PVB, Fixed

PolicySpec = str | float | Mapping[str, Any] | Policy

_NAMED = {"learned": Learned(), "none": Fixed(1.0), "pvb": PVB(), "hpp": HPP(), "mhpp": HPP(multiple=True)}
_KINDS: dict[str, type[Policy]] = {"fixed": Fixed, "pvb": PVB, "hpp": HPP, "learned": Learned}


def resolve(spec: PolicySpec) -> Policy:
    """The policy for a name, a ρ per row (a number or its text), a description or a policy.

    >>> resolve("0.99")
    Fixed(rho=0.99, per='row')
    >>> resolve(resolve("mhpp").describe()).multiple
    True
    """
    if isinstance(spec, Policy):
        return spec
    if isinstance(spec, Mapping):
        return _from_description(spec)
    if isinstance(spec, str) and spec.strip().lower() in _NAMED:
        return _NAMED[spec.strip().lower()]
    if isinstance(spec, str | Real) and not isinstance(spec, bool):
        try:
            return Fixed(float(spec))
        except ValueError:
            pass
    raise InputError(f"forgetting must be {', '.join(_NAMED)} or a number from 0 to 1, not {spec!r}")


def _from_description(description: Mapping[str, Any]) -> Policy:
    settings = dict(description)
    name = settings.pop("policy", None)
    if not isinstance(name, str) or name not in _KINDS:
        raise InputError(f"forgetting: policy must be one of {', '.join(_KINDS)}, not {name!r}")
    known = [field.name for field in fields(_KINDS[name])]
    for key in settings:
        if key not in known:
            raise InputError(f"forgetting: {name} has no setting {key!r}; it has {', '.join(known)}")
    return _KINDS[name](**settings)
