"""An online Bayesian average of models, where the right one may change."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...estimators.result import Result
from ...inference.forgetting.weighing import bayes, fixed_share
from ..report.outcomes import Band, correct
from .predictions import Predictions

SWITCH = 0.001  # The chance, at each scored row, that the right model is drawn afresh.


class Average:
    """Predicts Σₖ wₖ·pₖ, and only then updates wₖ ← (1-SWITCH)·wₖpₖ/Σwp + SWITCH/K.

    Its medians and the ends of its intervals are those of the members, averaged with the same weights.
    """

    def __init__(self, members: int) -> None:
        self._weights = np.full(members, 1 / members)

    def weigh(self, log_scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From the members' log scores [rows, K]: the weights before each row, and the average's score."""
        best = np.fmax.reduce(log_scores, axis=1)
        likelihoods = np.nan_to_num(np.exp(log_scores - np.where(np.isfinite(best), best, 0)[:, None]))
        weights, w = np.empty_like(likelihoods), self._weights
        for t, scored in enumerate(np.isfinite(best).tolist()):
            weights[t] = w
            if scored:
                w = fixed_share(bayes(w, likelihoods[t]), SWITCH, 1 / len(w))
        self._weights = w
        return weights, best + np.log(np.maximum((weights * likelihoods).sum(axis=1), 1e-300))

    def of_numbers(self, members: Sequence[Predictions]) -> Predictions:
        weights, log_score = self.weigh(np.column_stack([member.log_score for member in members]))
        bands = {}
        for column, band in members[0].bands.items():
            ends = np.array([member.bands[column][1:] for member in members])
            # Averaging the offsets keeps an end that all members share, such as a bound, exactly there.
            bands[column] = Band(band.actual, *ends[0] + np.einsum("tk,ket->et", weights, ends - ends[0]))
        return Predictions(log_score, bands)

    def of_labels(self, members: Sequence[Result], labels: pd.Series, classes: list[Any]) -> Predictions:
        weights, log_score = self.weigh(-np.column_stack([member.rows["log_loss"] for member in members]))
        names = [name for name in members[0].rows if str(name).startswith("p_")]
        chances = np.zeros((len(labels), 1 + len(names)))  # The first column wins while no class is known.
        for k, member in enumerate(members):
            chances[:, 1:] += weights[:, k, None] * member.rows[names].to_numpy(float)
        chosen = np.array([None, *classes], object)[chances.argmax(axis=1)]
        return Predictions(log_score, {}, correct(labels, chosen))
