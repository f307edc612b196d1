import json
import resource
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import CheckpointError, load, read_extra
from bayes_rrnade.checkpoint.database import Database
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
    assert running.stop() == 0 and not Path("model-wal").exists()
    pd.concat(frames).to_csv("all.csv", index=False)
    cli("run all.csv --key host --checkpoint unbroken --out out.jsonl")
    ours, unbroken = load("model"), load("unbroken")
    assert ours.rows_seen == 6000 and sorted(ours.keys()) == sorted(unbroken.keys())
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
    eventually(lambda: "bayes_rrnade_journal_bytes 0.0" in running.get("/metrics").text)
    room = Path("model-wal").stat().st_size + 500_000  # For some requests, but for no save.
    resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, (room, usual[1]))
    starts = range(30, 600, 30)
    statuses = [running.post("/rows", json=objects(frame[i : i + 30])).status_code for i in starts]
    taken = statuses.count(200)
    assert taken > 0 and statuses == [200] * taken + [507] * (len(starts) - taken) and statuses[-1] == 507
    eventually(lambda: "What was answered is safe" in running.log.read_text())
    assert running.get("/checkpoint").json()["rows"] == (done := 30 + 30 * taken)
    resource.prlimit(running.process.pid, resource.RLIMIT_FSIZE, usual)
    assert lines(running, frame[done : done + 30]).row.tolist() == list(range(done, done + 30))
    running.kill()
    assert running.start().get("/checkpoint").json()["rows"] == done + 30


def test_load_and_inspect_see_every_answered_row_beside_a_server_and_after_its_kill(server, cli):
    frame, running = fleet(200), server(f"{ROLES} --save-every 1000")
    for rows in (300, 600):
        send(running, frame[rows - 300 : rows])
        if rows == 600:
            running.kill()
        assert load("model").rows_seen == json.loads(cli("inspect model --json"))["rows"] == rows
        assert read_extra("model")["job"]["sums"]["rows"] == rows
    load("model").save("model")
    assert lines(running.start(), frame).repeated.all() and load("model").rows_seen == 600
    with pytest.raises(CheckpointError, match="in use"):
        load("model").save("model")


def test_a_save_writes_only_the_keys_that_changed_and_lets_requests_through(served, monkeypatch):
    frame, client, written = fleet(40), served(), []
    send(client, frame[:60])
    client.service.save()
    send(client, frame[60:90].query("host == 'a'"))
    stage = Database.stage

    def watched(database, blobs):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(send, client, frame[90:]).result(60)
        written.extend(blobs)
        stage(database, written)

    monkeypatch.setattr(Database, "stage", watched)
    client.service.save()
    assert [(kind, key) for kind, key, _ in written] == [("model", "a"), ("recent", "a")]
    assert client.service.journal_size and arrays(load("model")) == arrays(
        client.service._store.learner.model
    )


def test_recent_rows_and_events_are_the_same_after_a_crash(served):
    frame, client = fleet(420, ["a"]), served()
    frame.loc[300:330, "cpu"] += 50
    send(client, frame[:320])
    client.service.save()
    events = send(client, frame[320:])["events"]
    before = client.get("/recent?key=a").json()
    assert len(before["when"]) == 200 and before["incidents"][0]["opened"]
    for _ in range(2):
        client = served()
        assert client.get("/recent?key=a").json() == before
        assert client.get("/checkpoint").json()["events"][-len(events) :] == events
        client.service.save()


def test_a_retry_is_known_by_its_key_or_its_varied_body(served):
    def repeated(rows, key=None, status=200):
        reply = client.post("/rows", json=rows, headers={"Idempotency-Key": key} if key else {})
        assert reply.status_code == status
        return (
            reply.json()["detail"] if status != 200 else {line["repeated"] for line in reply.json()["rows"]}
        )

    client, varied, dull = (
        served(time=()),
        objects(fleet(20).drop(columns="time")),
        [{"host": "a", "cpu": 0}] * 9,
    )
    assert [repeated(varied), repeated(dull), repeated(dull), repeated(dull[:1], "x")] == [{False}] * 4
    client.service.save()
    client = served(time=())
    assert [repeated(varied), repeated(dull[:1], "x"), repeated(varied, "y")] == [{True}, {True}, {False}]
    assert "another body" in repeated(dull, "x", 422)
    assert repeated([{"host": "a", "cpu": [1]}], "z", 422) and repeated(dull, "z") == {False}
    assert load("model").rows_seen == 60 + 18 + 1 + 60 + 9


def test_a_shuffled_request_is_learned_in_order_and_answered_as_it_came(served):
    frame = fleet(100, ["a"]).sample(frac=1, random_state=0)
    assert lines(served(), frame).row.tolist() == list(frame.index)


def test_a_dropped_key_may_send_its_rows_again(served):
    frame, client = fleet(20), served()
    send(client, frame)
    client.post("/drop", json={"keys": ["a"]})
    for half in (frame[:30], frame[30:]):
        assert lines(client, half).repeated.tolist() == (half.host != "a").tolist()


def test_several_series_without_a_key_are_refused(served):
    reply = served(key=None).post("/rows", json=objects(fleet(20)))
    assert reply.status_code == 422 and "--key host" in reply.json()["detail"]


def test_a_reply_grows_linearly_where_each_key_has_its_own_column(served):
    client, sizes = served(most_keys=1000), []
    for start, keys in [(0, 20), (100, 200)]:
        rows = [
            {"time": start + i, "host": k, f"c{k}": np.sin(i * i)} for i in range(10) for k in range(keys)
        ]
        sizes.append(len(client.post("/rows", json=rows).raise_for_status().content) / keys)
    assert sizes[1] < 1.2 * sizes[0]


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
