"""Running a network's model in the fastest way that it allows, and naming the cause if it fails."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch

from ...errors import InputError
from ..svi.handler import BATCH, Program, isolated
from ..svi.outline import Outline
from ..svi.survey import check_globals, survey
from .likelihood import Likelihood, Shape, State

T = TypeVar("T")
_MOST_SHAPES = 64


class Runner:
    """It remembers the shapes of the batches so far, which only saves time."""

    def __init__(self, structure: Outline) -> None:
        self._structure, self._shapes = structure, dict[Any, Shape]()

    def survey(self, program: Program, mean: np.ndarray) -> Shape:
        """It raises what is the batch's fault, or the model's own."""
        layout = self._structure.layout
        with isolated(np.random.default_rng(0)):
            found = survey(program, layout.split(mean), self._structure.plate)
        check_globals(found, layout.shapes)
        if found.locals or found.enumeration.choices:
            raise InputError("a network's model must have the same latent sites in every batch")
        own = tuple(name for name in found.carried if found.computed[name]["sources"] - {BATCH})
        return Shape(found.plate, frozenset(found.pinned), tuple(found.idle), own)

    def run(self, program: Program, mean: np.ndarray, state: State, work: Callable[[Likelihood], T]) -> T:
        """A batch unlike those before is surveyed first, at the weights `mean`. So is one that fails."""
        arrays, seed = program.arrays(), torch.get_rng_state()
        first = next(map(len, arrays.values()), 0)
        key = tuple((n, a.dtype, a.shape[1:], len(a) == first, min(len(a), 2)) for n, a in arrays.items())
        shape, failure = self._shapes.get(key) or self.survey(program, mean), None
        ways = [(vectorised, widen) for vectorised in (True, False) for widen in (False, True)]
        for vectorised, widen in ways[ways.index((shape.vectorised, shape.widen)) :]:
            tried = shape._replace(vectorised=vectorised, widen=widen)
            torch.set_rng_state(seed)
            try:
                result = work(Likelihood(program, self._structure.layout, tried, state))
            except InputError:
                raise
            except Exception as error:
                if failure is None:
                    self.survey(program, mean)
                failure = error
                continue
            if len(self._shapes) < _MOST_SHAPES:
                self._shapes[key] = tried
            return result
        cause = str(failure).partition("\n")[0]
        raise InputError(f"the model fails on this batch: {cause}") from failure
