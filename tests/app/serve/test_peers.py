"""With the real programs, which `.ci/run` puts on the path."""

import json
import shutil
import subprocess
import threading
import time
from pathlib import Path
from urllib.parse import parse_qs

import numpy as np
import pytest

from bayes_rrnade import DensityEstimator, Keyed
from tests.servers import Program, eventually, fleet, free_port, send, stand_in

STEP = 10
KEY = '{instance="b",job="no\\"de"}'


def installed(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


def start_alertmanager(programs, name="am"):
    port = free_port()
    Path("am.yml").write_text("route: {receiver: none}\nreceivers: [{name: none}]\n")
    command = [installed("prometheus-alertmanager", "alertmanager"), "--config.file=am.yml"]
    command += [
        f"--storage.path={name}",
        f"--web.listen-address=127.0.0.1:{port}",
        "--cluster.listen-address=",
    ]
    return programs(Program(command, port, "/-/ready", f"{name}.log"))


@pytest.fixture
def alertmanager(programs):
    return start_alertmanager(programs)


def alerts(alertmanager):
    return alertmanager.get("/api/v2/alerts").json()


@pytest.fixture
def prometheus(programs):
    """It has 12,000 steps of two hosts' history, which ends in a fault on `b`."""

    def start(*options, config="{}"):
        rng, port, now = np.random.default_rng(0), free_port(), int(time.time())
        with open("history.txt", "w") as file:
            for metric in ("load", "up"):
                for host in "ab":
                    values = rng.normal(50, 1, 12_000) if metric == "load" else np.ones(12_000)
                    values[6000:6020] += 40 * (metric == "load")
                    values[-30:] += 40 * (metric == "load" and host == "b")
                    for when, value in zip(range(now - 12_000 * STEP, now, STEP), values, strict=True):
                        file.write(f'{metric}{{instance="{host}",job="no\\"de"}} {value} {when}\n')
            for version, steps in ((1, range(-300, -100)), (2, range(-100, 0))):  # A label changes.
                file.writelines(f'build{{instance="a",v="{version}"}} 1 {now + STEP * i}\n' for i in steps)
            file.write("# EOF\n")
        fill = [
            "tsdb",
            "create-blocks-from",
            "openmetrics",
            "--max-block-duration=48h",
            "history.txt",
            "data",
        ]
        subprocess.run([installed("promtool"), *fill], check=True, capture_output=True)
        Path("prometheus.yml").write_text(config)
        command = [
            installed("prometheus"),
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=data",
            *options,
        ]
        return programs(
            Program([*command, f"--web.listen-address=127.0.0.1:{port}"], port, "/-/ready", "p.log")
        )

    return start


def test_from_history_to_a_firing_alert(prometheus, alertmanager, server):
    source = prometheus("--query.max-samples=2000")
    line = f"--checkpoint model --prometheus {source.url} --alertmanager {alertmanager.url}"
    running = server(f"{line} --query load --query alive=up --step {STEP}s --history 2d")
    (alert,) = eventually(lambda: alerts(alertmanager))
    wanted = {"alertname": "StreamIncident", "incident": "2", "instance": "b", "job": 'no"de', "key": KEY}
    assert alert["labels"] == wanted and alert["annotations"]["columns"] == "load"
    found = running.get("/checkpoint").json()
    assert found["columns"] == {"time": "time", "series": "key", "load": "modelled", "alive": "modelled"}
    assert 23_990 <= found["rows"] < 24_100 and "warning" not in running.log.read_text().replace(
        "warning: constant", ""
    )


def test_it_follows_through_outages_of_either_side(prometheus, server):
    source = prometheus()
    running = server(
        f"--checkpoint model --prometheus {source.url} --query load --key instance --step 200ms --history 1m"
    )

    def learned():
        return running.get("/checkpoint").json()["rows"]

    before = eventually(learned)
    source.stop()
    eventually(lambda: "Trying again" in running.log.read_text())
    running.kill()
    running.start()
    assert eventually(lambda: running.get("/health").status_code == 503)
    assert "bayes_rrnade_follower_behind 1.0" in running.get("/metrics").text
    source.start()
    eventually(lambda: "works again" in running.log.read_text() and learned() > max(before, 600))
    times = running.get("/recent?key=a").json()["when"]
    found = running.get("/checkpoint").json()
    assert list(found["keys"]) == ["a", "b"] and np.allclose(np.diff(times), 0.2, atol=1e-4)
    eventually(lambda: running.get("/health").json()["status"] == "ok")


def test_steps_that_are_rejected_are_skipped_and_a_misspelt_metric_is_named(prometheus, server):
    """Both builds are within the five minutes that Prometheus looks back, for 29 steps or 30."""
    source, joined = prometheus(), "x=load * on (instance) group_left build"
    line = f"--checkpoint model --prometheus {source.url} --step 10s --history 40m"
    running = server(f"{line} --query '{joined}' --query laod")
    eventually(lambda: running.get("/health").json()["prometheus"]["lag_seconds"] < 3 * STEP)
    eventually(lambda: running.get("/checkpoint").json()["rows"] >= 209)
    health, log = running.get("/health").json(), running.log.read_text()
    skipped = health["prometheus"]["skipped_steps"]
    assert (
        skipped in (29, 30) and health["status"] == "degraded" and health["prometheus"]["empty_queries"] == 1
    )
    assert log.index("'laod' gives no series") < log.index("Ready") and log.count("skipping") == 1
    assert log.count("many-to-many") + log.count("duplicate series") in (1, 2)
    metrics = running.get("/metrics").text
    assert f"skipped_steps_total {skipped}.0" in metrics and 'query_empty{column="laod"} 1.0' in metrics


def test_a_query_that_cannot_work_is_refused_at_the_start(prometheus, cli):
    url = prometheus().url
    command = f"serve --checkpoint model --port 0 --prometheus {url.replace('//', '//me:s3cret@')}"
    said = cli(f"{command} --query 'rate(load'", 1)
    assert "400" in said and "parse error" in said and "s3cret" not in said
    assert "several series for the key" in cli(f"{command} --query load --key job", 1)
    assert "needs a name of its own" in cli(f"{command} --query load --query load", 1)
    assert "go together" in cli(command, 1)
    assert "takes no alerts" in cli(f"serve --checkpoint model --port 0 --alertmanager {url}", 1)


def test_prometheus_reads_our_metrics(prometheus, server):
    running = server("--checkpoint model --key host")
    last = send(running, fleet(150, ['a"\\\nb']))["rows"][-1]
    target = {"job_name": "us", "scrape_interval": "1s", "static_configs": [{"targets": [running.url[7:]]}]}
    source = prometheus(config=json.dumps({"scrape_configs": [target]}))
    ask = {"query": 'bayes_rrnade_expected{column="cpu"}'}
    (found,) = eventually(lambda: source.get("/api/v1/query", params=ask).json()["data"]["result"])
    assert (found["metric"]["key"], float(found["value"][1])) == ('a"\\\nb', last["cpu_median"])


def test_alerts_fire_and_resolve_across_outages(alertmanager, server):
    frame = fleet(600).assign(rack="r1")
    frame.loc[(frame.host == "b") & frame.index.isin(range(900, 1050)), "heat"] += 30
    alertmanager.stop()
    running = server(f"--checkpoint model --key rack,host --alertmanager {alertmanager.url}")
    send(running, frame[:1000])
    eventually(lambda: "Trying again" in running.log.read_text())
    alertmanager.start()
    (alert,) = eventually(lambda: alerts(alertmanager))
    assert (alert["labels"]["host"], alert["labels"]["key"]) == ("b", "r1,b")
    assert running.post("/mute", json={"key": "r1,b"}).is_success
    eventually(lambda: not alerts(alertmanager))
    assert running.post("/unmute", json={}).is_success
    eventually(lambda: alerts(alertmanager))
    send(running, frame[1000:].query("host != 'c'"))
    names = [("StreamSilent", "c")]
    eventually(
        lambda: [(a["labels"]["alertname"], a["labels"]["host"]) for a in alerts(alertmanager)] == names
    )
    assert running.post("/drop", json={"keys": ["r1,c"]}).is_success
    eventually(lambda: not alerts(alertmanager))


def test_every_alertmanager_is_told_whichever_is_down(programs, server, cli):
    first, second = (start_alertmanager(programs, name) for name in ("first", "second"))
    line = f"--checkpoint model --key host --alertmanager {first.url} --alertmanager {second.url}"
    assert "/typo takes no alerts: 404" in cli(f"serve --port 0 {line}/typo", 1)
    first.stop()
    running, frame = server(line), fleet(500, "a")
    log = running.log.read_text()
    assert log.index(f"{first.url}: no answer") < log.index("Ready")
    frame.loc[300:340, "cpu"] += 40
    send(running, frame[:340])
    eventually(lambda: alerts(second))
    wanted = {"status": "degraded", "alertmanager": {"failing": 1, "undelivered_alerts": 1}}
    eventually(lambda: running.get("/health").json() == wanted)
    metrics = running.get("/metrics").text
    assert f'undelivered_alerts{{alertmanager="{first.url}"}} 1.0' in metrics
    assert f'alertmanager_up{{alertmanager="{second.url}"}} 1.0' in metrics
    send(running, frame[340:])
    eventually(lambda: not alerts(second))
    first.start()
    eventually(
        lambda: 'alerts_received_total{status="resolved",version="v2"} 1' in first.get("/metrics").text
    )
    eventually(lambda: running.get("/health").json()["status"] == "ok")


@pytest.fixture
def mock():
    with stand_in(None) as peer:
        yield peer


def test_an_incident_that_came_and_went_in_an_outage_is_told_even_after_a_kill(mock, server):
    mock.answer, frame = lambda _: (503, "down"), fleet(500, "a")
    frame.loc[300:340, "cpu"] += 40
    running = server(f"--checkpoint model --key host --alertmanager {mock.url}")
    send(running, frame)
    eventually(lambda: "503" in running.log.read_text())
    running.kill()
    mock.answer = lambda _: (200, "")
    running.start()
    eventually(lambda: len(mock.accepted) == 2)
    (fired,), (resolved,) = map(json.loads, mock.accepted)
    assert fired["labels"] == resolved["labels"] and fired["startsAt"] < resolved["endsAt"] < fired["endsAt"]


def test_odd_values_and_too_many_series_do_not_stop_the_feed(mock, server):
    def answer(asked):
        start, end = (round(float(parse_qs(asked.body)[name][0])) for name in ("start", "end"))
        values = [[t, ["NaN", "+Inf", "1.5", "2.5"][t % 4]] for t in range(start, end + 1)]
        result = [{"metric": {"n": name}, "values": values} for name in ("a", "b", "c", "d" * 2000)]
        return 200, {"status": "success", "data": {"result": result}, "warnings": ["PromQL info: partly so"]}

    mock.answer = answer
    running = server(
        f"--checkpoint model --prometheus {mock.url} --query y --step 1s --history 200s --max-keys 2"
    )
    eventually(lambda: running.get("/checkpoint").json()["rows"] >= 400)
    assert set(running.get("/recent", params={"key": '{n="b"}'}).json()["columns"]["y"]["value"]) == {
        None,
        1.5,
        2.5,
    }
    assert all(
        words in running.log.read_text() for words in ("partly so", "--max-keys", "characters of labels")
    )


def test_a_series_that_outgrows_the_budget_of_memory_goes_on(mock, server, monkeypatch):
    one = Keyed(DensityEstimator(time="t"), "k")
    one.learn_one({"k": 0, "t": 0, "x": 1.0})
    monkeypatch.setenv("BAYES_RRNADE_MAX_MEMORY", str(2 * one.memory))

    def answer(request):
        asked = {name: values[0] for name, values in parse_qs(request.body).items()}
        values = [
            [t, str(t % 7)] for t in range(round(float(asked["start"])), round(float(asked["end"])) + 1)
        ]
        names = "ab" if asked["query"] == "x" else "b" * late.is_set()
        result = [{"metric": {"n": name}, "values": values} for name in names]
        return 200, {"status": "success", "data": {"result": result}}

    mock.answer, late = answer, threading.Event()
    running = server(f"--checkpoint model --prometheus {mock.url} --query x --query y --step 1s --history 9s")
    eventually(lambda: running.get("/checkpoint").json()["rows"] >= 18)
    late.set()
    eventually(lambda: "y" in running.get("/recent", params={"key": '{n="b"}'}).json()["columns"])
