"""ARFF is read as Weka reads it."""

import pandas as pd
import pytest

from bayes_rrnade import InputError
from bayes_rrnade.app.io import arff
from tests.frames import read_all

YEAR = pd.Timestamp.now().year
HEAD = "@relation r % a remark\n@attribute x numeric % {cm}\n@attribute\t'the y'\tREAL {2}\n"
CLASSES = "@attribute c {no, 'a, 5%', \"it's\"} % not {these}\n@DATA % rows\n"


@pytest.mark.parametrize(
    "rows",
    [
        "1.5,0,no\n?,2,'a, 5%'\n0,3,\"it's\"\n",
        "1.5,0,no % it's first, of 3\n?,2,'a, 5%'%x\n  % alone\n0,3,'it\\'s' % 'last'\n",
        "1.5\t0\tno\n?\t2\t'a, 5%'\n0\t3\t\"it's\"\t% tabs\n",
        "1.5  0 no\n? , 2  'a, 5%'\n0,\t3 ,\"it's\",\n",
        "1.5,0,no,{1.0}\n?,2,'a, 5%', { 1 } % whole\n0 3 \"it's\" {1}\n",
        "{0 1.5}\n{0 ?, 1 2, 2 'a, 5%'}, {1}\n{ 1\t3 2 \"it's\" } % sparse\n",
        "1.5,0,no\n,2,'a, 5%'\n0,3,it's\n",
    ],
    ids=["plain", "comments", "tabs", "spaces", "weights", "sparse", "loose"],
)
def test_every_way_to_write_the_rows(opened, rows):
    found = opened(HEAD + CLASSES + rows, choices={"label": "c"})
    expected = {"x": [1.5, -9, 0], "the y": [0, 2, 3], "c": ["no", "a, 5%", "it's"]}
    assert read_all(found).fillna(-9).to_dict("list") == expected
    assert found.notes.warnings == []


@pytest.mark.parametrize("row", ["1,2,no,{5}", "1 2 no { 0.5 }", "{0 1}, {0}"])
def test_other_weights_are_refused(opened, row):
    with pytest.raises(InputError, match="line 7 has the weight"):
        opened(HEAD + CLASSES + f"1,2,no\n{row}\n")


@pytest.mark.parametrize(
    ("declared", "cells", "expected"),
    [
        ("{a,A,1,1.0}", "a|A|1|1.0", ["a", "A", "1", "1.0"]),
        ("{NA,'?'}", "NA|'?'|?", ["NA", "?", None]),
        ("{New York, Rome}", "New York|Rome % Italy", ["New York", "Rome"]),
        ("{10%,20%}", "10%|20%", ["10%", "20%"]),
        ("{a b 'c d'}", "b|'c d'", ["b", "c d"]),
        ("{'{1}','a\\tb'}", "'{1}'|'a\\tb'", ["{1}", "a\tb"]),
    ],
)
def test_declared_values(opened, declared, cells, expected):
    rows = "".join(f"1.5,{cell}\n" for cell in cells.split("|"))
    found = opened(f"@attribute x real\n@attribute c {declared}\n@data\n{rows}", choices={"label": "c"})
    assert (read_all(found)["c"].tolist(), found.notes.warnings) == (expected, [])


@pytest.mark.parametrize(
    ("pattern", "cell", "expected"),
    [
        ("", "2024-02-03T16:05:00", "2024-02-03 16:05"),
        ("'dd/MM/yyyy'", "03/02/2024", "2024-02-03"),
        ("MM/dd/yyyy % American", "02/03/2024", "2024-02-03"),
        ("yyyy.dd.MM", "2024.03.02", "2024-02-03"),
        ("yyMMdd", "240203", "2024-02-03"),
        ("yyyy-DDD", "2024-034", "2024-02-03"),
        ("\"EEE, d MMM yy 'at' h:mm a\"", "'Sat, 3 Feb 24 at 4:05 PM'", "2024-02-03 16:05"),
        ("'yyyy-MM-dd hh:mm:ss.SSS'", "'2024-02-03 16:05:00.250'", "2024-02-03 16:05:00.25"),
        ("yyyy-MM-dd-HH:mm:ss.S", "2024-02-03-16:05:00.25", "2024-02-03 16:05:00.025"),
        ("yyyyMMddHHmmssSSS", "20240203160500005", "2024-02-03 16:05:00.005"),
        ("dd.MM.yy", "03.02.1924", "1924-02-03"),
        ("dd.MM.y", f"03.02.{(YEAR - 79) % 100:02}", f"{YEAR - 79}-02-03"),
        ("dd.MM.yy", f"03.02.{(YEAR + 19) % 100:02}", f"{YEAR + 19}-02-03"),
        ("'d MMM yyyy HH:mmX'", "'3 February 2024 16:05+01'", "2024-02-03 16:05"),
        ("'HH:mm z dd-MM-yyyy'", "'16:05 GMT+01:00 03-02-2024'", "2024-02-03 16:05"),
    ],
)
def test_dates_are_read_in_their_declared_format(opened, pattern, cell, expected):
    found = opened(f"@attribute t date {pattern}\n@attribute x real\n@data\n{cell},1.5\n", dates="mdy")
    assert (read_all(found)["t"].tolist(), found.notes.warnings) == ([pd.Timestamp(expected)], [])


def test_what_the_header_does_not_declare_is_warned_of(opened):
    head = "@attribute t date dd/MM/yyyy\n@attribute x real\n@attribute c {a}\n@data\n"
    found = opened(head + "01/02/2024,1.5,a\n2024-02-02,2.5,b\n")
    assert read_all(found).iloc[1].tolist() == [pd.Timestamp("2024-02-02"), 2.5, "b"]
    date, value = found.notes.warnings
    assert "line 6, column 't': '2024-02-02' is not in the declared format" in date
    assert "line 6, column 'c': 'b' is not among the declared values" in value


@pytest.mark.parametrize("row", ["1,2", "1,2,no,4", "1,2 % ,no", "{3 1}", "{0 1", "{a 1}", "{0}"])
def test_a_malformed_row_is_named(opened, row):
    with pytest.raises(InputError, match="line 6 is not a row of the 3 declared attributes"):
        opened(HEAD + CLASSES + row + "\n")


def test_nested_relations_are_refused(opened):
    with pytest.raises(InputError, match=r"line 4: .* is not a flat ARFF attribute"):
        opened(HEAD + "@attribute bag relational % of rows\n")


def test_sparse_rows_come_in_blocks_of_bounded_size(opened, monkeypatch):
    monkeypatch.setattr(arff, "MAX_CELLS", 30)
    sizes = [len(block) for block in opened(HEAD + CLASSES + "{0 1.5}\n" * 95).blocks()]
    assert (max(sizes), sum(sizes)) == (10, 95)
