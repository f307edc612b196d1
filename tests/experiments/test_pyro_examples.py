"""The files that users copy, in models/ and inference/, and the power prior experiments."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import StreamingSVI
from experiments import power_priors
from models import drifting_regression, hmm, matrix_factorisation, ppca

ROOT = Path(__file__).parents[2]


def after_a_change(model, draw, after=5):
    """Streams with learned and with no forgetting, and the former's lead in nats a row on a new batch."""
    learned, stale = StreamingSVI(model), StreamingSVI(model, "none")
    for changed in [0] * 5 + [1] * after:
        batch = draw(changed)
        learned.update(*batch), stale.update(*batch)
    batch = draw(1)
    means = {name: draws.mean(axis=0) for name, draws in learned.posterior().items()}
    return means, (learned.log_predictive(*batch) - stale.log_predictive(*batch)) / len(batch[0])


def test_the_regression_follows_its_weights():
    rng = np.random.default_rng(0)

    def draw(changed):
        x = rng.normal(size=(40, 2))
        return x, x @ [1, 2 - 4 * changed] + 0.3 * rng.normal(size=40)

    means, lead = after_a_change(drifting_regression.model, draw)
    assert means["weights"] == pytest.approx([1, -2], abs=0.1) and lead > 1


def test_ppca_follows_its_subspace():
    rng = np.random.default_rng(0)
    loadings = rng.normal(size=(2, 2, 6))

    def draw(changed):
        return (rng.normal(size=(50, 2)) @ loadings[changed] + 0.3 * rng.normal(size=(50, 6)),)

    means, lead = after_a_change(ppca.model, draw)
    true, found = (np.linalg.qr(w.T).Q for w in (loadings[1], means["loadings"]))
    assert np.linalg.svd(true.T @ found).S.min() > 0.98 and lead > 1  # the cosine of the widest angle
    assert means["noise"] == pytest.approx(0.3, abs=0.05)


def test_matrix_factorisation_follows_tastes():
    rng = np.random.default_rng(0)
    tastes, traits = 0.8 * rng.normal(size=(2, 20, 2)), 0.8 * rng.normal(size=(15, 2))

    def draw(changed):
        user, item = rng.integers(20, size=200), rng.integers(15, size=200)
        return user, item, 6 + (tastes[changed] @ traits.T)[user, item] + 0.3 * rng.normal(size=200)

    # Soon after: in a model so far from linear, even a stream that forgets nothing catches up in the end.
    m, lead = after_a_change(partial(matrix_factorisation.model, users=20, items=15), draw, after=2)
    ratings = m["level"] + m["generosity"][:, None] + m["quality"] + m["taste"] @ m["traits"].T
    assert np.abs(ratings - 6 - tastes[1] @ traits.T).mean() < 0.15 and lead > 0.5


def test_the_hmm_follows_its_transitions_and_emissions():
    rng = np.random.default_rng(0)

    def draw(changed):
        switches = np.cumsum(rng.random((20, 12)) < [0.05, 0.6][changed], axis=1)
        states = (switches + rng.integers(2, size=(20, 1))) % 2
        return (np.array([-2, 1 + 2 * changed])[states] + 0.5 * rng.normal(size=states.shape),)

    means, lead = after_a_change(hmm.model, draw)
    assert np.sort(means["mean"]) == pytest.approx([-2, 3], abs=0.15) and lead > 1
    assert np.diag(means["transition"]) == pytest.approx([0.4, 0.4], abs=0.08)


@pytest.mark.parametrize("path", sorted(ROOT.glob("models/*.py")), ids=lambda path: path.name)
def test_every_model_file_runs_and_defines_something(path):
    assert any(
        getattr(value, "__module__", "") == "__main__"
        for value in runpy.run_path(str(path), None, "__main__").values()
    )


@pytest.mark.parametrize("path", sorted(ROOT.glob("inference/*.py")), ids=lambda path: path.name)
def test_every_script_runs_from_anywhere(path, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", [str(path)])
    runpy.run_path(str(path), run_name="__main__")
    printed = capsys.readouterr().out
    assert printed and "nan" not in printed.split()


def test_the_experiments_run_on_generated_data_and_resume(tmp_path):
    arguments, path = ["--quick", "--out", str(tmp_path)], tmp_path / "power_priors_quick.csv"
    power_priors.main(arguments)
    whole = path.read_text()
    scores = pd.read_csv(path).pivot(index="stream", columns="method", values="after")
    assert len(scores) == 4 and (scores["learned"] > scores["SVB"]).all()
    path.write_text("".join(whole.splitlines(keepends=True)[:-1]))
    power_priors.main(arguments)
    assert path.read_text() == whole


def test_electricity_ranks_the_policies_as_published(data):
    task = power_priors.TASKS["electricity"](data)
    scores = [
        power_priors.play(task, m, 0, None)["after"] for m in ("SVB", "rho 0.99", "rho 0.9", "HPP", "MHPP")
    ]
    assert scores == sorted(scores)
