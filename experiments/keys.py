"""Many streams: memory per key, rows a second, and the gain from more cores.

    python -m experiments.keys [--keys 10000] [--rows 20] [--checkpoint]
    python -m experiments.keys --keys 100000 --fill 4GB

Every key is a three-column random walk, and the keys' rows are interleaved. The default model is used, with
intervals. One thread and all cores take turns on the same fleet, and the mean time of each is reported.
With `--fill`, keys are added until that budget of memory refuses one, and are then saved and loaded.
"""

import argparse
import gc
import os
import resource
import sys
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd

from bayes_rrnade import Classifier, DensityEstimator, InputError, Keyed, Regressor, load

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


def seconds(fleet: Keyed, frame: pd.DataFrame, threads: int) -> tuple[float, float]:
    """By the wall clock, and of processor time."""
    fleet.threads, wall, processor = threads, time.perf_counter(), time.process_time()
    fleet.run(frame)
    return time.perf_counter() - wall, time.process_time() - processor


def compare_threads(fleet: Keyed, stream: Iterator[pd.DataFrame], rows: int, cores: int) -> None:
    times = np.array([[seconds(fleet, next(stream), n) for n in (1, cores)] for _ in range(TURNS)])
    (one, processor), (many, _) = times.mean(axis=0) / len(fleet.keys())
    print(
        f"{rows} rows a key a call: {processor * 1000:.2f} ms of processor time a key; "
        f"{rows / one:,.0f} rows a second on one thread, {rows / many:,.0f} on {cores} ({one / many:.2f}x)"
    )


def grown_bytes(kind: type, keys: int = 20) -> float:
    """What is freed by discarding a key whose histories are full."""
    fleet, frame = Keyed(kind(), "key", threads=1), next(frames(keys, GROWN))
    y = {Regressor: frame["a"] + np.sin(frame.index), Classifier: frame["a"].diff(keys) > 0}.get(kind)
    fleet.run(frame[:0], None if y is None else y[:0])  # Compile before memory is traced.
    tracemalloc.start()
    fleet.run(frame, y)
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    for key in range(keys):
        fleet.discard(key)
    freed = held - tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    return freed / keys


def time_spark_step(rows: int, repeats: int = 50) -> None:
    """Our share of an executor's work on one key: open its state, run its rows, and write it back."""
    from bayes_rrnade.spark.step import LEADING, Step

    step, names = Step(DensityEstimator(), list("abc"), list("abc")), [*LEADING, *"abc"]
    frame = next(frames(1, GROWN + rows)).assign(sequence=range(GROWN + rows), valid=True)[names]
    state, began = step(frame[:GROWN], None)[1], time.process_time()
    for _ in range(repeats):
        step(frame[GROWN:], state)
    each = (time.process_time() - began) / repeats
    print(f"Spark step of {rows} rows: {each * 1000:.1f} ms of processor time a key, without Spark's own")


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


def fill(keys: int, budget: str, each: int = 500) -> None:
    """All keys in one call, and then `each` in a call."""
    fleet, frame = Keyed(DensityEstimator(), "key", max_memory=budget), next(frames(keys, 1))
    before = peak_bytes()

    def tell(what: str) -> None:
        print(f"{what}; peak resident memory has risen by {(peak_bytes() - before) / 1e9:.2f} GB")

    for size in (keys, each):
        try:
            for start in range(len(fleet.keys()), keys, size):
                began = time.perf_counter()
                fleet.run(frame[start : start + size])
        except InputError as error:
            print(f"{size:,} keys refused in {time.perf_counter() - began:.1f} s: {error}")
        tell(f"{len(fleet.keys()):,} keys count for {fleet.memory / 1e9:.2f} GB")
    with tempfile.TemporaryDirectory() as folder:
        fleet.save(path := Path(folder, "fleet"))
        tell("saved")
        for key in fleet.keys():  # noqa: SIM118
            fleet.discard(key)
        again = load(path)
        again.run(frame[: len(again.keys())])
        tell("discarded, loaded and run again")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keys", type=int, default=10_000)
    parser.add_argument("--rows", type=int, default=20, help="of each key in one call")
    parser.add_argument(
        "--checkpoint", action="store_true", help="also save and load all keys, at 3x the memory"
    )
    parser.add_argument("--fill", metavar="BUDGET", help="only fill so much memory, and use twice as much")
    args, cores = parser.parse_args(), os.cpu_count() or 1

    fleet = Keyed(DensityEstimator(), "key")
    Keyed(DensityEstimator(), "key").run(next(frames(2, 2)))  # Compile, and load what is loaded lazily.
    if args.fill:
        return fill(args.keys, args.fill)
    before = peak_bytes()
    print(f"{args.keys:,} keys created in {seconds(fleet, next(frames(args.keys, 1)), cores)[0]:.1f} s")
    for rows in (1, args.rows):
        compare_threads(fleet, frames(args.keys, rows), rows, cores)
    peak = (peak_bytes() - before) / args.keys
    print(f"peak resident memory, the calls' tables included: {peak / 1000:.0f} kB a key")
    for kind in (DensityEstimator, Regressor, Classifier):
        print(f"held by a {kind.__name__} after {GROWN:,} rows: {grown_bytes(kind) / 1000:.0f} kB")
    if find_spec("pyspark"):
        time_spark_step(args.rows)
    if args.checkpoint:
        time_checkpoint(fleet, args.keys)


if __name__ == "__main__":
    main()
