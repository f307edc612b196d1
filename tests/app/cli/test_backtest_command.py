from pathlib import Path

import pandas as pd
import pytest

from bayes_rrnade import backtest

LINE = "--horizon 3 --origins 6 --columns a,b --time time"


def test_the_command_gives_what_python_gives(cli, table):
    done = cli(f"backtest all.csv {LINE} --json --report page.html")
    expected = backtest(table[["time", "a", "b"]], 3, time="time", origins=6).summary
    assert {name: done.json[name] for name in expected} == expected
    assert done.json["roles"]["site"] == "ignored" and done.json["season"] == 24
    assert "quantile loss" in done.err and expected["verdict"].split(". ")[0] in done.err
    assert Path("page.html").read_text("utf-8").count('class="chart"') == 3


def test_files_are_put_in_order_and_shared_rows_count_once(cli, table):
    table[100:][::-1].to_csv("back.csv", index=False)
    table[:150].sample(frac=1, random_state=0).to_csv("mixed.csv", index=False)
    found, plain = (cli(f"backtest {name} {LINE} --json").json for name in ("back.csv mixed.csv", "all.csv"))
    assert (found["by_step"], found["rows"]) == (plain["by_step"], plain["rows"])


def test_several_series_need_a_key(cli, table):
    pd.concat([table[:100].assign(shop=shop) for shop in "xy"]).to_csv("shops.csv", index=False)
    assert "--key shop" in cli(f"backtest shops.csv {LINE}", 1).err
    found = cli("backtest shops.csv --horizon 2 --every 30 --season 12 --key shop --target b --json").json
    assert {line["key"] for line in found["by_key"]} == {"x", "y"}
    assert (found["origins"], found["season"]) == (4, 12) and "'a'" in found["notes"][0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--horizon 400", "too little history"),
        ("--horizon 20000", "past the limit"),
        ("--horizon 2 --label y", "not --label"),
        ("--horizon 2 --report all.csv", "all.csv"),
    ],
)
def test_mistakes_get_one_line(cli, options, message):
    assert message in cli(f"backtest all.csv {options}", 1).err.splitlines()[-1]
