"""Learned forgetting: a hierarchical power prior that learns its top level too.

For each group of parameters, and each batch:

    γ_t = γ_{t-1}, or with a small chance any of K values
    1 - ρ_t ~ TruncatedExponential(γ_t) on [0, 1]
    log p(batch | ρ_t) = A(λ̂ + Δλ) - A(λ̂) + constant

One batch can show a jump, but says little about slow drift: that shows only in how well beliefs with
different memories predict. So each γ keeps a belief of its own, a filter, and the filters exchange
beliefs as γ switches (interacting multiple models). Shapes: K filters, J grid points, G groups.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ...errors import InputError
from .base import TAIL, Family, Info, Policy, Rows, State, number, power_prior, rows_by_group

BLOCK = 16  # γ is stated for a batch of this many rows
MOST_SWITCHING = 0.1  # a batch, however long
# Cells of 1-ρ, log-spaced towards both ends: slow drift needs ρ near 1, a reset needs ρ near 0.
EDGES = np.concatenate([[0], 1 / (1 + np.exp(-np.linspace(-9, 9, 16))), [1]])


@dataclass(frozen=True)
class Learned(Policy):
    """ρ and its prior are inferred per group. `switching` is the chance per row that γ is drawn anew."""

    gammas: tuple[float, ...] = (0.1, 5.0, 20.0, 100.0, 2000.0)
    switching: float = 0.0001
    name: ClassVar[str] = "learned"
    infers: ClassVar[bool] = True

    @property
    def by_part(self) -> bool:
        return True

    def __post_init__(self) -> None:
        self._check("switching", 1e-12, 1)
        if not isinstance(self.gammas, tuple | list) or not self.gammas:
            raise InputError(f"forgetting: gammas must be a list of numbers, not {self.gammas!r}")
        object.__setattr__(self, "gammas", tuple(number(g, "each gamma", 1e-3, 1e9) for g in self.gammas))

    def step(self, family: Family, state: State, delta: np.ndarray, rows: Rows) -> tuple[State, Info]:
        rows = rows_by_group(family, rows)
        state = self._switch(family, self._filled(family, state), rows)
        grid, log_prior = rho_grid(np.array(self.gammas)[:, None] * BLOCK / np.maximum(rows, 1e-3))
        evidence = [
            family.evidence(belief, delta, rho) for belief, rho in zip(state.filters, grid, strict=True)
        ]
        q, marginal = _normalise(log_prior + np.stack(evidence), axis=1)  # q(ρ | γ), (K, J, G)
        with np.errstate(divide="ignore"):
            weights, _ = _normalise(np.log(state.weights) + marginal, axis=0)
        rho = np.where(rows > 0, np.minimum((q * grid).sum(axis=1), 1), 1.0)
        filters, sizes = power_prior(family, state.filters, rho) + delta, rho * state.sizes + rows
        natural, _ = _blend(family, filters, sizes, weights)
        lower, upper = _interval((weights[:, None] * q).sum(axis=0))
        mean = np.where(rows > 0, np.minimum((weights * rho).sum(axis=0), 1), 1.0)
        return State(natural, filters, sizes, weights), Info.of_batch(mean, lower, upper, rows)

    def _filled(self, family: Family, state: State) -> State:
        """At the start, every filter holds the same belief and every γ is as likely."""
        if state.filters.size:
            return state
        shape = len(self.gammas), family.groups
        filters = np.tile(state.natural, (shape[0], 1))
        return State(state.natural, filters, np.zeros(shape), np.full(shape, 1 / shape[0]))

    def _switch(self, family: Family, state: State, rows: np.ndarray) -> State:
        """Let γ switch: filter k starts from the beliefs j, weighted by p(γ_{t-1} = j | γ_t = k)."""
        count = len(self.gammas)
        chance = np.minimum(1 - (1 - self.switching) ** rows, MOST_SWITCHING)
        stay = np.eye(count)[:, :, None]
        joint = (stay * (1 - chance) + chance / count) * state.weights + stay * 1e-300  # (k, j, G)
        weights = joint.sum(axis=1)
        blends = [_blend(family, state.filters, state.sizes, origin) for origin in joint / weights[:, None]]
        filters, sizes = map(np.stack, zip(*blends, strict=True))
        return State(state.natural, filters, sizes, weights)


def rho_grid(gamma: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's mean ρ and log mass under 1-ρ ~ TruncatedExponential(γ): (K, G) -> 2 × (K, J, G)."""
    gamma, start, width = gamma[:, None], EDGES[:-1, None], np.diff(EDGES)[:, None]
    inside = -np.expm1(-gamma * width)
    offset = np.clip(1 / gamma - width * np.exp(-gamma * width) / inside, 0, width / 2)
    return 1 - start - offset, np.log(inside) - gamma * start - np.log(-np.expm1(-gamma))


def _blend(
    family: Family, filters: np.ndarray, sizes: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One belief (N,) and its size (G,) in place of a mixture of K.

    Natural parameters grow with the rows behind them, so a plain average would let an unlikely filter
    with a long memory outvote the rest. Dividing by the sizes averages means and variances instead.
    """
    share = weights / np.maximum(sizes, 1e-3)
    share /= share.sum(axis=0)
    return (share[:, family.group] * filters).sum(axis=0), (share * sizes).sum(axis=0)


def _normalise(log_mass: np.ndarray, axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Probabilities along an axis, and the log of their former sum."""
    top = log_mass.max(axis=axis, keepdims=True)
    mass = np.exp(log_mass - top)
    total = mass.sum(axis=axis, keepdims=True)
    return mass / total, (top + np.log(total)).squeeze(axis)


def _interval(mass: np.ndarray) -> np.ndarray:
    """Lower and upper quantiles of ρ from the cells' masses: (J, G) -> (2, G)."""
    cumulative = np.vstack([np.zeros(mass.shape[1]), mass.cumsum(axis=0)])
    return 1 - np.array([np.interp([1 - TAIL, TAIL], column, EDGES) for column in cumulative.T]).T
