"""Incidents on the page: their spans, their list, and the keys' ranking."""

import pickle

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import DensityEstimator, Keyed, write_report
from bayes_rrnade.app.cli import invoke
from bayes_rrnade.app.report import stream_charts
from bayes_rrnade.app.report.recorder import Recorder
from bayes_rrnade.app.report.trouble_charts import _bars
from bayes_rrnade.app.report.troubles import MOST, Troubles
from tests.app.report.test_report import NASTY, Page
from tests.browser import PHONE, browsing, fits_the_width
from tests.servers import fleet as fleet_rows


def incident(number, state, row, since):
    event = {"kind": "incident", "state": state, "id": number, "row": row, "since": since}
    return event | {"columns": ["x"], "values": [1.0], "expected": [0.0]}


def test_overlapping_incidents_count_their_rows_once_and_make_one_bar():
    recorder = Recorder()
    recorder.rows, troubles = 1000, recorder.troubles
    events = [(0, "open", 12, 10), (1, "open", 21, 20), (1, "closed", 30, 20), (0, "closed", 50, 10)]
    troubles.add([incident(*e) for e in [*events, (2, "open", 903, 900)]], pd.DataFrame({"row": range(1000)}))
    assert [span.rows for span in troubles.spans] == [40, 10, 100]
    assert [troubles.total(name) for name in ("incidents", "open", "rows")] == [3, 1, 140]
    assert _bars(recorder, troubles.spans) == [(10, 40), (900, 100)]


def test_a_column_is_shaded_only_while_it_was_at_fault(tmp_path, monkeypatch):
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(1500, 4)), columns=list("abcd"))
    faults = {"a": (600, 760), "b": (608, 640), "c": (1400, 1500), "d": (1408, 1500)}
    for column, (start, stop) in faults.items():
        frame.loc[start : stop - 1, column] += 30
    frame.assign(key="k").to_csv(tmp_path / "rows.csv", index=False)
    for options in (["--ignore", "key"], ["--key", "key"]):
        shaded = []
        monkeypatch.setattr(stream_charts, "shade", lambda _, *spans, to=shaded: to.append(_bars(*spans)))
        assert (
            invoke(["run", str(tmp_path / "rows.csv"), *options, "--report", str(tmp_path / "r.html")]) == 0
        )
        found = [(left, left + width) for ((left, width),) in shaded[:4]]
        np.testing.assert_allclose(found, list(faults.values()), atol=3)


def test_the_record_is_bounded_and_keeps_the_longest():
    troubles, sizes = Troubles(), []
    for first in range(10**6, 10**6 + 4 * 20 * MOST, 20 * MOST):
        events = []
        for row in range(first, first + 20 * MOST, 20):
            events += [incident(row, "open", row, row), {"kind": "anomaly", "row": row, "score": 5.0}]
            events.append(incident(row, "closed", row + (15 if row == 10**6 else 2), row))
        troubles.add(events, pd.DataFrame({"row": range(first, first + 20 * MOST)}))
        sizes.append(len(pickle.dumps(troubles)))
    assert sizes[-1] < 1.05 * sizes[0] and troubles.total("incidents") == 4 * MOST
    assert troubles.spans[0].rows == 15


def test_the_page_lists_an_incident_with_its_values(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(50, 1, (900, 3)), columns=NASTY)
    frame.loc[600:629, NASTY[0]] = 125
    result = DensityEstimator().run(frame)
    write_report(tmp_path / "page.html", result, frame)
    page = Page(tmp_path / "page.html")
    page.check_is_inert()
    closed = next(event for event in result.events if event.get("state") == "closed")
    assert {f" 125, expected {closed['expected'][0]:.4g}", "recovered", "0 still open"} <= set(page.texts)
    assert "Incident score" in page.drawn and page.drawn.count(NASTY[0]) == 2


@pytest.fixture(scope="module")
def fleet():
    rng = np.random.default_rng(0)
    names, at = (
        ["calm", "brief", "back", NASTY[0], "gone"],
        pd.date_range("2025-01-01", periods=700, freq="min"),
    )
    parts = {name: pd.DataFrame({"site": name, "at": at, "v": rng.normal(size=700)}) for name in names}
    parts["brief"].loc[500:509, "v"] += 40
    parts[NASTY[0]].loc[550:599, "v"] += 40
    parts["gone"], parts["back"] = parts["gone"][:300], parts["back"].drop(range(200, 260))
    return pd.concat(parts.values()).sort_values("at", kind="stable", ignore_index=True)


@pytest.mark.parametrize("cuts", [[], [7, 1100, 2400]])
def test_keys_are_ranked_by_trouble_however_the_rows_came(fleet, cuts):
    recorder, model = Recorder(key="site"), Keyed(DensityEstimator(time="at"), "site")
    for rows in np.split(np.arange(len(fleet)), cuts):
        recorder.add(fleet.iloc[rows], model.run(fleet.iloc[rows]))
    assert recorder.troubles.worst_keys(4) == ["gone", NASTY[0], "brief", "back"]
    [pause] = (span for span in recorder.troubles.spans if span.key == "back")
    assert pause.stop == fleet.index[fleet["site"] == "back"][200]


def test_a_keyed_page_names_the_worst_keys_and_draws_the_first_of_them(fleet, tmp_path):
    result = Keyed(DensityEstimator(time="at"), "site").run(fleet)
    write_report(tmp_path / "page.html", result, fleet, time="at")
    page = Page(tmp_path / "page.html")
    page.check_is_inert()
    assert page.texts.index("gone") < page.texts.index(NASTY[0]) < page.texts.index("brief")
    assert "silent key" in page.texts and "key = gone alone" in page.text


def test_a_phone_shows_every_open_incident_and_legible_charts(tmp_path):
    frame = fleet_rows(200, [f"host-{i}." + "example." * 6 for i in range(52)])[["host", "cpu"]]
    frame.loc[52 * 180 :, "cpu"] += 90
    write_report(tmp_path / "page.html", Keyed(DensityEstimator(), "host").run(frame), frame)
    with browsing(viewport=PHONE) as page:
        page.goto((tmp_path / "page.html").as_uri())
        assert page.locator(".events b:visible", has_text="still open").count() == 52
        assert fits_the_width(page)
        boxes = page.locator(":is(svg text, .events td):visible").evaluate_all(
            "all => all.map(e => e.getBoundingClientRect())"
        )
    assert len(boxes) > 400
    assert all(
        min(box["height"], 2 * box["width"]) >= 9 and 0 <= box["left"] < box["right"] <= PHONE["width"]
        for box in boxes
    )
