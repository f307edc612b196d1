"""What a format stores as a number or a time is read as that, whatever other cells and options say."""

import io
import json
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from bayes_rrnade.app.io import sorting
from bayes_rrnade.estimators import values
from tests.frames import read_all, workbook

DIGITS, COMMAS = ["5.123", "7.250", "1.001"], ["1,5", "2,25", "3,5"]
NUMBERS = [5.123, 7.25, 1.001]


def parquet(**columns):
    pyarrow.parquet.write_table(pa.table(columns), file := io.BytesIO())
    return file.getvalue()


ROWS = list(zip(DIGITS, COMMAS, strict=True))
STORED = {
    "decimal": parquet(a=list(map(Decimal, DIGITS)), b=COMMAS),
    "wide decimal": parquet(a=pa.array(map(Decimal, DIGITS), pa.decimal256(50, 3)), b=COMMAS),
    "float": parquet(a=NUMBERS, b=COMMAS),
    "workbook": workbook(rows=pd.DataFrame({"a": NUMBERS, "b": COMMAS})),
    "workbook, mixed": workbook(rows=[["a", "b"], [5.123, "1,5"], ["7,25", 2.25], [1.001, "3,5"]]),
    "arff": "@attribute a real\n@attribute b real\n@data\n" + "".join(f"{a},'{b}'\n" for a, b in ROWS),
    "json": "".join(f'{{"a": {a}, "b": "{b}"}}\n' for a, b in ROWS),
    "json, mixed": '{"a": 5.123, "b": "1,5"}\n{"a": "7,25", "b": 2.250}\n{"a": 1.001, "b": "3,5"}\n',
}


@pytest.mark.parametrize("decimal", [None, ","])
@pytest.mark.parametrize("kind", STORED)
def test_stored_numbers_ignore_decimal_commas(opened, kind, decimal):
    frame = read_all(opened(STORED[kind], decimal=decimal))
    assert frame.to_dict("list") == {"a": NUMBERS, "b": [1.5, 2.25, 3.5]}
    after = read_all(opened("a;b\n0,5;0,5\n", STORED[kind], decimal=decimal))
    assert after["a"].tolist() == [0.5, *NUMBERS]


def test_a_decimal_is_the_float_that_its_digits_are(opened):
    digits = [f"{value:.7f}" for value in np.random.default_rng(0).uniform(0, 1e6, 500)]
    assert read_all(opened(parquet(a=list(map(Decimal, digits)))))["a"].tolist() == list(map(float, digits))


def test_stored_numbers_keep_their_digits_as_keys(opened):
    keys = ["12345678901234567890123", "12345678901234567890124"]
    found = opened(parquet(k=list(map(Decimal, keys)), a=[1.5, 2.5]), choices={"key": "k"})
    assert read_all(found)["k"].tolist() == keys


@pytest.mark.parametrize("dates", ["dmy", "mdy"])
@pytest.mark.parametrize("times", [[date(2024, 2, 1), date(2024, 3, 2)], [datetime(2024, 2, 1, 3, 4, 5, 6)]])
def test_stored_times_ignore_the_order_of_dates(opened, times, dates):
    frame = read_all(opened(parquet(t=times, a=[1.5] * len(times)), dates=dates))
    assert frame["t"].tolist() == list(map(pd.Timestamp, times))


def test_stored_numbers_in_long_format(opened):
    content = parquet(t=[date(2024, 1, 1)] * 3, m=list("abc"), v=NUMBERS)
    frame = read_all(opened(content, choices={"time": ("t",)}, long=("m", "v"), decimal=","))
    assert frame[list("abc")].to_numpy().tolist() == [NUMBERS]


def test_sorting_on_disk_is_stable(opened, tiny_blocks, monkeypatch):
    monkeypatch.setattr(sorting, "RUN_CELLS", 100)
    monkeypatch.setattr(sorting, "_PAGES", 4)
    times = np.random.default_rng(0).integers(12, size=300)
    found = opened("".join(json.dumps({"t": int(t), "a": 0.5}) + "\n" for t in times))
    blocks = sorting.by_time(found.blocks(), lambda block: times[block.lines - 1])
    assert np.array_equal(np.concatenate([b.lines - 1 for b in blocks]), np.argsort(times, kind="stable"))


def test_structs_are_flattened_as_json_is(opened):
    rows = [{"g": {"a": {"b": 1.5, "c": {"d": 2.5}}, "e": 0.5}}, {"g": {"a": None, "e": 3.5}}]
    expected = {"g.a.b": [1.5, -9], "g.a.c.d": [2.5, -9], "g.e": [0.5, 3.5]}
    for content in (parquet(g=[row["g"] for row in rows]), "".join(json.dumps(row) + "\n" for row in rows)):
        assert read_all(opened(content)).fillna(-9).to_dict("list") == expected


@pytest.mark.parametrize("index", [False, True])
@pytest.mark.parametrize("step", ["min", "h", "D", "W", "M", "Q", "Q-MAR", "Y"])
def test_a_period_is_the_time_at_which_it_begins(opened, step, index):
    periods = pd.period_range("2019-01-01", periods=30, freq=step)
    frame = pd.DataFrame({"when": periods, "a": np.sin(np.arange(30))})
    found = opened((frame.set_index("when") if index else frame).to_parquet())
    assert (begun := read_all(found)["when"]).tolist() == periods.to_timestamp().tolist()
    if step != "Q-MAR":  # As text, it is the calendar's quarter.
        assert read_all(opened(frame.to_csv(index=False), choices={"time": ("when",)}))["when"].equals(begun)
    assert values.times(periods.array, "when").tolist() == [p.start_time.timestamp() for p in periods]
