"""Incidents against labels: how well `incident_score` ranks rows, and how many pages were worth having.

`--tables` picks among: the figures at the defaults; those with constants chosen on the other sets alone;
those with one mechanism taken out; and generated months in which nothing happens.
"""

import argparse
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayes_rrnade import DensityEstimator
from bayes_rrnade.monitor.incidents.tuning import Tuning

from .markdown import header, line
from .replay import record
from .steps import quiet_month
from .vus import stretches, vus_pr, widest_buffer

SETS = ("tsb_nab", "wsd", "tsb_smd", "smd", "skab", "msl")
GRACE = 10  # Rows after a labelled incident in which a page still counts.
_SKAB_TRAINING = 400
_CANDIDATES, _SPREAD = 20, 1.5  # Each constant is drawn between its default over and times the second.
_NEVER, _EVERY = 1e9, 16  # Trials score one buffer in so many.
WITHOUT = {
    "nothing": {},
    "the score's jumps": {"jump_weight": 0.0},
    "its stretches": {"stretch_weight": 0.0},
    "its one-step score, of a few rows": {"surprise_weight": 0.0},
    "and of a few hundred": {"lingering_weight": 0.0},
    "its open incidents": {"open_weight": 0.0},
    "records": {"margin": 0.0},
    "the mean deviation": {"floor": 0.0},
    "room for heavy tails": {"tail": 0.0},
    "room for youth": {"youth": 0.0},
    "the cycle test": {"spreads": _NEVER},
    "frequent excursions": {"often": _NEVER},
    "the stream's bar": {"bar": 0.0},
    "joint jumps": {"surge": _NEVER},
}


class Labelled(NamedTuple):
    name: str
    readings: pd.DataFrame
    labels: np.ndarray  # Of the last rows, which are scored. The model only learns from those before.

    @property
    def start(self) -> int:
        return len(self.readings) - len(self.labels)

    def volume(self, scores: np.ndarray, every: int = 1) -> float:
        widest = widest_buffer(self.readings.iloc[self.start :, 0].to_numpy(float))
        return vus_pr(self.labels, np.nan_to_num(scores[self.start :]), widest, every)

    def tally(self, scores: np.ndarray, opened: Sequence[int], every: int = 1) -> Counter[str]:
        rows, faults = [row - self.start for row in opened if row >= self.start], stretches(self.labels)
        caught = sum(any(first <= row < stop + GRACE for row in rows) for first, stop in faults)
        return Counter(
            streams=1, faults=len(faults), caught=caught, pages=len(rows), volume=self.volume(scores, every)
        )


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


def figures(tally: Counter[str]) -> tuple[float, float]:
    """VUS-PR and paging F1."""
    return tally["volume"] / tally["streams"], 2 * tally["caught"] / (tally["faults"] + tally["pages"])


def defaults(data: Path) -> None:
    header("set", "VUS-PR", "paging F1", "labelled", "caught", "pages", "VUS-PR of `score`")
    blame: Counter[str] = Counter()
    for name in SETS:
        t: Counter[str] = Counter()
        for stream in labelled(data, name):
            result = DensityEstimator().run(stream.readings, intervals=False)
            opened = pages(result.events, stream.start)
            t.update(stream.tally(result.rows["incident_score"].to_numpy(), [page["row"] for page in opened]))
            t.update(score=stream.volume(result.rows["score"].to_numpy()))
            if name == "smd":
                guilty = pd.read_csv(data / "smd/_interpretation.csv.gz", dtype={"columns": str})
                blame.update(_blame(stream, opened, guilty))
        counts = t["faults"], t["caught"], t["pages"]
        line(name, *(f"{x:.3f}" for x in figures(t)), *counts, f"{t['score'] / t['streams']:.3f}")
    print(
        f"\nFirst column listed: {blame['right']} of {blame['explained']}; by chance {blame['chance']:.0f}."
    )


def trees(data: Path) -> None:
    header("set", "VUS-PR of HalfSpaceTrees")
    for name in SETS:
        line(name, f"{np.mean([s.volume(half_space_trees(s.readings)) for s in labelled(data, name)]):.3f}")


def under(data: Path, tunings: Sequence[Tuning]) -> np.ndarray:
    """The `figures` of every set under each of the `tunings`: [sets, tunings, 2]."""
    found = []
    for name in SETS:
        tallies: list[Counter[str]] = [Counter() for _ in tunings]
        for stream in labelled(data, name):
            recording = record(stream.readings)
            for tally, tuning in zip(tallies, tunings, strict=True):
                tally.update(stream.tally(*recording.play(tuning), _EVERY))
        found.append([figures(tally) for tally in tallies])
    return np.array(found)


def left_out(data: Path) -> None:
    """The defaults are no candidate. The two sets of servers overlap, so they are left out together."""
    draws = np.random.default_rng(0).uniform(-1, 1, (_CANDIDATES, len(Tuning._fields)))
    found = under(data, [Tuning(*row) for row in (np.array(Tuning()) * _SPREAD**draws).tolist()])
    header("set", "VUS-PR", "paging F1", "median candidate's VUS-PR", "and its F1")
    for name, own in zip(SETS, found, strict=True):
        others = found[[other != name and not ("smd" in other and "smd" in name) for other in SETS]]
        chosen = own[others.mean(axis=(0, 2)).argmax()]
        line(name, *(f"{x:.3f}" for x in (*chosen, *np.median(own, axis=0))))


def ablations(data: Path) -> None:
    found = under(data, [Tuning(**change) for change in WITHOUT.values()])
    header("without", *SETS)
    for name, by_set in zip(WITHOUT, found.swapaxes(0, 1), strict=True):
        line(name, *(f"{volume:.2f}, {paging:.2f}" for volume, paging in by_set))


def quiet(_: Path) -> None:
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
    tables = {table.__name__: table for table in (defaults, trees, left_out, ablations, quiet)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    args = parser.parse_args()
    for name in args.tables:
        tables[name](args.data)
        print()


if __name__ == "__main__":
    main()
