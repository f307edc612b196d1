"""The Numenta Anomaly Benchmark (Lavin and Ahmad 2015), standard profile.

Alarms are the estimator's own anomaly events, whose one threshold is `alarm_budget`; or else the openings
of its incidents, which have none.
"""

import argparse
import gzip
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayes_rrnade import DensityEstimator

from .markdown import header, line

BUDGETS = (3e-3, 2e-3, 1.5e-3, 1e-3, 3e-4, 1e-4, 1e-5)
TUNING = ("artificial", "realAWS")  # The only series on which settings were chosen.


class Series(NamedTuple):
    name: str
    frame: pd.DataFrame
    windows: list[tuple[int, int]]  # First and last row.


def corpus(data: Path) -> list[Series]:
    found = []
    for name, spans in json.loads(
        gzip.decompress((data / "nab/combined_windows.json.gz").read_bytes())
    ).items():
        frame = pd.read_csv(data / "nab" / f"{name}.gz", parse_dates=["timestamp"])
        inside = [np.flatnonzero(frame["timestamp"].between(*map(pd.Timestamp, span))) for span in spans]
        found.append(Series(name, frame, [(rows[0], rows[-1]) for rows in inside]))
    return found


def _reward(y: float) -> float:
    return -1.0 if y > 3 else 2 / (1 + np.exp(5 * y)) - 1


def raw_score(series: Series, alarms: Iterable[int]) -> tuple[float, int]:
    """The series' points, and the number of its windows that count."""
    probation = min(int(0.15 * len(series.frame)), 750)
    earned = {window: -1.0 for window in series.windows if window[1] >= probation}
    cost = 0.0
    for row in (row for row in alarms if row >= probation):
        first, last = max((window for window in series.windows if window[0] <= row), default=(-1, -1))
        if row <= last:
            early = _reward(-(last - row + 1) / (last - first + 1)) / _reward(-1)
            earned[first, last] = max(earned[first, last], early)
        else:
            cost += 0.11 * (_reward((row - last) / max(last - first, 1)) if last >= 0 else -1)
    return sum(earned.values()) + cost, len(earned)


def score(series: Sequence[Series], alarms: Sequence[Iterable[int]]) -> float:
    """0 for no alarms, 100 for perfect ones."""
    points, windows = np.sum([raw_score(*pair) for pair in zip(series, alarms, strict=True)], axis=0)
    return 100 * (points + windows) / (2 * windows)


def alarms(series: Series, budget: float | None) -> list[int]:
    """Of anomalies under the `budget`; with none, of incidents."""
    settings = {} if budget is None else {"alarm_budget": budget}
    events = DensityEstimator(time="timestamp", **settings).run(series.frame, intervals=False).events
    return [
        e["row"] for e in events if (e.get("state") == "open" if budget is None else e["kind"] == "anomaly")
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    everything = corpus(parser.parse_args().data)
    groups = {
        "all 58": everything,
        "artificial and AWS": [s for s in everything if s.name.startswith(TUNING)],
        "the others": [s for s in everything if not s.name.startswith(TUNING)],
    }
    header("alarm budget", *groups, "alarms")
    for budget in (*BUDGETS, None):
        raised = {series.name: alarms(series, budget) for series in everything}
        scores = (f"{score(group, [raised[s.name] for s in group]):.1f}" for group in groups.values())
        line(f"{budget:g}" if budget else "incidents", *scores, sum(map(len, raised.values())))


if __name__ == "__main__":
    main()
