"""With stand-ins that reply as other stores do, and a clock that moves only while the follower waits."""

import json
import threading
import time
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qsl

import numpy as np
import pytest

from bayes_rrnade.app.io.options import Choices, Spelling
from bayes_rrnade.app.job.order import Job
from bayes_rrnade.app.serve import alertmanager, prometheus
from bayes_rrnade.app.serve.health import Health
from bayes_rrnade.app.serve.peers import Address, Failure, Peer
from bayes_rrnade.app.serve.service import opened
from bayes_rrnade.errors import CheckpointError, InputError
from tests.servers import eventually, fleet, send, stand_in

START, STEP = 1_800_000_000, 15


@pytest.fixture
def peer():
    with ExitStack() as stack:
        yield lambda answer: stack.enter_context(stand_in(answer))


@pytest.fixture
def clock(monkeypatch):
    """It is also the event that stops the follower."""
    own = SimpleNamespace(now=START, end=START)
    own.time = own.monotonic = lambda: own.now
    own.is_set = lambda: own.now >= own.end
    own.wait = lambda seconds: setattr(own, "now", own.now + 2.5 * seconds)  # Fewer polls than in life.
    monkeypatch.setattr(prometheus, "time", own)
    return own


class Recorder:
    """In place of the service: the rows that it is given, and when."""

    most_keys, board = 10, SimpleNamespace(keys=set)

    def __init__(self, clock):
        self.clock, self.rows, self.delays, self.counts = clock, [], [], {"prometheus": 0}

    def take_rows(self, body):
        self.rows += (rows := json.loads(body))
        self.delays += [self.clock.now - row["time"] for row in rows if row["time"] > START]

    def last_time(self, _):
        return None

    def end_first_history(self):
        pass


@pytest.fixture
def following(peer, clock):
    """`answer(query, times)` is the store. A step's right value is its time."""

    def start(answer, queries="x", allow_partial=False, is_new=True):
        def reply(asked):
            form = dict(parse_qsl(asked.body))
            if unknown := form.keys() - {"query", "start", "end", "step"}:  # As Google's does.
                return 400, {"error": {"code": 400, "message": f"Unknown name {unknown}"}}
            return answer(form["query"], times_in(asked))

        log, service = [], Recorder(clock)
        address = Address(peer(reply).url)
        follower = prometheus.Follower(address, queries, STEP, 3600, allow_partial, Choices(), log.append)
        follower.check(is_new)

        def run(seconds):
            """The status at each poll. One call, since `follow` starts afresh."""
            clock.end, statuses, wait = clock.now + seconds, {}, clock.wait

            def note(span):
                statuses[clock.now - START] = Health(follower).report()["status"]
                wait(span)

            clock.wait = note
            follower.follow(service, clock)
            return statuses

        return SimpleNamespace(run=run, log=log, service=service, rows=service.rows, follower=follower)

    return start


def times_in(asked, step=STEP):
    form = dict(parse_qsl(asked.body))
    return range(int(float(form["start"])), int(float(form["end"])) + 1, step)


def matrix(times, value=str, nothing=(), **more):
    result = [{"metric": {"job": "j"}, "values": [[t, value(t)] for t in times]}] if times else nothing
    return 200, {"status": "success", "data": {"resultType": "matrix", "result": result}} | more


def missing(rows, columns="x"):
    """The steps without a row. Each other came once, in order, whole and right."""
    times = [row["time"] for row in rows]
    assert times == sorted(set(times)) and all(float(row[c]) == row["time"] for row in rows for c in columns)
    return sorted(set(range(START - 3600, int(times[-1]), STEP)) - set(times))


@pytest.mark.parametrize("held", [30, 100, 240])
def test_victoriametrics_blanks_and_copies_are_not_learned(following, clock, held):
    def answer(_, times):
        """Points that are too new get the last older value of the range, and without one are left out."""
        old = [t for t in times if t <= clock.now - held]
        return matrix(times if old else [], lambda t: str(min(t, old[-1])))

    found = following(answer, "xy")
    assert set(found.run(400).values()) == {"ok"} and found.follower.caught_up.is_set()
    assert not missing(found.rows, "xy") and not found.log
    assert found.rows[-1]["time"] >= clock.now - held - 2 * STEP


def test_a_query_that_lags_is_waited_for_and_one_with_gaps_is_not(following, clock):
    def answer(query, times):
        has = {"x": lambda t: True, "y": lambda t: t <= clock.now - 45, "z": lambda t: t % 120 == 0}[query]
        return matrix([*filter(has, times)])

    found = following(answer, "xyz")
    found.run(300)
    assert (
        not missing(found.rows, "xy") and 45 <= min(found.service.delays) <= max(found.service.delays) <= 55
    )
    assert all(("z" in row) == (row["time"] % 120 == 0) for row in found.rows)


def test_a_query_that_dries_up_delays_the_others_by_a_minute_once(following):
    found = following(lambda query, times: matrix([t for t in times if query == "x" or t < START + 30]), "xy")
    found.run(200)
    assert (
        not missing(found.rows) and max(found.service.delays) <= 65 and max(found.service.delays[-5:]) <= STEP
    )


def test_a_gap_holds_up_nothing_that_follows_it(following):
    gap = range(START + 30, START + 90, STEP)
    found = following(lambda _, times: matrix([t for t in times if t not in gap]))
    found.run(200)
    assert missing(found.rows) == list(gap) and max(found.service.delays) <= STEP


def test_a_query_that_stays_empty_is_named_and_googles_null_is_empty(following):
    found = following(lambda _, times: matrix([t for t in times if not 0 < t - START < 500], nothing=None))
    statuses = found.run(560)
    assert [statuses[when] for when in (300, 400, 550)] == ["ok", "behind", "ok"]
    assert [line.split(":")[0] for line in found.log] == [
        "--query 'x' gives no series",
        "--query 'x' has series again",
    ]
    assert len(missing(found.rows)) == 33 and found.service.counts["prometheus"] == 0


def test_a_misspelt_metric_is_unhealthy_from_the_start(following):
    found = following(lambda *_: matrix([], nothing=None))
    assert "gives no series" in found.log[0] and set(found.run(20).values()) == {"behind"}


def error(status, text):
    return status, {"status": "error", "errorType": "execution", "error": text}


OUTAGES = {
    "thanos partial": lambda times: matrix(
        times, lambda _: "0", warnings=["receive series from Addr: a:10901"]
    ),
    "thanos strict": lambda _: error(
        422, "proxy Series(): rpc error: code = Aborted desc = connection refused"
    ),
    "victoriametrics partial": lambda times: matrix(times, lambda _: "0", isPartial=True),
    "mimir limit": lambda _: error(422, "the query exceeded a limit (err-mimir-max-chunks-per-query)"),
    "mimir busy": lambda _: (429, "too many outstanding requests"),
    "token expired": lambda _: (401, "no org id"),
    "proxy": lambda _: (200, "<html>Sign in</html>", ("Content-Type", "text/html")),
    "nonsense": lambda _: (200, {"data": {"result": [{"values": [[1, "many"]]}]}}),
}


@pytest.mark.parametrize("name", OUTAGES)
def test_an_outage_longer_than_its_patience_loses_nothing(following, clock, name):
    found = following(
        lambda _, times: OUTAGES[name](times) if 20 < clock.now - START < 400 else matrix(times)
    )
    statuses = found.run(430)
    assert [statuses[when] for when in (10, 100, 395, 425)] == ["ok", "behind", "behind", "ok"]
    assert not missing(found.rows) and found.rows[-1]["time"] > START + 400 and len(found.log) == 2


@pytest.mark.parametrize("name", ["mimir limit", "thanos partial", "thanos strict"])
@pytest.mark.parametrize("bad", [range(-2010, -1905, STEP), range(30, 75, STEP)])
def test_steps_that_fail_for_good_are_skipped_and_no_others(following, name, bad):
    bad = [START + t for t in bad]
    found = following(lambda _, times: OUTAGES[name](times) if set(bad) & set(times) else matrix(times))
    statuses = found.run(120 if name == "mimir limit" else 450)
    assert missing(found.rows) == bad and found.follower.skipped == len(bad)
    assert statuses[max(statuses)] == "ok" and sum("skipping" in line for line in found.log) == 1


@pytest.mark.parametrize("name", ["thanos partial", "thanos strict"])
def test_old_steps_wait_for_the_store_that_holds_them(following, clock, name):
    found = following(
        lambda _, times: (
            OUTAGES[name](times) if times[0] < START - 900 and clock.now < START + 100 else matrix(times)
        )
    )
    found.run(130)
    assert not missing(found.rows)


def test_partial_answers_are_learned_on_request(following):
    found = following(lambda _, times: matrix(times, warnings=["a store is down"]), allow_partial=True)
    found.run(1)
    assert not missing(found.rows) and len(found.log) == 1


@pytest.mark.parametrize(("kind", "lost"), [(InputError, [START - 600]), (CheckpointError, [])])
def test_a_row_that_is_refused_is_skipped_but_a_full_disk_is_waited_for(following, clock, kind, lost):
    def take_rows(body):
        if str(START - 600).encode() in body and clock.now < START + 400:
            raise kind("no")
        Recorder.take_rows(found.service, body)

    found = following(lambda _, times: matrix(times))
    found.service.take_rows = take_rows
    found.run(420)
    assert missing(found.rows) == lost


def test_a_rejected_step_stops_a_new_model_but_no_restart(following):
    with pytest.raises(InputError, match="many-to-many"):
        following(lambda *_: error(422, "many-to-many"))
    assert "Trying again" in following(lambda *_: error(422, "many-to-many"), is_new=False).log[0]


@pytest.mark.parametrize("saves", [False, True])
@pytest.mark.parametrize("killed_at", [-1200, -900, -300, -2, 0])
def test_no_restart_alerts_on_the_first_history_and_an_outage_still_does(peer, clock, killed_at, saves):
    """Faults begin 1,000 and 500 steps before the start, and 100 after. `killed_at` is a step too."""

    def value(when):
        is_faulty = any(0 <= (when - START) // STEP - first < 20 for first in (-1000, -500, 100))
        return str(np.random.default_rng(when).normal(40 + 40 * is_faulty))

    def reply(asked):
        times = times_in(asked)
        clock.end = clock.now if times[-1] > START + limit * STEP else clock.end
        return matrix(times, value)

    def serve_until_killed():
        """The closed incidents that the Alertmanagers get, and how many there have been."""
        follower = prometheus.Follower(address, "x", STEP, 1500 * STEP, False, Choices(), print)
        job, clock.end = Job([], follower.choices, Spelling(), {}, checkpoint="model"), clock.now + 1
        with opened(job, 10, 3600, follower.columns, print) as service:
            service.keeps_closed = True
            follower.follow(service, clock)
            if saves:
                service.save()
            owed = service.closed() if follower.caught_up.is_set() else []
            return len(owed), len(service.board.all_incidents()[1])

    address, limit = Address(peer(reply).url), killed_at
    assert serve_until_killed()[0] == 0
    limit = 1000
    assert serve_until_killed() == (0, 2)
    clock.now += 400 * STEP
    assert serve_until_killed() == (1, 3)


@pytest.fixture
def files():
    Path("token").write_text("s3cret-token\n")
    Path("headers").write_text("# Mimir\nX-Scope-OrgID: s3cret-tenant\n\n")
    return "token", "headers"


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
def test_a_redirect_keeps_the_request_and_gives_no_other_server_its_credentials(peer, files, status):
    other = peer(lambda _: (status, "", ("Location", f"{own.url}/back")))
    moves = {"/p/api": "/moved", "/moved": f"{other.url}/away"}

    def answer(asked):
        place = moves.get(asked.path.partition("?")[0])
        return (status, "", ("Location", place)) if place else (200, "done")

    own = peer(answer)
    client = Peer(Address(f"{own.url}/p/?key=s3cret&a=1&a=2", *files), "--prometheus", 5, print)
    assert client.post("api", "body", "text/plain").text == "done"
    *given, back = own.asked
    assert [asked.path for asked in given] == ["/p/api?key=s3cret&a=1&a=2", "/moved?key=s3cret&a=1&a=2"]
    for asked in given:
        assert asked.headers["Authorization"] == "Bearer s3cret-token"
        assert asked.headers["X-Scope-OrgID"] == "s3cret-tenant"
    for asked in (*other.asked, back):
        assert asked.body == "body" and "s3cret" not in f"{asked.path} {asked.headers}"
    own.answer = lambda _: (status, "", ("Location", "/again"))
    with pytest.raises(Failure, match="without end"):
        client.post("api", "body", "text/plain")


def test_bad_files_and_addresses_are_refused_without_their_contents(peer, files, cli):
    echo = peer(lambda asked: (401, f"{asked.path} {asked.headers['Authorization']} me:s3cret-word"))
    command = f"serve --checkpoint model --port 0 --alertmanager {echo.url}"
    said = cli(command.replace("//", "//me:s3cret-word@") + "?key=s3cret/key", 1)
    assert "401, /api/v2/alerts?key=*** *** me:***" in said and "s3cret" not in said
    said = cli(f"{command} --alertmanager-headers-file token", 1)
    assert "token, line 1" in said and "s3cret" not in said
    said = cli(f"{command} --alertmanager-token-file headers", 1)
    assert "one line" in said and "s3cret" not in said
    assert "none: No such file" in cli(f"{command} --alertmanager-token-file none", 1)
    assert "needs its --prometheus" in cli(f"{command} --prometheus-token-file token", 1)
    assert "not both" in cli(command.replace("//", "//me:word@") + " --alertmanager-token-file token", 1)
    echo.answer = lambda _: (200, "<html>Sign in</html>", ("Content-Type", "text/html"))
    assert "a web page" in cli(command, 1)


def test_mimir_gets_a_renewed_token_and_nothing_else_shows_it(peer, files, server):
    def answer(asked):
        offered = asked.headers["Authorization"], asked.headers["X-Scope-OrgID"]
        if offered != (f"Bearer {valid[-1]}", "s3cret-tenant"):
            return 401, f"no org id, or a bad token: {offered} {asked.path}"
        if asked.path.startswith("/alertmanager/api/v2/alerts?"):
            return 200, ""
        return matrix(times_in(asked, step=1), lambda t: str(t % 7))

    valid, mimir = ["s3cret-token"], peer(answer)
    line = "--checkpoint model --query x --step 1s --history 20s"
    for name in ("prometheus", "alertmanager"):
        line += (
            f" --{name} {mimir.url}/{name}?key=s3cret --{name}-token-file token --{name}-headers-file headers"
        )
    running = server(line)
    eventually(lambda: running.get("/checkpoint").json()["rows"] >= 19)
    valid.append("s3cret-renewed")
    eventually(lambda: "prometheus: 401, no org id" in running.log.read_text())
    shown = [running.get(path).content for path in ("/health", "/metrics", "/checkpoint")]
    Path("token").write_text(valid[-1])
    eventually(lambda: "prometheus: it works again" in running.log.read_text())
    assert running.stop() == 0
    shown += [path.read_bytes() for path in (running.log, *Path().glob("model*")) if path.is_file()]
    assert len(shown) > 4 and not any(b"s3cret" in content for content in shown)


@pytest.fixture
def notifying(served, monkeypatch):
    """Every host has an incident that closes after row 340."""
    for name, seconds in {"_TICK": 0.01, "_RETRY": 0.01, "_RESEND": 0.1}.items():
        monkeypatch.setattr(alertmanager, name, seconds)
    client, stop, threads = served(), threading.Event(), []
    client.service.keeps_closed, frame = True, fleet(500, "abcde")
    frame["cpu"] += 40 * np.isin(frame.index // 5, range(300, 341))

    def start(*peers):
        notifier = alertmanager.Notifier([Address(peer.url) for peer in peers], print)
        for receiver in notifier.receivers:
            threads.append(
                threading.Thread(target=notifier.follow, args=(receiver, client.service, stop, None))
            )
            threads[-1].start()
        return client, frame, lambda: Health(None, notifier).report()["alertmanager"]["undelivered_alerts"]

    yield start
    stop.set()
    for thread in threads:
        thread.join()


def resolved(peer):
    now = alertmanager._stamp(time.time())
    return sorted(
        a["labels"]["host"] for body in peer.accepted for a in json.loads(body) if a["endsAt"] <= now
    )


def test_an_alert_that_is_refused_is_no_delivery_and_holds_up_no_other(peer, notifying):
    picky = peer(lambda asked: (400, '"invalid label set"') if '"host": "c"' in asked.body else (200, ""))
    client, frame, undelivered = notifying(picky)
    send(client, frame)
    eventually(lambda: resolved(picky) == [*"abde"] and undelivered() == len(client.service.closed()) == 1)
    assert client.service.counts["alertmanager"]
    picky.answer = lambda _: (200, "")
    eventually(lambda: resolved(picky) == [*"abcde"] and not undelivered() and not client.service.closed())


def test_an_alertmanager_that_hangs_holds_up_no_other(peer, notifying):
    release = threading.Event()
    slow, quick = peer(lambda _: (200 if release.wait(60) else 500, "")), peer(lambda _: (200, ""))
    client, frame, _ = notifying(slow, quick)
    send(client, frame)
    eventually(lambda: resolved(quick) == [*"abcde"])
    assert not slow.asked
    release.set()
    eventually(lambda: resolved(slow) == resolved(quick) == [*"abcde"])
