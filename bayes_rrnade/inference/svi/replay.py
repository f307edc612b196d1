"""Rows that a stream keeps, so that what they say can be read again at today's parameters.

A batch enters the posterior as a Gaussian around the fit of its day. That goes stale: rows seen while the
noise looked small count for too much, for ever, and a mixture's first fits lose a component. So each member's
belief is also held as a Gaussian `base` times the kept rows, each with a weight, which `refit` fits afresh.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import torch

from ...errors import InputError
from ..gaussians import Normal, chosen
from . import programs
from .density import Density
from .handler import Program

NEGLIGIBLE = 1e-4  # The weight under which a row may go.
# In log ρ. A member whose elements have kept this much more than each other cannot weigh a row by one number.
_UNEVEN = 0.25
_MOST_COUPLED = 64  # Locals in one block, where they are held whole.
Check = Callable[[Program], Density]  # Surveys a program.


class Block(NamedTuple):
    """Batches that mean the same to the model when joined. Data outside the plate are one more row."""

    program: Program
    rows: int
    weights: np.ndarray  # (K, rows)
    marks: np.ndarray  # (rows,) To tell whether the model still says of each what it did: see `marked`.

    def is_as_it_was(self, density: Density) -> bool:
        """Not if joining or cutting has changed a row's meaning, or something that the model reads has."""
        marks, counted = marked(density)[0], self.weights.max(axis=0) > 0
        return len(marks) == len(counted) and np.allclose(
            marks[counted], self.marks[counted], 1e-7, equal_nan=True
        )

    def passes(self, check: Check) -> bool:
        try:
            return self.is_as_it_was(check(self.program))
        except InputError:
            return False


class Replay(NamedTuple):
    blocks: tuple[Block, ...]
    base: Normal  # As it was before `faded`.
    faded: np.ndarray  # (K,) The ρ that is yet to be applied to it.
    uneven: np.ndarray  # (K,) How far the elements' ρ have parted since. Infinite to begin a member anew.
    carried: Mapping[str, np.ndarray]  # With which the last block ends, at the point of the marks.
    joinable: bool | None = None  # None until a join has been tried.

    @classmethod
    def empty(cls, belief: Normal) -> "Replay":
        return cls((), belief, np.ones(len(belief.mean)), np.full(len(belief.mean), np.inf), {})

    @property
    def rows(self) -> int:
        return sum(block.rows for block in self.blocks)

    @property
    def totals(self) -> np.ndarray:
        """(K,): each member's weight on the rows."""
        return sum((block.weights.sum(axis=1) for block in self.blocks), 0 * self.faded)

    def released(self, members: np.ndarray | bool = True) -> "Replay":
        """These members' rows go: from the next batch on, they stay in the base as they were last fitted."""
        leaving = np.broadcast_to(members, len(self.faded))
        blocks = [block._replace(weights=block.weights * ~leaving[:, None]) for block in self.blocks]
        return self._replace(
            blocks=() if leaving.all() else tuple(blocks), uneven=np.where(leaving, np.inf, self.uneven)
        )

    def add(
        self, density: Density, weights: np.ndarray, rho: np.ndarray, kept: Normal, check: Check
    ) -> "Replay":
        """With a batch that was learned under the prior `kept`, which had kept `rho` (K, n) of the past."""
        found, log_rho = density.found, np.log(np.maximum(rho, 1e-300))
        uneven = self.uneven + np.ptp(log_rho, axis=1)
        anew = uneven > _UNEVEN
        factor = np.where(anew, 0, np.exp(log_rho.mean(axis=1)))
        blocks = [block._replace(weights=block.weights * factor[:, None]) for block in self.blocks]
        live = [block.weights.max() > NEGLIGIBLE for block in blocks]
        if not (found.uncertain and any(live)):  # A state needs all that led up to it.
            blocks = [block for block, counts in zip(blocks, live, strict=True) if counts]
        program = programs.copied(density.program)._replace(uncertain=())
        if blocks:
            chained = {name: self.carried[name] for name in density.program.uncertain}
            program = program._replace(carried={**program.carried, **chained})
        marks, carried = marked(density, program)
        latest, joinable = Block(program, found.rows, weights, marks), self.joinable
        fits = (
            not found.coupled
            or not blocks
            or (blocks[-1].rows / found.rows + 1) * len(density.owners) <= _MOST_COUPLED
        )
        if blocks and fits and joinable is not False and (both := _joined(blocks[-1], latest)):
            # A first join is tried. The refit checks the later ones.
            joinable = joinable or both.passes(check)
            latest, blocks = (both, blocks[:-1]) if joinable else (latest, blocks)
        base, faded = chosen(anew, kept, self.base), np.where(anew, 1, self.faded * factor)
        return Replay((*blocks, latest), base, faded, np.where(anew, 0, uneven), carried, joinable)


def _joined(first: Block, second: Block) -> Block | None:
    if len(first.marks) != first.rows or len(second.marks) != second.rows:
        return None
    if (program := programs.joined(first.program, first.rows, second.program, second.rows)) is None:
        return None
    weights, marks = np.hstack([first.weights, second.weights]), np.append(first.marks, second.marks)
    return Block(program, first.rows + second.rows, weights, marks)


def marked(density: Density, program: Program | None = None) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The rows' log densities and the carried values at one arbitrary point, the same for every batch."""
    sizes = density.layout.sizes[: len(density.found.globals)]
    point = [
        *(0.1 * np.sin(i + 1 + np.arange(size)) for i, size in enumerate(sizes)),
        np.full(len(density.owners), 0.1),
    ]
    try:
        return density.once(np.concatenate(point), program or density.program)
    except torch.linalg.LinAlgError:
        return np.full(len(density.found.scores), np.nan), dict(density.program.carried)
