"""Saving on other systems, whose calls are mocked."""

import errno
import os
import stat
import sys
from contextlib import closing
from types import SimpleNamespace

import pytest

from bayes_rrnade import CheckpointError, checkpoint
from bayes_rrnade.checkpoint import copies, disk
from bayes_rrnade.checkpoint.database import Database


def save(path, mark):
    checkpoint.write(path, checkpoint.Checkpoint("Any", {}, {}, mark))


def refusing(code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    return refuse


@pytest.fixture
def path(tmp_path):
    save(tmp_path / "m.ckpt", "old")
    return tmp_path / "m.ckpt"


def fail_on_folders(monkeypatch, code):
    monkeypatch.setattr(os, "fsync", lambda fd: stat.S_ISDIR(os.fstat(fd).st_mode) and refusing(code)())


@pytest.mark.parametrize("code", [errno.EINVAL, errno.ENOTSUP, errno.EACCES])
def test_a_drive_may_lack_syncs_of_folders_owners_and_modes(path, monkeypatch, code):
    fail_on_folders(monkeypatch, code)
    monkeypatch.setattr(os, "chown", refusing(code), raising=False)
    monkeypatch.setattr(type(path), "chmod", refusing(code))
    copies.keep(str(path), 1, is_database=False)
    save(path, "new")
    assert checkpoint.read(path).extra == "new"
    copies.roll_back(str(path), None)
    assert checkpoint.read(path).extra == "old"


@pytest.mark.skipif(sys.platform != "linux", reason="Others sync a folder in another way, or not at all.")
def test_a_failing_disk_is_reported(path, monkeypatch):
    fail_on_folders(monkeypatch, errno.EIO)
    with pytest.raises(CheckpointError, match=os.strerror(errno.EIO)):
        save(path, "new")


@pytest.mark.parametrize("supported", [True, False])
def test_macos_empties_the_drives_cache_before_and_after_the_move(path, monkeypatch, supported):
    calls, replace = [], os.replace
    full = (lambda _, command: calls.append(command)) if supported else refusing(errno.ENOTSUP)
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(fcntl=full, F_FULLFSYNC="full"))
    monkeypatch.setattr(os, "fsync", lambda _: calls.append("plain"))
    monkeypatch.setattr(os, "replace", lambda *paths: calls.append("move") or replace(*paths))
    save(path, "new")
    assert calls == (["full", "move", "full"] if supported else ["plain", "move", "plain"])


def test_every_connection_to_a_job_asks_for_full_syncs(path):
    with Database.replacing(path) as draft:
        assert draft.select("PRAGMA fullfsync") == [(1,)]
    with closing(Database(path, snapshot=True)) as reader:
        assert reader.select("PRAGMA fullfsync") == [(1,)]


@pytest.mark.parametrize(("held", "expected"), [(5, "new"), (10**6, "old")])
def test_windows_waits_for_a_reader(path, monkeypatch, held, expected):
    pauses, replace = [], os.replace
    monkeypatch.setattr(disk, "sys", SimpleNamespace(platform="win32"))
    monkeypatch.setattr(disk, "time", SimpleNamespace(sleep=pauses.append))
    monkeypatch.setattr(
        os, "replace", lambda *p: (refusing(errno.EACCES) if len(pauses) < held else replace)(*p)
    )
    if expected == "new":
        save(path, "new")
    else:
        with pytest.raises(CheckpointError, match="cannot save"):
            save(path, "new")
    assert checkpoint.read(path).extra == expected and list(path.parent.iterdir()) == [path]
