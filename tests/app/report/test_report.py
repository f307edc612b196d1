"""The page: what it records, that it stays small, and that text stays text."""

import pickle
import re
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_rrnade import Classifier, DensityEstimator, InputError, Keyed, Regressor, write_report
from bayes_rrnade.app.report.bins import Bins
from bayes_rrnade.app.report.page import write_page
from bayes_rrnade.app.report.recorder import Recorder
from bayes_rrnade.estimators.result import Result, Totals

NASTY = ["<script>alert(1)</script>", r"$\frac$ a day", '温度 "&" -->']


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.texts, self.drawn, self.size = [], [], [], [], path.stat().st_size
        self.on_phone = False
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(self.texts)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes
        self.on_phone = ("class", "phone") in attributes if tag == "div" else self.on_phone

    def handle_data(self, data):
        if not (self.tags and self.tags[-1] == "text"):
            self.texts.append(data)
        elif not self.on_phone:
            self.drawn.append(data)

    def check_is_inert(self):
        assert not {"script", "iframe", "object", "a", "img"} & set(self.tags)
        for name, value in self.attributes:
            assert not name.startswith("on")
            assert not name.endswith(("href", "src")) or value.startswith(("#", "data:"))
        assert not re.search(r"https?://|@import", self.text + str(self.attributes))


@pytest.fixture
def page(tmp_path):
    def write(*arguments, **options):
        write_report(tmp_path / "page.html", *arguments, **options)
        return Page(tmp_path / "page.html")

    return write


@pytest.fixture(scope="module")
def frame():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(700, 3)), columns=NASTY)
    frame.loc[400:, NASTY[0]] += 6
    frame.loc[650:660, NASTY[1]] = np.nan
    return frame


@given(st.lists(st.none() | st.integers(-99, 99), min_size=1, max_size=70), st.sets(st.integers(0, 70)))
def test_bins_agree_with_grouping_however_they_are_fed(values, cuts):
    bins, x = Bins(most=4), np.array(values, float)
    for rows in np.split(np.arange(len(x)), sorted(cuts)):
        bins.add(rows, {"x": x[rows]})
    for join in (1, 3):
        groups = pd.Series(x).groupby(np.arange(len(x)) // (bins.width * join))
        for ours, theirs in {
            "sum": "sum",
            "count": "count",
            "low": "min",
            "high": "max",
            "mean": "mean",
        }.items():
            np.testing.assert_allclose(getattr(bins, ours)("x", join), groups.agg(theirs))
    assert len(bins) <= 4


def test_a_density_page_shows_the_run_and_keeps_names_as_text(page, frame):
    result = DensityEstimator().run(frame)
    found = page(result, frame, title="<b>mine</b>")
    found.check_is_inert()
    assert set(NASTY) <= set(found.drawn) and f"linear: {NASTY[1]}" in found.drawn
    assert {"<b>mine</b>", f"{result.summary['mean_log_density']:.3f}"} <= set(found.texts)
    assert str(result.changes[0]["row"]) in found.texts
    pit = result.pit[100:].stack().dropna()
    assert f"the 50% interval covered {pit.between(0.25, 0.75).mean():.1%}" in found.drawn
    assert matplotlib.rcParams["text.parse_math"]


def test_chunks_record_what_one_frame_does(frame):
    whole, pieces, model = Recorder(), Recorder(), DensityEstimator()
    late = frame.assign(late=frame[NASTY[2]].where(frame.index > 300))
    result = DensityEstimator().run(late)
    whole.add(late, result)
    for rows in np.split(np.arange(700), [1, 1, 250, 690]):
        pieces.add(late.iloc[rows], model.run(late.iloc[rows]))
    np.testing.assert_array_equal(pieces.pit, whole.pit)
    np.testing.assert_array_equal(pieces.latest["late"], whole.latest["late"])
    np.testing.assert_array_equal(pieces.latest["late"][0], late["late"][-500:])
    rho = result.forgetting.query("part == 'linear: late'")["mean"]
    np.testing.assert_allclose(pieces.rates.mean("linear: late")[-len(rho) :], 1 - rho)


def test_a_label_page_counts_as_the_result_does(page, frame):
    y = pd.Series(np.where(frame[NASTY[2]] > 0, NASTY[0], NASTY[1]), name="state").mask(frame.index % 9 == 0)
    result = Classifier().run(frame, y)
    found = page(result, frame, y)
    found.check_is_inert()
    assert f"state = {y.mode()[0]}" in found.drawn and f"{result.summary['accuracy']:.2%}" in found.texts
    recorder = Recorder(outcome="state")
    recorder.add(frame.assign(state=y), result)
    rows = result.rows[y.notna() & (result.rows["probability"] >= 0.9)]
    sure = len(rows), rows["probability"].sum(), (rows["prediction"] == y[rows.index]).sum()
    np.testing.assert_allclose(recorder.reliability[:, -1], sure)


def test_a_forecast_of_a_target_is_drawn_under_its_name_and_dates(page, frame):
    frame = frame.assign(when=pd.date_range("2024-03-01", periods=700, freq="h"))
    model = Regressor(time="when")
    found = page(
        model.run(frame, NASTY[1]), frame, NASTY[1], time="when", forecast=model.forecast(5, paths=20)
    )
    assert "The next 5 steps" in found.texts and found.drawn.count(NASTY[1]) == 2
    assert "2024-03-01" in found.drawn and not any("target" in text for text in found.drawn)


def test_a_keyed_run_draws_its_first_key_alone(frame):
    frame = pd.DataFrame({"site": ["x", "y"] * 350, "v": frame[NASTY[2]] + [0, 100] * 350})
    recorder = Recorder(key="site")
    recorder.add(frame, Keyed(DensityEstimator(), key="site").run(frame))
    assert (recorder.rows, recorder.drawn.rows, recorder.drawn_key) == (700, 350, "x")
    np.testing.assert_array_equal(recorder.drawn.latest["v"][0], frame["v"][::2])


def test_a_keyed_page_draws_the_key_that_has_a_forecast(page):
    frame = pd.DataFrame({"site": ["x", "y"] * 20, "v": np.arange(40.0) % 7})
    fleet = Keyed(DensityEstimator(), key="site")
    found = page(fleet.run(frame), frame, forecast={"y": fleet.forecast("y", 3, paths=20)})
    assert "The next 3 steps" in found.texts and "key = y alone" in found.text


def made_up(first, rows, columns):
    """A frame of noise, and the result of a model that knows it."""
    rng, names = np.random.default_rng(first), [f"c{j}" for j in range(columns)]
    frame = pd.DataFrame(rng.normal(size=(rows, columns)), columns=names)
    ends = {"median": 0.0, "lower": -1.645, "upper": 1.645}
    lines = {"row": first + np.arange(rows), "log_density": -1.4}
    lines |= {
        f"{name}_{end}": value + rng.normal(0, 0.1, rows) for name in names for end, value in ends.items()
    }
    pit = pd.DataFrame(rng.random((rows, columns)), columns=names)
    return frame, Result(pd.DataFrame(lines), [], Totals({"rows": rows, "seconds": 1}), pit)


@pytest.mark.parametrize(("rows", "columns"), [(100_000, 1), (600, 100)])
def test_long_and_wide_streams_give_small_pages(tmp_path, rows, columns):
    recorder, sizes = Recorder(), []
    for chunk in range(10):
        recorder.add(*made_up(chunk * rows, rows, columns))
        sizes.append(len(pickle.dumps(recorder)))
    assert sizes[-1] < 1.01 * sizes[0]
    write_page(tmp_path / "page.html", recorder)
    assert Page(tmp_path / "page.html").size < 600_000


@pytest.mark.parametrize("rows", [0, 1])
def test_hardly_any_rows(page, frame, rows):
    frame = frame.iloc[:rows, :1]
    assert ("No rows" in page(DensityEstimator().run(frame), frame).text) == (rows == 0)


def test_mistakes_are_named(page, frame, tmp_path):
    frame = frame[:9]
    result = DensityEstimator().run(frame)
    for said, arguments in {
        "the frame 5": (result, frame[:5]),
        "give `y`": (Regressor().run(frame, NASTY[0]), frame),
        "intervals=False": (DensityEstimator().run(frame, intervals=False), frame),
        "what `run` returned": (frame, result),
    }.items():
        with pytest.raises(InputError, match=said):
            page(*arguments)
    with pytest.raises(InputError, match="cannot write the page"):
        write_page(tmp_path / "absent" / "page.html", Recorder())
