"""Thompson sampling, its script, and the experiment that sets it beside LinUCB."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import StreamingSVI
from experiments import bandits
from experiments.linucb import linucb
from models.linear_bandit import choose, model

SCRIPT = Path(__file__).parents[2] / "inference" / "thompson_sampling.py"


def drifting(rows):
    x = np.random.default_rng(0).normal(size=(rows, 2))
    return x, ((x[:, 0] > 0) ^ (np.arange(rows) >= rows // 2)).astype(int)


def test_the_script_recovers_from_the_change_only_with_forgetting():
    rewards = runpy.run_path(str(SCRIPT))["rewards"]
    assert np.mean(rewards["learned"][-10:]) > 0.7 > 0.4 > np.mean(rewards["none"][-10:])


def test_each_row_and_each_seed_has_its_own_draw():
    stream, x = StreamingSVI(model), np.zeros((200, 2))
    stream.update(x[:30], np.arange(30) % 3, np.ones(30))
    first, again, other = (choose(stream, x, 3, seed) for seed in (0, 0, 1))
    assert np.bincount(first, minlength=3).min() > 40
    assert (first == again).all() and (first != other).mean() > 0.5


def test_scaling_sees_no_later_row():
    x = np.column_stack([drifting(50)[0], np.arange(50) > 30])
    np.testing.assert_array_equal(bandits.scaled(x)[:20], bandits.scaled(x[:20]))
    assert bandits.scaled(x)[19] == pytest.approx([*(x[19, :2] - x[:20, :2].mean(0)) / x[:20, :2].std(0), 0])


@pytest.mark.parametrize("batch", [1, 7])
def test_linucb_plays_as_weighted_ridge_regressions_on_earlier_batches(batch):
    x, y = drifting(60)
    design, played = np.column_stack([np.ones(60), x]), np.full(60, -1)
    for t, row in enumerate(design):
        known, bounds = t - t % batch, []
        for arm in (0, 1):
            weights = (played[:known] == arm) * 0.9 ** np.arange(known)[::-1]
            weighted = design[:known].T * weights
            inverse = np.linalg.inv(weighted @ design[:known] + 2 * np.eye(3))
            bounds.append(row @ inverse @ weighted @ (y[:known] == arm) + 0.5 * np.sqrt(row @ inverse @ row))
        played[t] = np.argmax(bounds)
    np.testing.assert_array_equal(linucb(x, y, batch, discount=0.9, ridge=2, bonus=0.5), played == y)


def test_the_experiment_runs_and_resumes(tmp_path):
    x, y = drifting(36)
    pd.DataFrame(x).assign(label=y).to_csv(tmp_path / "weather.csv.gz", index=False)
    arguments = ["--data", str(tmp_path), "--out", str(tmp_path), "--streams", "weather"]
    bandits.main([*arguments, "--methods", "fixed"])
    begun = (tmp_path / "bandits.csv").read_text()
    bandits.main(arguments)
    assert (tmp_path / "bandits.csv").read_text().startswith(begun)
    assert sorted(pd.read_csv(tmp_path / "bandits.csv")["method"]) == sorted(bandits.METHODS)
