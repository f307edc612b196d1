"""Spellings of a time, many of which pandas and dateutil refuse or read as another."""

import numpy as np
import pyarrow as pa
import pytest

from bayes_rrnade.app.io import dates


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("31.01.2024 18.30", "2024-01-31T18:30"),
        ("31.01.2024., 18:30:00,5", "2024-01-31T18:30:00.5"),
        ("31/1/70 12:30 am", "1970-01-31T00:30"),
        ("31/Jan/2024:18:30:00 +0200", "2024-01-31T16:30"),
        ("2024-03-04_18:30", "2024-03-04T18:30"),
        ("2024-01-31 24:00", "2024-02-01"),
        ("2016-12-31 23:59:60", "2017-01-01"),
        ("2024-01-31 18:30 GMT+02:00", "2024-01-31T16:30"),
        ("20240304T18:30", "2024-03-04T18:30"),
        ("2024/03", "2024-03-01"),
        ("Mar 2024", "2024-03-01"),
        *((cell, "NaT") for cell in ["01/13/2024", "2024-13", "20240230", "18:30", "Jan 31", "5.1"]),
    ],
)
def test_day_first(cell, expected):
    np.testing.assert_equal(dates.stamps(pa.array([cell]), "dmy")[0], np.datetime64(expected, "us"))


def test_each_cell_keeps_its_offset():
    cells = pa.array(["2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00", "2024-03-31 04:00"])
    times, offsets = dates.stamps_and_offsets(cells, "dmy")
    assert [time.hour for time in times.tolist()] == [0, 1, 4]
    np.testing.assert_equal(offsets, [3600, 7200, np.nan])
