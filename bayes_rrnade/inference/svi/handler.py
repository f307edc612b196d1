"""Running a Pyro model on one batch at chosen latent values, without touching any global state."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple
from warnings import catch_warnings, filterwarnings

import numpy as np
import pyro
import torch
from pyro.distributions import Delta, Distribution, MaskedDistribution, Unit
from pyro.poutine.condition_messenger import ConditionMessenger
from pyro.poutine.messenger import Messenger
from pyro.poutine.runtime import _PYRO_STACK
from pyro.poutine.util import site_is_subsample
from torch.distributions import Transform, biject_to
from torch.nn.modules.module import register_module_forward_pre_hook

from ...errors import InputError
from ...frames import to_numpy
from ...models.carrying import SUPPLIER
from ...threads import PYRO
from .gaps import fill_gaps, filler
from .points import point_site
from .scores import Site as Site
from .scores import plate_of
from .tensors import Lineage, Operands, double_precision

Choose = Callable[[Site], torch.Tensor]  # a continuous latent site -> its value in unconstrained space
BATCH = ""  # The source of the batch's values, where a latent's is its name,
STATE = " "  # and that of carried values that are uncertain.


class Trace(dict[str, Site]):
    """One run's sample sites and parameters, in order."""

    def __init__(self) -> None:
        super().__init__()
        self.computed: dict[str, Site] = {}  # The `pyro.deterministic` sites; of each name the last.
        self.carried: list[str] = []  # The names that the model asked `carried` for.


class Program(NamedTuple):
    """A model with one batch as its arguments."""

    model: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    initial: Mapping[str, np.ndarray] = {}  # Where the parameters began, unconstrained.
    carried: Mapping[str, np.ndarray] = {}  # What the last batch left.
    uncertain: Sequence[str] = ()  # Those of `carried` that have a posterior.
    reach: Mapping[str, np.ndarray] = {}  # The scales of the parameters' priors, where they are not 1.

    @classmethod
    def bind(cls, model: Callable[..., Any], args: tuple[Any, ...], kwargs: Mapping[str, Any]) -> "Program":
        return cls(model, tuple(map(_as_tensor, args)), {k: _as_tensor(v) for k, v in kwargs.items()})

    def arrays(self) -> dict[str, torch.Tensor]:
        """The arguments that can hold rows, by position (from 1) or keyword."""
        named = {str(i + 1): value for i, value in enumerate(self.args)} | self.kwargs
        return {name: value for name, value in named.items() if torch.is_tensor(value) and value.ndim}

    @property
    def rows(self) -> int:
        """The length of its first array, which stands for the batch's where no plate says more."""
        return next(map(len, self.arrays().values()), 1)

    def run(self, choose: Choose, **options: Any) -> Trace:
        """The model's sites, with continuous latent values from `choose`. The options are `running`'s."""
        with self.running(choose, **options) as trace:
            return trace

    @contextmanager
    def running(
        self,
        choose: Choose,
        *,
        discrete: Mapping[str, torch.Tensor] | None = None,
        state: Mapping[str, torch.Tensor] | None = None,
        idle: Collection[str] = (),
        pinned: Collection[str] = (),
        redraw: bool = False,
        widen: bool = True,
        operands: Operands | None = None,
    ) -> Iterator[Trace]:
        """Run the model, and keep its precision and its weights in force while the sites are scored.

        Args:
            discrete: Values of discrete latent sites. Any other is drawn, given its parents.
            state: Carried values to use instead of the program's.
            idle: Latent sites that nothing uses. They get some value, and are not recorded.
            redraw: Whether observed sites are drawn afresh,
            pinned: apart from these.
            widen: False saves time, if the model is known to hold no float32.
            operands: To watch the run with.
        """
        with PYRO, double_precision(), pyro.get_param_store().scope(), ExitStack() as stack:
            handler = _Substitute(self, choose, discrete or {}, idle, redraw, operands or Operands(), stack)
            handler.state, handler.pinned = state or {}, pinned
            handler.operands.mark((self.args, self.kwargs), BATCH)
            if widen:
                handler.intercept()
            stack.callback(SUPPLIER.reset, SUPPLIER.set(handler.supply))
            with handler:
                self.model(*self.args, **self.kwargs)
            for name in handler.trace.carried:
                if name not in handler.trace.computed:
                    raise InputError(
                        f"{name!r} is carried, but never recorded: add pyro.deterministic({name!r}, ...)"
                    )
            yield handler.trace


class _Substitute(Messenger):
    """Sets each latent site's value, records the sites, and hides them from handlers further out."""

    state: Mapping[str, torch.Tensor]
    pinned: Collection[str]

    def __init__(
        self,
        program: Program,
        choose: Choose,
        discrete: Mapping[str, torch.Tensor],
        idle: Collection[str],
        redraw: bool,
        operands: Operands,
        stack: ExitStack,
    ) -> None:
        super().__init__()
        self.program, self.choose, self.discrete, self.idle = program, choose, discrete, idle
        self.redraw, self.operands, self.trace = redraw, operands, Trace()
        self._stack, self._intercepting, self._beside_discrete = stack, False, False

    def intercept(self) -> None:
        """From here to the run's end, torch's functions get their operands through `self.operands`."""
        if not self._intercepting:
            self._intercepting = True
            self._stack.enter_context(self.operands)
            self._stack.enter_context(register_module_forward_pre_hook(self._shield))

    def _shield(self, module: torch.nn.Module, _: Any) -> None:
        """A module may write to its buffers, as batch normalisation does: it gets copies."""
        for buffer in module.buffers(recurse=False):
            if not self.operands.replaces(buffer):
                self.operands.replace(buffer, buffer.clone())

    def supply(self, name: str, initial: Any) -> Any:
        self.trace.carried.append(name)
        if name in self.state:
            value = self.state[name].clone()
        elif name in self.program.carried:
            value = self.operands.unnoted(lambda: torch.asarray(self.program.carried[name], copy=True))
        else:
            value = initial.clone() if torch.is_tensor(initial) else initial
        self.operands.mark(value, STATE if name in self.program.uncertain else BATCH)
        return value

    def _process_message(self, msg: Any) -> None:
        msg["stop"] = True
        if msg["type"] == "param":
            msg["value"], msg["done"] = self._parameter(msg), True
        elif msg["type"] == "sample" and _is_computed(msg):
            self.trace.computed[msg["name"]] = {**msg, "value": msg["value"].clone()}
        elif msg["type"] == "sample" and not site_is_subsample(msg):
            self._sample(msg)

    def _parameter(self, msg: Any) -> torch.Tensor:
        """A module goes on using its own weight whatever is returned, so that gets a stand-in."""
        name, given = msg["name"].replace("$$$", "."), msg["args"][-1]
        if self.operands.replaces(given):
            return given
        if name not in self.trace:
            self.trace[name] = point_site(
                name, msg, self.program.initial.get(name), self.program.reach.get(name, 1.0)
            )
            self._place(self.trace[name])
        elif not self.trace[name].get("point"):
            raise InputError(f"the model has two sites named {name!r}")
        if not isinstance(given, torch.nn.Parameter):
            return self.trace[name]["value"]
        self.intercept()
        self.operands.replace(given, self.trace[name]["value"])
        return given

    def _sample(self, msg: Any) -> None:
        name, fn = msg["name"], msg["fn"]
        if name in self.trace:
            raise InputError(f"the model has two sites named {name!r}")
        for plate in msg["cond_indep_stack"]:
            if plate.full_size not in (None, plate.size):
                raise InputError(f"plate {plate.name!r} subsamples: give it the size of the batch")
        msg["cond_indep_stack"] = tuple(_sized(plate, msg) for plate in msg["cond_indep_stack"])
        msg["beside_discrete"] = self._beside_discrete
        if name in self.idle:
            msg["value"] = fn.sample() if self.redraw else filler(msg)
            return
        msg["conditioned"] = msg["is_observed"] and _is_conditioned(name)
        if msg["is_observed"] and self.redraw and not isinstance(fn, Unit) and name not in self.pinned:
            shape = torch.broadcast_shapes(fn.shape(), getattr(msg["value"], "shape", ()))
            msg["placeholder"] = msg["value"]
            msg["value"] = fn.expand(shape[: len(shape) - fn.event_dim]).sample()
        elif msg["is_observed"]:
            fill_gaps(msg)
        elif (transform := _transform(name, fn)) is not None:
            msg["transform"] = transform
            self._place(msg)
        elif self.redraw:  # A failed draw must not pass for a prediction.
            msg["value"] = fn.sample()
        else:
            self._beside_discrete = True
            msg["value"] = self.discrete[name].expand(fn.shape()) if name in self.discrete else _draw(msg)
            self.operands.mark(msg["value"], name)
        self.trace[name] = msg

    def _place(self, site: Site) -> None:
        site["free"] = self.operands.unnoted(self.choose, site)
        self.operands.mark(site["free"], site["name"])
        site["value"] = site["transform"](site["free"])
        self.operands.mark(site["value"], site["name"])


def _is_computed(msg: Site) -> bool:
    """Whether it is a `pyro.deterministic` site, or one that `poutine.reparam` computes from others."""
    fn = msg["fn"]
    masked = isinstance(fn, MaskedDistribution) and fn._mask is False and isinstance(fn.base_dist, Delta)
    return bool(msg["infer"].get("_deterministic") or (masked and msg["is_observed"]))


def _is_conditioned(name: str) -> bool:
    return any(isinstance(each, ConditionMessenger) and name in each.data for each in _PYRO_STACK)


def _draw(site: Site) -> torch.Tensor:
    try:
        return site["fn"].sample()
    except RuntimeError:  # Its parents were drawn from vague priors, and overflowed.
        return filler(site)


def _sized(plate: Any, site: Site) -> Any:
    """A plate that was given no size takes it from the site."""
    if plate.size != -1:
        return plate
    shape = torch.broadcast_shapes(site["fn"].shape(), getattr(site["value"], "shape", ()))
    return plate._replace(size=shape[plate.dim - site["fn"].event_dim], full_size=None)


def _transform(name: str, fn: Any) -> Transform | None:
    """The bijection from unconstrained space onto a latent site's support; None if that is discrete."""
    if isinstance(fn, Delta) or not isinstance(fn, Distribution | torch.distributions.Distribution):
        raise InputError(f"site {name!r} has no density: record computed values with pyro.deterministic")
    try:
        return None if fn.support.is_discrete else biject_to(fn.support)  # type: ignore[union-attr]
    except NotImplementedError:
        raise InputError(f"site {name!r} has a support that no bijection maps to real numbers") from None


def pinned(trace: Trace, lineage: Lineage, plate: str | None) -> list[str]:
    """The sites that `poutine.condition` holds at values of its own. They are no data."""
    held = [
        name
        for name, site in trace.items()
        if site.get("conditioned")
        and not plate_of(site, plate)
        and BATCH not in lineage.sources(site.get("placeholder", site.get("given", site["value"])))
    ]
    return held if len(held) < sum(site["is_observed"] for site in trace.values()) else []


def _as_tensor(value: Any) -> Any:
    """Arrays, data frames and lists of numbers become tensors, and all floats float64."""
    if torch.is_tensor(value):
        return value.double() if value.is_floating_point() else value
    numbers = to_numpy(value)
    if not (isinstance(value, list) or hasattr(numbers, "__array__")):
        return value
    if isinstance(value, list) and any(map(torch.is_tensor, value)):
        return value
    try:
        array = np.array(numbers)
    except ValueError:  # ragged
        return value
    if array.dtype.kind not in "biuf":
        return value
    return torch.as_tensor(array, dtype=torch.float64 if array.dtype.kind == "f" else None)


@contextmanager
def isolated(rng: np.random.Generator) -> Iterator[None]:
    """Give the model a torch generator of its own, float64, and gradients whatever the caller's mode."""
    with PYRO, torch.random.fork_rng(devices=[]), torch.enable_grad(), double_precision(), catch_warnings():
        filterwarnings("ignore", "There is a performance drop")  # Of `torch.vmap`, where it has to loop.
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
