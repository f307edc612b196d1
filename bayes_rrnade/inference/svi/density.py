"""A model's log density on one batch at S points at once. Points list global values first: (S, n)."""

import warnings
from collections.abc import Callable, Collection, Mapping
from functools import partial

import numpy as np
import torch

from ...errors import InputError
from .handler import Choose, Program, Site, validation
from .scores import log_density, per_row, plate_of, weight
from .sites import Sites
from .survey import Survey


class Density:
    """The model is vectorised with `torch.vmap` if it allows that, and else run once for each point."""

    def __init__(self, program: Program, found: Survey) -> None:
        self.program, self.found = program, found
        self.layout = Sites({n: tuple(found.sites[n]["free"].shape) for n in found.globals + found.locals})
        self.vectorised = True
        weights = {}
        for name in found.locals:
            each, shape = weight(found.sites[name]).numpy(), self.layout.shapes[name]
            weights[name] = each.reshape(each.shape + (1,) * (len(shape) - each.ndim))
        # Of each local value's entropy.
        self.local_weights = Sites({name: self.layout.shapes[name] for name in weights}).join(weights)

    def carry(self, point: np.ndarray) -> dict[str, np.ndarray]:
        """The carried values with which the batch ends, at one point (n,)."""
        if not self.found.carried:
            return {}
        computed = self.computed(point)
        state = {name: computed[name] for name in self.found.carried}
        for name, value in state.items():
            if not np.isfinite(value).all():
                raise InputError(f"the carried value {name!r} is not finite at the end of this batch")
        return state

    def computed(self, point: np.ndarray) -> dict[str, np.ndarray]:
        """The values of the `pyro.deterministic` sites at one point (n,). Discrete latents are drawn."""
        with validation(False), torch.no_grad():
            trace = self.program.run(self._chooser(torch.tensor(point)), idle=self.found.idle)
        return {name: site["value"].numpy() for name, site in trace.computed.items()}

    def terms(self, points: torch.Tensor, priors: Collection[str]) -> torch.Tensor:
        """(S, 2): the log density of the data and the locals, and that of the global sites in `priors`."""
        return self._map(partial(self._terms, priors=priors), points)

    def by_row(self, points: np.ndarray) -> np.ndarray:
        """(S, rows): the log density of each row with its locals. Data outside the plate is one more row."""
        with torch.no_grad():
            return self._map(self._by_row, torch.from_numpy(points)).numpy()

    def _map(self, function: Callable[[torch.Tensor], torch.Tensor], points: torch.Tensor) -> torch.Tensor:
        with validation(False):
            if not self.vectorised:
                return torch.stack([function(point) for point in points])
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "There is a performance drop")
                return torch.vmap(function)(points)

    def _chooser(self, point: torch.Tensor) -> Choose:
        pieces = dict(zip(self.layout.shapes, point.split(self.layout.sizes), strict=True))

        def choose(site: Site) -> torch.Tensor:
            if site["name"] not in pieces:
                raise InputError(f"site {site['name']!r} exists only for some values of the other sites")
            return pieces[site["name"]].reshape(self.layout.shapes[site["name"]])

        return choose

    def _score(
        self, point: torch.Tensor, skipped: Collection[str], discrete: Mapping[str, torch.Tensor]
    ) -> dict[str, torch.Tensor]:
        found, choose = self.found, self._chooser(point)
        with self.program.running(choose, discrete=discrete, idle=found.idle, widen=found.widened) as trace:
            for name, site in trace.items():
                if not site["is_observed"] and name not in found.sites:
                    raise InputError(f"site {name!r} exists only for some values of the other sites")
            return {name: log_density(site) for name, site in trace.items() if name not in skipped}

    def _densities(
        self, point: torch.Tensor, skipped: Collection[str]
    ) -> tuple[dict[str, torch.Tensor], list[torch.Tensor]]:
        """Those of the sites that no discrete latent enters; and (rows,) of all the others, if any."""
        enumeration, score = self.found.enumeration, partial(self._score, point, skipped)
        if not enumeration.choices:
            return score({}), []
        values = enumeration.combinations()
        if self.vectorised:
            densities = torch.vmap(score)(values)
        else:
            runs = [
                score(dict(zip(values, each, strict=True))) for each in zip(*values.values(), strict=True)
            ]
            if odd := sorted({name for run in runs for name in run.keys() ^ runs[0].keys()}):
                raise InputError(f"site {odd[0]!r} exists only for some values of the other sites")
            densities = {name: torch.stack([run[name] for run in runs]) for name in runs[0]}
        plain = {name: each[0] for name, each in densities.items() if name not in enumeration.joined}
        return plain, [enumeration.summed(self.found.sites, densities, self.found.plate)]

    def _terms(self, point: torch.Tensor, priors: Collection[str]) -> torch.Tensor:
        data = prior = 0 * point[0]
        densities, summed = self._densities(point, set(self.found.globals) - set(priors))
        for name, density in densities.items():
            if name in priors:
                prior = prior + density.sum()
            else:
                data = data + density.sum()
        return torch.stack([sum((rows.sum() for rows in summed), data), prior])

    def _by_row(self, point: torch.Tensor) -> torch.Tensor:
        (densities, rows), rest = self._densities(point, self.found.globals), []
        for name, density in densities.items():
            if name in self.found.sites and (frame := plate_of(self.found.sites[name], self.found.plate)):
                rows.append(per_row(density, frame))
            else:
                rest.append(density.sum()[None])
        return torch.cat([torch.stack(terms).sum(0) for terms in (rows, rest) if terms])
