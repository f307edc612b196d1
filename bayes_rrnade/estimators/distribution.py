"""Predictive distributions, in the units of the data."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..checkpoint import pickles
from ..engine.density import DensityMachine
from ..engine.outcomes import Outcomes
from ..engine.prediction import Prediction
from ..errors import InputError
from ..inference.checks import whole
from . import values

Numbers = Any  # A number or an array; the answer has the same shape.


class Distribution:
    """The joint distribution of the next row. ``dist[column]`` is that column's `Marginal`.

    It does not change when the model learns. Mass beyond a column's bounds, or far beyond all its values, is
    reported at that limit, and whole numbers get whole quantiles and draws. Densities ignore both.
    """

    def __init__(self, machine: DensityMachine) -> None:
        self.columns = [machine.plan.slots[slot].name for slot in machine.plan.modelled]
        self._prediction = machine.prediction()
        self._outcomes, self._key = machine.outcomes(), (machine.settings.seed, machine.rows_seen)

    def __getstate__(self) -> dict[str, Any]:
        """Plain values, which name none of the engine's classes."""
        return vars(self) | {"_prediction": self._prediction.describe(), "_outcomes": tuple(self._outcomes)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        own = pickles.distribution(state)
        vars(self).update(
            own, _prediction=Prediction(**own["_prediction"]), _outcomes=Outcomes(*own["_outcomes"])
        )

    def __getitem__(self, column: Any) -> "Marginal":
        if column not in self.columns:
            raise KeyError(f"{column!r} is not among the modelled columns {self.columns}")
        return Marginal(self, self.columns.index(column))

    def __repr__(self) -> str:
        return f"Distribution({ {column: self[column] for column in self.columns} })"

    def median(self) -> dict[Any, float]:
        return self.quantile(0.5)

    def quantile(self, q: Numbers) -> dict[Any, Numbers]:
        """Of each column."""
        found = self._quantile(slice(None), q)
        return {column: _plain(found[..., j]) for j, column in enumerate(self.columns)}

    def _quantile(self, column: int | slice, q: Numbers) -> np.ndarray:
        if not all(0 < level < 1 for level in np.ravel(q).tolist()):
            raise InputError(f"a quantile's level must lie between 0 and 1, not {q!r}")
        return self._outcomes.value(column, self._prediction.quantile(column, q))

    def interval(self, level: float = 0.9) -> dict[Any, tuple[float, float]]:
        """Each column's central interval."""
        low, high = self._quantile(slice(None), _ends(level)).tolist()
        return dict(zip(self.columns, zip(low, high, strict=True), strict=True))

    def cdf(self, x: Mapping[Any, Numbers]) -> dict[Any, Numbers]:
        """Of each modelled column in `x`, on its own."""
        return {column: self[column].cdf(x[column]) for column in self.columns if column in x}

    def _terms(self, x: Mapping[Any, Any]) -> np.ndarray:
        """Each column's log density given the earlier ones: [columns, *shape of the values]."""
        given: list[Any] = [x.get(column) for column in self.columns]
        arrays = np.broadcast_arrays(*(v if np.ndim(v) else values.number(v, "x")[0] for v in given), 0.0)
        table = np.array(arrays[:-1], float).reshape(len(given), arrays[-1].size)
        return self._prediction.conditional_log_densities(table).reshape(len(given), *arrays[-1].shape)

    def log_prob(self, x: Mapping[Any, Numbers]) -> Numbers:
        """The joint log density of the values given; NaN if there are none."""
        terms = self._terms(x)
        return np.where(np.isnan(terms).all(axis=0), np.nan, np.nansum(terms, axis=0))[()]

    def sample(self, n: int = 1000, seed: int = 0) -> pd.DataFrame:
        """`n` joint draws. The same seed gives the same draws."""
        rng = np.random.default_rng([*self._key, whole(seed, "seed", 0)])
        draws = self._prediction.sample(whole(n, "n", 1), rng)
        return pd.DataFrame(self._outcomes.value(slice(None), draws), range(n), self.columns)

    @cached_property
    def _draws(self) -> np.ndarray:
        draws = self.sample(8192).to_numpy()
        return np.clip(draws, *np.quantile(draws, [0.0005, 0.9995], axis=0))


class Marginal:
    """The distribution of one column, with the rest of its row unknown."""

    def __init__(self, joint: Distribution, index: int) -> None:
        self._joint, self._index = joint, index

    def __repr__(self) -> str:
        low, high = self.interval()
        return f"Marginal(median {self.median():.6g}, 90% within {low:.6g} to {high:.6g})"

    def quantile(self, q: Numbers) -> Numbers:
        return _plain(self._joint._quantile(self._index, q))

    def median(self) -> float:
        return self.quantile(0.5)

    def interval(self, level: float = 0.9) -> tuple[float, float]:
        """The central interval that holds `level` of the mass."""
        return tuple(self.quantile(_ends(level)).tolist())

    def cdf(self, x: Numbers) -> Numbers:
        edge = self._joint._outcomes.edge(self._index, np.asarray(x, float))
        inside = self._joint._prediction.cdf(self._index, np.where(np.isinf(edge), np.nan, edge))
        return _plain(np.where(np.isinf(edge), edge > 0, inside))

    def log_prob(self, x: Numbers) -> Numbers:
        return _plain(self._joint._prediction.log_density(self._index, x))

    def sample(self, n: int = 1000, seed: int = 0) -> np.ndarray:
        return self._joint.sample(n, seed).to_numpy()[:, self._index]

    def mean(self) -> float:
        """From 8,192 fixed draws, as is `std`. The wildest thousandth is pulled in, since tails are heavy."""
        return float(self._joint._draws[:, self._index].mean())

    def std(self) -> float:
        return float(self._joint._draws[:, self._index].std())

    def epistemic_std(self) -> float:
        """The part of `std` that comes from not knowing the weights. More data shrinks it."""
        return self.std() * self._joint._prediction.epistemic_share(self._index) ** 0.5

    def noise_std(self) -> float:
        """The rest: std² = epistemic_std² + noise_std²."""
        return self.std() * (1 - self._joint._prediction.epistemic_share(self._index)) ** 0.5


def _ends(level: float) -> tuple[float, float]:
    if not 0 < level < 1:
        raise InputError(f"an interval's level must lie between 0 and 1, not {level!r}")
    return 0.5 - level / 2, 0.5 + level / 2


def _plain(array: np.ndarray) -> Numbers:
    return array if np.ndim(array) else float(array)
