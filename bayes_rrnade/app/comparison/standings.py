"""From the methods' scores to their ranking and its verdict."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..report.bins import Bins
from ..report.ranking import LEARNED, Ranking, Score, Standing
from .bootstrap import Bootstrap
from .methods import Method
from .verdict import Judge


def rank(
    score: Score,
    methods: Iterable[Method],
    summaries: Mapping[str, dict[str, Any]],
    series: Bins,
    columns: int = 0,
    batch: int | None = None,
) -> Ranking:
    """`batch` is given for a user's own model, whose scores come that many rows at a time."""
    bootstrap = Bootstrap(series, LEARNED, score.sign, batch)
    standings = [
        Standing(m.name, m.description, summaries[m.name], *bootstrap.gain(m.name, LEARNED), m.rho)
        for m in methods
    ]
    standings.sort(key=lambda standing: -np.nan_to_num(standing.gain))
    return Ranking(score, standings, Judge(score, standings, bootstrap).verdict(), series, columns)
