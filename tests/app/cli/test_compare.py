"""`compare` and `demo`, as a user calls them."""

from pathlib import Path

import pytest

from bayes_rrnade import RRNADE, compare


def test_compare_gives_the_figures_of_run(cli):
    answer = cli(
        "compare all.csv --target b --ignore y --rows 300 --forgetting 0.95 --json --report page.html"
    )
    methods = {method["name"]: method for method in answer.json["methods"]}
    assert {"learned", "none", "0.95", "0.99", "average", "pvb", "hpp", "mhpp", "windowed", "naive"} < set(
        methods
    )
    alone = cli("run all.csv --target b --ignore y --rows 300 --forgetting 0.95 --json").json
    for key in ("rows", "mean_log_density", "coverage_90", "mae"):
        assert methods["0.95"][key] == pytest.approx(alone[key])
    headline = answer.json["verdict"].split(".")[0]
    assert headline in answer.err and headline in Path("page.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--forgetting hpp", "can only add a ρ"),
        ("--trainer windowed", "tries every kind"),
        ("--label y --score mae", "log_loss or accuracy"),
        ("--report all.csv", "is an input too"),
    ],
)
def test_mistakes_get_one_line(cli, options, said):
    assert said in cli(f"compare all.csv {options}", status=1).err.splitlines()[-1]


def test_the_demo_finds_what_it_planted(cli):
    found = cli("demo --json").json
    planted = [
        (600, "pressure"),
        (1100, "vibration"),
        (1500, "pressure"),
        (1900, "power"),
        (2500, "pressure"),
    ]
    for row, column in planted:
        assert any(row <= c["row"] < row + 100 and c["columns"][0] == column for c in found["changes"])
    gains = {method["name"]: method["gain_upper"] for method in found["methods"]}
    assert gains["none"] < 0 and gains[found["best_fixed"]] < 0
    assert "Forgetting helps here." in Path("bayes-rrnade-demo.html").read_text("utf-8")


def test_several_series_are_refused_without_advice_of_a_key(cli, table):
    both = table[:100].loc[lambda rows: rows.index.repeat(2)].assign(shop=["x", "y"] * 100)
    both.to_csv("shops.csv", index=False)
    error = cli("compare shops.csv", 1).err
    assert "told apart by 'shop'" in error and "--inputs" in error and "--key" not in error


def test_rrnade_is_ranked_with_the_windowed_trainer(cli, table):
    found = cli("compare all.csv --model RRNADE --rows 192 --report page.html --json").json
    own = compare(table[:192], model=RRNADE(2), batch=32, grid=[0.999]).summary
    theirs, ours = ({m["name"]: m["mean_log_density"] for m in each["methods"]} for each in (found, own))
    assert {"learned", "none", "0.999", "windowed"} <= ours.keys() and ours.items() <= theirs.items()
    assert "windowed" in Path("page.html").read_text()
    assert "--label does not apply" in cli("compare all.csv --model rrnade --label y", 1).err
