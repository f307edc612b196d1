"""A stream's posterior and its power prior, as handlers for `pyro.infer`.

Pyro's sites are drawn and scored one at a time, and these Gaussians are joint. So each global site takes
its share of one joint draw, and one `pyro.factor` after the model's last site holds the joint density.
"""

from collections.abc import Callable
from math import log, pi, prod
from typing import Any

import numpy as np
import pyro
import torch
from pyro.distributions import TorchDistribution
from pyro.poutine.messenger import Messenger
from pyro.poutine.util import site_is_subsample
from torch.distributions import biject_to

from ...errors import InputError
from ...models.carrying import SUPPLIER
from ..gaussians import Dense, LowRank, Matrix, Normal
from .points import changed_shape
from .progress import Progress
from .starting import overlaid


class _Share(TorchDistribution):
    """A global site's prior, but for its draws. In a guide it scores only what the joint factor leaves."""

    arg_constraints: dict[str, Any] = {}

    def __init__(self, prior: Any, draw: Callable[[int], np.ndarray], shape: tuple[int, ...], guide: bool):
        self.prior, self._draw, self._known, self._guide = prior, draw, shape, guide
        self.transform = biject_to(prior.support)
        super().__init__(prior.batch_shape, prior.event_shape, validate_args=False)

    @property
    def support(self) -> Any:
        return self.prior.support

    def expand(self, batch_shape: Any, _instance: Any = None) -> "_Share":
        return _Share(self.prior.expand(batch_shape), self._draw, self._known, self._guide)

    def sample(self, sample_shape: Any = ()) -> torch.Tensor:
        shape = tuple(self.transform.inverse_shape(self.shape(torch.Size(sample_shape))))
        lead = shape[: len(shape) - len(self._known)]
        free = torch.tensor(self._draw(prod(lead)), dtype=torch.get_default_dtype()).reshape(
            lead + self._known
        )
        if free.shape != shape:
            free = overlaid(free, self.transform.inv(self.prior.sample(sample_shape)))
        return self.transform(free)

    def log_prob(self, value: torch.Tensor) -> torch.Tensor:
        density = self.prior.log_prob(value)
        if not self._guide:
            return density
        jacobian = self.transform.log_abs_det_jacobian(self.transform.inv(value), value)
        plates = self._known[: len(self._known) - self.transform.domain.event_dim]
        groups = density.shape[: density.ndim - len(plates)] + plates
        known = overlaid(torch.ones(groups), torch.zeros(density.shape)) > 0
        return torch.where(known, -jacobian.expand(density.shape), density)


class _Joint(Messenger):
    """Draws the global sites together from a Gaussian, and gives the model the stream's carried state."""

    is_guide = False

    def __init__(self, learned: Progress | None, drawn: Normal | None) -> None:
        super().__init__()
        for name in learned.structure.initial if learned else ():
            raise InputError(
                f"site {name!r} is a pyro.param, which pyro.infer would read from Pyro's param store and not "
                "from the stream: give it a prior with pyro.sample, or use predict()"
            )
        self._learned: Any = learned
        self._drawn: Any = drawn
        self._shapes = learned.structure.layout.shapes if learned else {}

    def __enter__(self) -> Any:
        self._draws: dict[int, dict[str, np.ndarray]] = {}
        self._free: dict[str, torch.Tensor] = {}  # Of each site, (count, *the groups that the stream knows).
        self._lead: tuple[int, ...] = ()  # The shape of the particles that Pyro runs at once.
        self._token = SUPPLIER.set(self._supply)
        return super().__enter__()

    def __exit__(self, kind: Any, *details: Any) -> None:
        SUPPLIER.reset(self._token)
        super().__exit__(kind, *details)
        if kind is None and self._free:
            corners = {name: tuple(free.shape[1:]) for name, free in self._free.items()}
            count = prod(self._lead)
            flat = [free.flatten().reshape(len(free), -1).expand(count, -1) for free in self._free.values()]
            points = torch.cat(flat, dim=1)
            density = self._density(points.double(), self._learned.structure.layout.places(corners))
            self._record(density.to(points.dtype).reshape(self._lead))

    def _density(self, points: torch.Tensor, places: np.ndarray) -> torch.Tensor:
        return _log_marginal(self._drawn, places, points)

    def _record(self, density: torch.Tensor) -> None:
        pyro.factor("_posterior" if self.is_guide else "_power_prior", density, has_rsample=True)

    def _supply(self, name: str, initial: Any) -> Any:
        if self._learned is None or name not in self._learned.start.values:
            return initial
        state = torch.tensor(self._learned.start.values[name])
        return state.to(torch.get_default_dtype()) if state.is_floating_point() else state

    def _pyro_sample(self, msg: Any) -> None:
        name = msg["name"]
        if name not in self._shapes or msg["is_observed"]:
            return
        fn, known, draws = msg["fn"], self._shapes[name], self._draws
        shape = tuple(biject_to(fn.support).inverse_shape(fn.shape()))
        plates = {f.dim - len(shape) + len(fn.batch_shape) for f in msg["cond_indep_stack"] if f.vectorized}
        others = [axis for axis in range(-len(known), 0) if axis not in plates]
        if len(shape) < len(known) or any(shape[axis] != known[axis] for axis in others):
            raise InputError(changed_shape(name, known, shape))

        def draw(count: int) -> np.ndarray:
            if count not in draws:
                noise = torch.randn(count, self._drawn.mean.shape[1], dtype=torch.float64).numpy()
                draws[count] = self._learned.structure.layout.split(self._drawn.draw(noise)[0])
            return draws[count][name]

        msg["fn"] = _Share(fn, draw, known, self.is_guide)

    def _pyro_post_sample(self, msg: Any) -> None:
        if msg["name"] not in self._shapes:
            return
        known, transform = self._shapes[msg["name"]], biject_to(msg["fn"].support)
        free = transform.inv(msg["value"])
        lead = tuple(free.shape[: free.ndim - len(known)])
        if prod(lead) > prod(self._lead):
            self._lead = lead + (1,) * (len(known) - transform.domain.event_dim)
        self._free[msg["name"]] = free.reshape(-1, *free.shape[len(lead) :])[
            (slice(None), *map(slice, known))
        ]


class Posterior(_Joint):
    """Turns the model into a guide: the global sites follow q, the local ones their priors."""

    is_guide = True

    def __init__(self, learned: Progress | None) -> None:
        super().__init__(learned, learned.posterior() if learned else None)

    def _pyro_sample(self, msg: Any) -> None:
        if msg["infer"].get("_plates"):
            return
        if msg["is_observed"] and not site_is_subsample(msg):
            msg["stop"] = True
            if msg["cond_indep_stack"]:  # Pyro looks at the sites to see how deep the plates are.
                nothing = pyro.distributions.Unit(torch.zeros(()), has_rsample=True)
                infer: Any = {"is_auxiliary": True, "_plates": True}
                pyro.sample(f"_plates_of_{msg['name']}", nothing, obs=nothing.sample(), infer=infer)
        super()._pyro_sample(msg)


class PowerPrior(_Joint):
    """Multiplies the model's own prior by what the data have added to it, to the power ρ."""

    def __init__(self, learned: Progress | None, rho: float) -> None:
        super().__init__(learned, None)
        if learned is None or rho == 0:
            self._shapes = {}
            return
        prior, beliefs = learned.structure.prior, (learned.belief.leader.state, learned.posterior())
        self._kept, self._drawn = (normal.forget(prior, np.full((1, 1), rho)) for normal in beliefs)
        self._start = learned.structure.normal("diagonal")

    def _density(self, points: torch.Tensor, places: np.ndarray) -> torch.Tensor:
        return _log_marginal(self._kept, places, points) - _log_marginal(self._start, places, points)


def _log_marginal(normal: Normal, places: np.ndarray, points: torch.Tensor) -> torch.Tensor:
    """(S,): the log density of the elements at `places`, (S, k), with all others integrated out."""
    gap, precision = points - torch.tensor(normal.mean[0, places]), normal.precision.marginal(places)
    return (precision.root.log_det[0] - len(places) * log(2 * pi) - _square(precision, gap)) / 2


def _square(matrix: Matrix, x: torch.Tensor) -> torch.Tensor:
    """xᵀΛx, which torch can differentiate."""
    if isinstance(matrix, Dense):
        return (x @ torch.tensor(matrix.matrix[0]) * x).sum(-1)
    if isinstance(matrix, LowRank):
        return x**2 @ torch.tensor(matrix.d[0]) + ((x @ torch.tensor(matrix.u[0])) ** 2).sum(-1)
    core = x[:, matrix.core]
    return _square(matrix.schur, core) + _square(
        matrix.body, x[:, matrix.tail] + core @ torch.tensor(matrix.shear[0])
    )
