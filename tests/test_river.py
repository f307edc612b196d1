import numpy as np
import pytest

pytest.importorskip("river")

from river import anomaly, checks, compose, datasets, evaluate, linear_model, metrics, preprocessing
from sklearn.metrics import roc_auc_score

import bayes_rrnade
from bayes_rrnade.river import AnomalyDetector, Classifier, Forecaster, Regressor


class Faults(datasets.base.SyntheticDataset):
    """Five sensors that move together, one of which is off in one row of fifty."""

    def __init__(self):
        super().__init__(task=datasets.base.BINARY_CLF, n_features=5)

    def __iter__(self):
        rng = np.random.default_rng(0)
        for i in range(2000):
            row, faulty = np.sin(i / 20) + rng.normal(0, 0.05, 5), i % 50 == 49
            row[i % 3] += faulty
            yield dict(zip("abcde", row.tolist(), strict=True)), faulty


@pytest.mark.parametrize("kind", [Classifier, Regressor, AnomalyDetector, Forecaster])
def test_rivers_checks_pass_with_none_skipped(kind, monkeypatch):
    monkeypatch.setattr(datasets, "CreditCard", Faults)  # River would download it.
    assert not kind()._unit_test_skips()
    checks.check_estimator(kind())


def test_the_classifier_gives_the_estimators_own_accuracy():
    rows, labels = zip(*datasets.Phishing(), strict=True)
    predictions = bayes_rrnade.Classifier(seed=2).run(list(rows), list(labels)).rows["prediction"]
    accuracy = evaluate.progressive_val_score(datasets.Phishing(), Classifier(seed=2), metrics.Accuracy())
    assert accuracy.get() == pytest.approx(np.mean(predictions[1:] == list(labels[1:])))


def test_the_regressor_in_a_pipeline_beats_a_linear_model():
    def error(model):
        pipeline = compose.Discard("ordinal_date") | preprocessing.StandardScaler() | model
        return evaluate.progressive_val_score(datasets.TrumpApproval(), pipeline, metrics.MAE()).get()

    assert error(Regressor()) < error(linear_model.LinearRegression(intercept_lr=0.1))


def test_the_detector_finds_faults_alone_and_in_a_filter():
    detector, scores = AnomalyDetector(), []
    for row, _ in Faults():
        scores.append(detector.score_one(row))
        detector.learn_one(row)
    assert roc_auc_score([faulty for _, faulty in Faults()][-1000:], scores[-1000:]) > 0.95
    model = anomaly.QuantileFilter(AnomalyDetector(), q=0.95, protect_anomaly_detector=False)
    assert evaluate.progressive_val_score(Faults(), model, metrics.ROCAUC()).get() > 0.8
    assert AnomalyDetector().score_one({}) == 0


def test_the_forecaster_follows_a_known_input():
    model, rng = Forecaster(paths=50), np.random.default_rng(0)
    for x in rng.normal(size=200):
        model.learn_one(10 + 3 * x + rng.normal(0, 0.1), {"x": x})
    assert model.forecast(2, [{"x": 1.0, "never seen": 1}, {"x": -1.0}]) == pytest.approx([13, 7], abs=0.3)
    assert len(model.forecast(3, [None] * 3)) == len(Forecaster().forecast(3)) == 3


def test_clones_keep_the_settings_and_nothing_learned():
    model = Classifier(forgetting=0.99, hidden=4)
    model.learn_one({"x": 1}, "a")
    clone = model.clone({"seed": 5})
    assert clone.model.settings == bayes_rrnade.Classifier(forgetting=0.99, hidden=4, seed=5).settings
    assert clone.model.rows_seen == 0
