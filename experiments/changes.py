"""Reports of changes: against people's marks, on generated series, on servers, and where nothing changes.

`--parts` picks among them.
"""

from collections.abc import Collection
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_rrnade import DensityEstimator

from .command import run_parts
from .markdown import header, line
from .steps import CHANGES, NOISES, quiet_month, short_series

DAY, MARGIN, SEEDS = 1440, 5, range(100, 130)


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


def turing(data: Path) -> None:
    marks, scores = pd.read_csv(data / "tcpd/_annotations.csv.gz", dtype=str, keep_default_na=False), []
    header("series", "reports", "cover", "F1")
    for name, texts in marks.groupby("series")["changes"]:
        frame = pd.read_csv(data / f"tcpd/{name}.csv.gz", skip_blank_lines=False)
        people = [{0, *map(int, text.split())} for text in texts]
        found = {0, *(change["since"] for change in changes_in(frame))}
        precision = matches(set().union(*people), found) / len(found)
        recall = np.mean([matches(true, found) / len(true) for true in people])
        covered = np.mean([cover(true, found, len(frame)) for true in people])
        scores.append((covered, 2 / (1 / precision + 1 / recall)))
        line(name, len(found) - 1, *(f"{score:.2f}" for score in scores[-1]))
    line("mean", "", *(f"{score:.3f}" for score in np.mean(scores, axis=0)))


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


def servers(data: Path) -> None:
    """A change is outside the incidents if the row at which it began is."""
    header("host", "changes a day", "outside incidents")
    for path in sorted((data / "smd").glob("machine-*")):
        frame = pd.read_csv(path)
        began = [change["since"] for change in changes_in(frame.drop(columns=["test", "anomaly"]))]
        counts = len(began), (frame["anomaly"].iloc[began] == 0).sum()
        line(path.name.removesuffix(".csv.gz"), *(f"{DAY * count / len(frame):.1f}" for count in counts))


def main() -> None:
    run_parts(__doc__, turing, generated, quiet, servers)


if __name__ == "__main__":
    main()
