"""The keys' budget of memory, as commands and servers meet it."""

from bayes_rrnade.keyed.budget import VARIABLE
from tests.servers import fleet, objects, send


def test_a_command_stops_with_the_cause(cli, monkeypatch):
    fleet(20).to_csv("rows.csv", index=False)
    monkeypatch.setenv(VARIABLE, "400kB")
    assert "2 keys exceed the budget of 400 kB" in " ".join(cli("run rows.csv --key host", status=1).split())


def test_a_server_refuses_the_request_and_keeps_what_it_has_answered(served, monkeypatch):
    monkeypatch.setenv(VARIABLE, "1MB")
    frame, client = fleet(20), served()
    send(client, frame[:30])
    more = frame[30:].assign(host=[f"new {i}" for i in range(len(frame) - 30)])
    response = client.post("/rows", json=objects(more))
    assert response.status_code == 422 and "exceed the budget of 1.0 MB" in response.json()["detail"]
    send(client, frame[30:])
    monkeypatch.setenv(VARIABLE, "1kB")
    assert served().get("/checkpoint").json()["rows"] == len(frame)
