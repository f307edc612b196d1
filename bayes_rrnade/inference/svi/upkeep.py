"""After each batch: fit the kept rows again if that is due, and thin or release them if they are too many."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from ...errors import InputError
from ..gaussians import Dense, replaced, taken
from . import programs, thinning
from .density import Density
from .handler import Program
from .problem import Problem
from .progress import Progress
from .refit import Refitter
from .replay import NEGLIGIBLE, Replay
from .search import LARGE

# What is kept, at most: so many rows for each global value, but room for `_LEAST_ROWS`; so many batches that
# cannot be joined, since each is a run of the model; and so many bytes.
_ROWS_A_VALUE, _LEAST_ROWS, _BLOCKS, _BYTES = 128, 2048, 64, 2**23
# With a carried state, rows can only be run one after the other. Without locals that is often a loop.
_STATE_ROWS, _STATE_BLOCKS, _LOOP_ROWS = 4096, 256, 512
_FEW = 256  # Rows that are not worth cutting down.
# Rows of the stream up to which every member of a dense posterior is refitted.
_YOUNG, _YOUNG_IF_LARGE = 512, 128
_INFLUENTIAL = 0.1  # The share in predictions from which a member's rows are worth fitting again.
# Of the stream between refits that also measure how sure a hierarchy's or a state's shared values can be.
_HIERARCHY_GROWTH, _STATE_GROWTH = 1.25, 1.6


class Upkeep(NamedTuple):
    """Use it inside `isolated`."""

    latest: Problem  # That of the batch just learned.
    survey: Callable[[Program], Density]
    steps: int

    def check(self, program: Program) -> Density:
        density = self.survey(program)
        density.vectorised = self.latest.vectorised
        return density

    def run(self, learned: Progress, replay: Replay) -> Progress:
        (members, record, _), schedule = learned.belief, learned.schedule
        leading = np.arange(len(record.shares)) == record.leader
        everyone = self._is_young(learned) and isinstance(self.latest.like, Dense)
        influential = (record.shares >= _INFLUENTIAL) | leading | everyone
        full = self._is_full(replay)
        due = schedule.has_moved(members.posterior, influential)
        due = (due | influential & (schedule.has_grown or (full and not self._thins))) & (replay.totals > 0)
        if not (due.any() or full):
            return learned._replace(replay=replay)
        if len(replay.blocks) == 1 and not self.latest.locals:
            replay = replay._replace(blocks=(thinning.without_repeats(replay.blocks[0], self.check),))
        try:
            densities = [self.check(block.program) for block in replay.blocks]
            if not all(
                block.is_as_it_was(each) for block, each in zip(replay.blocks, densities, strict=True)
            ):
                return learned._replace(replay=replay.released()._replace(joinable=None))
            if due.any():
                learned = self._refitted(learned, replay, densities, due)
            if self._is_full(replay):
                replay = self._thinned(learned, replay.released(~influential), densities)
        except (InputError, torch.linalg.LinAlgError):
            # The batch itself was sound, and stays as it was learned.
            replay = replay.released()
        return learned._replace(replay=replay)

    @property
    def _has_state(self) -> bool:
        return bool(self.latest.densities[-1].found.uncertain)

    @property
    def _thins(self) -> bool:
        latest = self.latest
        return (
            isinstance(latest.like, Dense) and latest.vectorised and not (latest.coupled or self._has_state)
        )

    def _is_young(self, learned: Progress) -> bool:
        return learned.schedule.rows <= (_YOUNG_IF_LARGE if self.latest.size > LARGE else _YOUNG)

    def _room(self, replay: Replay) -> int:
        """In rows."""
        rows = max(_ROWS_A_VALUE * self.latest.size, _LEAST_ROWS)
        if self._has_state:
            rows = _STATE_ROWS if self.latest.locals else _LOOP_ROWS
        elif self.latest.locals or not self.latest.vectorised:
            rows = _LEAST_ROWS
        held = sum(programs.size(block.program) + block.weights.nbytes for block in replay.blocks)
        return min(rows, _BYTES * replay.rows // max(held, 1))

    def _is_full(self, replay: Replay) -> bool:
        """Or mostly of rows that no longer count."""
        if replay.rows >= self._room(replay) or len(replay.blocks) >= (
            _STATE_BLOCKS if self._has_state else _BLOCKS
        ):
            return True
        live = (replay.blocks[0].weights.max(axis=0) > NEGLIGIBLE).sum()
        return self._thins and len(replay.blocks) == 1 and replay.rows > 4 * live + _FEW

    def _refitted(
        self, learned: Progress, replay: Replay, densities: list[Density], due: np.ndarray
    ) -> Progress:
        (structure, belief, schedule), latest = learned[:3], self.latest
        before, spent = taken(belief.members, due), latest.effort.work
        base = taken(replay.base, due).forget(structure.prior, replay.faded[due, None])
        refitter = Refitter(
            structure, latest, densities, [block.weights[due] for block in replay.blocks], self.steps
        )
        if self._is_young(learned):
            refit = refitter.young(before, base, schedule.several_optima and schedule.has_grown)
        else:
            refit = refitter.later(before, base)
        cost = latest.effort.work - spent
        if self._has_state and not latest.locals:
            cost *= replay.rows / len(densities) / latest.densities[-1].found.rows
        if schedule.has_grown:
            schedule = schedule._replace(several_optima=refit.several_optima)
        growth = _HIERARCHY_GROWTH if structure.is_hierarchy else _STATE_GROWTH if latest.coupled else None
        after = schedule.after_refit(due, before.posterior, refit.members.posterior, cost, growth)
        belief = belief._replace(members=replaced(belief.members, due, refit.members))
        return learned._replace(
            belief=belief, schedule=after if refit.settled else after.given_up(max(cost, schedule.cost))
        )

    def _thinned(self, learned: Progress, replay: Replay, densities: list[Density]) -> Replay:
        if not (self._thins and replay.totals.any()):
            return replay.released()
        weights, room = [block.weights for block in replay.blocks], self._room(replay)
        problem = Refitter(learned.structure, self.latest, densities, weights, self.steps).problem()
        posterior = learned.belief.members.posterior
        thin = replay._replace(
            blocks=thinning.thinned(replay.blocks, problem, posterior, room // 2, _BLOCKS // 2, self.check)
        )
        return thin if 0 < thin.rows < room else replay.released()
