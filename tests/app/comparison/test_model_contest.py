"""`compare` on a user's own model: its figures against a plain loop, its verdict, and its refusals."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import pytest
import torch

from bayes_rrnade import InputError, StreamingSVI, compare


def line(x, y):
    slope = pyro.sample("<b>$slope^$", dist.Normal(0.0, 5.0))
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Normal(slope * x, 0.5), obs=y)


def rows(count=64, jump=0):
    rng = np.random.default_rng(0)
    x = rng.normal(size=count)
    slope = np.where(np.arange(count) < 128, 2, 2 + jump)
    return pd.DataFrame({"x": x, "y": slope * x + rng.normal(scale=0.5, size=count)})


@pytest.fixture(scope="module")
def jumped():
    return compare(rows(340, -3), model=line, batch=20, grid=[0.9], seed=3)


@pytest.mark.parametrize("policy", ["learned", 0.9])
def test_the_scores_are_those_of_a_plain_loop(jumped, policy):
    stream, frame, total = StreamingSVI(line, policy, 3), rows(340, -3), 0.0
    for first in range(0, 340, 20):
        batch = frame["x"][first : first + 20], frame["y"][first : first + 20]
        total += stream.log_predictive(*batch) if first >= 100 else 0
        stream.update(*batch)
    assert jumped.table.loc[str(policy), "mean_log_density"] == pytest.approx(total / 240)


def test_forgetting_helps_after_a_jump(jumped):
    assert set(jumped.table.index) == {"learned", "none", "0.9", "pvb", "hpp", "mhpp"}
    assert jumped.verdict.startswith("Forgetting helps here.")
    assert [jumped.summary[key] for key in ("rows", "batch", "scored_rows")] == [340, 20, 240]


def test_a_users_text_stays_text_in_the_page(jumped, tmp_path):
    jumped.write_report(tmp_path / "page.html", title="<script>t", notes=["<script>n"])
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "What was forgotten" in page and "&lt;script&gt;t" in page
    assert "<script" not in page and "<b>$slope" not in page


def test_few_batches_get_no_verdict():
    assert "too few batches" in compare(rows(300), model=line, batch=100, grid=[0.9]).verdict


def test_a_method_that_fails_goes_on_with_the_worst_score(monkeypatch):
    scores = iter([-10.0, -20.0, -30.0, -40.0, -50.0, float("nan")])
    monkeypatch.setattr(StreamingSVI, "log_predictive", lambda *_, **__: next(scores))
    with pytest.warns(UserWarning, match="the method 0.9 failed on the batch of 10 rows from row 100"):
        found = compare(rows(110), model=line, batch=100, grid=[0.9])
    assert found.table.loc["0.9", "mean_log_density"] == -5 and "Some methods failed" in found.verdict


def test_text_can_index_and_be_a_class():
    def classes(shop, sold):
        odds = pyro.sample("odds", dist.Normal(torch.zeros(2), 1.0).to_event(1))
        with pyro.plate("rows", len(sold)):
            pyro.sample("sold", dist.Bernoulli(logits=odds[shop]), obs=sold)

    frame = pd.DataFrame({"Shop": ["a", "b"] * 8, "sold": ["tea", "tea", "jam", "tea"] * 4})
    assert compare(frame, model=classes, grid=[0.9]).summary["rows"] == 16


def spoiled(column, value):
    frame = rows().astype(object)
    frame.loc[5, column] = value
    return frame


@pytest.mark.parametrize(
    ("frame", "keywords", "said"),
    [
        (rows().rename(columns={"y": "y2"}), {}, "parameter 'y' names no column. Did you mean 'y2'"),
        (spoiled("x", None), {}, "row 5, column 'x': the value is missing"),
        (spoiled("y", "oops"), {}, "row 5, column 'y': .* is not a number"),
        (rows().assign(y=["low", "high"] * 32), {}, "'y' holds text, such as 'low'"),
        (rows().assign(y=["low", "high"] * 32), {"model": lambda x, y: line(x, y.float())}, "holds text"),
        (rows().assign(x=["low", 1.5] * 32), {}, "mixes text"),
        (rows().assign(x=[f"{i} kg" for i in range(64)]), {}, "'0 kg' is not a number"),
        (rows(0), {}, "no rows"),
        (rows(), {"model": lambda x: 1 / 0}, "from row 0: .*division by zero"),
        (rows(), {"model": lambda: None}, "no parameter named after a column"),
        (rows(), {"model": "line"}, "not str"),
        (rows(), {"model": None, "batch": 8}, "give model too"),
        (rows(), {"batch": 0}, "batch"),
        (rows(), {"target": "y"}, "target does not apply"),
        (rows(), {"cell": "gru"}, "cell does not apply"),
        (rows(), {"score": "mae"}, "must be mean_log_density"),
    ],
)
def test_mistakes_are_named(frame, keywords, said):
    with pytest.raises(InputError, match=said):
        compare(frame, **{"model": line} | keywords)
