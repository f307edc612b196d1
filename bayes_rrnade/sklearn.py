"""The estimators as scikit-learn's own kinds. Rows must be in the order of time.

`fit` starts a stream and `partial_fit` goes on with it. The other methods take `X` as the rows that come
next, and change nothing.
"""

import copy
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, DensityMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets, unique_labels
    from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data
except ImportError as error:
    raise ImportError(
        "bayes_rrnade.sklearn needs scikit-learn: pip install 'bayes-rrnade[sklearn]'"
    ) from error

from .errors import InputError
from .estimators import classifier, density, regressor
from .estimators.base import Estimator
from .frames import to_numpy, to_pandas
from .inference.forgetting import PolicySpec
from .settings import Config, Name

__all__ = ["EXPECTED_FAILED_CHECKS", "Classifier", "DensityEstimator", "Regressor"]

#: For the `expected_failed_checks` of scikit-learn's `check_estimator`.
EXPECTED_FAILED_CHECKS = {
    "check_methods_sample_order_invariance": "A row's prediction depends on the order of the rows before it.",
    "check_methods_subset_invariance": "A row's prediction depends on which rows came before it.",
}


class _Adapter(BaseEstimator):
    _kind: ClassVar[type[Estimator]]
    model_: Any

    def __init__(
        self,
        forgetting: PolicySpec | None = None,
        *,
        trainer: str | None = None,
        engine: str | None = None,
        cell: str | Callable[..., Any] | None = None,
        inputs: Iterable[Name] | None = None,
        time: Name | None = None,
        seed: int | None = None,
        config: Config | None = None,
    ) -> None:
        """As for the estimator behind it, which becomes `model_`. Rarer settings go in `config`."""
        self.forgetting = forgetting
        self.trainer = trainer
        self.engine = engine
        self.cell = cell
        self.inputs = inputs
        self.time = time
        self.seed = seed
        self.config = config

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _frame(self, X: Any, reset: bool = False) -> pd.DataFrame:
        """A DataFrame may hold text and times. Anything else must be numbers."""
        X = to_pandas(X)
        is_frame = isinstance(X, pd.DataFrame) and X.size > 0
        X = validate_data(self, X, reset=reset, skip_check_array=is_frame, ensure_all_finite="allow-nan")
        frame = pd.DataFrame(X)
        given, places = frame.columns.tolist(), list(range(self.n_features_in_))
        if reset:  # scikit-learn keeps only names that are text.
            whole = frame.columns.is_unique and all(isinstance(name, int | np.integer) for name in given)
            self._whole_names = list(map(int, given)) if whole else places
        names = list(getattr(self, "feature_names_in_", getattr(self, "_whole_names", places)))
        if is_frame and given != names and set(given) == set(names):
            raise InputError(f"the columns must be in the order that they had in fit, {names}, not {given}")
        return frame.set_axis(names, axis=1)

    def _labels(self, y: Any) -> tuple[np.ndarray, ...]:
        """What follows the frame in the estimator's `run`."""
        if y is None:
            raise InputError(f"{type(self).__name__} requires y to be passed, but the target y is None")
        y = column_or_1d(to_numpy(y), warn=True)
        return (check_array(y, ensure_2d=False, dtype=None, input_name="y"),)

    def _learn(self, X: Any, y: Any, afresh: bool) -> Self:
        draft = copy.copy(self)  # A fit that is refused leaves the names of the last one.
        frame = draft._frame(X, reset=afresh)
        draft.model_ = self._kind(**self.get_params(deep=False)) if afresh else self.model_
        self._run(draft.model_, frame, *self._labels(y))
        self.__dict__ = draft.__dict__
        return self

    def _run(self, model: Any, *arguments: Any) -> pd.DataFrame:
        return model.run(*arguments).rows

    def _go_on(self, X: Any) -> pd.DataFrame:
        """The outputs of a copy of the model that is given the rows of `X`, and no labels."""
        check_is_fitted(self, "model_")
        frame = self._frame(X)
        unknown = () if isinstance(self, DensityMixin) else (np.full(len(frame), np.nan),)
        return self._run(copy.deepcopy(self.model_), frame, *unknown)

    def fit(self, X: Any, y: Any = None) -> Self:
        return self._learn(X, y, afresh=True)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        return self._learn(X, y, afresh=not hasattr(self, "model_"))


class Classifier(ClassifierMixin, _Adapter):
    """`bayes_rrnade.Classifier` for scikit-learn.

    >>> sizes = np.random.default_rng(0).uniform(0, 7, (300, 1))
    >>> Classifier().fit(sizes, np.where(sizes[:, 0] > 3.5, "big", "small")).predict([[6], [1]]).tolist()
    ['big', 'small']
    """

    _kind = classifier.Classifier
    classes_: np.ndarray

    def _labels(self, y: Any) -> tuple[np.ndarray, ...]:
        labels = super()._labels(y)
        check_classification_targets(*labels)
        return labels

    def _fit(self, X: Any, y: Any, declared: Any, afresh: bool) -> Self:
        (y,) = self._labels(y)
        known = [] if afresh else [self.classes_]
        classes = unique_labels(y, *known, *([] if declared is None else [declared]))
        self._learn(X, y, afresh).classes_ = classes
        return self

    def fit(self, X: Any, y: Any = None) -> Self:
        return self._fit(X, y, None, afresh=True)

    def partial_fit(self, X: Any, y: Any = None, classes: Any = None) -> Self:
        """`classes` need not be given. One that has not been seen yet has a probability of 0."""
        return self._fit(X, y, classes, afresh=not hasattr(self, "model_"))

    def predict_proba(self, X: Any) -> np.ndarray:
        seen = self._go_on(X).filter(regex="^p_")
        place = {label: j for j, label in enumerate(self.classes_.tolist())}
        proba = np.zeros((len(seen), len(place)))
        proba[:, [place[label] for label in self.model_.classes]] = seen.to_numpy()
        return proba

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]


class Regressor(RegressorMixin, _Adapter):
    """`bayes_rrnade.Regressor` for scikit-learn. It predicts the median."""

    _kind = regressor.Regressor

    def _labels(self, y: Any) -> tuple[np.ndarray, ...]:
        return (super()._labels(y)[0].astype(float),)

    def predict(self, X: Any) -> np.ndarray:
        return self._go_on(X)["prediction"].to_numpy(copy=True)


class DensityEstimator(DensityMixin, _Adapter):
    """`bayes_rrnade.DensityEstimator` for scikit-learn."""

    _kind = density.DensityEstimator

    def _labels(self, y: Any) -> tuple[np.ndarray, ...]:
        return ()

    def _run(self, model: Any, *arguments: Any) -> pd.DataFrame:
        return model.run(*arguments, intervals=False).rows

    def score_samples(self, X: Any) -> np.ndarray:
        """Each row's log density, given the fitted rows and the rows of `X` before it."""
        return self._go_on(X)["log_density"].to_numpy(copy=True)

    def score(self, X: Any, y: Any = None) -> float:
        """The log density of all of `X`."""
        return float(np.nansum(self.score_samples(X)))
