"""The estimators as River's own kinds, for its pipelines, metrics and evaluations.

Each takes the keywords of the estimator behind it, and keeps that estimator as `model`.
"""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any, ClassVar

try:
    from river import base
    from river.time_series.base import Forecaster as _Forecaster
except ImportError as error:
    raise ImportError("bayes_rrnade.river needs River: pip install 'bayes-rrnade[river]'") from error

from .estimators import classifier, density, regressor
from .estimators.base import Estimator, Row
from .inference.checks import whole
from .inference.forgetting import PolicySpec

__all__ = ["AnomalyDetector", "Classifier", "Forecaster", "Regressor"]

# Older releases of River keep this class elsewhere.
_Detector: Any = getattr(base, "AnomalyDetector", None) or import_module("river.anomaly.base").AnomalyDetector


class _Adapter:
    _kind: ClassVar[type[Estimator]]

    def __init__(
        self, forgetting: PolicySpec | None = None, seed: int | None = None, **settings: Any
    ) -> None:
        self.forgetting, self.seed, self.settings = forgetting, seed, settings
        self.model: Any = self._kind(forgetting=forgetting, seed=seed, **settings)


class Classifier(_Adapter, base.Classifier):
    """`bayes_rrnade.Classifier` as a River classifier.

    >>> from river import datasets, evaluate, metrics
    >>> evaluate.progressive_val_score(datasets.Phishing(), Classifier(), metrics.Accuracy()).get() > 0.85
    True
    """

    _kind = classifier.Classifier

    @property
    def _multiclass(self) -> bool:
        return True

    def learn_one(self, x: Row, y: Any) -> None:
        self.model.learn_one(x, y)

    def predict_proba_one(self, x: Row, **kwargs: Any) -> dict[Any, float]:
        return self.model.predict_proba_one(x)


class Regressor(_Adapter, base.Regressor):
    """`bayes_rrnade.Regressor` as a River regressor. It predicts the median."""

    _kind = regressor.Regressor

    def learn_one(self, x: Row, y: Any) -> None:
        self.model.learn_one(x, y)

    def predict_one(self, x: Row) -> float:
        return _or_zero(self.model.predict_one(x))


class AnomalyDetector(_Adapter, _Detector):
    """`bayes_rrnade.DensityEstimator` as a River anomaly detector. A score of 3 is one row in a thousand."""

    _kind = density.DensityEstimator

    def learn_one(self, x: Row) -> None:
        self.model.learn_one(x)

    def score_one(self, x: Row) -> float:
        return _or_zero(self.model.score_one(x))


class Forecaster(_Adapter, _Forecaster):
    """`bayes_rrnade.Regressor` as a River forecaster. It gives the medians of `paths` sampled futures."""

    _kind = regressor.Regressor

    def __init__(
        self, forgetting: PolicySpec | None = None, seed: int | None = None, paths: int = 400, **settings: Any
    ) -> None:
        super().__init__(forgetting, seed, **settings)
        self.paths = whole(paths, "paths", 1)

    def learn_one(self, y: float, x: Row | None = None) -> None:
        self.model.learn_one(x or {}, y)

    def forecast(self, horizon: int, xs: Sequence[Any] | None = None) -> list[float]:
        """As everywhere in River, a feature that has never been learned is ignored."""
        if xs is not None:
            schema = self.model._schema
            known = {*schema.numbers, *schema.categories, self.model.settings.time}
            xs = [{name: value for name, value in (x or {}).items() if name in known} for x in xs]
        medians = self.model.forecast(horizon, xs, paths=self.paths).median().iloc[:, 0]
        return [_or_zero(median) for median in medians.tolist()]


def _or_zero(value: float) -> float:
    """River's models answer 0 where they know nothing. One NaN would spoil a metric for good."""
    return 0.0 if math.isnan(value) else value
