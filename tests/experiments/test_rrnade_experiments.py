"""The commands that reproduce the RRNADE paper, and the baselines of its ablation."""

import copy

import numpy as np
import pandas as pd
import pytest

from experiments.drifts import drifting
from experiments.markdown import markdown
from experiments.rrnade import (
    ablations,
    baselines,
    data,
    densities,
    forgetting,
    parts,
    protocol,
    runs,
    tables,
)

pytest.importorskip("river")


@pytest.mark.parametrize(
    ("command", "lines", "figures"), [(tables, 10, 0), (ablations, 5, 1), (densities, 15, 2)]
)
def test_each_command_runs_without_data_and_resumes(command, lines, figures, tmp_path, capsys):
    arguments = ["--quick", "--out", str(tmp_path)]
    command.main(arguments)
    path = tmp_path / "quick" / f"rrnade_{command.__name__.rpartition('.')[2]}.csv"
    whole, printed = path.read_text(), capsys.readouterr().out
    assert len(pd.read_csv(path)) == lines and len(list(tmp_path.glob("quick/*.png"))) == figures
    assert "| stream |" in printed and "nan" not in printed
    path.write_text("".join(whole.splitlines(keepends=True)[:-1]))
    command.main(arguments)
    assert path.read_text() == whole and capsys.readouterr().out == printed


def test_the_tables_need_the_folder_of_streams(capsys):
    with pytest.raises(SystemExit):
        tables.main([])
    assert "--data must name" in capsys.readouterr().err


@pytest.mark.parametrize("model", [*tables.MODELS, *baselines.BASELINES])
def test_no_prediction_sees_its_own_label(model):
    frame, play = data.load(None, "hyperplane")[:300], (tables if model in tables.MODELS else ablations).play
    flipped = frame.assign(label=(frame["label"] + (frame.index >= 200)) % 2)
    first, second = play(frame, model, 0)[0], play(flipped, model, 0)[0]
    assert len(first) == 270 and np.flatnonzero((first != second).any(axis=1))[0] + 30 == 201


@pytest.mark.parametrize("name", baselines.BASELINES)
def test_a_baselines_gradient_is_that_of_its_windows_cross_entropy(name):
    frame, rng = data.load(None, "moving_rbf"), np.random.default_rng(0)
    model = baselines.build(name, 10, 5, protocol.GRID[-1], 0)
    baselines.run(model, frame[:30])
    direction = rng.normal(size=model.network.weights.mean.shape) * (model.network.weights.mean != 0)

    def step(shift):
        moved = copy.deepcopy(model)
        moved.network.weights.mean[:] += shift * direction
        moved.network.weights.moments[0] = 0
        baselines.run(moved, frame[30:31])
        objective = np.log(moved.proba[[0, 1], frame["label"][29:31]]).mean()
        return objective, 10 * moved.network.weights.moments[0]  # Adam keeps a tenth of the gradient.

    assert step(0)[1] @ direction == pytest.approx((step(1e-6)[0] - step(-1e-6)[0]) / 2e-6, rel=1e-4)


def test_the_labels_only_control_learns_a_cycle():
    frame = pd.DataFrame({"label": np.arange(300) % 7})
    assert protocol.score(frame, protocol.labels_only(frame), "accuracy") == 100


def test_a_binary_stream_keeps_the_two_largest_classes_in_order():
    frame = pd.DataFrame({"label": [3, 1, 2, 3, 0, 2, 1, 3]})
    assert data.two_largest_classes(frame)["label"].tolist() == [3, 1, 3, 1, 3]


def test_the_hmms_true_density_is_hmmlearns():
    hmm = pytest.importorskip("hmmlearn.hmm").GaussianHMM(3)
    x, truth = densities.gaussian_hmm(100, np.random.default_rng(0))
    rng = np.random.default_rng(0)
    hmm.startprob_, hmm.transmat_ = np.full(3, 1 / 3), rng.dirichlet([0.5] * 3, 3)
    hmm.means_, hmm.covars_ = rng.normal(0, 3, (3, 1)), rng.uniform(0.5, 1, (3, 1)) ** 2
    assert truth.sum() == pytest.approx(hmm.score(x[:, None]))


@pytest.mark.parametrize("table", [1, 2, 3])
def test_the_manual_shows_the_recorded_results(table):
    recorded = markdown(tables.compare(tables.open_log(runs.RESULTS).read(), table))
    assert recorded in (runs.FIGURES / "rrnade-paper.md").read_text(encoding="utf-8")


def test_the_table_of_forgetting_resumes(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(forgetting, "streams", lambda data: [("gradual", drifting("gradual", 0, 300, 2))])
    arguments, path = ["--data", "unused", "--out", str(tmp_path)], tmp_path / "rrnade_forgetting.csv"
    forgetting.main(arguments)
    whole, printed = path.read_text(), capsys.readouterr().out
    assert "| gradual |" in printed and "nan" not in printed
    path.write_text("".join(whole.splitlines(keepends=True)[:-1]))
    forgetting.main(arguments)
    assert path.read_text() == whole and capsys.readouterr().out == printed


@pytest.mark.parametrize(("switch", "matters"), [(parts.nothing, True), (parts.state, False)])
def test_a_state_that_is_switched_off_has_no_say(switch, matters):
    frame = drifting("gradual", 0, 500, 2)
    models = [parts.without(switch, frame[:1]) for _ in range(2)]
    for model in models:
        model.run(frame[1:])
    models[1]._machine.state.network.history.carry[:] += 1
    first, second = (model.log_prob_one(frame.iloc[-1].to_dict()) for model in models)
    assert (abs(first - second) > 1e-6) == matters
