"""One model through its rows, in whichever `bayes_rrnade` this process has imported."""

import time
from typing import Any, NamedTuple

import numpy as np
import torch

from bayes_rrnade import StreamingSVI, conjugate

from .tasks import Task

WARM_UP = 320  # Rows that are learned, but not scored.


class Played(NamedTuple):
    score: float  # Nats a row.
    milliseconds: float  # Of processor time, for an update.


def play(learner: Any, rows: tuple[np.ndarray, ...], batch: int) -> Played:
    """Each batch is scored before it is learned."""
    torch.set_num_threads(1)
    total, scored, seconds = 0.0, 0, 0.0
    for first in (starts := range(0, len(rows[0]), batch)):
        arrays = [array[first : first + batch] for array in rows]
        if first >= WARM_UP:
            total, scored = total + learner.log_predictive(*arrays), scored + len(arrays[0])
        began = time.process_time()
        learner.update(*arrays)
        seconds += time.process_time() - began
    return Played(total / scored, 1000 * seconds / len(starts))


def pyro_model(task: Task, forgetting: str | float, batch: int, rows: int) -> Played:
    return play(StreamingSVI(task.model, forgetting), (task.x[:rows], task.y[:rows]), batch)


def coin(task: Task, forgetting: str | float, batch: int, rows: int) -> Played:
    return play(conjugate.BetaBernoulli(forgetting), (task.y[:rows],), batch)


def regression(task: Task, forgetting: str | float, batch: int, rows: int) -> Played:
    x = task.x[:rows, :-1]  # It has an intercept of its own.
    return play(conjugate.LinearRegression(x.shape[1], forgetting), (x, task.y[:rows]), batch)


def gaussians(task: Task, forgetting: str | float, batch: int, rows: int) -> Played:
    x = task.x[:rows, :-1]
    return play(conjugate.Gaussians(x.shape[1], forgetting), (x,), batch)


def mixture(task: Task, forgetting: str | float, batch: int, rows: int) -> Played:
    return play(conjugate.GaussianMixture(3, 2, forgetting), (task.x[:rows, :2],), batch)
