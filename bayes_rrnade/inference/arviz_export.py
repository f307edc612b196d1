"""Arrays with named dimensions as the object that ArviZ reads, on 0.23 and on 1.x alike."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError

if TYPE_CHECKING:
    import pandas as pd

Variable = tuple[Sequence[str], np.ndarray]  # the dimensions' names, and the values
_DRAWS = "chain", "draw"


def export(groups: Mapping[str, Mapping[str, Variable]], coords: Mapping[str, Any] | None = None) -> Any:
    """An `InferenceData` on ArviZ 0.23, a `DataTree` on 1.x, from {group: {name: (dims, values)}}.

    `coords` labels dimensions in every group that has them; the rest are numbered from 0. A group
    that needs labels of its own lists them as a variable named after the dimension.
    The plots of 1.x keep the names "row" and "column" for themselves: give no posterior axis either.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", FutureWarning)  # 0.23 announces 1.x on import
        import arviz
    import xarray

    datasets = {}
    taken = {dim for variables in groups.values() for dims, _ in variables.values() for dim in dims}
    for group, variables in groups.items():
        data = xarray.Dataset(_named(variables, taken), attrs={"inference_library": "bayes_rrnade"})
        bare = {str(dim): size for dim, size in data.sizes.items() if dim not in data.coords}
        labels = {dim: (coords or {}).get(dim, np.arange(size)) for dim, size in bare.items()}
        datasets[group] = data.assign_coords(labels)
    tree = xarray.DataTree.from_dict(datasets)
    return arviz.from_datatree(tree) if arviz.__version__.startswith("0.") else tree


def _named(variables: Mapping[str, Variable], taken: Collection[str]) -> dict[str, Variable]:
    """With "." for the "/" of a scope, which xarray's trees and netCDF files take for a path.

    A variable that is called like a dimension, or a plate that is called "chain" or "draw", gets a "_" after
    its name, in every group alike.
    """
    named: dict[str, Variable] = {}
    sizes: dict[str, int] = {}
    for name, (dims, values) in variables.items():
        plain = name.replace("/", ".") + "_" * (name in taken and tuple(dims) != (name,))
        if plain in named:
            raise InputError(f"two variables would both be {plain!r} in ArviZ: rename one")
        start = len(_DRAWS) * (tuple(dims[:2]) == _DRAWS)
        axes = [*dims[:start], *(dim.replace("/", ".") + "_" * (dim in _DRAWS) for dim in dims[start:])]
        for axis, size in enumerate(np.shape(values)):
            if sizes.setdefault(axes[axis], size) != size:  # One plate, seen at two sizes.
                axes[axis] = f"{plain}_{axes[axis]}"
        named[plain] = tuple(axes), np.array(values)
    return named


def as_draws(values: np.ndarray, dims: Sequence[str] = ()) -> Variable:
    """Independent draws (S, ...) in two chains, which ArviZ's summaries ask for; one if S is odd."""
    chains = 2 - len(values) % 2
    return (*_DRAWS, *dims), values.reshape(chains, len(values) // chains, *values.shape[1:])


def forgetting_group(table: "pd.DataFrame") -> dict[str, Variable]:
    """The table of ρ as variables `rho`, `rho_lower`, `rho_upper` and `memory` over (row, part)."""
    wide = table.set_index(["row", "part"]).unstack("part")
    rows, parts = wide.index.to_numpy(np.int64), list(dict.fromkeys(table["part"]))
    group: dict[str, Variable] = {"row": (("row",), rows), "part": (("part",), np.array(parts, str))}
    for name, column in {
        "rho": "mean",
        "rho_lower": "lower",
        "rho_upper": "upper",
        "memory": "memory",
    }.items():
        group[name] = ("row", "part"), wide[column][parts].to_numpy(float) if parts else np.empty((0, 0))
    return group
