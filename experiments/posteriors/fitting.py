"""Stream a case through whichever `bayes_rrnade` this process has imported."""

import time
from typing import Any, NamedTuple

from bayes_rrnade import InputError, StreamingSVI

from .cases import Case
from .moments import Draws

DRAWS = 4000


class Fit(NamedTuple):
    draws: Draws
    seconds: float  # of processor time, the mean over the updates
    refusal: str = ""  # If an update was refused: why. There are then no draws.


def fit(case: Case, seed: int = 0, batch: int = 0, **settings: Any) -> Fit:
    batch = batch or case.batch
    stream, starts = StreamingSVI(case.model, case.rho, seed, **settings), range(0, len(case.rows[0]), batch)
    began = time.process_time()
    for start in starts:
        try:
            stream.update(*(array[start : start + batch] for array in case.rows))
        except InputError as error:
            return Fit({}, float("nan"), f"refused at row {start}: {error}")
    seconds = (time.process_time() - began) / len(starts)
    return Fit(stream.posterior(DRAWS), seconds)
