"""Thompson sampling, its script, and the experiment that sets it beside LinUCB."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from experiments import bandits
from experiments.linucb import linucb
from models.neural_bandit import RecentRewards, Thompson, play, scaled

SCRIPT = Path(__file__).parents[2] / "inference" / "thompson_sampling.py"


def drifting(rows):
    x = np.random.default_rng(0).normal(size=(rows, 2))
    return x, ((x[:, 0] > 0) ^ (np.arange(rows) >= rows // 2)).astype(int)


def run_script(monkeypatch, *arguments):
    monkeypatch.setattr("sys.argv", [str(SCRIPT), *arguments])
    return runpy.run_path(str(SCRIPT))["rewards"]


def test_the_script_recovers_from_the_change(monkeypatch):
    rewards = run_script(monkeypatch)
    assert rewards[600:800].mean() > 0.85 > 0.5 > rewards[800:824].mean() and rewards[-200:].mean() > 0.85


def test_the_script_plays_a_file(monkeypatch, tmp_path):
    x = drifting(164)[0]
    pd.DataFrame(50 + x).assign(label=np.where(x[:, 0] > 0, "up", "down")).to_csv(tmp_path / "a", index=False)
    rewards = run_script(monkeypatch, str(tmp_path / "a"))
    assert len(rewards) == 164 and rewards[80:].mean() > 0.8


def test_each_row_and_each_call_has_its_own_draw():
    x, agent = np.zeros((200, 2)), Thompson(2, 3, spread=1)
    first, other, again = agent.choose(x), agent.choose(x), Thompson(2, 3, spread=1).choose(x)
    assert np.bincount(first, minlength=3).min() > 20
    assert (first == again).all() and (first != other).mean() > 0.4


def test_a_choice_sees_no_reward_of_its_batch_and_no_arm_that_was_not_played():
    def played(right):
        agent, arms = Thompson(2, 3, hidden=4), []
        choose = agent.choose
        agent.choose = lambda x: arms.append(choose(x)) or arms[-1]
        play(agent, drifting(32)[0], right)
        return np.concatenate(arms)

    arms = played(right := np.arange(32) % 3)
    other = np.where(arms == right, right, 3 - arms - right)  # Where it missed, the third arm pays instead.
    other[24:] = (right[24:] + 1) % 3
    assert (other != right)[:24].any() and (played(other) == arms).all()


def test_recent_rewards_count_where_and_when_they_were_earned():
    recent, x = RecentRewards(1, 3, size=2), np.array([[-1.0], [1.0]])
    recent.add(x, np.array([0, 1]), np.array([1.0, 0.0]))
    np.testing.assert_allclose(recent.near(x), [[0.95, 0, 0], [0, -0.95, 0]], atol=0.01)
    recent.add(x, np.array([2, 2]), np.ones(2))
    np.testing.assert_allclose(recent.near(x), [[0, 0, 0.95]] * 2, atol=0.01)


def test_scaling_sees_no_later_row():
    x = np.column_stack([drifting(50)[0], np.arange(50) > 30])
    np.testing.assert_array_equal(scaled(x)[:20], scaled(x[:20]))
    assert scaled(x)[19] == pytest.approx([*(x[19, :2] - x[:20, :2].mean(0)) / x[:20, :2].std(0), 0])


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


def test_linucb_gains_from_what_the_sampler_knows():
    x = drifting(800)[0]
    y, settings = 1 * (x[:, 0] * x[:, 1] > 0), {"discount": 0.999, "ridge": 1, "bonus": 0.3}
    assert linucb(x, y, 8, **settings, nearby=True).mean() > linucb(x, y, 8, **settings).mean() + 0.1
    x, y = drifting(200)
    settings = {"discount": 0.95, "ridge": 1, "bonus": 0}
    assert linucb(x, y, 8, **settings, deduce=True).mean() > linucb(x, y, 8, **settings).mean()


def test_the_experiment_runs_and_resumes(tmp_path):
    x, y = drifting(36)
    pd.DataFrame(x).assign(label=y).to_csv(tmp_path / "weather.csv.gz", index=False)
    arguments = ["--data", str(tmp_path), "--out", str(tmp_path), "--streams", "weather"]
    bandits.main([*arguments, "--methods", "linear"])
    begun = (tmp_path / "bandits.csv").read_text()
    bandits.main(arguments)
    assert (tmp_path / "bandits.csv").read_text().startswith(begun)
    assert sorted(pd.read_csv(tmp_path / "bandits.csv")["method"]) == sorted(bandits.METHODS)
