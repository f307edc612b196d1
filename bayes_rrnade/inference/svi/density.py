"""A model's log density on one batch, at S points at once.

A point lists the global values, the local ones, and then the uncertain state that the batch starts from.
"""

import copy
import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from ...errors import InputError
from .findings import Survey
from .handler import Program, Site, Trace, validation
from .scores import by_row, log_density, plate_of, weight
from .sites import Sites
from .starting import prior_draws


class Density:
    """The model is vectorised with `torch.vmap` if it allows that, and else run once for each point."""

    def __init__(self, program: Program, found: Survey) -> None:
        self.program, self.found, self.vectorised = program, found, True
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

    def terms(self, points: torch.Tensor, priors: Collection[str]) -> tuple[torch.Tensor, torch.Tensor]:
        """The log density of each row with its locals (S, rows), and that of the sites in `priors` (S,).

        Data outside the plate are one more row.
        """
        return self._map(partial(self._terms, priors=priors), points)

    @torch.no_grad()
    def by_row(self, points: np.ndarray) -> np.ndarray:
        return self.terms(torch.from_numpy(points), ())[0].numpy()

    @torch.no_grad()
    def forwards(self, points: np.ndarray) -> np.ndarray:
        """(S, rows): the observations' log density, with the locals drawn from their priors instead."""
        terms = partial(self._terms, priors=(), redrawn=self.found.locals)
        return self._map(terms, torch.from_numpy(points), randomness="different")[0].numpy()

    @torch.no_grad()
    def ends(self, points: np.ndarray, names: Collection[str]) -> np.ndarray:
        """(S, d): these carried values at the end of the batch, flat."""

        def ends(point: torch.Tensor) -> tuple[torch.Tensor]:
            with self._running(point) as trace:
                return (torch.cat([trace.computed[name]["value"].reshape(-1) for name in names]),)

        return self._map(ends, torch.from_numpy(points), randomness="different")[0].numpy()

    @torch.no_grad()
    def once(self, point: np.ndarray, program: Program) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Each row's log density at one point, and `carry`, from the carried values of another `program`."""
        other = copy.copy(self)
        other.program = program
        other.begin_with(())
        with validation(False):
            return other._terms(torch.from_numpy(point), ())[0].numpy(), other.carry(point)

    @torch.no_grad()
    def carry(self, point: np.ndarray) -> dict[str, np.ndarray]:
        """The carried values with which the batch ends, at one point."""
        if not self.found.carried:
            return {}
        with validation(False), self._running(torch.from_numpy(point)) as trace:
            return {name: trace.computed[name]["value"].numpy() for name in self.found.carried}

    def _map(self, function: Callable[[torch.Tensor], Any], points: torch.Tensor, **options: Any) -> Any:
        with validation(False):
            if self.vectorised:
                try:
                    with warnings.catch_warnings():
                        warnings.filterwarnings("ignore", "There is a performance drop")
                        return torch.vmap(function, **options)(points)
                except torch.linalg.LinAlgError:
                    raise
                except Exception:  # If the fault is the model's own, the loop meets it again.
                    self.vectorised = False
                    raise NotVectorised from None
            return tuple(map(torch.stack, zip(*map(function, points), strict=True)))

    def _running(self, point: torch.Tensor, redrawn: Collection[str] = (), **options: Any) -> Any:
        pieces = point.split([*self.layout.sizes, *self.state.sizes])
        latent = dict(zip(self.layout.shapes, pieces, strict=False))
        shapes = self.state.shapes.items()
        state = {
            name: piece.reshape(shape)
            for (name, shape), piece in zip(shapes, pieces[len(latent) :], strict=True)
        }

        def choose(site: Site) -> torch.Tensor:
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
        point: torch.Tensor,
        skipped: Collection[str],
        redrawn: Collection[str],
        discrete: Mapping[str, torch.Tensor],
    ) -> dict[str, torch.Tensor]:
        trace: Trace
        with self._running(point, redrawn, discrete=discrete) as trace:
            for name, site in trace.items():
                if not site["is_observed"] and name not in self.found.sites:
                    raise InputError(f"site {name!r} exists only for some values of the other sites")
            return {name: log_density(site) for name, site in trace.items() if name not in skipped}

    def _densities(
        self, point: torch.Tensor, skipped: Collection[str], redrawn: Collection[str]
    ) -> tuple[dict[str, torch.Tensor], list[torch.Tensor]]:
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

    def _terms(
        self, point: torch.Tensor, priors: Collection[str], redrawn: Collection[str] = ()
    ) -> tuple[torch.Tensor, torch.Tensor]:
        found = self.found
        skipped = {*found.globals, *found.pinned, *redrawn} - {*priors, *found.enumeration.joined}
        densities, summed = self._densities(point, skipped, redrawn)
        prior = sum((densities.pop(name).sum() for name in priors if name in densities), 0 * point[0])
        return by_row(densities, found.sites, found.plate, found.rows, summed), prior


class NotVectorised(Exception):
    """`torch.vmap` cannot run the model. The density now loops, so try again, with fewer draws."""
