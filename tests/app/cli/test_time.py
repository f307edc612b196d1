"""Time in files: offsets, years, parts in several columns, the order of rows, and several series."""

import io
import json
import lzma
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import DensityEstimator
from bayes_rrnade.app.io import source

CHICAGO = "America/Chicago"
SPRING = pd.date_range("2023-02-10", "2023-03-20", freq="h", tz=CHICAGO)  # The clocks change on 12 March.
AUTUMN = pd.date_range("2023-11-01", "2023-11-07", freq="h", tz=CHICAGO)  # And on 5 November.


def noise(count):
    return np.random.default_rng(5).normal(size=count).round(3)


def office(times):
    load = 10 + 60 * ((times.hour >= 7) & (times.hour < 16)) + noise(len(times))
    return pd.DataFrame({"at": [time.isoformat() for time in times], "load": load})


def write(frame, name="in.csv"):
    frame.to_csv(name, index=False)


def utc(times):
    return list(times.tz_convert(None))


def written(name, column="at"):
    return list(pd.to_datetime(pd.read_csv(name)[column]))


def ahead(cli, options="", horizon=3):
    return pd.DataFrame(cli(f"forecast in.csv --horizon {horizon} --json {options}").json["forecast"])


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(source, "READ_BYTES", 700)


@pytest.mark.parametrize("times", [SPRING, AUTUMN])
def test_offsets_give_what_python_gives_and_results_are_in_utc(cli, times):
    write(frame := office(times))
    assert cli("run in.csv --out out.csv --json").json["warnings"] == []
    expected = DensityEstimator(time="at").run(frame.assign(at=times)).rows
    np.testing.assert_allclose(pd.read_csv("out.csv")["load_median"], expected["load_median"])
    assert written("out.csv") == utc(times)


def test_an_event_has_the_time_of_its_row(cli):
    frame = office(SPRING)
    frame.loc[850, "load"] = 900
    write(frame)
    cli("run in.csv --events events.jsonl")
    events = [json.loads(line) for line in Path("events.jsonl").read_text().splitlines()]
    assert {e["time"] for e in events if e["row"] == 850} == {utc(SPRING)[850].isoformat()}
    assert not [e for e in events if 700 < e["row"] < 850]


def test_a_zone_gives_times_in_utc_their_wall_clock(cli):
    write(frame := office(SPRING))
    cli("run in.csv --out offsets.csv")
    for at in (SPRING.tz_convert("UTC").strftime("%Y-%m-%dT%H:%MZ"), SPRING.as_unit("s").astype("int64")):
        write(frame.assign(at=at))
        cli(f"run in.csv --time at --zone {CHICAGO} --out zone.csv")
        pd.testing.assert_frame_equal(pd.read_csv("zone.csv"), pd.read_csv("offsets.csv"))
    assert "such as Europe/Berlin" in cli("run in.csv --zone Chicago", 1).err


@pytest.mark.parametrize(("times", "end"), [(SPRING, 720), (AUTUMN, 96), (AUTUMN, 98), (AUTUMN, 99)])
def test_a_forecast_across_a_change_of_the_clocks(cli, times, end):
    write(office(times)[:end])
    coming = times[end : end + 5]
    assert list(pd.to_datetime(ahead(cli, horizon=5)["at"])) == utc(coming)
    write(office(coming)[["at"]], "future.csv")
    for options in (f"--zone {CHICAGO}", "--future future.csv"):
        table = ahead(cli, options, 5)
        assert list(pd.to_datetime(table["at"])) == utc(coming)
        assert list(table["local_at"]) == [time.isoformat() for time in coming]
    write(office(times)[:end].assign(at=times[:end].tz_localize(None)))
    assert list(pd.to_datetime(ahead(cli, f"--zone {CHICAGO}", 5)["at"])) == list(coming.tz_localize(None))


def test_each_key_keeps_its_own_offset_through_a_restart(cli):
    times = {"west": AUTUMN[:48], "east": AUTUMN[:48].tz_convert("Asia/Kolkata")}
    write(pd.concat([office(own).assign(site=site) for site, own in times.items()]))
    cli("run in.csv --key site --checkpoint job")
    table = ahead(cli, "--checkpoint job", 1)
    assert list(table["local_at"]) == ["2023-11-03T00:00:00-05:00", "2023-11-03T10:30:00+05:30"]
    assert set(table["at"]) == {"2023-11-03T05:00:00"}


def test_a_job_may_stop_in_the_hour_that_repeats(cli):
    frame = office(AUTUMN)
    for name, rows in {"a.csv": frame[:98], "b.csv": frame[98:99], "c.csv": frame[90:]}.items():
        write(rows, name)
        cli(f"run {name} --checkpoint job --out out.csv")
    assert written("out.csv") == utc(AUTUMN)


@pytest.mark.parametrize("start", [0, 590, 600])
def test_a_job_of_the_first_release_goes_on_and_follows_summer_time(cli, start):
    """The release ran on the first 600 rows of `office(SPRING)`, whose times it took in UTC."""
    packed = Path(__file__).parents[2] / "checkpoints" / "offsets-job-1.safetensors.xz"
    Path("job").write_bytes(lzma.decompress(packed.read_bytes()))
    write(office(SPRING)[start:650])
    cli("run in.csv --checkpoint job --out out.csv")
    write(office(SPRING)[640:-3])
    cli("run in.csv --checkpoint job --out out.csv")
    assert written("out.csv") == utc(SPRING[600:-3])
    errors = pd.read_csv("out.csv")["load_median"] - office(SPRING)["load"][600:-3].to_numpy()
    assert errors.abs().max() < 10
    assert list(ahead(cli, "--checkpoint job")["local_at"]) == [time.isoformat() for time in SPRING[-3:]]


def test_compare_takes_offsets(cli):
    write(office(AUTUMN))
    assert cli("compare in.csv --json").json["rows"] == len(AUTUMN)


@pytest.mark.parametrize("freq", ["ME", "QS", "YE", "B", "bh"])
def test_forecasts_keep_the_calendar(cli, freq):
    times = pd.date_range("1950-01-02", periods=103, freq=freq)
    write(pd.DataFrame({"day": times[:100], "y": noise(100)}))
    assert list(pd.to_datetime(ahead(cli)["day"])) == list(times[100:])


IN_PARTS = {
    "years": ("YS", {"Year": "%Y"}),
    "months": ("MS", {"yr": "%Y", "month": "%m"}),
    "month names": ("MS", {"Month": "%b", "Year": "%Y"}),
    "days": ("D", {"day": "%d", "month": "%m", "year": "%Y"}),
    "hours": ("h", {"YEAR": "%Y", "MO": "%m", "DY": "%d", "HR": "%H"}),
    "minutes": ("10min", {"year": "%Y", "month": "%m", "day": "%d", "hour": "%H", "minute": "%M"}),
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("name", IN_PARTS)
def test_a_time_in_parts(cli, name, order):
    freq, columns = IN_PARTS[name]
    times = pd.date_range("1890-12-30", periods=83, freq=freq)
    cells = {column: times[:80].strftime(form) for column, form in columns.items()}
    write(pd.DataFrame(cells | {"y": noise(80)})[::order])
    assert list(pd.to_datetime(ahead(cli).iloc[:, 0])) == list(times[80:])


def test_quarters_and_parts_that_are_named(cli):
    write(
        pd.DataFrame(
            {"year": np.repeat(range(2001, 2011), 4), "qtr": ["Q1", "Q2", "Q3", "Q4"] * 10, "y": noise(40)}
        )
    )
    assert list(ahead(cli, horizon=2)["year"]) == ["2011-01-01T00:00:00", "2011-04-01T00:00:00"]
    write(pd.DataFrame({"a": 2020, "b": 2, "c": range(1, 29), "y": noise(28)}))
    assert list(ahead(cli, "--time a,b,c", 2)["a"]) == ["2020-02-29T00:00:00", "2020-03-01T00:00:00"]
    assert "line 2, column 'b'" in cli("run in.csv --time b,c,a", 1).err


def test_years_in_no_order_or_with_weeks_are_no_time(cli):
    write(pd.DataFrame({"year": np.random.default_rng(0).integers(1990, 2020, 200), "price": noise(200)}))
    assert cli("run in.csv --json").json["roles"]["year"] == "input"
    write(
        pd.DataFrame({"year": np.repeat(range(2001, 2005), 50), "week": [*range(1, 51)] * 4, "y": noise(200)})
    )
    assert cli("run in.csv --json").json["roles"]["year"] == "input"


def rising(count=120):
    return pd.DataFrame(
        {"day": pd.date_range("2022-01-01", periods=count), "y": np.arange(count) + noise(count)}
    )


def shops(layout):
    frame = pd.concat([rising().assign(shop=shop, y=rising()["y"] * shop) for shop in (1, 7, 50)])
    return frame.sort_values("day", kind="stable") if layout == "by day" else frame


@pytest.mark.parametrize(
    ("frame", "options"), [(rising(), ""), (shops("by day"), "--key shop"), (shops("by shop"), "--key shop")]
)
def test_a_forecast_is_the_same_with_the_newest_row_first(cli, small_blocks, monkeypatch, frame, options):
    def lines(file):
        found = cli(f"forecast {file} --horizon 2 --json {options}").json["forecast"]
        return sorted(found, key=lambda line: line.get("shop", ""))

    write(frame)
    write(frame[::-1], "back.csv")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("back.csv").read_bytes())))
    assert lines("in.csv") == lines("back.csv") == lines("-")


def test_a_download_that_grows_at_its_top_is_learned_once(cli):
    for count, new in ((100, 100), (100, 0), (120, 20)):
        write(rising()[:count][::-1])
        assert cli("forecast in.csv --horizon 1 --checkpoint job --json").json["rows"] == new


def test_run_puts_a_file_in_order(cli):
    write(rising().sample(frac=1, random_state=0))
    cli("run in.csv --out out.csv")
    assert written("out.csv", "day") == list(rising()["day"])


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("layout", ["by day", "by shop"])
def test_several_series_need_a_key(cli, layout, order):
    write(shops(layout)[::order])
    assert "Give --key shop" in cli("forecast in.csv --horizon 1", 1).err
    assert "Give --key shop" in cli("run in.csv", 1).err
    assert len(ahead(cli, "--inputs shop")) == 3


def test_a_second_series_far_down_the_file_is_found(cli):
    write(pd.concat([rising(6000).assign(sensor_id=name) for name in ("left", "right")]))
    assert "Give --key sensor_id" in cli("forecast in.csv --horizon 1", 1).err


def test_series_of_years_and_series_named_by_two_columns(cli):
    years = pd.DataFrame({"year": np.repeat(range(1980, 2020), 2), "land": ["NO", "SE"] * 40, "y": noise(80)})
    write(years)
    assert "Give --key land" in cli("forecast in.csv --horizon 1", 1).err
    assert set(ahead(cli, "--key land", 1)["year"]) == {"2020-01-01T00:00:00"}
    write(pd.concat([shops("by day").assign(item=item) for item in ("tea", "rice")]))
    for options in ("", "--key shop"):
        key = cli(f"forecast in.csv --horizon 1 {options}", 1).err.partition("Give --key ")[2].split(".")[0]
        assert set(key.split(",")) == {"shop", "item"}
    assert set(ahead(cli, f"--key {key}", 1)["item"]) == {"tea", "rice"}


def test_sales_that_share_their_days_are_one_series(cli):
    rng = np.random.default_rng(1)
    frame = rising().loc[np.repeat(range(120), 3)]
    write(frame.assign(till=rng.choice(["a", "b", "c"], 360), items=rng.integers(200, size=360)))
    assert len(ahead(cli)) == 3
