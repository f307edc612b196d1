import json

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade.app.io.options import Spelling
from tests.servers import fleet, lines, objects, send

MARKS = ["repeated", "late", "muted"]


def ran(cli, frame, options):
    """The lines and events of `run`."""
    frame.to_csv("in.csv", index=False)
    cli(f"run in.csv --out out.jsonl --events events.jsonl {options}")
    with open("out.jsonl") as out, open("events.jsonl") as events:
        return list(map(json.loads, out)), list(map(json.loads, events))


def without_marks(rows):
    extra = {*MARKS, "ticket"}
    return [{name: v for name, v in row.items() if v is not None and name not in extra} for row in rows]


@pytest.mark.parametrize(
    ("options", "choices"),
    [
        ("--key host", {}),
        ("", {"key": None, "time": ()}),
        ("--key host --target heat", {"target": "heat"}),
        ("--key host --label state", {"label": "state"}),
        ("--key host,state", {"key": "host,state"}),
    ],
)
@pytest.mark.parametrize("offset", ["", "+02:00"])
def test_requests_give_what_run_gives(served, cli, options, choices, offset):
    frame = fleet(400, "ab" if options else "a")
    frame = frame.assign(time=frame.time + offset, state=np.where(frame.cpu > 40, "busy", "idle"))
    frame.loc[len(frame) - 90 :, ["cpu", "heat"]] += 30
    frame.loc[50::7, "heat"] = np.nan
    frame.loc[50::9, "state"] = None if "label" in options else "idle"
    rows, events = ran(cli, frame, options)
    edges, answers = [0, 40, 41, 42, 130, 333, len(frame)], []
    for start, stop in zip(edges, edges[1:], strict=False):
        answers.append(send(served(**choices), frame[start:stop]))
    assert without_marks(row for answer in answers for row in answer["rows"]) == rows
    assert [event for answer in answers for event in answer["events"]] == events
    assert events or "label" in options
    assert not any(row[mark] for answer in answers for row in answer["rows"] for mark in MARKS)


def test_a_repeated_request_is_marked_and_not_learned_also_after_a_restart(served, cli):
    frame, client = fleet(120), served()
    first = lines(client, frame[:150])
    send(client, frame[150:240])
    again = send(client, frame[:150])
    assert again["events"] == [] and list(again["rows"][0]) == list(first.columns)
    assert [(r["repeated"], r["late"], r["row"], r["score"]) for r in again["rows"]] == [
        (True, False, None, None)
    ] * 150
    client.service.save()
    overlapping = send(served(), frame[200:])["rows"]
    assert [row["repeated"] for row in overlapping] == [True] * 40 + [False] * 120
    assert without_marks(overlapping[40:]) == ran(cli, frame, "--key host")[0][240:]


def test_many_rows_of_one_time_are_learned_once(served):
    frame, client = fleet(600, "a").assign(time="2025-03-03T00:00:00"), served()
    assert not lines(client, frame[:400]).repeated.any()
    assert lines(client, frame).repeated.tolist() == [True] * 400 + [False] * 200


def test_a_late_row_is_scored_and_not_learned(served, cli):
    frame, client = fleet(300), served()
    late = frame[:2].assign(cpu=[40.5, 90.0])
    send(client, frame[:600])
    reply = send(client, late)
    found = pd.DataFrame(reply["rows"])
    assert found.late.all() and found.row.isna().all() and found.score[0] < 2 < 5 < found.score[1]
    assert [(e["kind"], e["key"], e["columns"][0]) for e in reply["events"]] == [("anomaly", "b", "cpu")]
    assert found.score.tolist() == lines(client, late, "/predict").score.tolist()
    assert without_marks(send(client, frame[600:])["rows"]) == ran(cli, frame, "--key host")[0][600:]


def test_a_late_row_sees_no_row_that_came_after_it(served):
    frame, client = fleet(200, "a"), served()
    send(client, frame[:150])
    expected = lines(client, late := frame[:1].assign(cpu=41), "/predict").score[0]
    assert lines(client, pd.concat([late, frame[150:]])).score[0] == expected


def test_a_date_in_the_far_future_makes_no_later_row_late(served):
    frame, client = fleet(100, "a"), served()
    send(client, frame[:50])
    send(client, wrong := frame[50:52].assign(time=["2099-01-01T00:00:00", "2099-01-01T00:01:00"]))
    assert lines(client, frame[52:]).row.tolist() == list(range(52, 100))
    assert lines(client, wrong).row.isna().all() and lines(client, frame[:1].assign(cpu=1)).late[0]


def test_predicting_changes_nothing(served, cli):
    frame, client = fleet(100), served()
    assert client.post("/predict", json=objects(frame[:1])).status_code == 409
    send(client, frame[:240])
    asked = pd.concat([frame[240:243], frame[240:241].assign(host="new", other=1.5)])
    predicted, rows = lines(client, asked, "/predict"), send(client, frame[240:])["rows"]
    assert without_marks(rows) == ran(cli, frame, "--key host")[0][240:]
    same = ["time", "host", "score", "log_density", "cpu_median", "heat_upper"]
    assert predicted[same][:3].to_dict("records") == pd.DataFrame(rows)[same][:3].to_dict("records")
    assert client.get("/keys").json()["count"] == 3


@pytest.mark.parametrize("named_by", ["ticket", "time"])
def test_labels_that_come_late_are_learned_once_and_survive_a_crash(served, named_by):
    frame = fleet(200, "ab")
    frame["state"] = np.where(frame.cpu > 40, "busy", "idle")
    waiting = lines(served(label="state"), frame[:300].drop(columns="state"))
    assert waiting.prediction.isna().all() and waiting.ticket.tolist() == np.repeat(range(150), 2).tolist()
    labels, client = waiting[["host", named_by]].assign(state=frame.state), served(label="state")
    assert lines(client, labels[:200], "/labels").learned.all()
    assert lines(client, labels, "/labels").learned.tolist() == [False] * 200 + [True] * 100
    found = lines(served(label="state"), frame[300:].drop(columns="state"), "/predict")
    assert np.mean(found.prediction.to_numpy() == frame.state[300:].to_numpy()) > 0.85


def test_one_bad_label_refuses_them_all(served):
    frame, client = fleet(5), served(target="heat")
    send(client, frame.drop(columns="heat"))
    labels = [{"host": "a", "ticket": 0, "heat": 20}, {"host": "a", "ticket": 1, "heat": "warm"}]
    assert "row 1, column 'heat'" in client.post("/labels", json=labels).json()["detail"]
    assert client.post("/labels", json=labels[:1]).json()["rows"] == [{"learned": True}]


def test_the_forecast_is_that_of_the_command(served, cli):
    frame, client = fleet(200), served(inputs=("heat",))
    send(client, frame)
    frame.to_csv("in.csv", index=False)
    future = fleet(203)[600:].query("host == 'b'").drop(columns="cpu")
    future.to_csv("future.csv", index=False)
    command = "forecast in.csv --key host --inputs heat --horizon 3 --json"
    assert client.get("/forecast?key=b&horizon=3").json()["rows"] == json.loads(cli(command))["forecast"][3:6]
    known = send(client, future, "/forecast?key=b&horizon=3")["rows"]
    assert known == json.loads(cli(f"{command} --future future.csv"))["forecast"]
    asked = ("key=z", "", "key=a&horizon=1001")
    assert [client.get(f"/forecast?{query}").status_code for query in asked] == [404, 422, 422]


def test_open_incidents_are_listed_until_they_close(served):
    frame = fleet(500)
    frame.loc[(frame.host == "b") & frame.index.isin(range(900, 1050)), "heat"] += 30
    (opened,) = [e for e in send(served(), frame[:1000])["events"] if e["kind"] == "incident"]
    client = served()
    (listed,) = client.get("/incidents").json()["incidents"]
    assert all(listed[name] == opened[name] for name in ("key", "id", "time", "columns"))
    assert client.get("/keys").json()["keys"][0]["key"] == "b"
    send(client, frame[1000:1020])
    (listed,) = client.get("/incidents").json()["incidents"]
    assert listed["values"] == [pytest.approx(frame[:1020].query("host == 'b'").heat.iloc[-1])]
    send(client, frame[1020:].query("host != 'c'"))
    assert client.get("/incidents").json() == {"incidents": [], "silent_keys": ["c"]}


def test_long_format(served, cli):
    frame = fleet(60)
    long = frame.melt(["time", "host"], var_name="metric")
    found = send(served(spelling=Spelling(long=("metric", "value"))), long)["rows"]
    assert without_marks(found) == ran(cli, frame, "--key host")[0]


def test_columns_named_like_marks_keep_their_values(served):
    (line,) = send(served(key="late"), fleet(1, "a").rename(columns={"host": "late"}))["rows"]
    assert (line["input_late"], line["late"]) == ("a", False)


def test_run_and_serve_go_on_from_each_other(served, cli):
    frame = fleet(100)
    frame[:90].to_csv("first.csv", index=False)
    cli("run first.csv --key host --time time --checkpoint model")
    client = served()
    assert lines(client, frame[87:200]).repeated.sum() == 3
    client.crash()
    assert json.loads(cli("inspect model --json"))["rows"] == 200
    assert ran(cli, frame, "--checkpoint model")[0] == ran(cli, frame, "--key host")[0][200:]


def test_the_description_has_every_route(served):
    paths = served().get("/openapi.json").json()["paths"]
    assert {"/health", "/rows", "/predict", "/labels", "/forecast", "/incidents", "/metrics", "/mute"} <= set(
        paths
    )
    assert paths["/rows"]["post"]["requestBody"]["content"]["application/json"]["schema"]["type"] == "array"
