"""Folders of Parquet files."""

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade import InputError
from bayes_rrnade.app.io.options import Choices, Spelling
from bayes_rrnade.app.io.stream import Stream
from tests.frames import read_all

TIMES = pd.date_range("2023-01-01", periods=120, freq="3D").astype("datetime64[us]")
TABLE = pd.DataFrame(
    {"t": TIMES, "x": np.sin(np.arange(120)), "site": ["a/b", "São Paulo", "007"] * 40, "month": TIMES.month}
)


@pytest.mark.parametrize("partitions", [["month"], ["site"], ["site", "month"]])
def test_partitions_are_columns_and_rows_come_by_time(tmp_path, partitions):
    TABLE.to_parquet(tmp_path, partition_cols=partitions)
    for litter in ("_SUCCESS", ".part-0.parquet.crc", "_temporary/0/part-1.parquet"):
        (tmp_path / litter).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / litter).touch()
    frame = read_all(Stream([tmp_path], Choices(key="site")))
    pd.testing.assert_frame_equal(frame[list(TABLE)], TABLE, check_dtype=False, check_exact=True)


def test_without_a_time_numbers_in_paths_count_as_numbers(tmp_path):
    TABLE[["x", "month"]].to_parquet(tmp_path, partition_cols=["month"])
    assert read_all(Stream([tmp_path]))["x"].tolist() == TABLE["x"].tolist()


def test_a_partition_may_be_null_or_a_decimal(tmp_path):
    pd.DataFrame({"x": [0.5, 1.5], "level": [1.125, None]}).to_parquet(tmp_path, partition_cols=["level"])
    frame = read_all(Stream([tmp_path], None, Spelling(decimal=","))).fillna(-9)
    assert frame.to_dict("list") == {"x": [0.5, 1.5], "level": [1.125, -9]}


def test_files_may_differ_in_columns_and_types_and_are_named_in_messages(tmp_path):
    pd.DataFrame({"x": [1, 2, 4]}).to_parquet(tmp_path / "1.parquet")
    pd.DataFrame({"y": [0.5, 1.5], "x": ["2.5", "off"]}).to_parquet(tmp_path / "2.parquet")
    found = Stream([tmp_path])
    assert read_all(found).fillna(-9).to_dict("list") == {
        "x": [1, 2, 4, 2.5, -9],
        "y": [-9, -9, -9, 0.5, 1.5],
    }
    assert "2.parquet, row 2, column 'x'" in found.notes.warnings[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("more.csv", b"x\n1\n", "more.csv is not Parquet"),
        ("2.parquet", b"PAR1....", "2.parquet is cut short"),
        ("_delta_log/0.json", b"{}", "a Delta table"),
    ],
)
def test_no_rows_are_passed_over_in_silence(tmp_path, name, content, message):
    TABLE.to_parquet(tmp_path / "1.parquet")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_all(Stream([tmp_path]))


def test_a_link_doubles_no_rows(tmp_path):
    TABLE.to_parquet(tmp_path, partition_cols=["month"])
    (tmp_path / "latest").symlink_to(tmp_path / "month=12")
    assert read_all(Stream([tmp_path]))["month"].tolist() == TABLE["month"].tolist()
