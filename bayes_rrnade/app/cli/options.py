"""The options that commands share, in groups. A command takes a group as one parameter; see `flatten`."""

import csv
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import typer

from ...errors import InputError
from ..io.options import Choices, Spelling


def option(flag: str, metavar: str | None, text: str, panel: str | None = None, **limits: Any) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, rich_help_panel=panel, show_default=False, **limits)


def _column(flag: str, metavar: str, text: str) -> Any:
    return option(flag, metavar, text, "Columns")


def _reading(flag: str, metavar: str | None, text: str, **limits: Any) -> Any:
    return option(flag, metavar, text, "Reading (found out from the file unless given)", **limits)


def _model(flag: str, metavar: str, text: str, **limits: Any) -> Any:
    return option(flag, metavar, text, "Model", **limits)


def _own(flag: str, metavar: str, text: str, **limits: Any) -> Any:
    return option(flag, metavar, text, "Your own model", **limits)


Text = str | None
Names = list[str] | None
Json = Annotated[bool, option("--json", None, "Print one JSON object on standard output.")]
Report = Annotated[Text, option("--report", "FILE", "Write a page of charts (HTML).")]
Delay = Annotated[int | None, _model("--delay", "N", "Learn each label or target N rows late.", min=0)]
Key = Annotated[
    Names, _column("--key", "COL", "One model for each value of this column, or of several: A,B.")
]
Keep = Annotated[int | None, option("--keep", "N", "Keep N earlier checkpoints, for `rollback`.", min=0)]
SaveEvery = Annotated[float, option("--save-every", "SECONDS", "30 by default.", min=0)]
AlarmBudget = Annotated[
    float | None, _model("--alarm-budget", "RATE", "False alarms a row; 0.0001 by default.")
]
Direction = Annotated[
    Names, _model("--direction", "COL=WAY", "Which way is an incident: `up`, `down` or `both`. Repeatable.")
]
MinDeviation = Annotated[
    Names, _model("--min-deviation", "COL=X", "The least that is an incident, in COL's units. Repeatable.")
]
Checkpoint = Annotated[
    Text, option("--checkpoint", "FILE", "Go on from this file if it exists, and save the model to it.")
]


@dataclass
class Feed:
    """What the columns are for, and what their values mean."""

    label: Annotated[Text, _column("--label", "COL", "Predict this column's class.")] = None
    target: Annotated[Text, _column("--target", "COL", "Predict this column's number.")] = None
    columns: Annotated[Names, _column("--columns", "A,B", "Model these, and use no unnamed column.")] = None
    inputs: Annotated[Names, _column("--inputs", "A,B", "Condition on these, and never score them.")] = None
    categories: Annotated[Names, _column("--categories", "A,B", "Take these as text, not numbers.")] = None
    ignore: Annotated[Names, _column("--ignore", "A,B", "Leave these out.")] = None
    time: Annotated[Names, _column("--time", "A[,B]", "The time, in one column or in several.")] = None
    missing: Annotated[Names, _reading("--missing", "VALUE", "A value that means missing. Repeatable.")] = (
        None
    )
    dates: Annotated[Text, _reading("--dates", "ORDER", "`dmy`, `mdy` or `ymd`.")] = None
    exact_text: Annotated[bool, _reading("--exact-text", None, "Keep labels exactly as written.")] = False
    zone: Annotated[Text, _reading("--zone", "NAME", "The time zone, such as `Europe/Berlin`.")] = None
    long: Annotated[
        Names, _reading("--long", "NAME,VALUE", "Long format: a metric's name and its value.")
    ] = None

    def choices(self, key: Names = None) -> Choices:
        lists = self.time, self.columns, self.inputs, self.categories, self.ignore
        return Choices(self.label, self.target, ",".join(key) if key else None, *map(_split, lists))

    def spelling(self) -> Spelling:
        missing, long = tuple(self.missing or ()), _split(self.long)
        return Spelling(
            dates=self.dates, missing=missing, exact_text=self.exact_text, zone=self.zone, long=long
        )


@dataclass(kw_only=True)
class Input(Feed):
    """The files, and how to read them."""

    files: Annotated[
        list[str],
        typer.Argument(
            metavar="FILE",
            show_default=False,
            help="CSV, JSON Lines, Excel, ARFF, or a Parquet file or folder; `-` is standard input.",
        ),
    ]
    rows: Annotated[int | None, option("--rows", "N", "Read only the first N rows.", min=1)] = None
    names: Annotated[Names, _reading("--names", "A,B", "Column names, where there is no header.")] = None
    separator: Annotated[Text, _reading("--separator", "CHAR", "A character, `tab` or `space`.")] = None
    decimal: Annotated[Text, _reading("--decimal", "CHAR", "The decimal mark: `.` or `,`.")] = None
    encoding: Annotated[Text, _reading("--encoding", "NAME", "Such as `cp1251` or `shift-jis`.")] = None
    sheet: Annotated[Text, _reading("--sheet", "NAME", "The sheet of a workbook that has several.")] = None
    skip_lines: Annotated[int | None, _reading("--skip-lines", "N", "Lines above the header.", min=0)] = None
    skip_bad_lines: Annotated[bool, _reading("--skip-bad-lines", None, "Pass over malformed lines.")] = False

    def spelling(self) -> Spelling:
        return replace(
            super().spelling(),
            separator={"tab": "\t", "\\t": "\t", "space": " "}.get(self.separator or "", self.separator),
            decimal=self.decimal,
            encoding=self.encoding,
            sheet=self.sheet,
            skip_lines=self.skip_lines,
            names=_split(self.names),
            skip_bad_lines=self.skip_bad_lines,
        )


@dataclass
class Model:
    """The estimator's settings. What is not given is left to `--config`, and then to the defaults."""

    forgetting: Annotated[
        Text,
        _model("--forgetting", "HOW", "`learned` (default), `none`, a ρ per row, `pvb`, `hpp`, `mhpp`."),
    ] = None
    trainer: Annotated[Text, _model("--trainer", "NAME", "`svi` (default) or `windowed`.")] = None
    engine: Annotated[Text, _model("--engine", "NAME", "`compiled` (default) or `pyro`.")] = None
    cell: Annotated[Text, _model("--cell", "NAME", "`gru` (default), `lstm` or `second-order`.")] = None
    period: Annotated[int | None, _model("--period", "N", "A cycle of N rows, if there is no time.")] = None
    bounds: Annotated[
        Names, _model("--bounds", "COL=LOW:HIGH", "A column's limits; one may be left out. Repeatable.")
    ] = None
    alarm_budget: AlarmBudget = None
    direction: Direction = None
    min_deviation: MinDeviation = None
    seed: Annotated[int | None, _model("--seed", "N", "0 by default.", min=0)] = None
    config: Annotated[Path | None, _model("--config", "FILE", "Settings in TOML. Options win over it.")] = (
        None
    )

    def settings(self) -> dict[str, Any]:
        """The keywords for `job.settings.build`."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        if self.forgetting:
            given["forgetting"] = _number(self.forgetting, self.forgetting)
        if self.bounds:
            given["bounds"] = dict(map(_bound, self.bounds))
        if self.direction:
            given["direction"] = _pairs(self.direction, "--direction takes COL=WAY, such as errors=up")
        if self.min_deviation:
            pairs = _pairs(self.min_deviation, "--min-deviation takes COL=X, such as latency=20")
            given["min_deviation"] = {name: _number(text, text) for name, text in pairs.items()}
        return given


@dataclass
class OwnModel:
    """A Pyro model to compare on, and the settings of its `StreamingSVI`."""

    function: Annotated[
        Text,
        _own(
            "--model", "FILE:FUNCTION", "Compare on `RRNADE`, or a Pyro model whose parameters name columns."
        ),
    ] = None
    batch: Annotated[int | None, _own("--batch", "N", "Rows in a batch; 32 by default.", min=1)] = None
    plate: Annotated[Text, _own("--plate", "NAME", "The data plate, if it cannot be told.")] = None
    steps: Annotated[int | None, _own("--steps", "N", "The most evaluations in one fit.", min=2)] = None
    covariance: Annotated[
        Text, _own("--covariance", "KIND", "`auto` (default), `full`, `low-rank` or `diagonal`.")
    ] = None

    def settings(self) -> dict[str, Any]:
        """The keywords for `compare`, besides the model."""
        return {name: value for name, value in vars(self).items() if value is not None and name != "function"}


def _split(values: Names) -> tuple[str, ...]:
    """Names between commas; one that has a comma itself goes in double quotes."""
    rows = csv.reader((value.replace("\n", " ") for value in values or ()), skipinitialspace=True)
    return tuple(name.strip() for row in rows for name in row if name.strip())


def _number(text: str, otherwise: Any) -> Any:
    try:
        return float(text)
    except ValueError:
        return otherwise


def _pairs(texts: list[str], usage: str) -> dict[str, str]:
    pairs = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name or not value:
            raise InputError(f"{usage}, not {text!r}")
        pairs[name] = value
    return pairs


def _bound(text: str) -> tuple[str, list[float | None]]:
    name, _, limits = text.rpartition("=")
    ends = [_number(end, end.strip() or None) for end in limits.split(":")]
    if not name or len(ends) != 2 or any(isinstance(end, str) for end in ends):
        raise InputError(f"--bounds takes COL=LOW:HIGH, such as humidity=0:100 or count=0:, not {text!r}")
    return name, [None if end in (math.inf, -math.inf) else end for end in ends]
