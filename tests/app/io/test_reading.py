"""Untidy files give the frame that the clean file gives, or an error that names the cause."""

import bz2
import gzip
import io
import json
import lzma
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bayes_rrnade import InputError
from bayes_rrnade.app.io import options, source
from bayes_rrnade.app.io.options import Choices, Spelling
from bayes_rrnade.app.io.stream import Stream
from bayes_rrnade.app.io.writer import csv_header, csv_rows
from tests.frames import read_all, workbook, zipped, zstd

N = 40
TRUTH = pd.DataFrame(
    {
        "when": pd.date_range("2024-01-10 06:30", periods=N, freq="9h").astype("datetime64[us]"),
        "load": np.round(1000 + 300 * np.sin(np.arange(N)), 2),
        "oil temp": np.round(4 * np.cos(np.arange(N)), 1),
        "site": pd.Series(["Zürich", "New York"] * (N // 2), dtype=object),
    }
)
CLEAN = TRUTH.to_csv(index=False)
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
BODY = "".join(ROWS)


def dated(pattern):
    return TRUTH.to_csv(index=False, date_format=pattern)


def parquet(frame):
    return frame.to_parquet(index=False)


ARFF = (
    "% a comment\n@RELATION r\n@attribute when date\n@attribute load real\n@attribute 'oil temp' numeric\n"
    "@attribute site {Zürich, 'New York'}\n@data\n" + BODY.replace("New York", "'New York'")
)
LOGGER = (
    '"TOA5","mast","CR300","12","OS 9","CPU:a.CR3","77","Hourly"\n' + HEADER + "TS,kW,Deg C,\n,Avg,Smp,Smp\n"
)
SAME = {
    "clean": CLEAN,
    "gzip": gzip.compress(CLEAN.encode()),
    "gzip in two members": gzip.compress(HEADER.encode()) + gzip.compress(BODY.encode()),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal commas": TRUTH.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": TRUTH.to_csv(index=False, decimal=","),
    "thousands": TRUTH.to_csv(index=False, float_format="{:,.2f}".format),
    "typographic minus": CLEAN.replace(",-", ",\u2212"),
    "all quoted": TRUTH.to_csv(index=False, quoting=1),
    "spaces and quotes": TRUTH.to_csv(index=False, quoting=1).replace(",", ", "),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "utf-16 without a mark": CLEAN.encode("utf-16-le"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line break": CLEAN.rstrip(),
    "title": "Plant report\n\n" + CLEAN,
    "padded title": "Plant report,,,\n,,,\n" + CLEAN,
    "export details": "Exported,2024-02-01\nRows,40\n" + CLEAN,
    "comments": "# made by a logger, v2\n"
    + HEADER
    + "".join(ROWS[:30])
    + "# restarted\n"
    + "".join(ROWS[30:]),
    "padded export details": "Rows,40,,\nHall,2,,\n" + CLEAN,
    "group names": "General,,Oil,\n" + CLEAN,
    "units": HEADER + ",kW,°C,\n" + BODY,
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "blank rows": HEADER + "\n".join(ROWS) + "  \n,,,\n",
    "empty trailing columns": CLEAN.replace("\n", ",,\n"),
    "header again": HEADER + "".join(ROWS[:25]) + HEADER + "".join(ROWS[25:]),
    "totals": CLEAN + "Total,40000,3.5,\n",
    "letter case in values": HEADER + "".join(ROWS[:2]) + "".join(ROWS[2:]).replace("New York", " NEW YORK"),
    "day first": dated("%d/%m/%Y %H:%M"),
    "month first": dated("%m/%d/%y %I:%M %p"),
    "dots": dated("%d.%m.%Y %H.%M.%S"),
    "month names": dated("%b %d, %Y %H:%M"),
    "short month names": dated("%d-%b-%y %H:%M"),
    "utc": dated("%Y-%m-%dT%H:%M:%S.000Z"),
    "offset": TRUTH.assign(when=TRUTH["when"].dt.tz_localize("-05:30")).to_csv(index=False),
    "json lines": TRUTH.to_json(orient="records", lines=True, date_format="iso"),
    "parquet": parquet(TRUTH),
    "gzipped parquet": gzip.compress(parquet(TRUTH)),
    "arff": ARFF,
    "bzip2": bz2.compress(HEADER.encode()) + bz2.compress(BODY.encode()),
    "xz": lzma.compress(HEADER.encode()) + bytes(4) + lzma.compress(BODY.encode()),
    "zstd": zstd(HEADER.encode()) + zstd(BODY.encode()),
    "zip": zipped({"a/rows.csv": CLEAN, "a/README.txt": "Rows.", "__MACOSX/a/._rows.csv": "\0"}),
    "zipped parquet": zipped({"rows.parquet": parquet(TRUTH)}),
    "zipped gzip": zipped({"rows.csv.gz": gzip.compress(CLEAN.encode("utf-16"))}),
    "workbook": workbook(rows=TRUTH),
    "zipped workbook": zipped({"rows.xlsx": workbook(rows=TRUTH)}),
    "logger": LOGGER + BODY,
    "logger's files end to end": LOGGER + "".join(ROWS[:25]) + LOGGER + "".join(ROWS[25:]),
    "logger without its first line": LOGGER.partition("\n")[2] + BODY,
    "long comments": "# a, b\n" * 300 + CLEAN,
    "comments as wide as a row": HEADER + "".join(ROWS[:30]) + "# a, b, c, d\n" + "".join(ROWS[30:]),
    "units and types": HEADER + "yyyy-mm-dd,kilowatt/s,degrees C,\ndatetime,double,double,string\n" + BODY,
    "utf-32": CLEAN.encode("utf-32"),
    "utf-16, high byte first": CLEAN.encode("utf-16-be"),
}


@pytest.mark.parametrize("tiny", [False, True])
@pytest.mark.parametrize("variant", SAME)
def test_every_spelling_gives_the_clean_frame(opened, request, variant, tiny):
    if tiny:
        request.getfixturevalue("tiny_blocks")
    pd.testing.assert_frame_equal(read_all(opened(SAME[variant])), TRUTH, check_exact=True)


def test_files_in_a_row_may_differ_in_format_spelling_and_column_order(opened):
    second = TRUTH[10:25].iloc[:, ::-1].rename(columns={"oil temp": "OIL_TEMP"})
    parts = TRUTH[:10].to_csv(index=False), HEADER, second.to_csv(index=False, sep=";", decimal=",")
    pd.testing.assert_frame_equal(read_all(opened(*parts, parquet(TRUTH[25:]))), TRUTH)


@pytest.mark.parametrize("content", ["clean", "gzip", "bzip2", "xz", "zstd", "json lines", "logger"])
def test_standard_input(monkeypatch, content):
    content = SAME[content] if isinstance(SAME[content], bytes) else SAME[content].encode()
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
    pd.testing.assert_frame_equal(read_all(Stream(["-"])), TRUTH)


def test_a_file_without_a_header_loses_no_row(opened):
    found = opened(BODY)
    pd.testing.assert_frame_equal(read_all(found), TRUTH.set_axis(["x1", "x2", "x3", "x4"], axis=1))
    assert "--names" in found.notes.warnings[0]
    for content in (BODY, "a,b,c,d\n" + BODY):
        pd.testing.assert_frame_equal(read_all(opened(content, names=tuple(TRUTH))), TRUTH)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("v\n1,5\n2,25\n3\n", {"v": [1.5, 2.25, 3]}),
        ('v\n""\n1.5\n\n2.5\n', {"v": [np.nan, 1.5, 2.5]}),
        ("a  b\n 1.5   2\n-3 4\n", {"a": [1.5, -3], "b": [2, 4]}),
        ("Site,A\nseconds,percent\n1.5,2\n3.5,4\n", {"seconds": [1.5, 3.5], "percent": [2, 4]}),
        (
            "a,b\n1,2\n#N/A N/A,3\n# 5,4\n6,7\n8,9\n3,1\n2,1\n7,1\n9,1\n",
            {"a": [1, np.nan, np.nan, 6, 8, 3, 2, 7, 9], "b": [2, 3, 4, 7, 9, 1, 1, 1, 1]},
        ),
        ("Report\n\nv\n1.5\n2.5\n", {"v": [1.5, 2.5]}),
        ("Oil,\nx,y\n1.5,2\n3.5,4\n", {"x": [1.5, 3.5], "y": [2, 4]}),
        ("0,1\n1.5,2\n3.5,4\n", {"0": [1.5, 3.5], "1": [2, 4]}),
        ("a,b\nERR,2\n3,4\n5,7\n6,9\n", {"a": [np.nan, 3, 5, 6], "b": [2, 4, 7, 9]}),
        ('a,b\n"$1,200.50",(3)\n$7.00,45%\n', {"a": [1200.5, 7], "b": [-3, 45]}),
        ('{"a": {"b": 1}}\n{"a": {"b": null}, "c": 2}\n', {"a.b": [1, np.nan], "c": [np.nan, 2]}),
        (
            "@relation r\n@attribute a real\n@attribute b real\n@data\n{1 2}\n?,3\n",
            {"a": [0, np.nan], "b": [2, 3]},
        ),
    ],
)
def test_small_files(opened, content, expected):
    pd.testing.assert_frame_equal(read_all(opened(content)), pd.DataFrame(expected, dtype=float))


def test_missing_is_silent_but_words_and_infinity_are_counted_and_located(opened):
    cells = [
        "1.5",
        "2",
        "3",
        "4",
        "5",
        "7",
        "",
        "NA",
        "n/a",
        "?",
        "null",
        "NaN",
        "-200.0",
        "oops",
        "inf",
        "1e999",
    ]
    found = opened("a,b\n" + "".join(f"{cell},0.5\n" for cell in cells), missing=("-200",))
    assert read_all(found)["a"].isna().tolist() == [False] * 6 + [True] * 10
    assert found.notes.unreadable == {"a": 3}
    assert [w for w in found.notes.warnings if "line 15, column 'a': 'oops'" in w]


def test_labels_come_back_as_first_given(opened, tiny_blocks):
    labels = ["1", "Yes", "007", "none"] * 10 + ["1.0", " yes", "7", "", "?"]
    content = "x,y\n" + "".join(f"{i % 7}.5,{label}\n" for i, label in enumerate(labels))
    assert read_all(opened(content, choices={"label": "Y"}))["y"].tolist() == [
        *labels[:40],
        *["1", "Yes", "7", None, None],
    ]
    exact = read_all(opened(content, choices={"label": "y"}, exact_text=True))
    assert exact["y"].tolist()[40:] == ["1.0", "yes", "7", None, "?"]


def test_columns_that_begin_late_are_taken_up(opened, tiny_blocks):
    rows = [{"a": i % 7 + 0.5} for i in range(50)] + [{"a": 1, "b": 2.5, "c": "red"}]
    for content in ("".join(json.dumps(row) + "\n" for row in rows), pd.DataFrame(rows).to_csv(index=False)):
        frame = read_all(opened(content))
        assert frame.iloc[-1].tolist() == [1, 2.5, "red"]
        assert frame[["b", "c"]][:-1].isna().all(axis=None)


def test_a_late_decimal_comma_is_read_or_refused_never_misread(opened, tiny_blocks):
    whole = "a;b\n" + "7;3\n" * 50
    assert read_all(opened(whole + "1,5;2\n"))["a"].iloc[-1] == 1.5
    grouped = "a;b\n" + "1.200;3\n" * 50 + "1.200,5;2\n"
    with pytest.raises(InputError, match=r"line 52, column 'a'.*--decimal ,"):
        read_all(opened(grouped))
    assert read_all(opened(grouped, decimal=","))["a"].tolist() == [1200] * 50 + [1200.5]


def test_the_order_of_day_and_month_is_settled_by_later_rows(opened, tiny_blocks):
    content = "d,v\n" + "03/04/2024,1.5\n" * 60
    assert read_all(opened(content + "13/04/2024,2\n"))["d"][0] == pd.Timestamp("2024-04-03")
    assert read_all(opened(content + "03/14/2024,2\n"))["d"][0] == pd.Timestamp("2024-03-04")
    assert read_all(opened(content, dates="mdy"))["d"][0] == pd.Timestamp("2024-03-04")
    with pytest.raises(InputError, match=r"line 123, column 'd'.*--dates mdy"):
        read_all(opened(content + "13/04/2024,2\n" * 61 + "04/14/2024,2\n"))


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("t", "1709316000"),
        ("t", "1709316000000"),
        ("t", "1709316000000000000"),
        ("t", "45352.75"),
        ("t", "202403011800"),
        ("d,h", "20240301,18"),
        ("d,h", "2024-03-01,18.00.00"),
        ("d,h", "1 March 2024,6:00 pm"),
    ],
)
def test_times_in_numbers_and_in_two_columns(opened, header, cells):
    frame = read_all(opened(f"{header},v\n{cells},1.5\n", choices={"time": tuple(header.split(","))}))
    assert frame.iloc[0].tolist() == [pd.Timestamp("2024-03-01 18:00"), 1.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        (HEADER, "no rows"),
        (CLEAN + "1,2\n", r"part0.csv, line 42 has 2 cells where 4 .*--skip-bad-lines"),
        (CLEAN + "\n\n1,2,3,4,5\n", "line 44 has 5 cells"),
        (CLEAN.replace("Zürich", '"Zürich', 1), "line 2 opens a quote"),
        (CLEAN.replace("Zürich", '"Zürich', 2), "line 2 opens a quote"),
        ("a,b,a\n1,2,3\n", "two columns named 'a'"),
        ('a,b\n"1,234",2\n"5,678",3\n', r"line 2, column 'a': '1,234'.*--decimal"),
        ("d,v\n01/02/2024,1\n01/03/2024,2\n", r"line 2, column 'd'.*--dates dmy.*--dates mdy"),
        ("d,v\n" + "".join(f"24/01/{d},1.5\n" for d in range(10, 28)), "--dates ymd"),
        ('{"a": 1}\n{"a": \n', "line 2 is not one whole JSON object"),
        ('[{"a": 1}]', "one JSON array"),
        (SAME["gzip"][:-20], "cut short"),
        (SAME["parquet"][:-20], "cut short"),
        (b"PK\x03\x04....", "zip data is cut short"),
        (bytes(range(1, 256)), "not text"),
        (",".join(f"c{j}" for j in range(10_001)) + "\n" + "1," * 10_000 + "1\n", "the limit is 10,000"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_refusals_name_the_cause(opened, content, message):
    with pytest.raises(InputError, match=message):
        read_all(opened(content))


def test_an_endless_line_is_refused(opened, monkeypatch):
    monkeypatch.setattr(source, "MAX_LINE", 1000)
    monkeypatch.setattr(source, "READ_BYTES", 500)
    with pytest.raises(InputError, match="line 42 is longer than the limit"):
        opened(CLEAN + "x" * 5000)
    assert options.MAX_LINE > 10**7


def test_bad_lines_can_be_skipped_or_left_unread(opened):
    content = HEADER + "".join(ROWS[:30]) + "1,2\n" + "".join(ROWS[30:])
    found = opened(content, skip_bad_lines=True)
    pd.testing.assert_frame_equal(read_all(found), TRUTH)
    assert found.notes.bad_lines == 1
    pd.testing.assert_frame_equal(read_all(opened(content, rows=30)), TRUTH[:30])


def test_a_later_file_must_have_the_columns(opened):
    with pytest.raises(InputError, match=r"part1.csv has other columns.*'load'.*--ignore"):
        read_all(opened(CLEAN, TRUTH.drop(columns="load").to_csv(index=False)))


words = st.text('ab ,;"\n\té=', min_size=1, max_size=6).map(lambda text: f"x{text}x")
cells = st.tuples(st.none() | st.floats(allow_nan=False, allow_infinity=False), st.floats(-9, 9), words)


@given(st.lists(cells, min_size=1, max_size=30), st.sampled_from(",;\t"), st.integers(16, 400))
def test_any_table_reads_back_exactly_at_any_block_size(tmp_path_factory, rows, separator, size):
    frame = pd.DataFrame(rows, columns=["a", "b", "c"]).astype({"a": float, "c": object})
    path = tmp_path_factory.mktemp("any") / "table.csv"
    choices = Choices(columns=("a", "b"), categories=("c",))
    written = frame.to_csv(index=False, sep=separator, quoting=2).encode()
    for content in (written, csv_header(list(frame)) + csv_rows(frame)):
        path.write_bytes(content)
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(source, "READ_BYTES", size)
            patch.setattr("bayes_rrnade.app.io.delimited.PROBE_LINES", 12)
            found = read_all(Stream([path], choices, Spelling(exact_text=True)))
        pd.testing.assert_frame_equal(found, frame, check_exact=True)


@given(st.sampled_from(sorted(SAME)), st.integers(0, 300), st.integers(0, 40), st.binary(max_size=6))
def test_damage_gives_rows_or_a_clear_error(tmp_path_factory, variant, at, cut, inserted):
    content = SAME[variant] if isinstance(SAME[variant], bytes) else SAME[variant].encode()
    path = tmp_path_factory.mktemp("damaged") / "table"
    path.write_bytes(content[:at] + inserted + content[at + cut :])
    try:
        assert 0 < len(read_all(Stream([path]))) <= N + 10
    except InputError as error:
        assert "table" in str(error)


def test_written_text_is_no_formula():
    frame = pd.DataFrame({"=a": ["=1+1", "+x", "-2+3", "@x", "\tx", "-1", "plain", None], "n": -1.5})
    back = pd.read_csv(io.BytesIO(csv_header(list(frame)) + csv_rows(frame)), keep_default_na=False)
    assert back["'=a"].tolist() == ["'=1+1", "'+x", "'-2+3", "'@x", "'\tx", "-1", "plain", ""]
    assert (back["n"] == -1.5).all()


def test_the_number_of_rows_is_estimated_early(opened, tiny_blocks):
    content = "a,b\n" + "1.5,2.5\n" * 5000
    assert opened(content).expected_rows == pytest.approx(5000, rel=0.3)
    assert opened(content, rows=50).expected_rows == 50


@pytest.mark.parametrize("pattern", ["%d/%m/%y", "%d-%b-%y", "%b %d, %y"])
def test_years_of_two_digits_reach_far_into_the_past(opened, pattern):
    times = pd.date_range(f"{pd.Timestamp.now().year - 79}", periods=95, freq="YE")
    content = pd.DataFrame({"day": times, "v": np.sin(range(95))}).to_csv(index=False, date_format=pattern)
    assert read_all(opened(content, dates="dmy"))["day"].tolist() == times.tolist()
