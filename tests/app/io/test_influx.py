"""InfluxDB's exports."""

import pandas as pd
import pytest

from bayes_rrnade import InputError
from tests.frames import read_all

TIMES = pd.date_range("2024-05-01", periods=30, freq="min")
FLOW = [round(3.125 + i * 7 % 11 / 8, 3) for i in range(30)]


def table(number, field, values, kind="double", annotated=True, tags=(("pump", "7"),)):
    stamp, names, cells = "dateTime:RFC3339", *map(",".join, zip(*tags, strict=True))
    annotations = (
        f"#group,false,false,true,true,false,false,true{',true' * len(tags)}\n"
        f"#datatype,string,long,{stamp},{stamp},{stamp},{kind},string{',string' * len(tags)}\n"
        f"#default,mean,,,,,,{',' * len(tags)}\n"
    )
    rows = (
        f",,{number},2024-04-01T00:00:00Z,2024-06-01T00:00:00.123456789Z,{t:%FT%TZ},{v},{field},{cells}\n"
        for t, v in zip(TIMES, values, strict=True)
    )
    header = f",result,table,_start,_stop,_time,_value,_field,{names}\n"
    return annotations * annotated + header + "".join(rows) + "\n"


ONE = table(0, "flow", FLOW)


@pytest.mark.parametrize(
    "content",
    [
        ONE,
        ONE.replace("\n", "\r\n"),
        ONE.replace(",", ";"),
        "Pumps\n\n" + ONE,
        table(0, "flow", FLOW, "", False),
        table(0, "flow", FLOW, "", False)[1:].replace("\n,", "\n"),
    ],
    ids=["plain", "windows", "semicolons", "title", "without annotations", "without their column"],
)
def test_the_time_is_the_points_and_the_bookkeeping_is_left_out(opened, content):
    frame = read_all(opened(content, decimal="," if "#" in content else None))
    assert list(frame) == ["_time", "_value", "_field", "pump"]
    assert (frame["_time"].tolist(), frame["_value"].tolist()) == (list(TIMES), FLOW)


def test_tags_are_categories_and_defaults_fill_empty_cells(opened):
    frame = read_all(opened(ONE, choices={"categories": ("result",)}))
    assert frame.iloc[0][["result", "pump"]].tolist() == ["mean", "7"]


@pytest.mark.parametrize("tiny", [False, True])
def test_tables_may_differ_in_their_columns(opened, request, tiny):
    if tiny:
        request.getfixturevalue("tiny_blocks")
    content = ONE + table(1, "starts", range(0, 60, 2), "long", tags=[("hall", "b"), ("pump", "7")])
    found = opened(content, choices={"time": ("_time",), "key": "pump"}, long=("_field", "_value"))
    expected = {"_time": list(TIMES), "pump": ["7"] * 30, "flow": FLOW, "starts": list(range(0, 60, 2))}
    assert read_all(found).to_dict("list") == expected
    with pytest.raises(InputError, match="--key _field"):
        read_all(opened(content))


def test_errors_name_their_line(opened):
    with pytest.raises(InputError, match="line 71 has 3 cells"):
        read_all(opened(ONE + ONE + ",,0\n"))
    with pytest.raises(InputError, match=r"query failed.*line 38, column 'error': 'out of memory'"):
        read_all(opened(ONE + "#datatype,string,long\n,error,reference\n,out of memory,576\n"))
