"""The update that the conjugate models share: λ_t = λ̂ + the batch's (expected) sufficient statistics."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

import numpy as np
from scipy.special import logsumexp

from ..errors import InputError
from ..frames import to_numpy
from ..inference.forgetting import Choice, Family, Info, Outcome, PolicySpec, Record, power_prior
from ..inference.stream import BatchLearner, Snapshot, Update, under, within
from ..threads import locked


class Statistics(NamedTuple):
    delta: np.ndarray
    local: Any = None  # the fit of the batch's latent variables, from which a later fit can start
    steps: int = 1
    converged: bool = True


class Conjugate(BatchLearner):
    """Subclasses say how to read a batch, how to score it and what it adds."""

    _rounds: ClassVar[int] = 1  # with latent variables, Δλ depends on ρ, so the two are found in turns
    _fits_each: ClassVar[bool] = False  # whether each member finds a Δλ of its own, or all take the leader's

    def __init__(
        self, family: Family, parts: list[str], forgetting: PolicySpec, seed: int, **settings: Any
    ) -> None:
        super().__init__(forgetting, seed)
        self._settings = {name: np.asarray(value).item() for name, value in settings.items()}
        self._family, self._parts, self._fared = family, parts, self._policy.start(family.groups)
        self._members = np.tile(family.prior, (len(self._fared.shares), 1))  # Each one's natural parameters.

    @abstractmethod
    def _read(self, *batch: Any) -> Any:
        """The batch as one checked matrix, a row for each row."""

    @abstractmethod
    def _log_densities(self, data: Any, natural: np.ndarray) -> np.ndarray:
        """Each row's log predictive density under one belief."""

    @abstractmethod
    def _statistics(self, data: Any, prior: np.ndarray, weight: float, local: Any) -> Statistics:
        """Δλ at the optimum of λ = prior + weight·Δλ."""

    @property
    def parts(self) -> list[str]:
        return list(self._parts)

    @property
    def _natural(self) -> np.ndarray:
        """The posterior's natural parameters."""
        return self._members[self._fared.leader]

    def _ahead(self, rows: int) -> tuple[np.ndarray, Info]:
        """The prior that each member expects to use for a batch, and its ρ."""
        expected = self._policy.expected(self._fared, np.full(self._family.groups, rows))
        return power_prior(self._family, self._members, expected.rho), expected

    def _scores(self, data: Any, priors: np.ndarray) -> np.ndarray:
        """(members, rows)"""
        return np.array([self._log_densities(data, prior) for prior in priors])

    @locked
    def log_predictive(self, *batch: Any) -> float:
        """The log predictive density of a batch: the sum over its rows, each given earlier batches alone."""
        data = self._read(*batch)
        scores = self._scores(data, self._ahead(data.shape[0])[0])
        return float(logsumexp(scores, axis=0, b=self._fared.shares[:, None]).sum())

    @locked
    def update(self, *batch: Any) -> Update:
        """Forget, then learn from a batch. If that fails, nothing has changed."""
        data, family, policy, record = self._read(*batch), self._family, self._policy, self._fared
        count, lead = data.shape[0], record.leader
        (ahead, expected), rows = self._ahead(count), np.full(family.groups, count)
        outcome, after = Outcome.even(record, family.groups), np.empty_like(ahead)
        led = self._learned(data, lead, ahead[lead], None)
        for member, prior in enumerate(ahead):
            own = self._fits_each and self._rows > 0
            learned = led if member == lead else self._learned(data, member, prior, None if own else led[1])
            after[member] = learned[0]
            outcome = outcome._replace(choice=outcome.choice or learned[2])
        if not np.isfinite(after).all():
            raise InputError("the update from this batch is not finite")
        if len(after) > 1 and self._rows:
            by_group = family.log_normaliser(ahead + led[1].delta) - family.log_normaliser(ahead)
            outcome = outcome._replace(scores=self._scores(data, ahead), by_group=by_group)
        self._members, self._fared = after, policy.judged(record, outcome, rows)
        return self._record(count, outcome.info(self._fared.leader, expected), led[1].steps, led[1].converged)

    def _learned(
        self, data: Any, member: int, prior: np.ndarray, given: Statistics | None
    ) -> tuple[np.ndarray, Statistics, Choice | None]:
        """A member's belief after the batch, the statistics (unless `given`), and its choice of ρ, if any."""
        family, policy, count, natural = self._family, self._policy, data.shape[0], self._members[member]
        weight, rows, local, steps = policy.weight(count), np.full(family.groups, count), None, 0
        for remaining in reversed(range(1 if given else self._rounds)):
            fit = given or self._statistics(data, prior, weight, local)
            local, steps, fitted = fit.local, steps + fit.steps, prior + weight * fit.delta
            if member or not policy.infers:
                return fitted, fit, None
            choice = policy.infer(self._fared, family, natural, fit.delta, rows)
            prior = power_prior(family, natural, choice.info.rho)
            if not remaining or family.kl(prior + weight * fit.delta, fitted).sum() < 0.01 * count:
                break
        return prior + weight * fit.delta, fit._replace(steps=steps), choice

    def _snapshot(self) -> Snapshot:
        return {"settings": self._settings}, {"natural": self._members} | under(
            "record", self._fared.arrays()
        )

    def _resume(self, facts: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        """Without a record, the checkpoint holds one belief, from which every member begins."""
        self._members[:] = arrays["natural"]
        record = within("record", arrays)
        self._fared = Record.of_arrays(record) if record else self._policy.adopt(self._family.groups)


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
