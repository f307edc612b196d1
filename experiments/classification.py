"""The default classifier on the labelled streams, beside its ablations, label-only baselines and the peers.

Each result is appended to ``classification.csv`` as it ends, and what that file holds is not run again:
delete it to measure afresh. The peers' results come from ``peers.csv``, which `experiments.peers` writes.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayes_rrnade import Classifier

from . import classification_page
from .streams import LABELLED, PROTOCOLS, class_scores, labelled

HERE = Path(__file__).parent
VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "no network": {"experts": ["memory", "linear", "labels"]},
    "no memory": {"memory": 0},
    "no linear": {"experts": ["network", "memory", "labels"]},
    "no labels": {"experts": ["network", "memory", "linear"]},
    "network alone": {"experts": ["network"]},
    "no forgetting": {"forgetting": "none"},
    "ρ = 0.999": {"forgetting": 0.999},
    "ρ = 0.99": {"forgetting": 0.99},
}
BASELINES = ("last label", "majority", "transitions")
KEY = ["method", "protocol", "stream", "seed"]


def classify(x: pd.DataFrame, y: np.ndarray, delay: int, **settings: Any) -> np.ndarray:
    """Each row's probabilities, with a column for each class code."""
    rows = Classifier(**settings).run(x, y, delay=delay).rows
    return rows.reindex(columns=[f"p_{code}" for code in range(y.max() + 1)], fill_value=0.0).to_numpy()


def from_labels(name: str, y: np.ndarray, delay: int) -> np.ndarray:
    """The latest known label, the class counts, or the counts of what has followed the latest known label."""
    classes = y.max() + 1
    proba, counts = np.zeros((len(y), classes)), defaultdict(lambda: np.zeros(classes))
    for row in range(delay + 1, len(y)):
        known = row - delay - 1
        if name == "last label":
            proba[row, y[known]] = 1
        elif name == "majority":
            counts[None][y[known]] += 1
            proba[row] = counts[None]
        else:
            if known > delay:
                counts[y[known - delay - 1]][y[known]] += 1
            proba[row] = counts[y[known]]
    return proba


def jobs(streams: tuple[str, ...], seeds: int) -> Iterator[tuple[str, str, str, int]]:
    for seed, protocol, stream in product(range(seeds), PROTOCOLS, streams):
        for method in VARIANTS if protocol == "plain" else ["default"]:
            yield method, protocol, stream, seed
        for method in BASELINES if seed == 0 else ():
            yield method, protocol, stream, seed


def measure(data: Path, results: Path, streams: tuple[str, ...], seeds: int, rows: int) -> None:
    done = set(pd.read_csv(results, index_col=KEY).index) if results.exists() else set()
    loaded = None
    for job in jobs(streams, seeds):
        if job in done:
            continue
        method, protocol, stream, seed = job
        block, delay = PROTOCOLS[protocol]
        if loaded != (stream, block):
            loaded, (x, y) = (stream, block), labelled(data, stream, rows, block)
        if method in BASELINES:
            proba = from_labels(method, y, delay)
        else:
            proba = classify(x, y, delay, seed=seed, **VARIANTS[method])
        line = pd.DataFrame([dict(zip(KEY, job, strict=True)) | class_scores(proba, y)])
        line.to_csv(results, mode="a", header=not results.exists(), index=False, float_format="%.5f")
        print(*job, f"{line.accuracy[0]:.4f}", flush=True)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, help="a folder for the results and the page, not the project's")
    parser.add_argument(
        "--quick", action="store_true", help="one seed on 600 rows of two streams; needs --out"
    )
    args = parser.parse_args(argv)
    if args.quick and not args.out:
        parser.error("--quick needs --out, so that it does not overwrite the published results")
    results = (args.out or HERE / "results") / "classification.csv"
    results.parent.mkdir(parents=True, exist_ok=True)
    streams, seeds, rows = (("electricity", "outdoor"), 1, 600) if args.quick else (LABELLED, 5, 50_000)
    measure(args.data, results, streams, seeds, rows)
    peers = pd.read_csv(HERE / "results" / "peers.csv").rename(columns={"peer": "method"})
    # The peers were measured on more rows than a quick run has.
    page = classification_page.write(pd.read_csv(results), peers[:0] if args.quick else peers, BASELINES)
    ((args.out or HERE.parent / "docs") / "benchmarks-classification.md").write_text(page, encoding="utf-8")


if __name__ == "__main__":
    main()
