import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import Classifier, DensityEstimator, InputError, Regressor, select


def stream(rows=3000):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": 2 * x + rng.normal(0, 0.3, rows)})


def test_the_winner_goes_on_as_if_it_had_run_alone():
    frame = stream().assign(y=lambda frame: frame["y"] > 0)
    settings = [{"published": True, "trainer": "windowed", "learning_rate": r} for r in (1e-6, 0.003, 1e-5)]
    candidates = [Classifier(**each) for each in settings]
    choice = select(candidates, frame, "y")
    alone = [Classifier(**each).run(frame, "y").rows for each in settings]
    assert choice.scores.tolist() == [-rows["log_loss"][150:300].mean() for rows in alone]
    pd.testing.assert_frame_equal(choice.model.run(frame[choice.rows :], "y").rows, alone[1][300:])
    assert [model.rows_seen for model in candidates] == [0, 0, 0]


@pytest.mark.parametrize(("length", "rows", "used"), [(205, None, 20), (20_000, None, 1000), (50, 50, 50)])
def test_it_uses_a_tenth_of_the_rows_and_at_most_a_thousand(length, rows, used):
    choice = select([DensityEstimator()], stream(length), rows=rows)
    assert choice.rows == choice.model.rows_seen == used


def test_later_rows_have_no_say():
    frame = stream()
    candidates, changed = [Regressor(forgetting=rho) for rho in (0.5, 0.999)], frame["y"].to_numpy(copy=True)
    changed[300:] = 7
    first, second = (select(candidates, frame[["x"]], y) for y in (frame["y"], changed))
    assert first.scores.equals(second.scores) and first.scores.argmax() == 1


def test_candidates_on_the_pyro_engine_do_not_disturb_each_other():
    frame, candidates = stream(40), [DensityEstimator(engine="pyro", seed=seed) for seed in (0, 1)]
    scores = select(candidates, frame, rows=40).scores
    assert scores.tolist() == [model.run(frame).rows["log_density"][20:].mean() for model in candidates]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: select([], stream()), "list of estimators"),
        (lambda: select(Classifier(), stream(), "y"), "list of estimators"),
        (lambda: select([{"hidden": 4}], stream()), "list of estimators"),
        (lambda: select([Classifier(), Regressor()], stream(), "y"), "not Classifier and Regressor"),
        (lambda: select([Classifier()], stream()), "needs y"),
        (lambda: select([DensityEstimator()], stream(), "y"), "takes no y"),
        (lambda: select([Regressor()], stream(), "z"), "no column 'z'"),
        (lambda: select([Regressor()], stream(), [1, 2]), "one value for each"),
        (lambda: select([Regressor()], stream(), np.full(3000, np.nan)), "nothing to score"),
        (lambda: select([DensityEstimator()], stream(199)), "too few"),
        (lambda: select([DensityEstimator()], stream(), rows=5), "20 or more"),
        (lambda: select([DensityEstimator()], stream(), rows=3001), "only 3,000"),
        (lambda: select([DensityEstimator(), DensityEstimator(inputs="x")], stream()), "different columns"),
    ],
)
def test_what_cannot_be_compared_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call()
