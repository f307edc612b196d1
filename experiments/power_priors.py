"""The comparison of Masegosa et al. (2017): streaming VB, population VB, fixed and hierarchical power priors.

    python -m experiments.power_priors --data DIR

Each batch is split at random, two rows in three for training. The others are scored `after` training on
their batch, which is the published protocol, and `before` it, which is prediction. A run that is cut
short resumes from the results already written.
"""

import argparse
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_rrnade.conjugate import PVB, Fixed

from .log import Log
from .power_priors_data import TASKS, Task

RESULTS = Path(__file__).parent / "results"
METHODS: dict[str, Any] = {
    "SVB": "none",
    "PVB 1": PVB(0.1, 10_000),
    "PVB 2": PVB(0.01, 10_000),
    "PVB 3": PVB(0.1, None),
    "PVB 4": PVB(0.01, None),
    "rho 0.9": Fixed(0.9, per="batch"),
    "rho 0.99": Fixed(0.99, per="batch"),
    "HPP": "hpp",
    "MHPP": "mhpp",
    "learned": "learned",
}
QUICK_METHODS = ["SVB", "PVB 3", "MHPP", "learned"]
SLOW = {"movies": ["SVB", "learned"]}  # Each takes minutes.
SEEDS = {"electricity": 5, "gps": 5, "sotu": 3, "movies": 1}


def batches(task: Task, limit: int | None) -> Iterator[np.ndarray]:
    for label in np.unique(task.batch)[:limit]:
        yield np.flatnonzero(task.batch == label)


def take(task: Task, rows: np.ndarray) -> list[Any]:
    return [array[rows] for array in task.arrays]


def play(task: Task, method: str, seed: int, limit: int | None) -> dict[str, float]:
    """Mean log densities of the test rows, and the median batch's. `before` omits the first batch."""
    model, rng = task.build(METHODS[method], seed), np.random.default_rng(seed)
    before, after, units = [], [], []
    for rows in batches(task, limit):
        if len(rows) < 3:
            continue
        test, train = np.split(rng.permutation(rows), [len(rows) // 3])
        if model.rows_seen:
            before.append(model.log_predictive(*take(task, test)))
        model.update(*take(task, train))
        after.append(model.log_predictive(*take(task, test)))
        units.append(len(test) if task.units is None else task.units[test].sum())
    return {
        "after": sum(after) / sum(units),
        "before": sum(before) / sum(units[1:]),
        "before_median": float(np.median(np.divide(before, units[1:]))),
    }


def topics_over_time(task: Task, limit: int | None) -> pd.DataFrame:
    """Each topic's likeliest words under learned forgetting, after every fifth batch."""
    assert task.words is not None
    model, lines = task.build("learned", 0), []
    for index, rows in enumerate(batches(task, limit)):
        model.update(*take(task, rows))
        if index % 5 == 4:
            for topic, shares in enumerate(model.topics):
                words = " ".join(task.words[np.argsort(-shares)[:6]])
                lines.append({"topic": topic, "from_year": task.batch[rows[0]], "words": words})
    return pd.DataFrame(lines).sort_values(["topic", "from_year"])


def lda_speed(task: Task, limit: int | None) -> pd.DataFrame:
    """Processor time for one pass in batches of 128 documents, as a multiple of scikit-learn's."""
    from sklearn.decomposition import LatentDirichletAllocation

    (counts,) = task.arrays
    pieces = [counts[start : start + 128] for start in range(0, counts.shape[0], 128)][:limit]
    peer = LatentDirichletAllocation(
        10, doc_topic_prior=0.1, topic_word_prior=0.1, total_samples=counts.shape[0], random_state=0
    )
    learners = {"scikit-learn": peer.partial_fit} | {
        m: task.build(METHODS[m], 0).update for m in QUICK_METHODS
    }
    seconds = dict.fromkeys(learners, 0.0)
    for piece in pieces:
        for name, learn in learners.items():
            start = time.process_time()
            learn(piece)
            seconds[name] += time.process_time() - start
    return (pd.Series(seconds, name="time").rename_axis("method") / seconds["scikit-learn"]).reset_index()


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="the folder of real streams")
    parser.add_argument("--streams", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument("--out", type=Path, default=RESULTS, help="the folder for the results")
    parser.add_argument("--quick", action="store_true", help="six batches; generated ones without --data")
    args = parser.parse_args(argv)
    if (args.data is None and not args.quick) or (args.data and not args.data.is_dir()):
        parser.error("--data must name the folder of real streams")
    args.out.mkdir(parents=True, exist_ok=True)
    stem, limit = ("power_priors_quick", 6) if args.quick else ("power_priors", None)
    log = Log(args.out / f"{stem}.csv", ["stream", "method", "seed"], digits=4)
    for stream in args.streams:
        task = TASKS[stream](args.data)
        for method in QUICK_METHODS if args.quick else SLOW.get(stream, METHODS):
            for seed in range(1 if args.quick else SEEDS[stream]):
                if (key := (stream, method, seed)) not in log:
                    log.add(key, **play(task, method, seed, limit))
        for name, table in {"topics": topics_over_time, "lda_speed": lda_speed}.items():
            if stream == "sotu" and not (extra := args.out / f"{stem}_{name}.csv").exists():
                table(task, limit).to_csv(extra, index=False, float_format="%.2f")
    scores = log.read().pivot_table(["after", "before", "before_median"], "method", "stream", sort=False)
    print(scores.round(3).to_string())


if __name__ == "__main__":
    main()
