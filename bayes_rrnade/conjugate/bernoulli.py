"""The chance of a yes-or-no outcome."""

from typing import Any

import numpy as np

from ..errors import InputError
from ..inference.checks import positive
from ..inference.forgetting import Dirichlet, PolicySpec
from ..inference.stream import Draws
from .base import Conjugate, Statistics, expect_arguments, matrix


class BetaBernoulli(Conjugate):
    """p ~ Beta(a, b) and x ~ Bernoulli(p). A batch is `x`: zeros and ones, (rows,)."""

    def __init__(
        self, forgetting: PolicySpec = "learned", seed: int = 0, *, a: float = 1.0, b: float = 1.0
    ) -> None:
        family = Dirichlet(np.array([[positive(a, "a"), positive(b, "b")]]))
        super().__init__(family, ["p"], forgetting, seed, a=a, b=b)

    def _read(self, *batch: Any) -> np.ndarray:
        x = matrix(expect_arguments(batch, "x")[0], "x", 1)[:, 0]
        for row in np.flatnonzero((x != 0) & (x != 1)):
            raise InputError(f"x must be 0 or 1, but holds {x[row]} in row {row}")
        return np.column_stack([x, 1 - x])

    def _log_densities(self, data: np.ndarray, natural: np.ndarray) -> np.ndarray:
        return data @ np.log(natural / natural.sum())

    def _statistics(self, data: np.ndarray, prior: np.ndarray, weight: float, local: None) -> Statistics:
        return Statistics(data.sum(axis=0))

    def _draw(self, rng: np.random.Generator, count: int) -> Draws:
        a, b = self._natural
        return {"p": ([], rng.beta(a, b, count))}
