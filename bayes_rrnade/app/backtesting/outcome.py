"""What `backtest` returns."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...checkpoint import StrPath
from .findings import Findings
from .tables import as_text
from .tally import FIGURES, LOSS, MASE, VALUES, Tally, means
from .verdict import Judge


def _number(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


class Backtest:
    """The model's forecasts beside those of the baselines. Printing it gives the table and the verdict.

    Each table has `mase`, `quantile_loss`, `coverage_80` and the number of `values` scored, for the methods
    "model", "last value" and, if there is a season, "seasonal naive".
    """

    def __init__(self, tally: Tally, rows: int, remarks: Sequence[str]) -> None:
        self._tally, self._rows, self._findings = tally, rows, Findings.of(tally, rows, remarks)

    @property
    def verdict(self) -> str:
        return " ".join(self._findings.verdict)

    @property
    def notes(self) -> list[str]:
        """What was taken as known, what was left out, and where a fall-back was used."""
        return list(self._findings.notes)

    @property
    def table(self) -> pd.DataFrame:
        """One line a method, over all steps, columns and keys."""
        return self._table("all", {0: self._tally.total}).droplevel("all")

    @property
    def by_step(self) -> pd.DataFrame:
        """One line for each step ahead, from 1, and method."""
        return self._table("step", dict(enumerate(self._tally.steps, 1)))

    @property
    def by_column(self) -> pd.DataFrame:
        return self._table("column", self._tally.columns)

    @property
    def by_key(self) -> pd.DataFrame:
        """Empty without a key."""
        return self._table("key", self._findings.keys)

    @property
    def summary(self) -> dict[str, Any]:
        """What ``bayes-rrnade backtest --json`` prints."""
        tally = self._tally
        methods = _records(self.table)
        for line in methods[1:]:
            for name, figure in (("mase_ratio", MASE), ("quantile_loss_ratio", LOSS)):
                found = map(_number, Judge(tally).over(line["method"], figure))
                line |= dict(zip((name, f"{name}_lower", f"{name}_upper"), found, strict=True))
        return {
            "rows": self._rows,
            "horizon": tally.horizon,
            "origins": tally.seasons.total(),
            "season": tally.season,
            "verdict": self.verdict,
            "notes": self.notes,
            "methods": methods,
            "by_step": _records(self.by_step),
            "by_column": _records(self.by_column),
            "by_key": _records(self.by_key),
        }

    def write_report(self, path: StrPath, *, title: str = "", notes: Sequence[str] = ()) -> None:
        """Write the backtest as one HTML file that needs no network, with `notes` as warnings."""
        from ..report.page import write_html
        from .page import sections

        write_html(path, "Backtest", title or "A stream", notes, sections(self._tally, self._findings))

    def _table(self, by: str, sums: Mapping[Any, np.ndarray]) -> pd.DataFrame:
        lines = [
            (label, method, *means(own[i]), int(own[i, VALUES]))
            for label, own in sums.items()
            for i, method in enumerate(self._tally.methods)
        ]
        return pd.DataFrame(lines, columns=[by, "method", *FIGURES, "values"]).set_index([by, "method"])

    def __repr__(self) -> str:
        found = self._findings
        return "\n".join([f"{found.scope}:", "", as_text(found), "", *found.verdict, *found.notes])


def _records(table: pd.DataFrame) -> list[dict[Any, Any]]:
    return [
        line | {name: _number(line[name]) for name in FIGURES}
        for line in table.reset_index().to_dict("records")
    ]
