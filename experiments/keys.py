"""Many streams: memory per key, rows a second, and the gain from more cores.

    python -m experiments.keys [--keys 10000] [--rows 20] [--checkpoint]

Every key is a three-column random walk, and the keys' rows are interleaved. The default model is used, with
intervals. One thread and all cores take turns on the same fleet, and the median time of each is reported.
"""

import argparse
import os
import resource
import statistics
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_rrnade import DensityEstimator, Keyed, load

TURNS = 2
GROWN = 2100  # Rows after which a model's histories are full, and it stops growing.


def frames(keys: int, rows: int) -> Iterator[pd.DataFrame]:
    """Each frame has the next `rows` rows of every key."""
    rng, level = np.random.default_rng(0), np.zeros((keys, 3))
    while True:
        walks = level + rng.normal(size=(rows, keys, 3)).cumsum(axis=0)
        level = walks[-1]
        yield pd.DataFrame(walks.reshape(-1, 3), columns=["a", "b", "c"]).assign(
            key=np.tile(range(keys), rows)
        )


def peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def seconds(fleet: Keyed, frame: pd.DataFrame, threads: int) -> float:
    fleet.threads, began = threads, time.perf_counter()
    fleet.run(frame)
    return time.perf_counter() - began


def compare_threads(fleet: Keyed, keys: int, rows: int, cores: int) -> None:
    stream = frames(keys, rows)
    turns = [[seconds(fleet, next(stream), threads) for threads in (1, cores)] for _ in range(TURNS)]
    one, many = (statistics.median(times) for times in zip(*turns, strict=True))
    print(
        f"{rows} rows a key a call: {keys * rows / one:,.0f} rows a second on one thread, "
        f"{keys * rows / many:,.0f} on {cores} ({one / many:.2f}x)"
    )


def grown_bytes(keys: int = 20) -> float:
    """What Python allocates for a key whose histories are full."""
    fleet = Keyed(DensityEstimator(), "key", threads=1)
    tracemalloc.start()
    fleet.run(next(frames(keys, GROWN)), intervals=False)
    held = tracemalloc.get_traced_memory()[0]
    for key in fleet.keys():  # noqa: SIM118
        fleet.discard(key)
    freed = held - tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return freed / keys


def time_checkpoint(fleet: Keyed, keys: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, began, before = Path(folder, "fleet"), time.perf_counter(), peak_bytes()
        fleet.save(path)
        saved, more = time.perf_counter(), peak_bytes() - before
        load(path)
        size = path.stat().st_size / keys
        print(
            f"checkpoint: {size / 1000:.0f} kB a key; saved in {saved - began:.1f} s "
            f"with {more / keys / 1000:.0f} kB a key more; loaded in {time.perf_counter() - saved:.1f} s"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keys", type=int, default=10_000)
    parser.add_argument("--rows", type=int, default=20, help="of each key in one call")
    parser.add_argument("--checkpoint", action="store_true", help="also save and load all keys")
    args, cores = parser.parse_args(), os.cpu_count() or 1

    fleet = Keyed(DensityEstimator(), "key")
    Keyed(DensityEstimator(), "key").run(next(frames(2, 2)))  # Compile, and load what is loaded lazily.
    before = peak_bytes()
    print(f"{args.keys:,} keys created in {seconds(fleet, next(frames(args.keys, 1)), cores):.1f} s")
    compare_threads(fleet, args.keys, 1, cores)
    compare_threads(fleet, args.keys, args.rows, cores)
    peak = (peak_bytes() - before) / args.keys
    print(f"peak resident memory, the calls' tables included: {peak / 1000:.0f} kB a key")
    print(f"held by a key after {GROWN:,} rows: {grown_bytes() / 1000:.0f} kB")
    if args.checkpoint:
        time_checkpoint(fleet, args.keys)


if __name__ == "__main__":
    main()
