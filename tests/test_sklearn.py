import numpy as np
import pandas as pd
import pytest

pytest.importorskip("sklearn")

from sklearn.model_selection import GridSearchCV, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import bayes_rrnade
from bayes_rrnade.sklearn import EXPECTED_FAILED_CHECKS, Classifier, DensityEstimator, Regressor

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 2))
Y = 3 * X[:, 0] - X[:, 1] + RNG.normal(0, 0.1, 600)


@pytest.mark.filterwarnings("ignore:the target is an exact function")
@pytest.mark.parametrize("kind", [Classifier, Regressor, DensityEstimator])
def test_scikit_learns_checks_fail_only_where_declared(kind):
    checks = check_estimator(kind(), expected_failed_checks=EXPECTED_FAILED_CHECKS, on_skip=None)
    assert {check["check_name"] for check in checks if check["status"] == "xfail"} == set(
        EXPECTED_FAILED_CHECKS
    )
    check_dataframe_column_names_consistency(kind.__name__, kind())


@pytest.mark.parametrize(("model", "y"), [(Regressor(), Y), (Classifier(), np.where(Y > 0, "up", "down"))])
def test_in_a_pipeline_under_time_series_splits(model, y):
    assert cross_val_score(make_pipeline(StandardScaler(), model), X, y, cv=TimeSeriesSplit(3)).min() > 0.9


def test_a_grid_search_prefers_forgetting_where_the_scale_drifts():
    drifting = X * np.exp(-np.arange(600) / 100)[:, None]
    search = GridSearchCV(DensityEstimator(), {"forgetting": ["none", "learned"]}, cv=TimeSeriesSplit(2))
    assert search.fit(drifting).best_params_ == {"forgetting": "learned"}


def test_partial_fits_add_up_to_the_estimators_own_run():
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b")})
    frame["at"] = pd.date_range("2024-01-01", periods=600, freq="h")
    model = (
        DensityEstimator(time="at", config={"hidden": 4}).partial_fit(frame[:77]).partial_fit(frame[77:500])
    )
    expected = bayes_rrnade.DensityEstimator(time="at", hidden=4).run(frame).rows["log_density"][500:]
    np.testing.assert_array_equal(model.score_samples(frame[500:]), expected)
    assert model.model_.rows_seen == 500


def test_probabilities_follow_sorted_classes_as_they_arrive():
    labels = np.where(X[:, 0] > 0, "z", "m")
    model = Classifier().partial_fit(X[:300], labels[:300], classes=["a", "m", "z"])
    assert model.predict_proba([[2, 0], [-2, 0]]).round().tolist() == [[0, 0, 1], [0, 1, 0]]
    assert model.partial_fit([[9, 9]], ["b"]).classes_.tolist() == ["a", "b", "m", "z"]


@pytest.mark.parametrize("names", [[10, 20, 30], pd.Index(list(np.array([10, 20, 30])), object)])
def test_columns_keep_names_that_are_whole_numbers(names):
    frame = pd.DataFrame(np.column_stack([X, Y]), columns=names)
    model = DensityEstimator(inputs=[20]).fit(frame[:500])
    assert model.model_.columns == [10, 30]
    expected = bayes_rrnade.DensityEstimator(inputs=[20]).run(frame).rows["log_density"][500:]
    np.testing.assert_array_equal(model.score_samples(frame[500:]), expected)
    np.testing.assert_array_equal(model.score_samples(frame[500:].to_numpy()), expected)
    with pytest.raises(bayes_rrnade.InputError, match=r"order that they had in fit, \[10, 20, 30\]"):
        model.partial_fit(frame[[30, 20, 10]])


def test_a_polars_frame_may_hold_text():
    polars = pytest.importorskip("polars")
    frame = pd.DataFrame({"x": X[:, 0], "kind": np.where(X[:, 1] > 0, "a", "b")})
    other = polars.from_pandas(frame)
    model = Regressor().fit(other, polars.Series(Y))
    assert model.feature_names_in_.tolist() == ["x", "kind"]
    np.testing.assert_array_equal(model.predict(other), Regressor().fit(frame, Y).predict(frame))


def test_a_refused_fit_leaves_the_last_one():
    frame = pd.DataFrame(X, columns=["a", "b"])
    model = Regressor().fit(frame, Y)
    expected = model.predict(frame[:5])
    with pytest.raises(bayes_rrnade.InputError, match="one value for each"):
        model.fit(frame.assign(c=1.0), Y[:7])
    np.testing.assert_array_equal(model.predict(frame[:5]), expected)
