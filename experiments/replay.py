"""Plays a stream to the incident monitor alone, under any constants, from what the model once told it."""

from typing import NamedTuple
from unittest.mock import patch

import numba
import numpy as np
import pandas as pd

from bayes_rrnade import DensityEstimator
from bayes_rrnade.engine.density import DensityMachine
from bayes_rrnade.kernels.density.scored import ScoredRows
from bayes_rrnade.kernels.runtime.pipeline import EntryCompiler
from bayes_rrnade.kernels.runtime.records import Pinned, view
from bayes_rrnade.monitor import incidents
from bayes_rrnade.monitor.events import Events, new_events
from bayes_rrnade.monitor.incidents import Incidents
from bayes_rrnade.monitor.incidents.tuning import Tuning

_READ = (
    "row time values phases turn period is_total level span "
    "after_gap on_probation guessed pooled slopes inputs"
)


@numba.njit(pipeline_class=EntryCompiler, _nrt=False, error_model="numpy", fastmath={"contract"})
def _play(
    state: int, scored: int, table: int, one_step: np.ndarray, scores: np.ndarray, opened: np.ndarray
) -> None:
    s, r, events = view(Incidents, state), view(ScoredRows, scored), view(Events, table)
    for i in range(len(scores)):
        incidents.observe(s, r, i, one_step[i], events)
        scores[i], opened[i], events.filled[0] = incidents.score(s), s.groups.number[0], 0


class Recording(NamedTuple):
    scored: ScoredRows
    one_step: np.ndarray

    def play(self, tuning: Tuning) -> tuple[np.ndarray, np.ndarray]:
        """The incident scores, and the rows at which incidents open."""
        watched = self.scored.modelled.tolist()
        state = incidents.new_incidents(self.scored, watched, np.zeros((len(watched), 2)))
        pinned = Pinned(state._replace(tuning=tuning), self.scored, new_events(len(watched)))
        scores, opened = np.zeros((2, len(self.one_step)))
        _play(*pinned.addresses, self.one_step, scores, opened)
        return scores, np.flatnonzero(np.diff(opened, prepend=0))


def record(readings: pd.DataFrame, **settings: object) -> Recording:
    """For a stream whose first row has every column."""
    pieces: list[dict[str, np.ndarray]] = []
    model, watch = DensityEstimator(**settings), DensityMachine.watch()

    def note_and_watch(address: int, todo: int, first: int, out: np.ndarray) -> int:
        stop, scored = watch(address, todo, first, out), model._machine.monitor.scored
        pieces.append({name: getattr(scored, name)[first:stop].copy() for name in _READ.split()})
        return stop

    with patch.multiple(DensityMachine, watch=lambda _: note_and_watch, load=lambda _: None):
        one_step = model.run(readings, intervals=False).rows["score"].to_numpy(copy=True)
    whole = {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}
    return Recording(model._machine.monitor.scored._replace(**whole), one_step)
