"""Symmetric matrices [[C, B], [Bᵀ, G]]: a few *core* elements held whole, and a long *tail* of low rank.

That is the shape of a hierarchy, whose groups are all but independent given the hyperparameters. A diagonal
plus low rank cannot hold it. As a precision it says that the core has the precision S = C - B·G⁻¹·Bᵀ, and
that the tail, given the core, has the precision G and moves by -core·B·G⁻¹. `Dense` documents the methods.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .dense import MOST_WIDENING, Dense, Probes, regression
from .low_rank import LowRank
from .stacks import applied


class BlockRoot:
    """Whitens the core, and then the tail given the core."""

    def __init__(self, precision: "Bordered", order: np.ndarray | None = None) -> None:
        self._matrix, self._shear, schur = precision, precision.shear, precision.schur
        self.core = schur.root if order is None else schur.root_in(precision.core_order(order))
        self.tail = precision.body.root
        self.scales = precision.whole(self.core.scales, self.tail.scales)
        self.log_det = self.core.log_det + self.tail.log_det

    def whiten(self, x: np.ndarray) -> np.ndarray:
        core, tail = self._matrix.parts(x)
        return self._matrix.whole(self.core.whiten(core), self.tail.whiten(tail + applied(core, self._shear)))

    def colour(self, noise: np.ndarray) -> np.ndarray:
        core, tail = self._matrix.parts(noise)
        core = self.core.colour(core)
        return self._matrix.whole(core, self.tail.colour(tail) - applied(core, self._shear))

    def whiten_slope(self, slope: np.ndarray) -> np.ndarray:
        core, tail = self._matrix.parts(slope)
        core = self.core.whiten_slope(core - applied(tail, self._shear.mT))
        return self._matrix.whole(core, self.tail.whiten_slope(tail))

    def solve(self, x: np.ndarray) -> np.ndarray:
        return self.colour(self.whiten_slope(x))


@dataclass(frozen=True, eq=False)
class Bordered:
    core: np.ndarray  # (c,) The places of the core's elements, rising.
    tail: np.ndarray  # (t,) Those of the others.
    corner: Dense  # C
    border: np.ndarray  # B, (K, c, t)
    body: LowRank  # G

    @classmethod
    def of_parts(cls, core: np.ndarray, corner: Dense, border: np.ndarray, body: LowRank) -> Self:
        return cls(core, np.setdiff1d(np.arange(sum(border.shape[1:])), core), corner, border, body)

    def _with(self, corner: Dense, border: np.ndarray, body: LowRank) -> Self:
        return type(self)(self.core, self.tail, corner, border, body)

    def _composed(self, schur: Dense, shear: np.ndarray, body: LowRank) -> Self:
        border = body.times(shear)
        linked = border @ shear.mT
        return self._with(schur.plus_core((linked + linked.mT) / 2), border, body)

    def parts(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        return (x[..., self.core], x[..., self.tail]) if np.ndim(x) else (x, x)

    def whole(self, core: np.ndarray, tail: np.ndarray) -> np.ndarray:
        x = np.empty((*tail.shape[:-1], len(self.core) + len(self.tail)))
        x[..., self.core], x[..., self.tail] = core, tail
        return x

    def core_order(self, order: np.ndarray) -> np.ndarray:
        return np.argsort(np.argsort(order)[self.core])

    @cached_property
    def shear(self) -> np.ndarray:
        """B·G⁻¹"""
        return self.body.root.solve(self.border)

    @cached_property
    def schur(self) -> Dense:
        linked = self.shear @ self.border.mT
        return self.corner.plus_core(-(linked + linked.mT) / 2)

    def __getitem__(self, members: Any) -> Self:
        return self._with(self.corner[members], self.border[members], self.body[members])

    @classmethod
    def joined(cls, stacks: Sequence[Self]) -> Self:
        corner, body = Dense.joined([s.corner for s in stacks]), LowRank.joined([s.body for s in stacks])
        return stacks[0]._with(corner, np.concatenate([stack.border for stack in stacks]), body)

    @property
    def blocks(self) -> list[np.ndarray]:
        return [self.core, self.tail]

    @property
    def probes(self) -> int:
        return max(len(self.core), self.body.probes)

    def of_diagonal(self, values: np.ndarray) -> Self:
        core, tail = self.parts(values)
        border = np.zeros((*core.shape, len(self.tail)))
        return self._with(self.corner.of_diagonal(core), border, self.body.of_diagonal(tail))

    def arrays(self) -> dict[str, np.ndarray]:
        return {"core": self.core, "corner": self.corner.matrix, "border": self.border, **self.body.arrays()}

    def __add__(self, other: Self) -> Self:
        return self._with(self.corner + other.corner, self.border + other.border, self.body + other.body)

    def __mul__(self, factor: float | np.ndarray) -> Self:
        return self._with(
            self.corner * factor, np.reshape(factor, (-1, 1, 1)) * self.border, self.body * factor
        )

    def plus(self, diagonal: np.ndarray) -> Self:
        core, tail = self.parts(diagonal)
        return self._with(self.corner.plus(core), self.border, self.body.plus(tail))

    def plus_core(self, block: np.ndarray) -> Self:
        return replace(self, corner=self.corner.plus_core(block))

    def times(self, x: np.ndarray) -> np.ndarray:
        core, tail = self.parts(x)
        top = self.corner.times(core) + applied(tail, self.border.mT)
        return self.whole(top, self.body.times(tail) + applied(core, self.border))

    def diagonal(self) -> np.ndarray:
        return self.whole(self.corner.diagonal(), self.body.diagonal())

    def is_finite(self) -> np.ndarray:
        return self.corner.is_finite() & self.body.is_finite() & np.isfinite(self.border.sum(axis=(1, 2)))

    def dense(self) -> Dense:
        size = len(self.core) + len(self.tail)
        return Dense(self.times(np.broadcast_to(np.eye(size), (len(self.border), size, size))))

    def _within(self, core: np.ndarray, size: int) -> Self:
        return replace(self, core=core, tail=np.setdiff1d(np.arange(size), core))

    def embedded(self, places: np.ndarray, size: int) -> Self:
        wider = self._within(places[self.core], size)
        inside = np.searchsorted(wider.tail, places[self.tail])
        border = np.zeros((*self.border.shape[:2], len(wider.tail)))
        border[:, :, inside] = self.border
        return wider._with(self.corner, border, self.body.embedded(inside, len(wider.tail)))

    def marginal(self, places: np.ndarray) -> Self:
        """`places` include the core."""
        in_core = np.isin(places, self.core)
        core, inside = np.flatnonzero(in_core), np.searchsorted(self.tail, places[~in_core])
        order = np.searchsorted(self.core, places[core])
        schur = Dense(self.schur.matrix[:, order[:, None], order])
        shear = self.shear[:, order[:, None], inside]
        return self._within(core, len(places))._composed(schur, shear, self.body.marginal(inside))

    @cached_property
    def root(self) -> BlockRoot:
        return BlockRoot(self)

    def root_in(self, order: np.ndarray) -> BlockRoot:
        """The core comes first in any case."""
        return BlockRoot(self, order)

    def sandwich(self, other: Self) -> np.ndarray:
        """From other⁻¹ = diag(1/d) - WᵀW on the tail, plus what the core's own spread adds."""
        weights, explained = 1 / other.body.d, other.body.root.explained()
        plain = self.whole((self.border**2 * weights[:, None]).sum(axis=2), self.body.squares(weights))
        inverse = other.schur.root.inverse.mT
        less = self.times(self.whole(np.zeros(1), explained))
        more = self.times(self.whole(inverse, -inverse @ other.shear))
        return plain - (less**2).sum(axis=1) + (more**2).sum(axis=1)

    def trimmed(self) -> Self:
        """The core keeps its precision, and the tail its regression on the core."""
        body = self.body.trimmed()
        return self if body is self.body else self._composed(self.schur, self.shear, body)

    def as_precision(self, near: Self, least: np.ndarray | float = 0.0, most: float = MOST_WIDENING) -> Self:
        sound = replace(
            self, body=self.body.floored(self.body.floor_near(near.body, self.parts(least)[1], most))
        )
        return self._composed(
            sound.schur.as_precision(near.schur, most=most), sound.shear, sound.body.trimmed()
        )

    def at_least(self, least: np.ndarray, unit: Self) -> Self:
        core, tail = self.parts(least)
        sound = replace(self, body=self.body.floored(tail))
        return self._composed(sound.schur.at_least(core, unit.schur), sound.shear, sound.body.trimmed())

    def concave(self, slope: np.ndarray, unit: Self) -> Self:
        core, tail = self.parts(slope)
        return self._with(
            self.corner.concave(core, unit.corner), self.border, self.body.concave(tail, unit.body)
        )

    def faded(self, rho: np.ndarray, order: np.ndarray) -> Self:
        core, tail = self.parts(rho)
        return self._composed(
            self.schur.faded(core, self.core_order(order)), self.shear, self.body.faded(tail, order)
        )

    def without(self, element: int) -> Self:
        """An element of the core is only freed: the tail goes on following it."""
        if element in self.core:
            schur = self.schur.without(int(np.searchsorted(self.core, element)))
            return self._composed(schur, self.shear, self.body)
        return self._composed(
            self.schur, self.shear, self.body.without(int(np.searchsorted(self.tail, element)))
        )

    def restraint(self, near: Self, least: np.ndarray | float) -> Self:
        """What to add, so that the shear moves from `near`'s no further than can be right.

        That move is a step of Jacobi's method, which overshoots ever further where the body misses ties in
        the tail. It then claims to take more off the core's curvature than was measured along the shear.
        """
        residual = self.border - self.body.times(near.shear)
        measured = self.corner.diagonal() - np.vecdot(self.border + residual, near.shear)
        body = self.body.floored(self.body.floor_near(near.body, self.parts(least)[1], MOST_WIDENING))
        claimed = np.vecdot(body.root.solve(residual), residual)
        share = np.where(measured > 0, (1 - 1 / MOST_WIDENING) * measured / (claimed + 1e-300), 1)
        border = (np.minimum(share, 1) - 1)[:, :, None] * residual
        corner = border @ near.shear.mT  # So that what was measured stays.
        return self._with(Dense(corner + corner.mT), border, body.of_diagonal(0 * body.d))

    def fitted(self, probes: Probes, body: LowRank) -> Self:
        """Given the `body`, which the moves of the tail alone have shown."""
        (core, tail), (core_falls, tail_falls) = map(self.parts, probes[0])
        border = regression(core, tail_falls - body.times(tail))
        return self._with(self.corner.fitted([(core, core_falls - tail @ border.mT)]), border, body)
