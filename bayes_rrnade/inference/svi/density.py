"""A model's log density on one batch at S points at once. Points list global values first: (S, n)."""

import warnings
from collections.abc import Callable, Collection
from functools import partial

import numpy as np
import torch

from ...errors import InputError
from .handler import Program, Site, log_density, validation
from .sites import Sites
from .survey import Survey, plate_of


class Density:
    """The model is vectorised with `torch.vmap` if it allows that, and else run once for each point."""

    def __init__(self, program: Program, found: Survey) -> None:
        self.program, self.found = program, found
        self.layout = Sites({n: tuple(found.sites[n]["free"].shape) for n in found.globals + found.locals})
        self.vectorised = True
        self.local_weights = np.ones(sum(self.layout.sizes[len(found.globals) :]))
        self.carry = lambda point: {}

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

    def _run(self, point: torch.Tensor) -> dict[str, Site]:
        pieces = dict(zip(self.layout.shapes, point.split(self.layout.sizes), strict=True))

        def choose(site: Site) -> torch.Tensor:
            if site["name"] not in pieces:
                raise InputError(f"site {site['name']!r} exists only for some values of the other sites")
            like = self.found.sites[site["name"]]["free"]
            return pieces[site["name"]].reshape(like.shape).to(like.dtype)

        return self.program.run(choose)

    def _terms(self, point: torch.Tensor, priors: Collection[str]) -> torch.Tensor:
        data = prior = 0 * point[0]
        for name, site in self._run(point).items():
            if name in priors:
                prior = prior + log_density(site).sum()
            elif name not in self.found.globals:
                data = data + log_density(site).sum()
        return torch.stack([data, prior])

    def _by_row(self, point: torch.Tensor) -> torch.Tensor:
        rows, rest = [], []
        for site in self._run(point).values():
            if frame := plate_of(site, self.found.plate):
                rows.append(log_density(site).movedim(frame.dim, 0).reshape(self.found.rows, -1).sum(1))
            elif site["is_observed"]:
                rest.append(log_density(site).sum()[None])
        return torch.cat([torch.stack(terms).sum(0) for terms in (rows, rest) if terms])
