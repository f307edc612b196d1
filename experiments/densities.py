"""Learned forgetting against fixed ρ and the windowed trainer; calibration; noise; change detection.

`--parts` picks among them.
"""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_rrnade import DensityEstimator

from .command import run_parts
from .drifts import DRIFTS, drifting, noise
from .markdown import header, line
from .streams import DENSITIES, read

SEEDS = range(5)
RHOS = (1, 0.9999, 0.9997, 0.999, 0.997, 0.99, 0.98, 0.96)
RATES = (0.0003, 0.001, 0.003, 0.01)
LEVELS = (0.5, 0.9, 0.99)
TAILS = {"normal": None, "Student t, 3 degrees": 3}


def each(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(function, items))


def mean_log_density(frame: pd.DataFrame, **settings: Any) -> float:
    return DensityEstimator(**settings).run(frame, intervals=False).summary["mean_log_density"]


def best_of(
    frames: list[pd.DataFrame], name: str, values: tuple[float, ...], **settings: Any
) -> tuple[float, float]:
    """The best value in hindsight and its mean score: the best three on one seed are run on all five."""
    first = each(lambda value: mean_log_density(frames[0], **{name: value}, **settings), values)
    scores = {}
    for score, value in sorted(zip(first, values, strict=True))[-3:]:
        rest = each(
            lambda s, v=value: mean_log_density(frames[s], seed=s, **{name: v}, **settings), SEEDS[1:]
        )
        scores[value] = np.mean([score, *rest])
    return max(scores.items(), key=lambda item: item[1])


def forgetting(data: Path) -> None:
    streams = {name: [read(data, name)[columns]] * len(SEEDS) for name, columns in DENSITIES.items()}
    streams |= {kind: [drifting(kind, seed) for seed in SEEDS] for kind in DRIFTS}
    header("stream", "learned", "best fixed ρ", "lead", "best windowed rate", "lead")
    for name, frames in streams.items():
        learned = np.mean(each(lambda seed, f=frames: mean_log_density(f[seed], seed=seed), SEEDS))
        rivals = (
            best_of(frames, "forgetting", RHOS),
            best_of(frames, "learning_rate", RATES, trainer="windowed"),
        )
        cells = ((f"{score:.3f} ({value:g})", f"{learned - score:+.3f}") for value, score in rivals)
        line(name, f"{learned:.3f}", *chain.from_iterable(cells))


def engines(data: Path) -> None:
    header("stream", "rows", "compiled", "Pyro")
    for name, rows in {"electricity": 15_000, "ETTh1": 8_000}.items():
        frame = read(data, name, rows)[DENSITIES[name]]
        scores = (f"{mean_log_density(frame, engine=engine):.3f}" for engine in ("compiled", "pyro"))
        line(name, f"{rows:,}", *scores)


def coverage(data: Path) -> None:
    """Densities are continuous, so a value's place in its distribution has no ties to break."""
    header("stream", "50%", "90%", "99%")
    for name, columns in DENSITIES.items():
        line(name, *covered(DensityEstimator().run(read(data, name)[columns]).pit[100:].to_numpy()))
    pits = [DensityEstimator().run(drifting("abrupt", seed, 5000)).pit.to_numpy() for seed in SEEDS]
    after = np.reshape(pits, (len(SEEDS), 5, 1000, -1))[:, 1:, :100]
    line("the 100 rows after an abrupt change", *covered(after))


def covered(pit: np.ndarray) -> list[str]:
    return [f"{100 * (np.abs(pit - 0.5) < level / 2).mean():.1f}" for level in LEVELS]


def independent_noise(data: Path) -> None:
    header("columns", "nats a column behind the truth")
    for columns in (2, 10, 100):
        frame = noise(0, 5000, columns)
        truth = -0.5 * (frame[100:] ** 2 + np.log(2 * np.pi)).sum(axis=1).mean()
        line(columns, f"{(truth - mean_log_density(frame)) / columns:.3f}")


def our_changes(frame: pd.DataFrame) -> list[tuple[int, Any]]:
    return [(c["row"], c["columns"][0]) for c in DensityEstimator().run(frame, intervals=False).changes]


def adwin_changes(frame: pd.DataFrame) -> list[tuple[int, Any]]:
    """River's ADWIN at its defaults, one on each column."""
    from river.drift import ADWIN

    found = []
    for name, column in frame.items():
        detector = ADWIN()
        for row, value in enumerate(column.tolist()):
            detector.update(value)
            found += [(row, name)] * detector.drift_detected
    return sorted(found)


def changes(data: Path) -> None:
    """50 streams of five columns, with a change at row 1,500; and five stationary ones of 20,000 rows."""
    header("noise", "detector", "shift found", "spread found", "false reports a stream")
    for label, tails in TAILS.items():
        for name, detect in {"ours": our_changes, "ADWIN": adwin_changes}.items():
            hits = {(1, 2): 0, (3, 0): 0}
            for (factor, shift), seed in ((kind, seed) for kind in hits for seed in range(50)):
                frame = noise(seed, 1601, 5, tails)
                column = frame.columns[seed % 5]
                frame.loc[1500:, column] = factor * frame.loc[1500:, column] + shift * frame[column].std()
                hits[factor, shift] += [c for row, c in detect(frame) if row >= 1500][:1] == [column]
            false = np.mean([len(detect(noise(seed, 20_000, 5, tails))) for seed in SEEDS])
            line(label, name, *(f"{n} of 50" for n in hits.values()), f"{false:.1f}")


def alarms(data: Path) -> None:
    header("noise", "budget", "alarms in 200,000 rows", "allowed")
    for label, tails in TAILS.items():
        for budget in (1e-3, 1e-4):
            runs = (
                DensityEstimator(alarm_budget=budget).run(noise(s, 40_000, 3, tails), intervals=False)
                for s in SEEDS
            )
            count = sum(event["kind"] == "anomaly" for result in runs for event in result.events)
            line(label, f"{budget:g}", count, f"{200_000 * budget:g}")


def main() -> None:
    run_parts(__doc__, forgetting, engines, coverage, independent_noise, changes, alarms)


if __name__ == "__main__":
    main()
