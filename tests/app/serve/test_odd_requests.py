"""Whatever a client sends is done or refused with its cause, and the job goes on."""

import json
import random
from datetime import datetime, timedelta
from urllib.parse import urlencode

import pytest

from bayes_rrnade.app.io.options import Spelling

TEXTS = ["", " ", "a", "b", "cpu", "time", "host", "row", "key", "late", "ticket", "incident", "score", "y"]
TEXTS += [
    "\ud800",
    "a\udfff",
    "\0",
    "é",
    "😀",
    "²",
    "٣",
    "a,b",
    '"',
    "%",
    "nan",
    "1,5",
    "5%",
    "12 kg",
    "x" * 1001,
]
TEXTS += ["2h", "1e30d", "99999w", "9" * 30 + "s", "nats", "up", "1e999", "1e300", "-1e18", "9" * 400]
TIMES = [
    "0000-01-01",
    "0001-01-01T00:00+14:00",
    "1600-01-01",
    "9999-12-31T23:59:59",
    "9999-12-31T24:00-12:00",
]
TIMES += [
    "2025-03-03T01:00+01:00",
    "2025-03-03T02:00Z",
    "31/12/2025",
    "2025-02-30",
    "2262-04-12",
    "2025-03-04",
]
NUMBERS = [0, 1, -1, 0.5, 7, 2**31, 2**63, -(2**63), 10**30, 10**400, 2.4e11, -2.4e11, 1e100, 1.7e308, 5e-324]
NUMBERS += [float("nan"), float("inf"), True, None]
BODIES = [b"", b" ", b"null", b"[]", b"{}", b"[{}]", b"[[]]", b"7", b"\xff", b'["\xed\xa0\x80"]', b"[" * 5000]
BODIES += [
    b'{"keys": [' + b"9" * 5000 + b"]}",
    b'{"key": "\xed\xa0\x80"}',
    b'[{"host": "a", "host": 1e9999}]',
]
ORDERS = {
    "/drop": [{"keys": ["b"]}],
    "/reset": [{"keys": ["b"]}],
    "/mute": [{"key": "b", "for": "2h"}, {"column": "cpu", "from": "2025-03-03", "until": "2025-03-04"}],
    "/unmute": [{"key": "b"}, {"column": "cpu"}],
    "/alarms": [
        {"alarm_budget": 0.01},
        {"cool_down": 5},
        {"direction": {"cpu": "up"}},
        {"min_deviation": {"cpu": 1}},
    ],
}
JOBS = {
    "keys": {},
    "plain": {"key": None, "time": ()},
    "counted": {"key": "host,site"},
    "zone": {"spelling": Spelling(zone="Europe/Paris")},
    "label": {"label": "y"},
    "target": {"target": "y", "key": None},
    "long": {"spelling": Spelling(long=("site", "cpu"))},
}


class Sender:
    def __init__(self, client, job, seed):
        self.client, self.job, self.rng, self.minute = client, job, random.Random(seed), 0

    def rows(self, count):
        found = []
        for _ in range(count):
            self.minute += 1
            time = (datetime(2025, 3, 3) + timedelta(minutes=self.minute)).isoformat()
            row = {"time": self.minute if self.job == "counted" else time, "host": "ab"[self.minute % 2]}
            found.append(row | {"site": "p", "cpu": self.rng.gauss(), "y": self.rng.choice([0.5, 2.5])})
        return found

    def odd(self):
        value = self.rng.choice(self.rng.choice([TEXTS, TEXTS, TIMES, NUMBERS, NUMBERS]))
        return self.rng.choice([value] * 12 + [[value], [], {}, {self.rng.choice(TEXTS): value}])

    def spoiled(self, value):
        """With one value or name, at any depth, made odd or left out."""
        rng = self.rng
        if not isinstance(value, list | dict) or rng.random() < 0.03 or not value:
            return self.odd()
        place = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
        if isinstance(value, dict) and rng.random() < 0.3:
            kept = {name: own for name, own in value.items() if name != place or rng.random() < 0.5}
            return kept | {rng.choice(TEXTS): rng.choice([value[place], self.odd()])}
        value = value.copy()
        value[place] = self.spoiled(value[place])
        return value

    def request(self):
        rng = self.rng
        path = rng.choice(["/rows"] * 5 + ["/predict", "/labels", "/forecast", "/recent", "/keys", *ORDERS])
        query = {"key": "a", "horizon": 2} if self.job in ("keys", "zone", "long") else {"horizon": 2}
        query |= {rng.choice(["key", "horizon", "limit", "search"]): self.odd()} if rng.random() < 0.3 else {}
        address = f"{path}?{urlencode(query, errors='surrogatepass')}"
        if path in ("/recent", "/keys") or (path == "/forecast" and rng.random() < 0.5):
            return "GET", address, None
        given = rng.choice(ORDERS[path]) if path in ORDERS else self.rows(rng.choice([1, 1, 3]))
        given = [row | {"ticket": 0} for row in given] if path == "/labels" and rng.random() < 0.5 else given
        return "POST", address, rng.choice(BODIES) if rng.random() < 0.1 else json.dumps(self.spoiled(given))

    def state(self):
        found = self.client.get("/checkpoint").json()
        return {name: found.get(name) for name in ("rows", "keys", "mutes", "settings", "columns")}

    def send_one(self):
        (method, address, body), before = self.request(), self.state()
        print(method, address[:200], ascii(body)[:600])  # Shown if the test fails.
        response = self.client.request(
            method, address, content=body, headers={"content-type": "application/json"}
        )
        assert response.status_code < 500, response.text
        if response.status_code >= 400:
            assert response.json()["detail"] and self.state() == before


@pytest.mark.parametrize("job", JOBS)
def test_odd_requests_are_done_or_refused_and_spoil_no_save(served, job, seed=0, count=60):
    sender = Sender(client := served(**JOBS[job]), job, f"{job} {seed}")
    client.post("/rows", json=sender.rows(40)).raise_for_status()
    for _ in range(count):
        sender.send_one()
    for time in TIMES:
        assert client.post("/rows", json=[sender.rows(1)[0] | {"time": time}]).status_code in (200, 422)
    for path in ("/metrics", "/keys", "/incidents"):
        client.get(path).raise_for_status()
    before, sender.client = sender.state(), served(**JOBS[job])
    assert sender.state() == before and before["rows"] is not None
    sender.client.service.save()
    assert not sender.client.service.counts["save"] and not sender.client.service.journal_size
    sender.client = served(**JOBS[job])
    assert sender.state() == before


def test_a_key_with_half_a_character_is_the_same_key_in_rows_and_orders(served):
    client, row = served(), {"time": "2025-03-03", "host": "web\ud83d", "cpu": 1.5}
    client.post("/rows", content=json.dumps([row, row | {"host": "db"}])).raise_for_status()
    order = json.dumps({"keys": [row["host"]]})
    client.post("/drop", content=order, headers={"content-type": "application/json"}).raise_for_status()
    assert list(served().get("/checkpoint").json()["keys"]) == ["db"]
