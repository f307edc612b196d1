"""The update that the conjugate models share: λ_t = λ̂ + the batch's (expected) sufficient statistics."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..errors import InputError
from ..frames import to_numpy
from ..inference.forgetting import Family, PolicySpec, State
from ..inference.stream import BatchLearner, Snapshot, Update
from ..threads import locked


class Statistics(NamedTuple):
    delta: np.ndarray
    local: Any = None  # the fit of the batch's latent variables, from which a later fit can start
    steps: int = 1
    converged: bool = True


class Conjugate(BatchLearner):
    """Subclasses say how to read a batch, how to score it and what it adds."""

    _rounds: ClassVar[int] = 1  # with latent variables, Δλ depends on ρ, so the two are found in turns

    def __init__(
        self, family: Family, parts: list[str], forgetting: PolicySpec, seed: int, **settings: Any
    ) -> None:
        super().__init__(forgetting, seed)
        self._settings = {name: np.asarray(value).item() for name, value in settings.items()}
        self._family, self._parts, self._state = family, parts, State(family.prior)

    @abstractmethod
    def _read(self, *batch: Any) -> Any:
        """The batch as one checked matrix, a row for each row."""

    @abstractmethod
    def _log_densities(self, data: Any) -> np.ndarray:
        """Each row's log predictive density."""

    @abstractmethod
    def _statistics(self, data: Any, prior: np.ndarray, weight: float, local: Any) -> Statistics:
        """Δλ at the optimum of λ = prior + weight·Δλ."""

    @property
    def parts(self) -> list[str]:
        return list(self._parts)

    @locked
    def log_predictive(self, *batch: Any) -> float:
        """The log predictive density of a batch: the sum over its rows, each given earlier batches alone."""
        return float(self._log_densities(self._read(*batch)).sum())

    @locked
    def update(self, *batch: Any) -> Update:
        """Forget, then learn from a batch. If that fails, nothing has changed."""
        data, family = self._read(*batch), self._family
        rows, local, steps = data.shape[0], None, 0
        prior, weight = self._policy.expect(family, self._state, rows), self._policy.weight(rows)
        for remaining in reversed(range(self._rounds)):
            fit = self._statistics(data, prior, weight, local)
            state, info = self._policy.step(family, self._state, fit.delta, rows)
            local, steps = fit.local, steps + fit.steps
            if not remaining or family.kl(state.natural, prior + weight * fit.delta).sum() < 0.01 * rows:
                break
            prior = state.natural - weight * fit.delta
        if not np.isfinite(state.natural).all():
            raise InputError("the update from this batch is not finite")
        self._state = state
        return self._record(rows, info, steps, fit.converged)

    def _snapshot(self) -> Snapshot:
        return {"settings": self._settings}, self._state._asdict()

    def _resume(self, facts: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        self._state = State(*(arrays[name] for name in State._fields))


def matrix(values: Any, name: str, columns: int) -> np.ndarray:
    """(rows, columns) of finite floats. A single column may come as a flat list."""
    try:
        array = np.asarray(to_numpy(values), dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    array = array.reshape(-1, 1) if columns == 1 and array.ndim < 2 else array
    if array.ndim != 2 or array.shape[1] != columns or not len(array):
        raise InputError(f"{name} must have shape (rows, {columns}) with a row or more, not {array.shape}")
    for row, column in np.argwhere(~(np.abs(array) < 1e100)):
        raise InputError(f"{name} holds {array[row, column]} in row {row}, column {column}")
    return array


def expect_arguments(batch: tuple[Any, ...], *names: str) -> tuple[Any, ...]:
    if len(batch) != len(names):
        raise InputError(f"a batch is ({', '.join(names)}), but got {len(batch)} arguments")
    return batch
