"""Reports of changes: against people's marks, on generated series, on servers, and where nothing changes.

`--parts` picks among them.
"""

from collections.abc import Collection
from itertools import pairwise, product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from bayes_rrnade import DensityEstimator
from bayes_rrnade.monitor.changes import search

from .command import run_parts
from .markdown import header, line
from .steps import CHANGES, NOISES, quiet_month, short_series

DAY, MARGIN, SEEDS = 1440, 5, range(100, 130)
GRID = {
    "threshold": (4.5, 5.5, 6.5),
    "line_cost": (5.0, 7.0),
    "memory": (20.0, 40.0, 60.0),
    "resolution": (0.25, 0.33, 0.41),
}
ABLATIONS = {"line_cost": 0.0, "memory": 0.0, "resolution": 0.0, "restless": 0.0, "outlier": 1e9}


def changes_in(frame: Any, **settings: Any) -> list[dict[str, Any]]:
    return DensityEstimator(**settings).run(frame, intervals=False).changes


def cover(true: Collection[int], found: Collection[int], rows: int) -> float:
    """Each true segment's best Jaccard index with a found one, averaged over the rows."""
    theirs, ours = (list(pairwise(sorted({0, *starts, rows}))) for starts in (true, found))
    overlaps = (
        (b - a) * max((min(b, d) - max(a, c)) / (max(b, d) - min(a, c)) for c, d in ours) for a, b in theirs
    )
    return sum(overlaps) / rows


def matches(true: Collection[int], found: Collection[int]) -> int:
    """How many true changes have a found one of their own within the margin. Row 0 counts as both."""
    unused, count = sorted({0, *found}), 0
    for start in sorted({0, *true}):
        if unused and min(distances := [abs(row - start) for row in unused]) <= MARGIN:
            del unused[int(np.argmin(distances))]
            count += 1
    return count


def turing_scores(data: Path, **tuning: float) -> pd.DataFrame:
    """A line for each series, with these of the search's constants replaced."""
    marks, scores = pd.read_csv(data / "tcpd/_annotations.csv.gz", dtype=str, keep_default_na=False), {}
    for name, texts in marks.groupby("series")["changes"]:
        frame = pd.read_csv(data / f"tcpd/{name}.csv.gz", skip_blank_lines=False)
        people = [{0, *map(int, text.split())} for text in texts]
        with patch.object(search, "TUNING", search.TUNING._replace(**tuning)):  # type: ignore[arg-type]
            found = {0, *(change["since"] for change in changes_in(frame))}
        precision = matches(set().union(*people), found) / len(found)
        recall = np.mean([matches(true, found) / len(true) for true in people])
        covered = np.mean([cover(true, found, len(frame)) for true in people])
        scores[name] = {"reports": len(found) - 1, "cover": covered, "F1": 2 / (1 / precision + 1 / recall)}
    return pd.DataFrame(scores).T


def turing(data: Path) -> None:
    """Left out: each series under the point of `GRID` with the best cover plus F1 on the other twelve."""
    tried = [turing_scores(data, **dict(zip(GRID, point, strict=True))) for point in product(*GRID.values())]
    defaults = turing_scores(data)
    left_out = pd.DataFrame(
        max(tried, key=lambda scores: scores.drop(name)[["cover", "F1"]].sum().sum()).loc[name]
        for name in defaults.index
    )
    rows = {"the defaults": defaults, "left out": left_out}
    rows |= {f"without {name}": turing_scores(data, **{name: off}) for name, off in ABLATIONS.items()}
    header("constants", "reports", "cover", "F1")
    for label, scores in rows.items():
        line(
            label, f"{scores['reports'].sum():.0f}", *(f"{scores[key].mean():.3f}" for key in ("cover", "F1"))
        )


def pump(data: Path) -> None:
    """A mark is found if a change is dated within 30 rows of it."""
    marks = found = reports = 0
    for path in sorted((data / "skab").glob("[!_]*")):
        frame = pd.read_csv(path)
        readings = frame.select_dtypes("number").drop(columns=["anomaly", "changepoint"])
        true, began = np.flatnonzero(frame["changepoint"]), [c["since"] for c in changes_in(readings)]
        found += sum(any(abs(since - mark) <= 30 for since in began) for mark in true)
        marks, reports = marks + len(true), reports + len(began)
    header("marks", "found", "reports")
    line(marks, found, reports)


def generated(data: Path) -> None:
    """The share of series with as many reports as changes, each dated within a tenth of the series."""
    header("noise", *CHANGES)
    for noise in NOISES:
        right = dict.fromkeys(CHANGES, 0)
        for change, seed in ((change, seed) for change in CHANGES for seed in SEEDS):
            values, true = short_series(noise, change, seed)
            found = [event["since"] for event in changes_in({"y": values})]
            right[change] += len(found) == len(true) and np.allclose(found, true, 0, len(values) / 10)
        line(noise, *(f"{100 * count / len(SEEDS):.0f}" for count in right.values()))


def quiet(data: Path) -> None:
    header("time column", "changes after three days, in each of three months")
    for time in ("time", None):
        months = (quiet_month(seed).drop(columns=[] if time else "time") for seed in SEEDS[:3])
        counts = (sum(c["row"] >= 3 * DAY for c in changes_in(month, time=time)) for month in months)
        line("yes" if time else "no", ", ".join(map(str, counts)))


def wandering(data: Path) -> None:
    header("AR(1) coefficient", "reports in the first 1,000 rows", "in the next 19,000")
    for phi in (0.0, 0.9, 0.99, 1.0):
        streams = (lfilter([1], [1, -phi], np.random.default_rng(s).normal(size=20_000)) for s in SEEDS[:10])
        late = np.array([c["since"] >= 1000 for y in streams for c in changes_in({"y": y})], bool)
        line(phi, (~late).sum() / 10, late.sum() / 10)


def servers(data: Path) -> None:
    rates = []
    for path in sorted((data / "smd").glob("machine-*")):
        frame = pd.read_csv(path)
        rates.append(DAY * len(changes_in(frame.drop(columns=["test", "anomaly"]))) / len(frame))
    header("changes a day: fewest", "mean", "most")
    line(*(f"{summary(rates):.1f}" for summary in (np.min, np.mean, np.max)))


def main() -> None:
    run_parts(__doc__, turing, pump, generated, quiet, wandering, servers)


if __name__ == "__main__":
    main()
