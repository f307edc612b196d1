"""Incidents against labels: how well `incident_score` ranks rows, and how many pages were worth having.

`--sets` picks among the labelled sets, and "quiet" for generated months in which nothing happens.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_rrnade import DensityEstimator

from .markdown import header, line
from .steps import quiet_month
from .vus import stretches, vus_pr, widest_buffer

SETS = ("tsb_nab", "tsb_smd", "smd", "skab")
GRACE = 10  # Rows after a labelled incident in which a page still counts.
_SKAB_TRAINING = 400


class Labelled(NamedTuple):
    name: str
    readings: pd.DataFrame
    labels: np.ndarray  # Of the last rows, which are scored. The model only learns from those before.

    @property
    def start(self) -> int:
        return len(self.readings) - len(self.labels)

    def volume(self, scores: np.ndarray) -> float:
        widest = widest_buffer(self.readings.iloc[self.start :, 0].to_numpy(float))
        return vus_pr(self.labels, np.nan_to_num(scores[self.start :]), widest)


def labelled(data: Path, name: str) -> Iterator[Labelled]:
    paths = sorted(path for path in (data / name).glob("*.csv.gz") if not path.name.startswith("_"))
    if name == "tsb_smd":
        paths = [data / source for source in pd.read_csv(data / "smd/_published.csv.gz").source]
    for path in paths:
        frame = pd.read_csv(path)
        scored = frame.get("test", frame.index >= _SKAB_TRAINING * (name == "skab")) == 1
        readings = frame.drop(
            columns=frame.columns.intersection(["datetime", "test", "anomaly", "changepoint"])
        )
        kept = readings[scored] if name == "tsb_smd" else readings
        yield Labelled(path.name.removesuffix(".csv.gz"), kept, frame.anomaly[scored].to_numpy(int))


def pages(events: Sequence[dict[str, Any]], start: int) -> list[dict[str, Any]]:
    return [event for event in events if event.get("state") == "open" and event["row"] >= start]


def _blame(stream: Labelled, opened: Sequence[dict[str, Any]], guilty: pd.DataFrame) -> Counter[str]:
    """Of the first page in each explained incident: whether its first column is listed, and by chance."""
    tally: Counter[str] = Counter()
    for _, first, stop, listed in guilty[guilty.series == stream.name].itertuples(index=False):
        inside = (page for page in opened if first <= page["row"] - stream.start < stop + GRACE)
        if page := next(inside, None):
            named, numbers = stream.readings.columns.get_loc(page["columns"][0]) + 1, listed.split()
            tally.update(
                explained=1, right=str(named) in numbers, chance=len(numbers) / stream.readings.shape[1]
            )
    return tally


def half_space_trees(readings: pd.DataFrame) -> np.ndarray:
    """River's, at its defaults, behind the scaler that its manual advises."""
    from river import anomaly, preprocessing

    model, scores = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=1), []
    for row in readings.to_dict("records"):
        scores.append(model.score_one(row))
        model.learn_one(row)
    return np.array(scores)


def measure(data: Path, name: str) -> Counter[str]:
    tally: Counter[str] = Counter()
    for stream in labelled(data, name):
        result = DensityEstimator().run(stream.readings, intervals=False)
        opened, faults = pages(result.events, stream.start), stretches(stream.labels)
        rows = [page["row"] - stream.start for page in opened]
        caught = sum(any(first <= row < stop + GRACE for row in rows) for first, stop in faults)
        tally.update(streams=1, faults=len(faults), caught=caught, pages=len(rows))
        tally.update(
            {score: stream.volume(result.rows[score].to_numpy()) for score in ("incident_score", "score")}
        )
        tally.update(trees=stream.volume(half_space_trees(stream.readings)))
        if name == "smd":
            tally.update(
                _blame(
                    stream, opened, pd.read_csv(data / "smd/_interpretation.csv.gz", dtype={"columns": str})
                )
            )
    return tally


def quiet() -> None:
    header("time column", "incidents after three days, in each of three months", "with changes")
    for time in ("time", None):
        months = [quiet_month(seed) for seed in range(100, 103)]
        runs = [
            DensityEstimator(time=time).run(m if time else m.drop(columns="time"), intervals=False)
            for m in months
        ]
        opened = [len(pages(run.events, 3 * 1440)) for run in runs]
        both = [
            n + sum(c["row"] >= 3 * 1440 for c in run.changes) for n, run in zip(opened, runs, strict=True)
        ]
        line("yes" if time else "no", *(", ".join(map(str, counts)) for counts in (opened, both)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--sets", nargs="+", choices=[*SETS, "quiet"], default=[*SETS, "quiet"])
    args, tallies = parser.parse_args(), {}
    header("set", "VUS-PR", "of `score`", "of HalfSpaceTrees", "labelled", "caught", "pages", "paging F1")
    for name in (name for name in args.sets if name in SETS):
        t = tallies[name] = measure(args.data, name)
        volumes = (f"{t[score] / t['streams']:.3f}" for score in ("incident_score", "score", "trees"))
        line(
            name,
            *volumes,
            t["faults"],
            t["caught"],
            t["pages"],
            f"{2 * t['caught'] / (t['faults'] + t['pages']):.3f}",
        )
    if t := tallies.get("smd"):
        print(f"\nFirst column listed: {t['right']} of {t['explained']}; by chance {t['chance']:.0f}.\n")
    if "quiet" in args.sets:
        quiet()


if __name__ == "__main__":
    main()
