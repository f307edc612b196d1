import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import fleet, send

ODD = "<img src=x onerror=alert(1)>&#/?"
expect.set_options(timeout=60_000)


@pytest.fixture
def page():
    """It fails the test if a script does, or if anything is asked of another origin."""
    path = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or pytest.skip("Chromium is not installed")
    )
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=path)
        page, problems, origins = browser.new_page(), [], set()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda m: m.type == "error" and "ERR_" not in m.text and problems.append(m.text))
        page.on("request", lambda request: origins.add(request.url.split("/")[2]))
        yield page
        browser.close()
    assert problems == [] and len(origins) == 1


def test_the_page_from_empty_to_an_incident_and_a_stop(page, server):
    running = server("--checkpoint model --key host")
    page.goto(running.url)
    expect(page.get_by_text("No rows yet")).to_be_visible()
    frame = fleet(300, ["a", "b", ODD]).rename(columns={"heat": "<b>heat"})
    frame.loc[(frame.host == ODD) & (frame.index > 800), "<b>heat"] += 30
    send(running, frame)
    expect(page.locator("#status")).to_have_text("3 keys · 1 open incident · 0 silent")
    expect(page.locator("#keys .name").first).to_have_text(ODD)
    expect(page.locator("#charts h3")).to_have_text(["<b>heat", "cpu", "Incident score"])
    expect(page.locator("#incidents")).to_contain_text("open since 2025-03-03 04:27:00: <b>heat")
    for kind in ("value", "band", "fan", "incident"):
        expect(page.locator(f"#charts .{kind}").first).to_be_visible()
    assert page.locator("img, b").count() == 0
    page.locator("#keys a", has_text="b").last.click()
    expect(page.locator("#key")).to_have_text("b")
    page.fill("#search", "IMG")
    expect(page.locator("#keys a")).to_have_count(1)
    page.locator("#keys a").click()
    expect(page.locator("#key")).to_have_text(ODD)
    running.stop()
    expect(page.locator("#status")).to_contain_text("does not answer")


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


def test_of_many_keys_the_worst_hundred_are_listed(page, server):
    running = server("--checkpoint model --key host")
    send(running, fleet(2, [f"host {i}" for i in range(300)]))
    page.goto(running.url)
    expect(page.locator("#keys a")).to_have_count(100)
    expect(page.locator("#more")).to_have_text("200 calmer keys not shown")
