"""The checkpoint format, and settings."""

import errno
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from bayes_rrnade import CheckpointError, DensityEstimator, InputError, checkpoint, load, read_extra
from tests.streams import TASKS, untidy, wander

each_task = pytest.mark.parametrize("task", TASKS, ids=repr)


@pytest.fixture
def saved(tmp_path):
    model = DensityEstimator()
    model.run(wander(100))
    model.save(tmp_path / "model", extra={"note": [1, "é"]})
    return tmp_path / "model"


def test_going_on_in_a_new_process_gives_the_outputs_of_an_unbroken_run(tmp_path):
    frame, expected = untidy(), []
    for task in TASKS:
        model, y = task.cls(), task.labels(frame)
        expected.append(task.outputs(task.run(task.cls(), frame, y))[237:].tolist())
        task.run(model, frame[:237], y[:237])
        model.save(tmp_path / repr(task))
    code = (
        "import json, sys; from bayes_rrnade import load; from tests.streams import *; f = untidy();"
        "runs = [(t, t.run(load(f'{sys.argv[1]}/{t}'), f[237:], t.labels(f)[237:])) for t in TASKS];"
        "print(json.dumps([t.outputs(result).tolist() for t, result in runs]))"
    )
    done = subprocess.run(
        [sys.executable, "-c", code, tmp_path], capture_output=True, cwd=Path(__file__).parents[2]
    )
    assert json.loads(done.stdout) == expected


@each_task
def test_the_size_is_flat_in_the_rows_seen(task, tmp_path):
    frame, model, sizes = wander(30_000), task.cls(), []
    y = task.labels(frame)
    for rows in (slice(0, 6000), slice(6000, None)):
        task.run(model, frame[rows], y[rows])
        model.save(tmp_path / "model")
        sizes.append((tmp_path / "model").stat().st_size)
    assert sizes[1] < 1.03 * sizes[0]


def test_extra_values_travel_with_the_model(saved):
    assert read_extra(saved) == {"note": [1, "é"]}


def test_a_cut_or_corrupt_file_is_refused(saved):
    data = saved.read_bytes()
    cuts = [data[:n] for n in (0, 5, 300, len(data) // 2, len(data) - 1)]
    places = [0, 7, *np.random.default_rng(0).integers(3000, size=30), len(data) // 2, len(data) - 1]
    for damaged in [*cuts, b"a,b\n1,2\n", *(data[:i] + bytes([data[i] ^ 4]) + data[i + 1 :] for i in places)]:
        saved.write_bytes(damaged)
        with pytest.raises(CheckpointError, match=r"model (is|has) .*(cut|corrupt|newer)"):
            load(saved)


def test_a_newer_or_absent_file_is_refused(saved, monkeypatch):
    model = load(saved)
    with monkeypatch.context() as future:
        future.setattr(checkpoint.format, "VERSION", checkpoint.VERSION + 1)
        model.save(saved)
    with pytest.raises(
        CheckpointError, match=f"version {checkpoint.VERSION + 1}, newer than the {checkpoint.VERSION}"
    ):
        load(saved)
    with pytest.raises(CheckpointError, match="No such file"):
        load(saved.with_name("other"))


def test_a_full_disk_leaves_the_last_checkpoint_whole(saved, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(CheckpointError, match="No space left"):
        DensityEstimator().save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_keywords_win_over_a_settings_file(tmp_path):
    (tmp_path / "own.toml").write_text(
        '\ufeffforgetting = 0.9\ncell = "lstm"\n[bounds]\nx = [0, inf]\n', "utf-8"
    )
    settings = DensityEstimator(cell="gru", config=tmp_path / "own.toml").settings
    assert (settings.forgetting.rho, settings.cell, settings.bounds) == (0.9, "gru", {"x": (0, None)})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hiden = 3", "own.toml: there is no setting 'hiden'; did you mean 'hidden'"),
        ("hidden = ", r"own.toml is not valid TOML: .*line 1"),
        ("hidden = 0", "hidden must be a whole number from 1"),
        ("forgetting = 1.5", "forgetting must be"),
        ("cell = 'rnn'", "cell must be one of gru"),
        ("window = 2\nlikelihood_length = 3", "cannot exceed window"),
        ("bounds = {x = [1, 0]}", "bounds of 'x'"),
        ("alarm_budget = 5", "between 0 and 1"),
    ],
)
def test_a_bad_setting_is_named(tmp_path, text, message):
    (tmp_path / "own.toml").write_text(text + "\n")
    with pytest.raises(InputError, match=message):
        DensityEstimator(config=tmp_path / "own.toml")


def test_a_header_that_could_not_be_read_back_is_refused(saved):
    before = saved.read_bytes()
    with pytest.raises(CheckpointError, match="at most 100 MB of JSON"):
        DensityEstimator().save(saved, extra='"' * 26_000_000)  # Escaped twice, each takes four bytes.
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_the_header_is_measured_as_written(saved, monkeypatch):
    model, size = load(saved), int.from_bytes(saved.read_bytes()[:8], "little")
    monkeypatch.setattr(checkpoint.format, "_MOST_HEADER", size)
    model.save(saved, extra={"note": [1, "é"]})
    longer = model._to_checkpoint()._replace(extra={"note": [1, "é" + "x" * 8]})
    for write in (checkpoint.to_bytes, lambda contents: checkpoint.write(saved, contents)):
        with pytest.raises(CheckpointError, match="header holds at most"):
            write(longer)
    assert read_extra(saved) == {"note": [1, "é"]}


def test_a_file_has_private_permissions_or_keeps_its_own(saved):
    assert saved.stat().st_mode & 0o777 == 0o600
    saved.chmod(0o640)
    DensityEstimator().save(saved)
    assert saved.stat().st_mode & 0o777 == 0o640
