"""Thompson sampling on StreamingSVI's posterior, beside a discounted LinUCB that is tuned in hindsight.

    python -m experiments.bandits --data DIR [--streams NAME ...] [--methods NAME ...] [--rows N] [--out DIR]

A stream's labels are the arms, and the right one pays 1. Thompson sampling has one configuration for all
streams; LinUCB gets the best of its grid on each. Each result is appended to ``bandits.csv`` as it ends, and
what that file holds is not run again: delete it to measure afresh.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_rrnade import StreamingSVI
from models.linear_bandit import choose, model

from .linucb import linucb
from .log import Log
from .markdown import markdown
from .streams import labelled

STREAMS = ("electricity", "covtype", "insects", "weather")
STORED = ("electricity", "weather")  # Those in the manual, whose results are kept.
ROWS, BATCH, CLIP = 20_000, 8, 3.0
GRID = {"discount": (0.95, 0.98, 0.995, 0.999, 0.9998), "ridge": (1.0, 10.0), "bonus": (0.1, 0.3, 1.0)}
Result = tuple[float, str]  # The mean reward, and the settings that were chosen in hindsight.


def scaled(x: np.ndarray) -> np.ndarray:
    """Each row in standard deviations of the rows up to it, within ±CLIP. A column constant so far is 0."""
    so_far = pd.DataFrame(x).expanding()
    spread = so_far.std(ddof=0)
    return ((x - so_far.mean()) / spread.where(spread > 0)).fillna(0).clip(-CLIP, CLIP).to_numpy(copy=True)


def thompson(x: np.ndarray, y: np.ndarray, forgetting: str | float) -> Result:
    arms, earned = int(y.max()) + 1, 0.0
    stream = StreamingSVI(partial(model, arms=arms), forgetting, plate="rows")
    for start in range(0, len(y), BATCH):
        rows = slice(start, start + BATCH)
        arm = choose(stream, x[rows], arms, seed=start)
        reward = 1.0 * (arm == y[rows])
        stream.update(x[rows], arm, reward)
        earned += reward.sum()
    return earned / len(y), ""


def tuned_linucb(x: np.ndarray, y: np.ndarray, batch: int) -> Result:
    grid = [dict(zip(GRID, values, strict=True)) for values in product(*GRID.values())]
    return max(
        (linucb(x, y, batch, **settings).mean(), " ".join(f"{k}={v:g}" for k, v in settings.items()))
        for settings in grid
    )


METHODS: dict[str, Callable[[np.ndarray, np.ndarray], Result]] = {
    "learned": partial(thompson, forgetting="learned"),
    "fixed": partial(thompson, forgetting=0.997),
    "linucb": partial(tuned_linucb, batch=BATCH),
    "linucb-by-row": partial(tuned_linucb, batch=1),
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real streams")
    parser.add_argument("--streams", nargs="+", choices=STREAMS, default=STORED)
    parser.add_argument("--methods", nargs="+", choices=list(METHODS), default=list(METHODS))
    parser.add_argument("--rows", type=int, default=ROWS, help="the most of each stream")
    parser.add_argument("--out", type=Path, default=Path(__file__).parent / "results")
    args = parser.parse_args(argv)
    if args.rows < 1:
        parser.error("--rows must be positive")
    args.out.mkdir(parents=True, exist_ok=True)
    log = Log(args.out / "bandits.csv", ["stream", "method", "rows"])
    for method, stream in product(args.methods, args.streams):
        if (key := (stream, method, args.rows)) in log:
            continue
        frame, y = labelled(args.data, stream, args.rows)
        began = time.process_time()
        reward, settings = METHODS[method](scaled(frame.to_numpy()), y)
        log.add(key, reward=reward, settings=settings, seconds=round(time.process_time() - began))
        print(stream, method, f"{reward:.3f}", settings, flush=True)
    table = log.read().query("rows == @args.rows").pivot(index="stream", columns="method", values="reward")
    print(markdown(table.map("{:.3f}".format, na_action="ignore").reset_index()))


if __name__ == "__main__":
    main()
