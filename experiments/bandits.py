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
from typing import Any

import numpy as np

from models.neural_bandit import Thompson, play, scaled

from .linucb import linucb
from .log import Log
from .markdown import markdown
from .streams import labelled

STREAMS = ("electricity", "weather", "covtype", "insects")
UNSEEN = ("sea", "poker", "rialto")  # No setting was chosen on these.
ROWS, BATCH = 20_000, 8
GRID = {"discount": (0.95, 0.98, 0.995, 0.999, 0.9998), "ridge": (1.0, 10.0), "bonus": (0.1, 0.3, 1.0)}
Result = tuple[np.ndarray, str]  # Each row's reward, and the settings that were chosen in hindsight.


def thompson(x: np.ndarray, y: np.ndarray, **settings: Any) -> Result:
    return play(Thompson(x.shape[1], int(y.max()) + 1, **settings), x, y, BATCH), ""


def tuned_linucb(x: np.ndarray, y: np.ndarray, **more: tuple[bool, ...]) -> Result:
    axes: dict[str, Any] = GRID | more
    grid = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    runs = ((linucb(x, y, BATCH, **each), " ".join(f"{k}={v:g}" for k, v in each.items())) for each in grid)
    return max(runs, key=lambda run: run[0].mean())


METHODS: dict[str, Callable[[np.ndarray, np.ndarray], Result]] = {
    "network": thompson,
    "linear": partial(thompson, hidden=0),
    "no-recent": partial(thompson, recent=0),
    "no-forgetting": partial(thompson, forgetting="none"),
    "linucb": tuned_linucb,
    "linucb-informed": partial(tuned_linucb, nearby=(True,), deduce=(False, True)),
}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real streams")
    parser.add_argument("--streams", nargs="+", choices=STREAMS + UNSEEN, default=STREAMS)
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
        rewards, settings = METHODS[method](scaled(frame.to_numpy()), y)
        reward, later, seconds = rewards.mean(), rewards[len(y) // 2 :].mean(), time.process_time() - began
        log.add(key, reward=reward, second_half=later, settings=settings, seconds=round(seconds))
        print(stream, method, f"{reward:.3f}", settings, flush=True)
    table = log.read().query("rows == @args.rows").pivot(index="stream", columns="method", values="reward")
    print(markdown(table.map("{:.3f}".format, na_action="ignore").reset_index()))


if __name__ == "__main__":
    main()
