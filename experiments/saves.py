"""How long a save of `bayes-rrnade serve` holds a request up, beside another checkout's.

    python -m experiments.saves CHECKOUT [--keys 1000]

Each server starts, and every key gets some rows. Then one client sends requests without a pause until a save
has ended, and keeps the longest. The two take turns, and each goes on from its own checkpoint.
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

_WARM = 3  # Rows of each key before anything is timed.
_BETWEEN = 10  # Requests between two looks at whether the save has ended.
_SAVED = "last_save_timestamp_seconds"


def minutes(keys: int) -> Iterator[pd.DataFrame]:
    """A row of every key in each."""
    frame = stream(keys, keys)
    began = pd.Timestamp(frame["time"][0])
    for minute in range(10**6):
        rows = frame.assign(time=(began + pd.Timedelta(minutes=minute)).isoformat())
        rows[["cpu", "disk", "net"]] += np.random.default_rng(minute).normal(size=(keys, 3)).round(3)
        yield rows


def until_saved(client: httpx.Client, rows: Iterator[pd.DataFrame], size: int) -> list[float]:
    """The seconds of each request, the looks at `/metrics` among them."""
    before, taken = metric(client, _SAVED), []
    for _ in range(_WARM):
        seconds(client, next(rows))
    while True:
        taken += [seconds(client, next(rows)[:size]) for _ in range(_BETWEEN)]
        began, saved = time.perf_counter(), metric(client, _SAVED)
        taken.append(time.perf_counter() - began)
        if saved != before:
            return taken


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--keys", type=int, default=1000)
    parser.add_argument("--size", type=int, default=1, help="keys in a request, each with one row")
    parser.add_argument("--saves", type=int, default=3)
    args = parser.parse_args()
    rows, waits = minutes(args.keys), []
    header("save", "longest request of the other, ms", "of this, ms", "ratio", "this before the save, ms")
    with tempfile.TemporaryDirectory() as theirs, tempfile.TemporaryDirectory() as ours:
        for save in range(1, args.saves + 1):
            for folder, checkout in ((theirs, args.checkout), (ours, ROOT)):
                with server(Path(folder), "--save-every", "6", checkout=checkout) as client:
                    waits.append(max(taken := until_saved(client, rows, args.size)))
            ratio, usual = waits[-1] / waits[-2], np.median(taken[:_BETWEEN])
            line(save, *(f"{1000 * wait:,.0f}" for wait in waits[-2:]), f"{ratio:.3f}", f"{1000 * usual:.0f}")


if __name__ == "__main__":
    main()
