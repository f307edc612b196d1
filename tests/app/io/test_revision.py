"""Roles that later rows contradict, numbers with units, counted times and the spellings of keys."""

import json
import unicodedata

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import InputError, load
from bayes_rrnade.app.io import jsonl, keys, roles
from bayes_rrnade.app.io.converter import Converter
from bayes_rrnade.app.io.notes import Notes
from bayes_rrnade.app.io.options import Choices, Spelling
from bayes_rrnade.app.io.roster import Roster
from bayes_rrnade.app.io.source import Source
from bayes_rrnade.app.io.stream import Stream
from bayes_rrnade.app.job import settings
from bayes_rrnade.checkpoint import jobs2
from bayes_rrnade.table import Table
from tests.frames import read_all

NFC, NFD = (unicodedata.normalize(form, "Zürich") for form in ("NFC", "NFD"))


def noise(count, mean=50.0, seed=0):
    return np.random.default_rng(seed).normal(mean, 1, count).round(2)


def pages(events):
    return [(e["row"], e["columns"]) for e in events if e["kind"] == "incident" and e["state"] == "open"]


class Feed:
    """As a server: each request has a new converter, and the plan goes through JSON between them."""

    def __init__(self, **choices):
        self.choices, self.plan, self.model, self.events = Choices(**choices), None, None, []

    def post(self, **columns):
        rows = jsonl.decode(pd.DataFrame(columns).to_json(orient="records"))
        source = Source("-", Spelling(decimal="."), Notes(), strict=True, unit="row")
        block = jsonl.block_of(source, rows, list(range(len(rows))))
        plan = self.plan.copy() if self.plan else roles.make_plan(block, self.choices, [block])
        frame = Converter(plan).convert(block)
        self.plan = Roster.from_dict(json.loads(json.dumps(plan.to_dict())))
        assert self.plan.columns == plan.columns
        self.model = settings.follow(self.plan, self.model or settings.build(self.plan, {}))
        self.result = self.model._outcome(*settings.arguments(self.plan, Table.of(frame))).result()
        self.events += self.result.events
        return frame

    def post_in_pieces(self, size, **columns):
        table = pd.DataFrame(columns)
        for start in range(0, len(table), size):
            self.post(**table[start : start + size].to_dict("list"))

    def role(self, name):
        return self.plan.columns[name].role


@pytest.fixture
def opened(tmp_path):
    def open_(*tables, **choices):
        paths = [tmp_path / f"day{i}.csv" for i in range(len(tables))]
        for path, table in zip(paths, tables, strict=True):
            pd.DataFrame(table).to_csv(path, index=False)
        return Stream(paths, Choices(**choices))

    return open_


@pytest.mark.parametrize("name", ["all", "total"])
@pytest.mark.parametrize("parts", [1, 2])
def test_a_copy_or_a_sum_is_watched_and_forecast(opened, name, parts):
    counts = {f"part{i}": np.random.default_rng(i).poisson(200, 6200) for i in range(parts)}
    total = sum(counts.values()) * (np.arange(6200) < 6000)
    stream = opened(counts | {name: total})
    frame, model = read_all(stream), settings.build(stream.plan, {})
    rows = model.run(frame[:6000]).rows[500:]
    for column, values in frame[500:6000].items():
        assert values.between(rows[f"{column}_lower"], rows[f"{column}_upper"]).mean() == pytest.approx(
            0.9, abs=0.025
        )
    assert (rows["score"] > 2).mean() < 0.02
    assert model.forecast(5).median()[name].to_numpy() == pytest.approx(200 * parts, rel=0.03)
    ((row, columns),) = pages(model.run(frame[6000:]).events)
    assert 6000 <= row < 6005 and columns == [name]


@pytest.mark.parametrize("size", [1, 600])
@pytest.mark.parametrize("beside", [[], ["cpu"]])
@pytest.mark.parametrize("key", [None, "host"])
def test_a_word_in_the_first_row(size, beside, key, tmp_path):
    feed, others = Feed(key=key), dict.fromkeys(beside, 40.5) | ({key: "a"} if key else {})
    feed.post(y=["timeout"], **others)
    y = noise(320) + 400 * (np.arange(320) >= 300)
    feed.post_in_pieces(size, y=y, **others)
    assert pages(feed.events) == [(301, ["y"])]
    assert np.isnan(feed.post(y=["timeout"], **others)["y"][0])
    with pytest.raises(InputError, match="'oops' is not a finite number"):
        feed.post(y=["oops"], **others)
    feed.model.save(tmp_path / "model")
    row = {"y": 450.0, **others}
    assert load(tmp_path / "model").score_one(row) == feed.model.score_one(row)


def test_frames_from_before_a_revision_may_follow_it():
    feed = Feed()
    early = feed.post(y=["timeout"], cpu=[40.5])
    late = feed.post(y=noise(50), cpu=noise(50))
    model = settings.build(feed.plan, {})
    model.run(early)
    assert model.run(late).rows["y_median"].iloc[-1] == pytest.approx(50, abs=2)


@pytest.mark.parametrize("key", [None, "host"])
def test_a_flag_that_is_a_count_pages_and_is_scored(key):
    feed, others = Feed(key=key), {key: "a"} if key else {}
    feed.post(errors=np.random.default_rng(0).integers(2, size=1000), cpu=noise(1000), **others)
    assert feed.role("errors") == "input"
    feed.post(errors=np.random.default_rng(0).poisson(40, 100), cpu=noise(100, seed=1), **others)
    ((row, columns),) = pages(feed.events)
    assert 1000 <= row < 1005 and columns == ["errors"]
    assert not [event for event in feed.events if event["kind"] in ("missing", "stuck")]
    rows = feed.result.rows
    assert rows["errors_median"].iloc[-1] == pytest.approx(40, abs=6)
    assert rows["errors_upper"].iloc[-1] - rows["errors_lower"].iloc[-1] > 12
    assert (rows["cpu_upper"] - rows["cpu_lower"])[5:].to_numpy() == pytest.approx(3.3, abs=0.7)
    drawn = feed.model.forecast(*others.values(), 3)
    assert drawn.median()["cpu"].to_numpy() == pytest.approx(50, abs=0.7)


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize(
    ("name", "first", "later", "before", "after"),
    [
        ("queue", range(12), noise(30).round() * 3, "ignored", "modelled"),
        ("queue", range(12), [*range(12, 30), *range(12)], "ignored", "ignored"),
        ("index", [100], noise(5), "ignored", "modelled"),
        ("minute", [5], noise(5), "input", "modelled"),
        ("host", [f"web{i}" for i in range(25)], [f"web{i}" for i in range(10)], "ignored", "category"),
        ("shop_id", range(0, 80, 2), [*range(0, 80, 2)] * 2, "ignored", "category"),
        ("state", [200], ["up", "down"], "modelled", "category"),
        ("state", ["up", "down"], ["up", 0, 1, "down"], "category", "category"),
        ("y", [200], ["timeout", 48, 49], "modelled", "modelled"),
        ("y", ["timeout"] * 2, [0] * 20, "category", "modelled"),
        ("y", [None], ["timeout", *noise(5)], "empty", "modelled"),
        ("rate", ["12 req/s"], [f"{i} req/s" for i in range(5)], "category", "modelled"),
    ],
)
def test_later_rows_have_their_say(name, first, later, before, after, size):
    feed = Feed()
    feed.post(**{name: list(first)}, cpu=noise(len(first)))
    assert feed.role(name) == before
    if size > 1 and later[0] == "timeout":
        later = later[1:]  # A request of numbers with a word among them is refused.
    feed.post_in_pieces(size, **{name: later}, cpu=noise(len(later), seed=1))
    assert feed.role(name) == after
    assert (f"{name}_median" in feed.result.rows) >= (after == "modelled")
    assert (name in feed.model.settings.categories) == (after == "category")


def test_rows_that_come_again_do_not_make_text_repeat():
    feed = Feed()
    for _ in range(3):
        feed.post(note=[f"note {i}" for i in range(30)], y=noise(30))
    assert feed.role("note") == "ignored"


@pytest.mark.parametrize("choices", [{"target": "y"}, {"inputs": ("x",)}])
def test_a_feature_that_began_with_a_word_is_used(choices):
    feed, x = Feed(**choices), 10 * noise(500)
    feed.post(x=["timeout"], y=[1.5])
    feed.post(x=x, y=x + noise(500, 0, seed=1))
    assert feed.result.rows["log_density"][-100:].mean() > -2


def test_an_old_plan_takes_up_its_sums_and_revises_its_text():
    feed = Feed()
    feed.post(a=[1.5], b=[1.5], y=["timeout"], shop=["north"])
    saved = feed.plan.to_dict()
    saved["columns"]["b"] |= {"role": "ignored", "reason": "the copy of 'a'"}
    for name, column in saved["columns"].items():
        saved["columns"][name] = jobs2.revisable(
            {field: column[field] for field in ("role", "reason", "spellings")}
        )
    feed.plan = Roster.from_dict(saved)
    feed.post(a=noise(5), b=noise(5), y=noise(5), shop=[7, "south", 7, 7, 7])
    assert feed.plan.having("modelled") == ["a", "b", "y"]


@pytest.mark.parametrize("form", ["{} kW", "{}kW", "{}\u00a0°C", "{} m³/h", "{} widgets", "EUR {}", "~{}"])
@pytest.mark.parametrize("choices", [{}, {"columns": ("power",)}, {"target": "power"}])
def test_one_unit_throughout_is_read(opened, form, choices):
    values = noise(100, 0)
    cells = [form.format(value) for value in values]
    stream = opened({"power": cells, "y": 1.5}, {"power": cells[:2], "y": 1.5}, **choices)
    assert read_all(stream)["power"].tolist() == [*values, *values[:2]]


def test_a_unit_with_a_decimal_comma_a_bare_zero_and_a_gap(opened):
    stream = opened({"power": ["0", "1.048,5 kW", "n/a", "48,25 kW", "3 kW"], "y": noise(5)})
    np.testing.assert_equal(read_all(stream)["power"].to_numpy(), [0, 1048.5, np.nan, 48.25, 3])


KW = [f"{value} kW" for value in noise(6000)]


@pytest.mark.parametrize(
    ("days", "message"),
    [
        ([[*KW[:50], "1.2 MW"]], "day0.csv, line 52, column 'p': '1.2 MW' is not in 'kW'"),
        ([[*KW, "1.2 MW"]], "line 6002, column 'p': '1.2 MW' is not in 'kW'"),
        ([KW[:50], ["1.2 MW"]], "day1.csv, line 2, column 'p': '1.2 MW' is not in 'kW'"),
        ([KW[:50], [48650, 48700]], "day1.csv, line 2, column 'p': '48650' is not in 'kW'"),
        ([["$5.50", "6.25", "€7.10"]], r"line 4, column 'p': '€7.10' is not in '\$'"),
        ([[*noise(6000), *KW[:30]]], "line 6002, column 'p': .* nor are many more cells"),
        ([noise(50), KW[:3]], "day1.csv, line 2, column 'p': .* nor are many more cells"),
        ([noise(50), ["error"] * 24], "day1.csv, line 2, column 'p': 'error' .* --missing"),
    ],
)
def test_mixed_units_and_many_unreadable_cells_stop(opened, days, message):
    with pytest.raises(InputError, match=message):
        read_all(opened(*({"p": cells, "y": 1.5} for cells in days)))


@pytest.mark.parametrize("form", ["web-{}", "Room {}", "#{}", "v1.{}", "/items/{}", "{}A", "10.0.0.{}"])
def test_names_with_digits_are_text(opened, form):
    stream = opened({"name": [form.format(i % 12) for i in range(100)], "y": noise(100)})
    read_all(stream)
    assert stream.plan.having("category") == ["name"]


@pytest.mark.parametrize("name", ["time", "Timestamp", "time_s"])
@pytest.mark.parametrize("start", [0, 1900, 30_000])
@pytest.mark.parametrize("choices", [{}, {"columns": ("y",)}, {"key": "host"}])
def test_rising_whole_numbers_are_the_time(opened, name, start, choices):
    time = start + np.tile(np.cumsum(np.arange(50) % 3 + 1), 2)
    table = pd.DataFrame({name: time, "host": np.repeat(["a", "b"], 50), "y": noise(100)})
    stream = opened(table if "key" in choices else table[:50], **choices)
    assert stream.plan.time == name
    if name != "Timestamp":
        assert read_all(stream)[name].max() == pd.Timestamp(time.max(), unit="s")


@pytest.mark.parametrize("time", [[250], [120, 250, 260], noise(100).round()])
def test_durations_called_time_are_modelled(opened, time):
    assert opened({"time": time}).plan.having("modelled") == ["time"]


def test_two_spellings_of_a_key_are_one(opened):
    table = {"city": [NFD, NFC], "host": [NFC, NFD], "y": noise(2)}
    assert read_all(opened(table, key="city"))["city"].tolist() == [NFC] * 2
    assert read_all(opened(table, key="city,host"))["city,host"].tolist() == [f"{NFC},{NFC}"] * 2


@pytest.mark.parametrize(("stored", "goes_on"), [([NFD], NFD), ([NFD, NFC], NFC), ([], NFC)])
def test_a_stored_key_goes_on_in_its_spelling(stored, goes_on):
    feed = Feed(key="city")
    feed.post(city=["Bern"], y=[1.5])
    feed.plan.columns["city"].spellings |= jobs2.spellings_of(stored)
    assert feed.post(city=[NFC, NFD], y=noise(2))["city"].tolist() == [goes_on] * 2
    assert keys.as_known(feed.plan, NFC) == keys.as_known(feed.plan, NFD) == goes_on


def test_a_column_that_followed_a_flag_stays_watched():
    feed, rng = Feed(), np.random.default_rng(0)
    for jobs in (rng.integers(2, size=1000), rng.binomial(2, 0.25, 1000)):
        feed.post(jobs=jobs, load=noise(1000, seed=jobs.sum()) + 20 * jobs)
    jobs, feed.events = rng.binomial(2, 0.25, 50), []
    feed.post(jobs=jobs, load=noise(50) + 20 * jobs + 200)
    ((row, columns),) = pages(feed.events)
    assert row < 2005 and columns == ["load"]
