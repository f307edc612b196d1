"""The keys' budget of memory, as commands and servers meet it: the keys beyond it rest on disk."""

from pathlib import Path

import pandas as pd

from bayes_rrnade import load
from bayes_rrnade.keyed.budget import VARIABLE
from tests.servers import fleet, lines

HOSTS = [f"host {i}" for i in range(12)]


def test_a_command_gives_the_same_results_under_any_budget(cli, monkeypatch):
    frame = fleet(40, HOSTS)
    frame[:300].to_csv("first.csv", index=False)
    frame[300:].to_csv("second.csv", index=False)
    for budget in ("1GB", "700kB"):
        monkeypatch.setenv(VARIABLE, budget)
        for name in ("first", "second"):
            cli(f"run {name}.csv --key host --checkpoint {budget}.ckpt --out {budget}-{name}.csv")
    for name in ("first", "second"):
        assert Path(f"700kB-{name}.csv").read_text() == Path(f"1GB-{name}.csv").read_text()
    loaded = load("700kB.ckpt")
    assert loaded.memory <= 700_000
    assert [loaded.snapshot(host).rows_seen for host in HOSTS] == [40] * len(HOSTS)


def test_a_command_needs_no_checkpoint_for_it(cli, monkeypatch):
    fleet(20, HOSTS).to_csv("rows.csv", index=False)
    monkeypatch.setenv(VARIABLE, "400kB")
    cli("run rows.csv --key host --out out.csv")
    assert len(pd.read_csv("out.csv")) == 20 * len(HOSTS)


def test_a_server_takes_every_key_and_goes_on_under_any_budget(served, cli, monkeypatch):
    (frame := fleet(20, HOSTS)).to_csv("rows.csv", index=False)
    cli("run rows.csv --key host --out out.csv")
    monkeypatch.setenv(VARIABLE, "1MB")
    first = lines(served(), frame[:120])
    monkeypatch.setenv(VARIABLE, "1kB")
    answered = pd.concat([first, lines(served(), frame[120:])], ignore_index=True)
    pd.testing.assert_series_equal(answered["log_density"], pd.read_csv("out.csv")["log_density"])
