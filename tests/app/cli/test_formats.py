"""The same rows give the same numbers, in every format and from every command."""

import bz2
import lzma
from pathlib import Path

import pytest

from tests.frames import workbook, zipped, zstd


@pytest.fixture
def rows(table):
    return table[["time", "a", "b", "site"]][:150].round({"a": 3, "b": 3})


@pytest.fixture
def inputs(rows):
    """What to put on a command line, with the plain CSV first."""
    text = rows.to_csv(index=False)
    header, body = text.split("\n", 1)
    attributes = zip(rows, ["date 'dd.MM.yy HH'", "real", "real", "{north,south}"], strict=True)
    files = {
        "rows.csv": text,
        "rows.zip": zipped({"rows.csv": text}),
        "rows.bz2": bz2.compress(text.encode()),
        "rows.xz": lzma.compress(text.encode()),
        "rows.zst": zstd(text.encode()),
        "rows.jsonl": rows.to_json(orient="records", lines=True, date_format="iso"),
        "rows.parquet": rows.to_parquet(),
        "rows.dat": f"TOA5,mast,CR6,1,OS,CPU:a,2,Hourly\n{header}\nTS,m,m,\n,Avg,Avg,Smp\n{body}",
        "influx.csv": f"#datatype,string,long,dateTime:RFC3339,double,double,string\n,result,table,{header}\n"
        + "".join(f",,0,{line}\n" for line in body.splitlines()),
        "rows.arff": "".join(f"@attribute {name} {kind}\n" for name, kind in attributes)
        + "@data\n"
        + rows.to_csv(index=False, header=False, date_format="'%d.%m.%y %H'").replace("\n", " % seen\n"),
    }
    for name, content in files.items():
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    Path("rows.xlsx").write_bytes(workbook((2, 1), old=rows[:5], rows=rows))
    rows.to_parquet("rows", partition_cols=["site"])
    return [*files, "rows.xlsx --sheet rows", "rows"]


def test_run(cli, inputs):
    first, *others = (cli(f"run {name} --out -").out for name in inputs)
    assert first.count("\n") == 151
    assert [name for name, out in zip(inputs[1:], others, strict=True) if out != first] == []


@pytest.mark.parametrize(
    ("command", "key"),
    [
        ("forecast --horizon 3", "forecast"),
        ("backtest --horizon 3 --origins 2", "methods"),
        ("compare", "methods"),
    ],
)
def test_other_commands(cli, inputs, command, key):
    def figures(name):
        lines = cli(f"{command} {name} --json").json[key]
        return [{k: v for k, v in line.items() if "second" not in k} for line in lines]

    assert figures(inputs[0]) == figures(inputs[-2]) == figures(inputs[-1]) != []


def test_a_checkpoint_knows_its_rows_in_any_format_and_keeps_the_sheet(cli, rows, inputs):
    cli("run rows.xlsx --sheet rows --rows 100 --checkpoint job")
    assert cli("run rows.xlsx --checkpoint job --json").json["rows"] == 50
    for name in ("rows", "rows.zst", "rows.arff"):
        assert cli(f"run {name} --checkpoint job --json").json["rows_skipped"] == 150


def test_the_future_may_be_another_sheet(cli, rows):
    Path("book.xlsx").write_bytes(workbook(past=rows[:-3], next=rows[-3:]))
    rows[:-3].to_csv("past.csv", index=False)
    rows[-3:].to_csv("next.csv", index=False)
    line = "forecast book.xlsx --sheet past --horizon 3 --out - --future book.xlsx"
    expected = cli("forecast past.csv --horizon 3 --out - --future next.csv").out
    assert cli(f"{line} --future-sheet next").out == expected
    assert "--future-sheet" in cli(line, 1).err


def test_results_stay_out_of_an_input_folder(cli, inputs):
    assert "inside the input folder" in cli("run rows --out rows/scores.csv", 1).err
