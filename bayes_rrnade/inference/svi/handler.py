"""Running a Pyro model on one batch at chosen latent values, without touching any global state."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from pyro.distributions import Delta, Distribution
from pyro.distributions.util import scale_and_mask
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch.distributions import Transform, biject_to

from ...errors import InputError
from ...threads import PYRO

Site = dict[str, Any]  # Pyro's message; a latent's also holds its `transform` and its `free` value
Choose = Callable[[Site], torch.Tensor]  # a latent site -> its value in unconstrained space


class Program(NamedTuple):
    """A model with one batch as its arguments."""

    model: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    initial: Any = {}
    carried: Any = {}

    @classmethod
    def bind(cls, model: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> "Program":
        return cls(model, tuple(map(_as_tensor, args)), {k: _as_tensor(v) for k, v in kwargs.items()})

    def arrays(self) -> dict[str, torch.Tensor]:
        """The arguments that can hold rows, by position (from 1) or keyword."""
        named = {str(i + 1): value for i, value in enumerate(self.args)} | self.kwargs
        return {name: value for name, value in named.items() if torch.is_tensor(value) and value.ndim}

    def run(self, choose: Choose) -> dict[str, Site]:
        """The model's sample sites in order, with latent values from `choose`."""
        with _Substitute(choose) as handler:
            self.model(*self.args, **self.kwargs)
        return handler.sites


class _Substitute(Messenger):
    """Sets each latent site's value, records the sites, and hides them from handlers further out."""

    def __init__(self, choose: Choose) -> None:
        super().__init__()
        self.choose = choose
        self.sites: dict[str, Site] = {}

    def _process_message(self, msg: Any) -> None:
        msg["stop"] = True
        name = msg["name"]
        if msg["type"] == "param":
            raise InputError(
                f"{name!r} is a pyro.param, which has no posterior: give it a prior with pyro.sample"
            )
        if msg["type"] != "sample" or site_is_subsample(msg) or msg["infer"].get("_deterministic"):
            return
        if name in self.sites:
            raise InputError(f"the model has two sites named {name!r}")
        for plate in msg["cond_indep_stack"]:
            if plate.full_size not in (None, plate.size):
                raise InputError(f"plate {plate.name!r} subsamples: give it the size of the batch")
        msg["cond_indep_stack"] = tuple(_sized(plate, msg) for plate in msg["cond_indep_stack"])
        if not msg["is_observed"]:
            msg["transform"] = _transform(name, msg["fn"])
            msg["free"] = self.choose(msg)
            msg["value"] = msg["transform"](msg["free"])
        self.sites[name] = msg


def _sized(plate: Any, site: Site) -> Any:
    """A plate that was given no size takes it from the site."""
    if plate.size != -1:
        return plate
    shape = torch.broadcast_shapes(site["fn"].shape(), getattr(site["value"], "shape", ()))
    return plate._replace(size=shape[plate.dim - site["fn"].event_dim], full_size=None)


def _transform(name: str, fn: Any) -> Transform:
    """The bijection from unconstrained space onto a latent site's support."""
    if isinstance(fn, Delta) or not isinstance(fn, Distribution | torch.distributions.Distribution):
        raise InputError(f"site {name!r} has no density: record computed values with pyro.deterministic")
    try:
        if fn.support.is_discrete:  # type: ignore[union-attr]
            raise InputError(
                f"site {name!r} is discrete: sum it out, as MixtureSameFamily and DiscreteHMM do"
            )
        return biject_to(fn.support)  # type: ignore[union-attr]
    except NotImplementedError:
        raise InputError(f"site {name!r} has a support that no bijection maps to real numbers") from None


def log_density(site: Site) -> torch.Tensor:
    """A site's log density over its batch shape, in float64; a latent's is in unconstrained space."""
    fn, value = site["fn"], site["value"]
    if torch.is_tensor(value) and not value.is_floating_point():  # Bernoulli and others refuse integers
        value = value.to(torch.get_default_dtype())
    density = scale_and_mask(fn.log_prob(value), site["scale"], site["mask"]).double()
    if site["is_observed"]:
        return density
    jacobian = site["transform"].log_abs_det_jacobian(site["free"], site["value"])
    density = density + _sum_to(jacobian, density)
    if site["mask"] is None:
        return density
    # A masked latent has no density. A unit Gaussian in its place leaves the evidence as it is.
    filler = _sum_to(-(site["free"] ** 2 + np.log(2 * np.pi)) / 2, density)
    return torch.where(torch.as_tensor(site["mask"]), density, filler)


def _sum_to(values: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return values.reshape(*like.shape, -1).sum(-1)


def _as_tensor(value: Any) -> Any:
    """Arrays, data frames and lists of numbers become tensors, with floats in torch's default type."""
    if torch.is_tensor(value) or not (isinstance(value, list) or hasattr(value, "__array__")):
        return value
    if isinstance(value, list) and any(map(torch.is_tensor, value)):
        return value
    try:
        array = np.array(value)
    except ValueError:  # ragged
        return value
    if array.dtype.kind not in "biuf":
        return value
    return torch.as_tensor(array, dtype=torch.get_default_dtype() if array.dtype.kind == "f" else None)


@contextmanager
def isolated(rng: np.random.Generator) -> Iterator[None]:
    """Give the model a torch generator of its own, and gradients whatever the caller's mode."""
    with PYRO, torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.default_generator.manual_seed(int(rng.integers(2**62)))
        yield


@contextmanager
def validation(enabled: bool) -> Iterator[None]:
    """Switch the distributions' own checks, which are slow and cannot be vectorised."""
    base = torch.distributions.Distribution
    before = base._validate_args
    base.set_default_validate_args(enabled)
    try:
        yield
    finally:
        base.set_default_validate_args(before)
