"""River's and CapyMOA's classifiers on the labelled streams.

Needs ``pip install river capymoa`` and Java 17. The full grid takes hours, so each result is appended to
``experiments/results/peers.csv`` as it ends, and what that file holds is not run again.
"""

import argparse
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from .log import Log
from .streams import LABELLED, PROTOCOLS, class_scores, labelled

RESULTS = Path(__file__).parent / "results" / "peers.csv"
PEERS = ("SAM-kNN", "ARF-10", "River ARF", "SRP-30", "ARF-100", "ALMA")

# predict(i) gives row i's class probabilities; learn(i) learns row i.
Learner = tuple[Callable[[int], np.ndarray], Callable[[int], object]]


def river_learner(name: str, x: pd.DataFrame, y: np.ndarray) -> Learner:
    from river import forest, linear_model, preprocessing

    rows, labels, classes = x.to_dict("records"), y.tolist(), range(y.max() + 1)
    if name == "ALMA":
        model = preprocessing.StandardScaler() | linear_model.ALMAClassifier()
    else:
        model = forest.ARFClassifier(n_models=10, seed=1)

    def predict(i: int) -> np.ndarray:
        proba = model.predict_proba_one(rows[i])
        return np.array([proba.get(c, 0.0) for c in classes])

    return predict, lambda i: model.learn_one(rows[i], labels[i])


def capymoa_learner(name: str, x: pd.DataFrame, y: np.ndarray) -> Learner:
    from capymoa import classifier
    from capymoa.stream import NumpyStream

    stream = NumpyStream(x.to_numpy(), y, target_type="categorical")
    schema, classes = stream.get_schema(), y.max() + 1
    rows = [stream.next_instance() for _ in y]
    if name == "SAM-kNN":
        model = classifier.SAMkNN(schema)
    else:
        family, size = name.split("-")
        kind = (
            classifier.AdaptiveRandomForestClassifier
            if family == "ARF"
            else classifier.StreamingRandomPatches
        )
        model = kind(schema, ensemble_size=int(size))

    def predict(i: int) -> np.ndarray:
        votes, proba = model.predict_proba(rows[i]), np.zeros(classes)
        if votes is not None:
            proba[: len(votes)] = np.nan_to_num(votes)
        return proba

    return predict, lambda i: model.train(rows[i])


def play(name: str, x: pd.DataFrame, y: np.ndarray, delay: int = 0) -> dict[str, float]:
    """Predict each row, then learn the row `delay` before it."""
    predict, learn = (river_learner if name in ("River ARF", "ALMA") else capymoa_learner)(name, x, y)
    proba = np.zeros((len(y), y.max() + 1))
    start = time.perf_counter()
    for i in range(len(y)):
        proba[i] = predict(i)
        if i >= delay:
            learn(i - delay)
    return {"rows_per_second": len(y) / (time.perf_counter() - start), **class_scores(proba, y)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--protocols", nargs="+", choices=PROTOCOLS, default=list(PROTOCOLS))
    parser.add_argument("--out", type=Path, default=RESULTS)
    args = parser.parse_args()
    args.out.parent.mkdir(exist_ok=True)
    log = Log(args.out, ["peer", "protocol", "stream"])
    for peer, protocol, stream in product(args.peers, args.protocols, LABELLED):
        if (peer, protocol, stream) in log or (peer == "ALMA" and stream != "electricity"):
            continue
        block, delay = PROTOCOLS[protocol]
        scores = play(peer, *labelled(args.data, stream, block=block), delay)
        print(peer, protocol, stream, scores, flush=True)
        del scores["rows_per_second"]  # Speed only counts beside ours in one run: see speed.py.
        log.add((peer, protocol, stream), **scores)


if __name__ == "__main__":
    main()
