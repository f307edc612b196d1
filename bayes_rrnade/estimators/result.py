"""What `run` returns."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..engine import BLOCK

WARM_UP = 100  # The model's first rows count for no mean of densities or of coverage.
_MOST_CHANGES = 10_000
INCIDENT_SCORE = "incident_score"


def free_name(taken: Container[str]) -> str:
    """For the incident score, whose usual name is also that of the score of a column named `incident`."""
    name = INCIDENT_SCORE
    while name in taken:
        name = f"stream_{name}"
    return name


@dataclass(frozen=True)
class Totals:
    """The sums behind a summary. Those of consecutive runs add up: ``(a.totals + b.totals).summary()``."""

    sums: Mapping[str, float] = field(default_factory=dict)
    changes: Sequence[Mapping[str, Any]] = ()

    def __add__(self, other: "Totals") -> "Totals":
        sums = Counter(self.sums)
        sums.update(other.sums)
        return Totals(dict(sums), [*self.changes, *other.changes][-_MOST_CHANGES:])

    def summary(self) -> dict[str, Any]:
        """JSON values. A mean over no rows is None."""
        sums, rows = self.sums, int(self.sums.get("rows", 0))
        summary: dict[str, Any] = {"rows": rows, "rows_per_second": rows / sums["seconds"] if rows else None}
        for name in ("mean_log_density", "coverage_90", "mae", "accuracy", "log_loss"):
            if name in sums:
                summary[name] = sums[name] / sums[f"{name}.count"] if sums[f"{name}.count"] else None
        counts = {name: int(sums.get(name, 0)) for name in ("unreadable_values", "refused_updates")}
        return summary | counts | {"changes": [dict(change) for change in self.changes]}


def totals_of(sums: Mapping[str, float], events: Iterable[Mapping[str, Any]]) -> Totals:
    return Totals(sums, [event for event in events if event["kind"] == "change"])


def mean_of(name: str, values: np.ndarray) -> dict[str, float]:
    """The sum and the count that make the mean of the `values` that are not NaN."""
    counted = values[~np.isnan(values)]
    return {name: float(counted.sum()), f"{name}.count": counted.size}


class Report(NamedTuple):
    """ρ at the end of a block."""

    row: int
    rho: np.ndarray  # [parts, 3] Mean, lower and upper.
    parts: Sequence[str | None]  # None for a part that does not forget.


class Reports:
    """A run's reports, kept as the kernels gave them, many blocks at a time, and cut up when read."""

    def __init__(self) -> None:
        self._stretches: list[Report] = []

    def add(self, row: int, rho: np.ndarray, parts: Sequence[str | None]) -> None:
        """`rho` is [blocks, parts, 3], and `row` ends the first block."""
        self._stretches.append(Report(row, rho, parts))

    def __iter__(self) -> Iterator[Report]:
        for row, stretch, parts in self._stretches:
            yield from (Report(row + BLOCK * i, rho, parts) for i, rho in enumerate(stretch))


def forgetting_table(given: Iterable[Report]) -> pd.DataFrame:
    reports = list(given)
    rho = np.concatenate([np.empty((0, 3)), *(report.rho for report in reports)])
    with np.errstate(divide="ignore"):
        memory = 1 / (1 - np.minimum(rho[:, 0], 1))
    table = pd.DataFrame(
        {
            "row": np.repeat([r.row for r in reports], [len(r.parts) for r in reports]).astype(np.int64),
            "part": pd.Series([part for report in reports for part in report.parts], dtype=object),
            **dict(zip(("mean", "lower", "upper"), np.minimum(rho.T, 1), strict=True)),
            "memory": memory,
        }
    )
    return table.dropna(subset="part").astype({"part": str}).reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class Result:
    """The outputs of `run`.

    Attributes:
        rows: One line for each row, under the index of the frame that was given.
        events: Anomalies, incidents, changes, and columns gone missing or stuck, as JSON values.
        totals: The sums behind `summary`.
        pit: For each modelled column, the share of its predicted distribution that lay below the value.
            It is uniform if the model is calibrated. None for a classifier, and without intervals.
    """

    rows: pd.DataFrame
    events: list[dict[str, Any]]
    totals: Totals
    pit: pd.DataFrame | None = None
    _reports: Iterable[Report] = field(default=(), repr=False)

    @property
    def summary(self) -> dict[str, Any]:
        """The figures that ``bayes-rrnade run --json`` prints."""
        return self.totals.summary()

    @property
    def changes(self) -> list[dict[str, Any]]:
        """The events that are changes: `row`, `since`, `columns`, `directions` and `evidence` in nats."""
        return [event for event in self.events if event["kind"] == "change"]

    @cached_property
    def forgetting(self) -> pd.DataFrame:
        """ρ per row every 32 rows: `row`, `part`, `mean`, a 90% interval, and `memory` in rows."""
        return forgetting_table(self._reports)

    def __repr__(self) -> str:
        summary = self.summary | {"changes": len(self.changes)}
        return f"Result({', '.join(f'{k}={v:.6g}' for k, v in summary.items() if v is not None)})"
