"""A model's log density on one batch, at S points at once.

A point lists the global values, the local ones, and then the uncertain state that the batch starts from.
"""

import copy
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...errors import InputError
from . import programs
from .findings import Survey
from .graphs import Function, Graphs, Tensors
from .handler import Program, Site, Trace, validation
from .scores import by_row, log_density, plate_of, weight
from .sites import Sites
from .starting import prior_draws


class Density:
    """The model is vectorised with `torch.vmap` if it allows that, and else run once for each point."""

    def __init__(self, program: Program, found: Survey) -> None:
        self.program, self.found, self.vectorised = program, found, True
        self._graphs, self._tensors = Graphs(found.signature), programs.tensors(program)
        self.layout = Sites({n: tuple(found.sites[n]["free"].shape) for n in found.globals + found.locals})
        self.begin_with(program.uncertain)
        weights, owners = {}, {}
        for name in found.locals:
            site, shape = found.sites[name], self.layout.shapes[name]
            each = weight(site).numpy()
            weights[name] = each.reshape(each.shape + (1,) * (len(shape) - each.ndim))
            axis = len(site["fn"].batch_shape) + plate_of(site, found.plate).dim
            owners[name] = np.indices(shape, sparse=True)[axis]
        local = Sites({name: self.layout.shapes[name] for name in found.locals})
        self.local_weights = local.join(weights)  # Of each local value's entropy.
        self.owners = local.join(owners).astype(np.intp)  # The row that each belongs to.

    def begin_with(self, uncertain: Sequence[str]) -> None:
        """Take these carried values from each point, instead of from the program."""
        self.state = Sites({name: self.program.carried[name].shape for name in uncertain})

    def differentiate(
        self, points: np.ndarray, weights: np.ndarray, priors: Collection[str], most: np.ndarray | None = None
    ) -> list[np.ndarray]:
        """Each row's log density with its locals (S, rows), then the weighted sum (S,), and its gradient.

        Data outside the plate are one more row. No row earns more than the `most`. The sites in `priors` are
        in the sum, and have a gradient of their own.
        """
        limits = () if most is None else (most,)
        return self._replayed(Density._differentiate, tuple(priors), points, weights, *limits)

    def _differentiate(
        self, priors: Collection[str], points: Tensor, weights: Tensor, *most: Tensor
    ) -> Tensors:
        leaves = points.detach().requires_grad_()
        rows, *prior = self._map(partial(self._terms, priors=priors), leaves)
        # p·c/(p + c) is p, until p comes near the ceiling c.
        terms = [((-torch.logaddexp(-rows, -most[0]) if most else rows) * weights).sum(1), *prior]
        total = sum(terms[1:], terms[0])
        return rows.detach(), total.detach(), *(_gradient(term, leaves) for term in terms)

    def by_row(self, points: np.ndarray) -> np.ndarray:
        return self._replayed(Density._by_row, (), points)[0]

    def _by_row(self, priors: Collection[str], points: Tensor) -> Tensors:
        with torch.no_grad():
            return self._map(partial(self._terms, priors=priors), points)

    @torch.no_grad()
    def forwards(self, points: np.ndarray) -> np.ndarray:
        """(S, rows): the observations' log density, with the locals drawn from their priors instead."""
        terms = partial(self._terms, priors=(), redrawn=self.found.locals)
        return self._map(terms, torch.from_numpy(points), randomness="different")[0].numpy()

    def ends(self, points: np.ndarray, names: Collection[str]) -> np.ndarray:
        """(S, d): these carried values at the end of the batch, flat."""
        return self._replayed(Density._ends, tuple(names), points)[0]

    @torch.no_grad()
    def _ends(self, names: Collection[str], points: Tensor) -> Tensors:
        def ends(point: Tensor) -> Tensors:
            with self._running(point) as trace:
                return (torch.cat([trace.computed[name]["value"].reshape(-1) for name in names]),)

        return self._map(ends, points, randomness="different")

    def once(self, point: np.ndarray, program: Program) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Each row's log density at one point, and `carry`, from the carried values of another `program`."""
        other = self
        if self.found.carried:
            other = self._with(program)
            other.begin_with(())
        return other._replayed(Density._once, (), point)[0], other.carry(point)

    def _once(self, priors: Collection[str], point: Tensor) -> Tensors:
        with validation(False), torch.no_grad():
            return self._terms(point, priors)

    @torch.no_grad()
    def carry(self, point: np.ndarray) -> dict[str, np.ndarray]:
        """The carried values with which the batch ends, at one point."""
        if not self.found.carried:
            return {}
        with validation(False), self._running(torch.from_numpy(point)) as trace:
            return {name: trace.computed[name]["value"].numpy() for name in self.found.carried}

    def _with(self, program: Program) -> "Density":
        other = copy.copy(self)
        other.program, other._graphs = program, Graphs(None)
        return other

    def _replayed(self, method: Function, names: tuple[str, ...], *arrays: np.ndarray) -> list[np.ndarray]:
        """`method(self, names, *arrays)`, from a graph if there is one."""
        own = [torch.from_numpy(np.ascontiguousarray(each)) for each in arrays]

        def function(*inputs: Tensor) -> Tensors:
            other = self._with(programs.with_tensors(self.program, inputs[len(own) :]))
            return method(other, names, *inputs[: len(own)])

        call = method, names, *self.state.shapes, *(each.shape for each in arrays)
        graphs = self._graphs if self.vectorised else Graphs(None)
        results = graphs.run(call, lambda: method(self, names, *own), function, [*own, *self._tensors])
        return [each.numpy() for each in results]

    def _map(self, function: Callable[[Tensor], Any], points: Tensor, **options: Any) -> Any:
        with validation(False):
            if self.vectorised:
                try:
                    return torch.vmap(function, **options)(points)
                except torch.linalg.LinAlgError:
                    raise
                except Exception:  # If the fault is the model's own, the loop meets it again.
                    self.vectorised = False
                    raise NotVectorised from None
            return tuple(map(torch.stack, zip(*map(function, points), strict=True)))

    def _running(self, point: Tensor, redrawn: Collection[str] = (), **options: Any) -> Any:
        pieces = point.split([*self.layout.sizes, *self.state.sizes])
        latent = dict(zip(self.layout.shapes, pieces, strict=False))
        shapes = self.state.shapes.items()
        state = {
            name: piece.reshape(shape)
            for (name, shape), piece in zip(shapes, pieces[len(latent) :], strict=True)
        }

        def choose(site: Site) -> Tensor:
            if site["name"] not in latent:
                raise InputError(f"site {site['name']!r} exists only for some values of the other sites")
            if site["name"] in redrawn:
                return prior_draws(site, 1)[0]
            return latent[site["name"]].reshape(self.layout.shapes[site["name"]])

        return self.program.running(
            choose, state=state, idle=self.found.idle, widen=self.found.widened, **options
        )

    def _score(
        self,
        point: Tensor,
        skipped: Collection[str],
        redrawn: Collection[str],
        discrete: Mapping[str, Tensor],
    ) -> dict[str, Tensor]:
        trace: Trace
        with self._running(point, redrawn, discrete=discrete) as trace:
            for name, site in trace.items():
                if not site["is_observed"] and name not in self.found.sites:
                    raise InputError(f"site {name!r} exists only for some values of the other sites")
            return {name: log_density(site) for name, site in trace.items() if name not in skipped}

    def _densities(
        self, point: Tensor, skipped: Collection[str], redrawn: Collection[str]
    ) -> tuple[dict[str, Tensor], list[Tensor]]:
        """Those of the sites that no discrete latent enters; and (rows,) of all the others, if any."""
        enumeration, score = self.found.enumeration, partial(self._score, point, skipped, redrawn)
        if not enumeration.choices:
            return score({}), []
        values = enumeration.combinations()
        if self.vectorised:
            densities = torch.vmap(score, randomness="same" if redrawn else "error")(values)
        else:
            runs = [
                score(dict(zip(values, each, strict=True))) for each in zip(*values.values(), strict=True)
            ]
            if odd := sorted({name for run in runs for name in run.keys() ^ runs[0].keys()}):
                raise InputError(f"site {odd[0]!r} exists only for some values of the other sites")
            densities = {name: torch.stack([run[name] for run in runs]) for name in runs[0]}
        plain = {name: each[0] for name, each in densities.items() if name not in enumeration.joined}
        return plain, [enumeration.summed(self.found.sites, densities, self.found.plate)]

    def _terms(self, point: Tensor, priors: Collection[str], redrawn: Collection[str] = ()) -> Tensors:
        """The rows' log densities, and that of the `priors` if there are any."""
        found = self.found
        skipped = {*found.globals, *found.pinned, *redrawn} - {*priors, *found.enumeration.joined}
        densities, summed = self._densities(point, skipped, redrawn)
        own = [densities.pop(name).sum() for name in priors if name in densities]
        rows = by_row(densities, found.sites, found.plate, found.rows, summed)
        return (rows, sum(own, 0 * point[0])) if priors else (rows,)


def _gradient(values: Tensor, leaves: Tensor) -> Tensor:
    if not values.requires_grad:
        return torch.zeros(leaves.shape)
    return torch.autograd.grad(values.sum(), leaves, retain_graph=True)[0]


class NotVectorised(Exception):
    """`torch.vmap` cannot run the model. The density now loops, so try again, with fewer draws."""
