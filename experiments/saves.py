"""How long a save of `bayes-rrnade serve` holds a request up, beside another checkout's.

    python -m experiments.saves CHECKOUT [--keys 1000]

Every key gets a row. Then one client sends requests without a pause until a save has ended, and keeps the
longest. One server runs after the other. The median and the largest of those waits are reported.
"""

import argparse
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

from .checkout import ROOT
from .markdown import header, line
from .serving import metric, seconds, server, stream

_WARM = 40  # Rows of each key before anything is timed.
_SAVED = "last_save_timestamp_seconds"


def minutes(keys: int) -> Iterator[pd.DataFrame]:
    """A row of every key in each."""
    frame = stream(keys, keys)
    began = pd.Timestamp(frame["time"][0])
    for minute in range(10**6):
        rows = frame.assign(time=(began + pd.Timedelta(minutes=minute)).isoformat())
        rows[["cpu", "disk", "net"]] += np.random.default_rng(minute).normal(size=(keys, 3)).round(3)
        yield rows


def until_saved(client: httpx.Client, rows: Iterator[pd.DataFrame], keys: int, size: int) -> list[float]:
    """The seconds of each request, the looks at `/metrics` among them."""
    before, taken = metric(client, _SAVED), []
    seconds(client, next(rows))
    while True:
        ends = time.perf_counter() + 0.5
        while (began := time.perf_counter()) < ends:
            start = np.random.default_rng(len(taken)).integers(keys - size + 1)
            taken.append(seconds(client, next(rows)[start : start + size]))
        saved = metric(client, _SAVED)
        taken.append(time.perf_counter() - began)
        if saved != before:
            return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--keys", type=int, default=1000)
    parser.add_argument("--size", type=int, default=1, help="keys in a request, each with one row")
    parser.add_argument("--saves", type=int, default=3)
    args, longest = parser.parse_args(), []
    header("", "median request, ms", "longest in a save: median, ms", "largest, ms")
    for name, checkout in (("other", args.checkout), ("this", ROOT)):
        rows = minutes(args.keys)
        with (
            tempfile.TemporaryDirectory() as folder,
            server(Path(folder), "--save-every", "8", checkout=checkout) as client,
        ):
            for _ in range(_WARM):
                seconds(client, next(rows))
            until_saved(client, rows, args.keys, args.size)
            taken = [until_saved(client, rows, args.keys, args.size) for _ in range(args.saves)]
        waits = [max(own) for own in taken]
        longest.append([np.median(waits), max(waits)])
        line(name, *(f"{1000 * took:,.0f}" for took in (np.median(np.concatenate(taken)), *longest[-1])))
    line("ratio", "", *(f"{ours / theirs:.3f}" for theirs, ours in zip(*longest, strict=True)))


if __name__ == "__main__":
    main()
