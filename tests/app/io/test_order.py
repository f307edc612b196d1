"""The order of rows in time, the last line of a growing file, and several series without a key."""

import gzip
import io
import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import InputError
from bayes_rrnade.app.io import sorting, source
from bayes_rrnade.app.io.converter import Converter
from bayes_rrnade.app.io.options import Choices, Spelling
from bayes_rrnade.app.io.ordering import SortTimes, order_of, without_overlap
from bayes_rrnade.app.io.roster import Roster
from bayes_rrnade.app.io.stream import Stream
from bayes_rrnade.app.io.time_watch import refuse_mixed
from bayes_rrnade.app.io.wall_clock import file_times

BERLIN, BY_TIME = Spelling(zone="Europe/Berlin"), Choices(time=("time",))


def minutes(count, each=1):
    times = pd.date_range("2024-01-01", periods=count, freq="min").repeat(each)
    return pd.DataFrame({"time": times, "y": np.random.default_rng(0).permutation(len(times)) + 0.5})


def shuffled(frame):
    return frame.sample(frac=1, random_state=0)


def column(stream, name="y"):
    return [value for frame in stream for value in frame[name]]


def stored(plan):
    return Roster.from_dict(json.loads(json.dumps(plan.to_dict())))


@pytest.fixture
def files(tmp_path):
    def write(*frames):
        for i, frame in enumerate(frames):
            frame.to_csv(tmp_path / f"{i}.csv", index=False)
        return [str(tmp_path / f"{i}.csv") for i in range(len(frames))]

    return write


@pytest.fixture
def piped(monkeypatch):
    def pipe(text):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
        return ["-"]

    return pipe


@pytest.fixture(params=["in memory", "on disk"])
def anywhere(request, monkeypatch):
    if request.param == "on disk":
        monkeypatch.setattr(source, "READ_BYTES", 500)
        monkeypatch.setattr(sorting, "RUN_CELLS", 60)
        monkeypatch.setattr(sorting, "BLOCK_CELLS", 30)
        monkeypatch.setattr(sorting, "_PAGES", 3)


def test_all_files_come_in_one_order_and_rows_know_their_source(files, anywhere):
    rows = minutes(300)
    parts = [rows[200:][::-1], shuffled(rows[:220:2]), rows[1:220:2]]
    found = pd.concat(f.assign(source=s) for f, s in Stream(files(*parts)).frames() if len(f))
    expected = pd.concat(part.assign(source=i) for i, part in enumerate(parts)).sort_values(
        "time", kind="stable"
    )
    assert found[["y", "source"]].to_numpy().tolist() == expected[["y", "source"]].to_numpy().tolist()
    stream = Stream(files(*parts))
    assert column(without_overlap(stream.frames(), stream.plan)) == rows["y"].tolist()


@pytest.mark.parametrize("way", [1, -1])
def test_equal_and_missing_times_come_as_in_the_oldest_first_file(files, anywhere, way):
    rows = minutes(60, each=3)
    rows.loc[[0, 7, 8, 100, 179], "time"] = pd.NaT
    assert column(Stream(files(rows[::way]))) == rows["y"].tolist()
    stream = Stream(files(rows[::way]))
    frame = pd.concat(stream.convert(block) for block in stream.blocks() if len(block))
    assert frame["y"].take(order_of(frame, stream.plan)).tolist() == rows["y"].tolist()


def test_a_merge_holds_few_rows(monkeypatch):
    monkeypatch.setattr(sorting, "RUN_CELLS", 1000)
    monkeypatch.setattr(sorting, "BLOCK_CELLS", 100)
    monkeypatch.setattr(sorting, "_PAGES", 10)
    sizes = []
    sorter = sorting.Sorter(lambda parts: sizes.append(sum(map(len, parts))) or np.concatenate(parts))
    times = np.random.default_rng(0).integers(50, size=45_000)
    for rows in np.split(np.arange(len(times)), 450):
        sorter.add(rows, times[rows], 1)
    assert np.array_equal(np.concatenate([part.rows for part in sorter]), np.argsort(times, kind="stable"))
    assert max(sizes) < 3000
    sorter.close()


def test_a_column_that_a_later_file_brings_is_missing_in_the_others(files, anywhere):
    rows = minutes(100)
    frame = pd.concat(Stream(files(rows[::2], rows[1::2].assign(state=["on", "off"] * 25))))
    assert frame["state"].tolist() == [None, "on", None, "off"] * 25


def test_the_first_rows_are_those_written_first(files):
    rows = minutes(50)
    assert column(Stream(files(rows[::-1]), rows=10)) == rows["y"][40:].tolist()


@pytest.mark.parametrize("mix", [shuffled, lambda rows: rows[::-1]])
def test_rows_before_a_bad_line_come_first(files, anywhere, mix):
    rows, found = minutes(200), []
    plan = Stream(paths := files(mix(rows))).plan
    with open(paths[0], "a") as file:
        file.write("1,2,3\n")
    with pytest.raises(InputError, match="line 202"):
        for frame in Stream(paths, plan=plan):
            found += frame["y"].tolist()
    assert found == rows["y"].tolist()


def test_a_pipe_is_taken_as_it_comes(piped):
    rows = minutes(50)
    stream = Stream(piped(rows[::-1].to_csv(index=False).rstrip()), growing=True)
    assert column(stream) == rows["y"][::-1].tolist() and "time runs backwards" in stream.notes.warnings[0]
    assert column(Stream(piped(shuffled(rows).to_csv(index=False)), sort_pipes=True)) == rows["y"].tolist()


class Runs:
    """One job, which keeps what a checkpoint would."""

    def __init__(self, path):
        self.path, self.plan, self.waiting = path, None, None

    def __call__(self, content):
        self.path.write_bytes(content.encode() if isinstance(content, str) else content)
        stream = Stream([self.path], plan=self.plan, growing=True, waiting=self.waiting)
        found = column(stream)
        self.plan, self.waiting = stored(stream.plan), json.loads(json.dumps(stream.waiting))
        return found


@pytest.mark.parametrize("columns", [["time", "y"], ["y"]])
def test_a_finished_file_loses_no_row_for_want_of_a_line_break(tmp_path, columns):
    rows, run = minutes(23)[columns], Runs(tmp_path / "day.csv")
    days = [rows[:10], rows[10:20], rows[20:21], rows[21:22]]
    found = [value for day in days for value in run(day.to_csv(index=False).rstrip())]
    assert found + run(rows[22:].to_csv(index=False)) == rows["y"].tolist() and run.waiting is None


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_half_written_line_is_never_learned(tmp_path, pack):
    rows = minutes(12).assign(note="é\nb", z=np.sin(np.arange(12)).round(3))[["time", "note", "z", "y"]]
    whole = rows.to_csv(index=False).encode()
    for end in range(len(rows[:11].to_csv(index=False).encode()), len(whole)):
        run = Runs(tmp_path / "log.csv")
        assert run(whole[:end]) == run(whole[:end]) == rows["y"][:11].tolist()
        assert run(pack(whole)) == rows["y"].tolist()


def test_a_last_line_that_cannot_be_half_written_is_taken_at_once(tmp_path):
    rows = minutes(30)
    lines = rows.to_json(orient="records", lines=True, date_format="iso")
    for text in (rows[::-1].to_csv(index=False), shuffled(rows).to_csv(index=False), lines):
        run = Runs(tmp_path / "export")
        assert run(text.rstrip()) == rows["y"].tolist() and run.waiting is None
    assert len(Runs(tmp_path / "export")(lines + '{"gps": {"lat": 1}')) == 30


def autumn(step, constant=False):
    instants = pd.date_range("2024-10-26 20:00", "2024-10-27 05:00", freq=step, unit="us")
    local = instants.tz_localize("UTC").tz_convert("Europe/Berlin").tz_localize(None)
    values = 0.5 if constant else np.random.default_rng(0).normal(size=len(local)).round(4)
    return pd.DataFrame({"time": local, "y": values}, instants)


def instants(stream):
    return [time for frame in stream for time in pd.Series(file_times(frame, "time"))]


@pytest.mark.parametrize("constant", [False, True])
@pytest.mark.parametrize("step", ["h", "30min", "10min"])
@pytest.mark.parametrize(("size", "way"), [(1, 1), (2, 1), (5, 1), (99, 1), (99, -1), (8, -1)])
def test_the_repeated_hour_is_passed_twice(files, step, constant, size, way):
    rows, plan, found = autumn(step, constant), None, []
    for start in range(0, len(rows), size):
        stream = Stream(files(rows[start : start + size][::way]), BY_TIME, BERLIN, plan=plan)
        found += instants(stream)
        plan = stored(stream.plan)
    assert found == rows.index.tolist()


@pytest.mark.parametrize("step", ["h", "20min"])
@pytest.mark.parametrize("back", [1, 2, 4])
def test_a_row_that_is_read_again_keeps_its_pass(files, step, back):
    rows, plan = autumn(step), None
    for end in range(1, len(rows)):
        part = rows[max(end - back, 0) : end]
        for _ in range(2):
            stream = Stream(files(part), BY_TIME, BERLIN, plan=plan)
            assert instants(stream) == part.index.tolist()
            plan = stored(stream.plan)


def test_each_key_has_its_passes_also_in_a_request(files):
    rows = autumn("15min")
    both = pd.concat([rows.assign(site="a"), rows.assign(site="b")])
    for table in (both, both.sort_index(kind="stable"), both[::-1]):
        stream = Stream(files(table), Choices(key="site"), BERLIN)
        frame = Converter(stream.plan).convert(next(filter(len, stream.blocks())))
        assert list(file_times(frame, "time")) == table.index.tolist()
        assert list(stream.plan.wall.shown(frame, "time")) == table["time"].tolist()


def test_a_shuffled_night_has_distinct_times_that_last(files):
    rows = autumn("5min")
    first = Stream(files(shuffled(rows)), None, BERLIN)
    found = pd.concat(first)["y"]
    assert found.index.tolist() == rows.index.tolist()
    assert pd.concat(Stream(files(shuffled(rows[::-1])), plan=first.plan))["y"].equals(found)


@pytest.mark.parametrize("step", ["h", "30min", "15min", "min"])
@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize(
    ("zone", "night"),
    [
        ("Europe/Berlin", "2024-10-27"),
        ("America/Chicago", "2019-11-03"),
        ("Australia/Adelaide", "2023-04-02"),
    ],
)
def test_without_a_zone_the_two_passes_keep_their_order(files, zone, night, step, way):
    times = pd.date_range(pd.Timestamp(night) - pd.Timedelta("1D"), periods=3000, freq=step, tz=zone)
    rows = pd.DataFrame({"time": times.tz_localize(None), "y": np.sqrt(np.arange(3000.0)).round(4)})
    assert rows["time"].duplicated().any()
    found = pd.concat(Stream(files(rows[::way]), BY_TIME))
    assert found["y"].tolist() == rows["y"].tolist() and found["time"].tolist() == rows["time"].tolist()


@pytest.mark.parametrize("size", [1, 3, 7, 999])
def test_each_keys_second_pass_is_found_however_the_rows_are_cut(size):
    rows = autumn("10min")
    both = pd.concat([rows.assign(site="a"), rows.assign(site="b")])
    for table in (both, both.sort_index(kind="stable")):
        times, keys, sort_times = table["time"].to_numpy(), table["site"].to_numpy(object), SortTimes()
        order = [sort_times(times[i : i + size], keys[i : i + size]) for i in range(0, len(table), size)]
        found = table.take(np.argsort(np.concatenate(order), kind="stable"))
        assert all(own.index.equals(rows.index) for _, own in found.groupby("site"))


def test_late_and_shuffled_rows_of_that_night_are_sorted(files):
    rows = minutes(600).assign(time=pd.date_range("2024-10-26 22:00", periods=600, freq="min"))
    late = rows.take([*range(245), *range(246, 290), 245, *range(290, 600)])
    for table in (late, shuffled(rows)):
        assert pd.concat(Stream(files(table), BY_TIME))["time"].tolist() == rows["time"].tolist()


def sites(count, name="site"):
    return [minutes(count).assign(**{name: site}).eval(f"y = y + {i}") for i, site in enumerate("ab")]


@pytest.mark.parametrize("name", ["site", "site_id"])
@pytest.mark.parametrize("count", [12, 6000])
@pytest.mark.parametrize("form", ["a file each", "stacked", "shuffled", "jittered", "overlapping", "late"])
def test_several_series_are_refused_before_any_row(files, form, count, name):
    a, b = sites(count, name)
    both = pd.concat([a, b])
    parts = {
        "a file each": [a, b],
        "stacked": [both],
        "shuffled": [shuffled(both)],
        "jittered": [a, b.assign(time=b["time"] + pd.Timedelta("7s"))],
        "overlapping": [both, both],
        "late": [a, b[-count // 4 - 3 :]],
    }[form]
    if form == "late" and count > 12:
        parts[0] = pd.concat([a.assign(time=a["time"] - pd.Timedelta("9D")), a])
    with pytest.raises(InputError, match=f"told apart by '{name}'. Give --key {name}.* to --inputs"):
        next(iter(Stream(files(*parts))))


def test_several_series_in_a_pipe_or_a_request(files, piped):
    both = pd.concat(sites(50)).sort_values("time")
    with pytest.raises(InputError, match="Give --key site"):
        list(Stream(piped(both.to_csv(index=False))))
    plan = Stream(files(both[:1])).plan
    meant = Stream(files(both), Choices(inputs=("site",)))
    with pytest.raises(InputError, match="Give --key site"):
        refuse_mixed(plan, next(filter(len, meant.blocks())))
    assert len(column(Stream(files(both), plan=meant.plan))) == 100


def test_a_resumed_job_is_stopped_only_for_what_is_new(files):
    a, b = sites(50)
    both = pd.concat([a, b])
    along = Stream(files(both.assign(time=minutes(100)["time"].to_numpy())))
    list(along)
    assert len(column(again := Stream(files(both), plan=along.plan))) == 100
    assert "learned as one" in again.notes.warnings[0]
    list(single := Stream(files(a)))
    with pytest.raises(InputError, match="--key site and a new --checkpoint"):
        list(Stream(files(both), plan=single.plan))


@pytest.mark.parametrize("count", [12, 30, 300])
def test_an_event_log_is_one_series(files, count):
    for seed in range(20):
        rng = np.random.default_rng(seed)
        times = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.sort(rng.integers(count, size=count)), "s")
        log = minutes(count).assign(time=times, level=rng.choice(["info", "warn", "error"], count))
        assert len(column(Stream(files(log)))) == count


def test_files_out_of_order_or_overlapping_are_one_series(files):
    rows = minutes(300).assign(batch=np.repeat(["x", "y", "z"], 100))
    for parts in ([rows[200:], rows[:100], rows[100:200]], [rows, rows[50:]], [shuffled(rows)]):
        stream = Stream(files(*parts))
        assert len(column(stream)) == sum(map(len, parts)) and not stream.notes.warnings


def test_files_with_a_series_each_and_no_name_for_it_are_warned_of(files):
    list(stream := Stream(files(*(rows.drop(columns="site") for rows in sites(50)))))
    assert "other values for the same times" in stream.notes.warnings[0]


def test_the_last_line_of_long_format_is_kept_too(files):
    lines = minutes(20).assign(z=1.5).melt("time").sort_values("time", kind="stable")
    plan, waiting, found = None, None, []
    for part, end in ((lines[:20], ""), (lines[20:], "\n")):
        Path(path := files(part)[0]).write_text(part.to_csv(index=False).rstrip() + end)
        spelling = Spelling(long=("variable", "value"))
        stream = Stream([path], BY_TIME, spelling, plan=plan, growing=True, waiting=waiting)
        found += list(stream)
        plan, waiting = stream.plan, stream.waiting
    assert pd.concat(found)[["y", "z"]].count().tolist() == [20, 20]


def test_a_full_temporary_folder_is_named_and_no_row_comes(files, monkeypatch):
    def full(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(sorting, "RUN_CELLS", 60)
    monkeypatch.setattr(sorting.pickle, "dump", full)
    with pytest.raises(InputError, match="No space left on device. Set TMPDIR"):
        next(iter(Stream(files(minutes(100)))))
