"""`compare --model FILE:FUNCTION`, as a user calls it."""

import runpy
from pathlib import Path

import pytest

from bayes_rrnade import compare

MODEL = """\
import pyro
import pyro.distributions as dist
import torch

print("loaded")


def line(a, b, site):
    slope = pyro.sample("slope", dist.Normal(torch.zeros(2), 5.0).to_event(1))
    with pyro.plate("rows", len(b)):
        pyro.sample("b", dist.Normal(slope[site] * a, 1.0), obs=b)


def broken(a):
    return {}["nothing"]


def lost(a, load): ...
"""
OWN = "--model own.py:line"


@pytest.fixture(autouse=True)
def own(folder):
    Path("own.py").write_text(MODEL)
    Path("unfinished.py").write_text("import torch\ntorch.nothing\n")


def scores(summary):
    return {method["name"]: method["mean_log_density"] for method in summary["methods"]}


def test_an_untidy_file_gives_the_figures_of_the_frame(cli, table):
    text = table[:130].rename(columns=str.upper).to_csv(index=False, sep=";", decimal=",")
    Path("saved.csv").write_text("Readings\n\n" + text.replace("\n", "\n;;;;\n", 3))
    answer = cli(f"compare saved.csv {OWN} --batch 100 --seed 2 --json --report page.html")
    found = compare(table[:130], model=runpy.run_path("own.py")["line"], batch=100, seed=2, grid=[0.99])
    assert scores(found.summary).items() <= scores(answer.json).items()
    assert "130 rows in batches of 100" in answer.err and "loaded" in answer.err
    assert "too few rows" in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--model own.py", "takes FILE:FUNCTION"),
        ("--model other.py:line", "there is no file other.py"),
        ("--model own.py:lines", "Did you mean line?"),
        ("--model own.py:torch", "is not a function"),
        ("--model unfinished.py:line", "(unfinished.py, line 2)"),
        ("--model own.py:broken", "'nothing' (own.py, line 15)"),
        ("--model own.py:lost", "parameter 'load' names no column"),
        (f"{OWN} --target b", "--target does not apply"),
        (f"{OWN} --cell lstm", "--cell does not apply"),
        (f"{OWN} --report own.py", "is an input too"),
        ("--batch 8", "give --model too"),
    ],
)
def test_mistakes_get_one_line(cli, options, said):
    assert said in cli(f"compare all.csv {options}", status=1).err.splitlines()[-1]


@pytest.mark.parametrize(
    ("column", "rows", "value", "said"),
    [
        ("site", 3, "", "line 5, column 'site': the value is missing"),
        ("site", 3, "north.", "Column 'site' has 3 values"),
        ("a", 3, "oops", "line 5, column 'a': the value is missing or is not a number"),
        ("b", slice(None), "high", "'b' holds text, such as 'high'"),
        ("a", slice(2, None), "high", "line 4, column 'a': 'high' is not a number"),
    ],
)
def test_a_spoiled_cell_is_named(cli, table, column, rows, value, said):
    table = table.astype(object)
    table.loc[rows, column] = value
    table.to_csv("all.csv", index=False)
    assert said in cli(f"compare all.csv {OWN}", status=1).err.splitlines()[-1]
