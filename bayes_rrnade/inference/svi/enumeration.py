"""Summing out the discrete latents inside the data plate.

Rows are independent given the global values. So one run in which every row takes the same discrete values
scores those values for all rows, and a run for each combination scores them all. The model sees tensors of
the shapes it would see when sampling, and need not broadcast over further axes.
"""

from collections.abc import Callable, Mapping
from math import log, prod
from typing import NamedTuple

import torch

from ...errors import InputError
from .scores import Site, per_row, plate_of, weight

MOST = 1024  # combinations
Values = Mapping[str, torch.Tensor]  # by site


class Enumeration(NamedTuple):
    choices: dict[str, torch.Tensor] = {}  # Each site's (K, *event), those in the most plates first.
    joined: tuple[str, ...] = ()  # The sites whose densities depend on them, themselves included.

    @classmethod
    def of(cls, sites: Mapping[str, Site], names: list[str], plate: str | None) -> "Enumeration":
        """Each site's `sources` are the latents on which its density depends."""
        names = sorted(names, key=lambda name: len(_plates(sites[name])))[::-1]
        choices = {name: _choices(sites[name], plate) for name in names}
        for inner, outer in zip(names, names[1:], strict=False):
            if not _plates(sites[outer]) <= _plates(sites[inner]):
                raise InputError(f"sites {outer!r} and {inner!r} are discrete, in plates that are not nested")
        if (count := prod(map(len, choices.values()))) > MOST:
            raise InputError(
                f"site {names[0]!r} is discrete, and a row has {count} combinations of discrete values, "
                f"more than {MOST}: sum them out, as MixtureSameFamily and DiscreteHMM do"
            )
        joined = tuple(name for name, site in sites.items() if name in names or site["sources"] & set(names))
        for name in joined:
            for source in sorted(sites[name]["sources"] & set(names)):
                if not _plates(sites[source]) <= _plates(sites[name]):
                    raise InputError(f"site {source!r} is discrete, and {name!r} uses it outside its plates")
        return cls(choices, joined)

    def combinations(self) -> dict[str, torch.Tensor]:
        """Each site's value in each combination: (C, *event)."""
        grid = torch.meshgrid([torch.arange(len(each)) for each in self.choices.values()], indexing="ij")
        return {name: self.choices[name][at.ravel()] for name, at in zip(self.choices, grid, strict=True)}

    def summed(self, sites: Mapping[str, Site], densities: Values, plate: str | None) -> torch.Tensor:
        """(rows,), from the log densities (C, *batch) of the `joined` sites."""
        waiting, terms = list(self.joined), []
        for name, choices in self.choices.items():
            site, count = sites[name], len(choices)
            for each in [each for each in waiting if _plates(site) <= _plates(sites[each])]:
                waiting.remove(each)
                terms.append(densities[each])
            total = sum(_within(term, site) for term in terms)
            assert torch.is_tensor(total)
            scale = _within(weight(site)[None], site)[0]
            total = scale * (total.unflatten(0, (count, -1)) / scale).logsumexp(0)
            if site["mask"] is not None:  # Each value of a masked site has the density 1, not 1/K.
                total = total - log(count) * (~torch.as_tensor(site["mask"])).double()
            terms = [total]
            # The sites outside this one's plates do not depend on it.
            densities = {each: densities[each].unflatten(0, (count, -1))[0] for each in waiting}
        return per_row(terms[0][0], plate_of(site, plate))

    def check(self, sites: Mapping[str, Site], score: Callable[[Values], Values]) -> None:
        """That a row's density follows its own discrete values alone, as its plate promises."""
        lowest = {name: each[0] for name, each in self.choices.items()}
        low = score(lowest)
        for name, each in self.choices.items():
            site = sites[name]
            shape = site["fn"].batch_shape
            flags = (torch.arange(shape.numel()) % 3 == 1).reshape(shape)
            values = torch.where(flags.reshape(shape + (1,) * (each.ndim - 1)), each[-1], each[0])
            high, mixed = score({**lowest, name: each[-1]}), score({**lowest, name: values})
            for other in self.joined:
                if name in sites[other]["sources"]:
                    expected = torch.where(flags, high[other], low[other])
                    if not mixed[other].isclose(expected, equal_nan=True).all():
                        raise InputError(
                            f"site {name!r} is discrete, and {other!r} uses its values of other rows: "
                            "sum a chain out with DiscreteHMM"
                        )


def _plates(site: Site) -> set[str]:
    return {frame.name for frame in site["cond_indep_stack"] if frame.vectorized}


def _within(term: torch.Tensor, site: Site) -> torch.Tensor:
    """(C, ...) summed over all axes but those of the site's plates, with as many axes as the site has."""
    kept, axes = {f.dim for f in site["cond_indep_stack"] if f.vectorized}, len(site["fn"].batch_shape)
    if others := [dim for dim in range(1 - term.ndim, 0) if dim not in kept]:
        term = term.sum(others, keepdim=True)
    return term.reshape(len(term), *((1,) * axes + term.shape[1:])[-axes:])


def _choices(site: Site, plate: str | None) -> torch.Tensor:
    name, fn = site["name"], site["fn"]
    advice = "sum it out, as MixtureSameFamily and DiscreteHMM do"
    if plate_of(site, plate) is None:
        raise InputError(f"site {name!r} is discrete, and outside the data plate: {advice}")
    if fn.batch_shape.numel() != prod(f.size for f in site["cond_indep_stack"] if f.vectorized):
        raise InputError(f"site {name!r} is discrete, and has an axis in no plate: give it one")
    try:
        return fn.enumerate_support(expand=False).detach().reshape(-1, *fn.event_shape)
    except NotImplementedError:
        raise InputError(f"site {name!r} is discrete, and its values cannot be listed: {advice}") from None
