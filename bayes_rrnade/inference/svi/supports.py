"""A site's support as JSON values, so that a checkpoint needs no code to return constrained draws."""

from typing import Any

import torch
from pyro.distributions import constraints
from torch.distributions import Transform, biject_to, transform_to

_PUBLIC = {name: getattr(constraints, name) for name in constraints.__all__}
_CLASSES = {n: v for n, v in _PUBLIC.items() if isinstance(v, type) and issubclass(v, constraints.Constraint)}
_CONSTANTS = {n: v for n, v in _PUBLIC.items() if isinstance(v, constraints.Constraint)}


def bijection(support: Any) -> Transform:
    """From unconstrained space onto a support. For triangular and definite matrices, it ignores a half."""
    try:
        return biject_to(support)
    except NotImplementedError:
        return transform_to(support)


def encode(support: Any) -> Any:
    """None for a support of the user's own, or one that holds such."""
    try:
        return _encode(support)
    except LookupError:
        return None


def _encode(value: Any) -> Any:
    if torch.is_tensor(value):
        return {"tensor": value.tolist(), "double": value.dtype == torch.float64}
    if not isinstance(value, constraints.Constraint):
        return value
    for name, kind in _CLASSES.items():
        if type(value) is kind:
            return {"class": name, "fields": {key: _encode(field) for key, field in vars(value).items()}}
    for name, constant in _CONSTANTS.items():
        if type(value) is type(constant):
            return {"constant": name}
    raise LookupError(value)


def decode(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "tensor" in value:
        return torch.tensor(value["tensor"], dtype=torch.float64 if value["double"] else torch.float32)
    if "constant" in value:
        return _CONSTANTS[value["constant"]]
    return _CLASSES[value["class"]](**{key: decode(field) for key, field in value["fields"].items()})
