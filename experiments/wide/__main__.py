"""Speed on a server's 38 columns and on noise, beside the last release and River's HalfSpaceTrees.

    python -m experiments.wide --data DIR --release CHECKOUT

Each checkout starts with an empty cache, so its first run shows how long it compiles. They then take turns on
one core. The round with the median ratio is printed, and the range of all.
"""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from ..checkout import ROOT, checkout
from ..drifts import noise
from ..markdown import header, line
from ..speed import keep_to_one_core
from . import timers

ROUNDS = 5
_FIRST_ROWS = 300
_NOISE = {3: 50_000, 100: 3_000}  # Columns: rows.

Timer = Callable[[], float]  # Gives seconds.


def versus(
    job: str, peer: str, ours: Timer, theirs: Timer, show: Callable[[float], str], rounds: int
) -> None:
    seconds = sorted(((ours(), theirs()) for _ in range(rounds)), key=lambda pair: pair[1] / pair[0])
    ratios, (we, they) = [b / a for a, b in seconds], seconds[rounds // 2]
    spread = f" ({ratios[0]:.2f} to {ratios[-1]:.2f})" * (rounds > 1)
    line(job, show(we), peer, show(they), f"{they / we:.2f}×{spread}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--release", type=Path, required=True, metavar="CHECKOUT")
    parser.add_argument("--rows", type=int, help="at most so many of the stream")
    args = parser.parse_args()
    keep_to_one_core()
    rows = pd.read_csv(args.data / "smd/machine-2-1.csv.gz", nrows=args.rows).drop(
        columns=["test", "anomaly"]
    )

    def pace(seconds: float, count: int = len(rows)) -> str:
        return f"{count / seconds:,.0f} rows/s"

    with ExitStack() as stack:
        ours, release = (
            stack.enter_context(checkout(path, BAYES_RRNADE_CACHE=stack.enter_context(TemporaryDirectory())))
            for path in (ROOT, args.release)
        )

        def both(*job: object) -> tuple[Timer, Timer]:
            return partial(ours, *job), partial(release, *job)

        header("job", "ours", "against", "theirs", "our speed over theirs")
        versus("first run", "release", *both(timers.run, rows[:_FIRST_ROWS], True), "{:.0f} s".format, 1)
        versus("without intervals", "release", *both(timers.run, rows, False), pace, ROUNDS)
        versus("with intervals", "release", *both(timers.run, rows, True), pace, ROUNDS)
        for columns, count in _NOISE.items():
            job = both(timers.run, noise(0, count, columns), False)
            versus(f"{columns} columns of noise", "release", *job, partial(pace, count=count), ROUNDS)
        for warm_up in both(timers.forecast):
            warm_up()
        versus("forecast", "release", *both(timers.forecast), lambda s: f"{1000 * s:.0f} ms", ROUNDS)
        trees = partial(ours, timers.half_space_trees, rows)
        versus(
            "without intervals", "HalfSpaceTrees", partial(ours, timers.run, rows, False), trees, pace, ROUNDS
        )


if __name__ == "__main__":
    main()
