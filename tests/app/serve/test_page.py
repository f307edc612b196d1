"""The server's page, in the real browser."""

import re
import shlex
import signal

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from bayes_rrnade.app.io.options import Spelling
from tests.browser import PHONE, browsing, fits_the_width
from tests.servers import fleet, send

BEHIND = {"status": "behind", "prometheus": {"lag_seconds": 600, "skipped_steps": 0, "empty_queries": 0}}
ODD = "<img src=x onerror=alert(1)>&#/?"


@pytest.fixture
def page():
    with browsing() as page:
        yield page


def test_the_page_from_empty_to_an_incident_and_a_stop(page, server):
    running = server("--checkpoint model --key host")
    page.goto(running.url)
    expect(page.get_by_text("No rows yet")).to_be_visible()
    _, url, *_, body = shlex.split(page.inner_text("#request"))
    assert running.post(url, content=body).is_success
    expect(page.locator("#key")).to_have_text("web1")
    running.post("/drop", json={"keys": ["web1"]})
    expect(page.get_by_text("No rows yet")).to_be_visible()
    frame = fleet(300, ["a", "b", ODD]).rename(columns={"heat": "<b>heat"})
    frame.loc[(frame.host == ODD) & (frame.index > 800), "<b>heat"] += 30
    send(running, frame)
    expect(page.locator("#status")).to_have_text("3 keys · 1 open incident · 0 silent")
    expect(page.locator("#keys .name").first).to_have_text(ODD)
    expect(page.locator("#unknown")).to_contain_text("There is no key “web1”")
    page.locator("#all a").click()
    expect(page.locator("#charts h3")).to_have_text(["<b>heat", "cpu", "Incident score"])
    expect(page.locator("#incidents")).to_contain_text("open since 2025-03-03 04:27:00, for 32 min: <b>heat")
    for kind in ("value", "band", "fan", "incident"):
        expect(page.locator(f"#charts .{kind}").first).to_be_visible()
    assert page.locator("img, b").count() == 0
    page.locator("#keys a", has_text="b").last.click()
    expect(page.locator("#key")).to_have_text("b")
    page.fill("#search", "IMG")
    expect(page.locator("#keys a")).to_have_count(1)
    page.locator("#keys a").click()
    expect(page.locator("#key")).to_have_text(ODD)
    running.process.send_signal(signal.SIGSTOP)
    expect(page.locator("#alarm")).to_contain_text("does not answer")
    expect(page.locator("#heard")).to_have_text(re.compile(r"server \d\d s ago"))
    running.process.send_signal(signal.SIGCONT)
    expect(page.locator("#alarm")).to_be_hidden()
    running.stop()
    expect(page.locator("#alarm")).to_contain_text("does not answer")


@pytest.mark.parametrize(
    ("options", "charts"),
    [("--ignore time,host --target cpu", ["cpu", "Incident score"]), ("--label host", ["Log loss"])],
)
def test_one_stream_without_keys(page, server, options, charts):
    running = server(f"--checkpoint model {options}")
    send(running, fleet(100))
    page.goto(running.url)
    expect(page.locator("#key")).to_have_text("The stream")
    expect(page.locator("#charts h3")).to_have_text(charts)


def test_signing_in_and_muting_with_a_token(server):
    running = server("--checkpoint model --key host --zone Asia/Kolkata", BAYES_RRNADE_TOKEN="s3cret")
    running.client.auth = "anyone", "s3cret"
    frame = fleet(300, ["a", "gone"]).assign(time=lambda f: f.time + "Z")
    frame.loc[(frame.host == "a") & (frame.index >= 560), "cpu"] += 50
    send(running, frame[(frame.host == "a") | (frame.index < 100)])
    with browsing(http_credentials={"username": "anyone", "password": "s3cret"}) as page:
        page.goto(running.url + "#key=a")
        expect(page.locator("#clock")).to_have_text("Latest row 2025-03-03 10:29:00 · Times in Asia/Kolkata")
        expect(page.locator("#incidents")).to_contain_text("open since 2025-03-03 10:10:00")
        assert "10:00" in page.locator("#charts .time").all_text_contents()
        for key, left in (("a", "0 open incidents · 1 silent"), ("gone", "1 open incident · 0 silent")):
            page.goto(f"{running.url}#key={key}")
            expect(page.locator("#key")).to_contain_text(key)
            page.click("#mute")
            expect(page.locator("#mutes")).to_contain_text("Muted until 2025-03-03 11:29:00")
            expect(page.locator("#status")).to_have_text(f"2 keys · {left} · 1 muted")
            expect(page.locator("#keys [aria-current]")).to_contain_text("muted")
            expect(page.locator("#all")).to_contain_text("open since")
            page.get_by_text("Unmute", exact=True).click()
            expect(page.locator("#status")).to_have_text("2 keys · 1 open incident · 1 silent")


def test_no_chart_is_drawn_while_another_key_loads(page, server):
    running = server("--checkpoint model --key host")
    send(running, fleet(100, ["a", "b"]))
    page.goto(f"{running.url}#key=a")
    expect(page.locator("#charts .fan").first).to_be_visible()
    page.route("**/recent*", lambda route: None)
    page.goto(f"{running.url}#key=b")
    expect(page.locator("article")).to_be_hidden()
    page.evaluate("dispatchEvent(new Event('resize'))")
    assert int(page.locator("#charts svg").first.get_attribute("width")) > 0


def test_charts_and_refreshes(page, server):
    running = server("--checkpoint model --key host")
    frame = fleet(330, ["a", "b"]).assign(heat=lambda f: f.heat - 123_456)
    frame.loc[(frame.host == "a") & frame.index.isin(range(500, 540)), "cpu"] += 50
    frame.loc[400, "time"] = "2031-01-01T00:00:00"
    send(running, frame[:402])
    send(running, frame[402:600])
    page.goto(running.url)
    expect(page).to_have_url(f"{running.url}/#key=a")
    heat = page.locator("figure", has_text="heat")
    expect(heat.locator(".fan")).to_be_visible()
    box, line = heat.locator("svg").bounding_box(), heat.locator(".value").bounding_box()
    for label in heat.locator(".level").all():
        assert label.text_content().startswith("−123,4") and label.bounding_box()["x"] >= box["x"]
    xs = np.array(re.findall(r"([\d.]+),", heat.locator(".value").get_attribute("d")), float)
    assert len(xs) == 200 and 0 < np.diff(xs).min() < np.diff(xs).max() < box["width"] / 50
    page.mouse.move(box["x"] + xs[20], line["y"])
    expect(heat.locator(".reading")).to_contain_text(
        f"2025-03-03 02:00:00: −{-frame.heat[240]:,.1f}".removesuffix(".0")
    )

    shaded = page.locator("#charts .incident").bounding_box()
    np.testing.assert_allclose(
        shaded["x"] + np.array([0, shaded["width"]]), box["x"] + xs[[150, 169]], atol=12
    )

    page.locator("#all .when").select_text()
    page.locator("#keys a").first.evaluate("link => { window.kept = link }")
    page.route("**/forecast*", lambda route: None)  # The old forecast stays.
    frame.loc[(frame.host == "b") & (frame.index >= 600), "cpu"] += 50
    send(running, frame[600:620])
    expect(page.locator("#keys .name")).to_have_text(["b", "a"])
    expect(page.locator("#all li")).to_contain_text(
        [re.compile("b cpu.*open since"), re.compile("a cpu.*recovered.*for")]
    )
    expect(page.locator("#key")).to_have_text("a")
    assert page.evaluate("[kept.isConnected, String(getSelection())]") == [True, "2025-03-03 04:10:00"]
    line, fan = (heat.locator(kind).bounding_box() for kind in (".value", ".fan"))
    assert fan["x"] >= line["x"] + line["width"] - 1


def test_many_keys_and_columns_on_a_phone(server):
    running, names = server("--checkpoint model --key host"), [f"column_{j}_" + "x" * 60 for j in range(15)]
    wide = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 15)), columns=names)
    send(running, fleet(20, ["wide" * 30]).join(wide))
    send(running, fleet(2, [f"host {i}" for i in range(299)]))
    with browsing(viewport=PHONE) as page:
        page.goto(f"{running.url}#key={'wide' * 30}")
        expect(page.locator("#keys a")).to_have_count(100)
        expect(page.locator("#more")).to_have_text("200 calmer keys not shown")
        seen = page.locator("#charts h3").all_text_contents()
        assert fits_the_width(page)
        page.click("#next")
        assert {*seen, *page.locator("#charts h3").all_text_contents()} == {
            *names,
            "cpu",
            "heat",
            "Incident score",
        }
        page.route("**/health*", lambda route: route.fulfill(status=503, json=BEHIND))
        expect(page.locator("#health")).to_contain_text("10 min behind")
        page.fill("#column", "N_14")
        expect(page.locator("#charts h3")).to_have_text([names[14], "Incident score"])


@pytest.mark.parametrize("saved", [0, 700, 1200])
def test_a_restart_changes_nothing_that_is_shown(served, saved):
    spelling, frame = Spelling(zone="Asia/Tokyo"), fleet(400).assign(time=lambda f: f.time + "Z")
    frame.loc[(frame.host == "a") & frame.index.isin(range(600, 750)), "heat"] += 30
    frame.loc[(frame.host == "b") & (frame.index > 1100), "cpu"] += 50
    client = served(spelling=spelling)
    send(client, frame[:saved])
    client.service.save()
    send(client, frame[saved:])
    client.post("/mute", json={"key": "c", "for": "2h"})
    paths = "/keys", "/recent?key=a", "/recent?key=b", "/recent?key=c"
    before = [client.get(path).json() for path in paths]
    assert [(e["key"], e["state"]) for e in before[0]["incidents"]] == [("b", "open"), ("a", "closed")]
    assert [(k["key"], k["muted"]) for k in before[0]["keys"]] == [("b", False), ("c", True), ("a", False)]
    client = served(spelling=spelling)
    assert [client.get(path).json() for path in paths] == before
