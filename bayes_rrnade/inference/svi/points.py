"""A `pyro.param` as a global site: Cauchy around its initial value, in unconstrained space."""

from typing import Any

import numpy as np
import pyro
import torch
from pyro.distributions import Cauchy, TorchDistribution, constraints

from ...errors import InputError
from .supports import bijection


class PointPrior(TorchDistribution):
    """Its tails are heavy, so the data can take a parameter any distance from where it began."""

    arg_constraints: dict[str, Any] = {}

    def __init__(self, initial: np.ndarray, reach: np.ndarray | float, constraint: Any) -> None:
        self.free = Cauchy(
            *(torch.tensor(each, dtype=torch.float64) for each in (initial, reach)), validate_args=False
        )
        self.transform, self._constraint = bijection(constraint), constraint
        super().__init__(
            event_shape=torch.Size(self.transform.forward_shape(initial.shape)), validate_args=False
        )

    @property
    def support(self) -> Any:
        return self._constraint

    def sample(self, sample_shape: Any = ()) -> torch.Tensor:
        return self.transform(self.free.sample(sample_shape))


def point_site(name: str, msg: Any, initial: np.ndarray | None, reach: np.ndarray | float) -> dict[str, Any]:
    """The site for a `param` message, with no value yet. `initial` is that of an earlier run, if any."""
    given = msg["args"][1] if len(msg["args"]) > 1 else None
    # A PyroModule puts its constrained parameters in the store, which is this run's own, and then asks.
    stored = pyro.get_param_store().get_state()["constraints"]
    constraint = stored.get(msg["name"], msg["kwargs"].get("constraint", constraints.real))
    try:
        transform = bijection(constraint)
    except NotImplementedError:
        raise InputError(f"parameter {name!r} has a constraint that nothing maps to real numbers") from None
    if initial is None:
        initial = _initial(name, msg, given, constraint)
    elif torch.is_tensor(given) and (shape := tuple(transform.inverse_shape(given.shape))) != initial.shape:
        raise InputError(changed_shape(name, initial.shape, shape))
    fixed: dict[str, Any] = {
        "is_observed": False,
        "scale": 1.0,
        "mask": None,
        "cond_indep_stack": (),
        "infer": {},
    }
    fn = PointPrior(initial, reach, constraint)
    return {"name": name, "fn": fn, "transform": transform, "point": True, "initial": initial, **fixed}


def changed_shape(name: str, before: tuple[int, ...], now: tuple[int, ...]) -> str:
    return (
        f"global site {name!r} changed its unconstrained shape from {before} to {now}: "
        "a site with a value for each row belongs inside the data plate"
    )


def _initial(name: str, msg: Any, given: Any, constraint: Any) -> np.ndarray:
    if given is None:
        try:
            given = msg["fn"](*msg["args"], **msg["kwargs"])
        except KeyError:
            raise InputError(
                f"parameter {name!r} has no initial value: a stream does not read Pyro's param store"
            ) from None
    value = torch.as_tensor(given() if callable(given) else given).detach().double()
    if not (constraint.check(value).all() and (free := bijection(constraint).inv(value)).isfinite().all()):
        raise InputError(f"parameter {name!r} must start at a finite value strictly inside its constraint")
    return free.detach().numpy().copy()
