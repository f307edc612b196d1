import json
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import CheckpointError, load
from tests.servers import eventually, fleet, lines, objects, send

ROLES = "--checkpoint model --key host --time time"


def arrays(model):
    return {name: array.tobytes() for name, array in model._to_checkpoint().arrays.items()}


def test_kills_under_several_clients_lose_and_double_nothing(server, cli):
    frames = [fleet(500, [f"{client}{i}" for i in range(3)], seed) for seed, client in enumerate("wxyz")]
    running, answered = server(f"{ROLES} --save-every 0.2"), []

    def client(frame):
        with httpx.Client(base_url=running.url, timeout=120, trust_env=False) as own:
            for start in range(0, len(frame), 25):
                part = frame[start : start + 25]
                rows = eventually(lambda part=part: send(own, part))["rows"]
                assert len({row["repeated"] for row in rows}) == 1 and not any(row["late"] for row in rows)
                answered.append(rows)

    rng = np.random.default_rng(0)
    with ThreadPoolExecutor(4) as pool:
        clients = [pool.submit(client, frame) for frame in frames]
        for count in (1, 30, 70, 120, 170):
            eventually(lambda count=count: len(answered) >= count)
            time.sleep(rng.uniform(0, 0.1))
            running.kill()
            running.start()
        for done in clients:
            done.result()
    assert running.stop() == 0 and not Path("model.journal").exists()
    pd.concat(frames).to_csv("all.csv", index=False)
    cli("run all.csv --key host --checkpoint unbroken --out out.jsonl")
    ours, unbroken = load("model"), load("unbroken")
    assert ours.rows_seen == 6000 and sorted(ours.keys()) == unbroken.keys()
    assert all(arrays(ours.snapshot(key)) == arrays(unbroken.snapshot(key)) for key in ours.keys())  # noqa: SIM118
    scores = {
        (r["host"], r["time"]): r["score"]
        for r in map(json.loads, Path("out.jsonl").read_text().splitlines())
    }
    fresh = [row for rows in answered for row in rows if not row["repeated"]]
    assert len(fresh) > 5000 and all(row["score"] == scores[row["host"], row["time"]] for row in fresh)


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="it limits the files of another process")
def test_a_full_disk_refuses_requests_and_loses_nothing(server):
    frame, running = fleet(300), server(f"{ROLES} --save-every 0")
    send(running, frame[:30])
    usual = resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (20_000, usual[1]))
    starts = range(30, 600, 30)
    statuses = [running.post("/rows", json=objects(frame[i : i + 30])).status_code for i in starts]
    taken = statuses.count(200)
    assert taken > 2 and statuses == [200] * taken + [507] * (len(starts) - taken) and statuses[-1] == 507
    eventually(lambda: "safe in the journal" in running.log.read_text())
    assert running.get("/checkpoint").json()["rows"] == (done := 30 + 30 * taken)
    resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, usual)
    assert lines(running, frame[done : done + 30]).row.tolist() == list(range(done, done + 30))
    running.kill()
    assert running.start().get("/checkpoint").json()["rows"] == done + 30


def test_a_cut_last_line_is_dropped_and_damage_before_it_is_refused(served):
    frame, client, journal = fleet(30), served(), Path("model.journal")
    for start in (0, 30, 60):
        send(client, frame[start : start + 30])
    whole = journal.read_bytes()
    journal.write_bytes(whole[:-40])
    assert lines(served(), frame[30:]).repeated.tolist() == [True] * 30 + [False] * 30
    assert served().get("/checkpoint").json()["rows"] == 90
    journal.write_bytes(whole.replace(b'"host"', b'"hose"', 1))
    with pytest.raises(CheckpointError, match="corrupt at line 2"):
        served()


def test_a_journal_counts_only_after_its_own_checkpoint(served):
    client, journal = served(), Path("model.journal")
    send(client, fleet(10))
    left = journal.read_bytes()
    client.service.save()
    journal.write_bytes(left)
    client = served()
    assert client.service.journal_size == 0 and client.get("/checkpoint").json()["rows"] == 30


def test_operations_survive_a_crash(served):
    frame, client = fleet(60), served()
    send(client, frame[:90])
    for path, order in [
        ("/drop", {"keys": ["a"]}),
        ("/mute", {"key": "b", "for": "10m"}),
        ("/alarms", {"alarm_budget": 0.01, "direction": {"cpu": "up"}}),
    ]:
        assert client.post(path, json=order).status_code == 200
    for path, order in [
        ("/drop", {"keys": ["c", "z"]}),
        ("/mute", {"kee": "c"}),
        ("/alarms", {"cool_down": -1}),
    ]:
        assert client.post(path, json=order).status_code == 422
    client = served()
    found = client.get("/checkpoint").json()
    assert list(found["keys"]) == ["b", "c"] and found["settings"]["alarm_budget"] == 0.01
    muted = lines(client, frame[90:]).query("muted")
    assert muted.host.tolist() == ["b"] * 10 and muted.score.isna().all()


def test_a_running_server_keeps_others_off_its_checkpoint_and_its_port(server, cli):
    running = server(ROLES)
    assert Path("model").exists()
    send(running, fleet(5))
    assert "in use" in cli("drop model a", 1) and json.loads(cli("inspect model --json"))["rows"] == 15
    assert "cannot listen" in cli(f"serve --checkpoint other --port {running.client.base_url.port}", 1)
    running.stop()
    assert "was made with --key host" in cli("serve --checkpoint model --key cpu --port 0", 1)
