import json
import socket

import pytest
from prometheus_client.parser import text_string_to_metric_families

from bayes_rrnade.app.io import requests
from tests.servers import fleet, lines, objects, send

GOOD = {"time": "2025-03-04T00:00:00", "host": "a", "cpu": 1, "extra": "x"}


@pytest.mark.parametrize(
    ("bad", "status", "cause"),
    [
        ([GOOD | {"cpu": "high"}], 422, "row 1, column 'cpu': 'high' is not a finite number"),
        ([GOOD | {"cpu": float("inf")}], 422, "row 1, column 'cpu'"),
        ([GOOD | {"cpu": [1]}], 422, "row 1, column 'cpu' holds a list"),
        ([GOOD | {"host": None}], 422, "row 1, column 'host': the key is missing"),
        ([GOOD | {"host": "h" * 1001}], 422, "row 1, column 'host'"),
        ([GOOD | {"time": "noon"}], 422, "row 1, column 'time': 'noon' is not a time"),
        ([GOOD | {"time": None}], 422, "row 1, column 'time': the time is missing"),
        ([GOOD | {"c" * 1001: 1}], 422, "row 1: the name"),
        ([GOOD | {f"c{i}": 1 for i in range(1001)}], 422, "the limit is 1,000"),
        (
            [GOOD | {"host": host} for host in "xyz"],
            422,
            "row 3, column 'host': 'z' is past the limit of 5 keys",
        ),
        ([7], 422, "row 1 is not a JSON object"),
        ([GOOD] * requests.MAX_ROWS, 413, "the limit is 20,000"),
    ],
)
def test_a_bad_row_refuses_the_request_and_leaves_no_trace(served, bad, status, cause):
    frame, client = fleet(40), served(most_keys=5)
    send(client, frame[:60])
    before, expected = client.get("/checkpoint").json(), lines(client, frame[60:63], "/predict")
    response = client.post("/rows", content=json.dumps([GOOD, *bad]))
    assert (response.status_code, cause in response.json()["detail"]) == (status, True), response.text
    assert client.get("/checkpoint").json() == before
    assert lines(client, frame[60:63]).score.tolist() == expected.score.tolist()
    assert served().get("/checkpoint").json()["rows"] == 63


@pytest.mark.parametrize("body", [b"", b"{}", b"[{", b"\xff\xfe", b"[" * 100_000, b'[{"a": "\n"}]'])
def test_what_is_no_list_of_objects_is_refused(served, body):
    assert served().post("/rows", content=body).status_code == 422


def test_a_refused_first_request_settles_no_role(served):
    client = served()
    assert client.post("/rows", json=[]).json() == {"rows": [], "events": []}
    assert client.post("/rows", json=[GOOD | {"heat": "hot"}, GOOD | {"time": "noon"}]).status_code == 422
    assert "heat_median" in lines(client, fleet(3))


def test_a_failure_halfway_learns_nothing(served, monkeypatch):
    frame, client = fleet(40), served()
    send(client, frame[:60])
    expected = lines(client, frame[60:63], "/predict")
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(
            "bayes_rrnade.app.job.intake._note_closed", lambda _, __, left=[0]: left and [left.pop()] * 2**62
        )
        client.post("/rows", json=objects(frame[60:]))
    assert lines(client, frame[60:63]).score.tolist() == expected.score.tolist()


def test_a_large_body_is_refused_whether_or_not_it_says_its_size(server):
    running = server("--checkpoint model")
    with socket.create_connection(("127.0.0.1", running.client.base_url.port)) as line:
        line.sendall(b"POST /rows HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999999\r\n\r\n")
        assert line.recv(100).startswith(b"HTTP/1.1 413")
    assert running.post("/rows", content=(b" " * 2**20 for _ in range(17))).status_code == 413
    assert running.stop() == 0


def test_another_address_needs_a_token(cli, monkeypatch, tmp_path):
    monkeypatch.delenv("BAYES_RRNADE_TOKEN", raising=False)
    assert "needs a token" in cli("serve --checkpoint model --host 0.0.0.0", 1)
    (tmp_path / "token").write_text("\n")
    assert "must hold a token" in cli("serve --checkpoint model --token-file token", 1)
    assert not (tmp_path / "model").exists()


def test_the_token_guards_all_but_health(server, tmp_path):
    (tmp_path / "token").write_text("s3cret\n")
    running = server("--checkpoint model --token-file token")
    for path in ("/", "/metrics", "/keys", "/openapi.json"):
        assert running.get(path).status_code == 401
        assert running.get(path, headers={"Authorization": "Bearer s3cre"}).status_code == 401
        assert running.get(path, headers={"Authorization": "Bearer s3cret"}).status_code == 200
        assert running.get(path, auth=("anyone", "s3cret")).status_code == 200
    assert running.post("/rows", json=[{"y": 1}]).status_code == 401
    assert "s3cret" not in running.log.read_text()


def test_pages_of_other_sites_are_refused(served):
    client = served()
    assert client.get("/keys", headers={"Host": "site.example"}).status_code == 403
    assert client.post("/rows", json=[GOOD], headers={"Origin": "http://site.example"}).status_code == 403
    assert client.post("/rows", json=[GOOD], headers={"Origin": "http://localhost"}).status_code == 200


def samples(client):
    families = text_string_to_metric_families(client.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def test_metrics_keep_names_as_text_and_the_worst_keys_under_their_cap(served):
    odd = 'z"} 1\nfake{a="\\'
    frame, client = fleet(300, [*"abcde", odd]).rename(columns={"heat": 'he"at'}), served(most_series=30)
    frame.loc[(frame.host == odd) & (frame.index > 1700), "cpu"] += 50
    last = send(client, frame)["rows"][-1]
    client.get("/no/such/path")
    found = {(s.name.removeprefix("bayes_rrnade_"), *s.labels.values()): s.value for s in samples(client)}
    assert found["open_incidents", odd] == 1 and found["score", odd] == last["score"]
    assert found["expected_upper", 'he"at', odd] == last['he"at_upper']
    assert sum("key" in sample.labels for sample in samples(client)) == 24
    assert (found["keys",], found["keys_left_out",], found["rows_total", "learned"]) == (6, 4, 1800)
    assert found["requests_total", "/rows", "200"] == found["requests_total", "other", "404"] == 1


def test_names_stay_text_in_the_log(server):
    running = server("--checkpoint model")
    for row in ({"y": 1}, {"y": 2, "\x1b[31m\nerror: forged": 3}):
        assert running.post("/rows", json=[row]).status_code == 200
    running.stop()
    log = running.log.read_text()
    assert "forged" in log and "\x1b" not in log and "\nerror" not in log
