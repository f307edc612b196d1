"""`bayes-rrnade serve` under load, on loopback, beside `bayes-rrnade run --key` on the same rows.

Both keep a checkpoint at their default pace, and both give a line for each row. Their start and their last
save are not timed. It reads the server's memory from `/metrics`, so it needs Linux.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

from bayes_rrnade.app.io.options import Choices
from bayes_rrnade.app.job.order import Job
from bayes_rrnade.app.job.session import opened

from .checkout import ROOT
from .markdown import header, line

REQUEST = 1000  # Rows.
_SINGLE_REQUESTS = 1000


def stream(keys: int, rows: int, together: int = 1) -> pd.DataFrame:
    """Each key has a row a minute, and sends so many `together`."""
    rng, (sending, within) = np.random.default_rng(0), np.divmod(np.arange(rows), together)
    minute = sending // keys * together + within
    times = pd.date_range("2025-03-03", periods=minute.max() + 1, freq="min").strftime("%Y-%m-%dT%H:%M:%S")
    frame = pd.DataFrame({"time": times[minute], "host": [f"host{i % keys}" for i in sending]})
    day = np.sin(2 * np.pi * minute / 1440)
    return frame.assign(
        **{name: (50 + 10 * day + rng.normal(size=rows)).round(3) for name in ("cpu", "disk", "net")}
    )


def of_run(frame: pd.DataFrame, folder: Path) -> float:
    frame.to_csv(file := folder / "rows.csv", index=False)
    files = {"out": str(folder / "out.csv"), "checkpoint": str(folder / "run.ckpt")}
    with opened(Job([str(file)], Choices(key="host", time=("time",)), **files), print) as session:
        session.model.assess(pd.DataFrame())
        times = [time.perf_counter()]
        session.run(lambda *_: times.append(time.perf_counter()))
    return len(frame) / (times[-1] - times[0])


@contextmanager
def server(folder: Path, *more: str, checkout: Path = ROOT) -> Iterator[httpx.Client]:
    options = ["--checkpoint", str(folder / "serve.ckpt"), "--key", "host", "--time", "time", "--port", "0"]
    command = [sys.executable, "-m", "bayes_rrnade", "serve", *options, *more]
    with subprocess.Popen(command, cwd=checkout, stderr=subprocess.PIPE, text=True) as job:
        try:
            url = next(said.split()[-1] for said in job.stderr or () if said.startswith("Ready"))
            with httpx.Client(base_url=url, timeout=600, trust_env=False) as client:
                yield client
        finally:
            job.kill()


def seconds(client: httpx.Client, rows: pd.DataFrame) -> float:
    body, began = rows.to_json(orient="records"), time.perf_counter()
    client.post("/rows", content=body).raise_for_status()
    return time.perf_counter() - began


def metric(client: httpx.Client, name: str) -> float:
    found = re.findall(rf"(?m)^\w*{name} (.+)", client.get("/metrics").text)
    return float(found[0]) if found else 0.0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--together", type=int, default=1, help="rows of one key that come together")
    args, memory, taken = parser.parse_args(), {}, []
    frame = stream(args.keys, args.rows + _SINGLE_REQUESTS, args.together)
    with tempfile.TemporaryDirectory() as folder:
        theirs = of_run(frame[: args.rows], Path(folder))
        with server(Path(folder)) as client:
            for start in range(0, args.rows, REQUEST):
                taken.append(seconds(client, frame[start : start + REQUEST]))
                if len(taken) % max(args.rows // REQUEST // 10, 1) == 0:
                    memory[start + REQUEST] = metric(client, "process_resident_memory_bytes") / 1e6
            single = [seconds(client, frame[i : i + 1]) for i in range(args.rows, len(frame))]
    ours = args.rows / sum(taken)
    header("`serve`, rows a second", "`run --key`", "ratio", "longest request, s")
    line(f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}", f"{max(taken):.1f}")
    print()
    header("one-row requests", "median, ms", "99th percentile, ms")
    line(f"{len(single):,}", *(f"{1000 * took:.1f}" for took in np.quantile(single, [0.5, 0.99])))
    print()
    header("rows", *(f"{rows:,}" for rows in memory))
    line("resident MB", *(f"{size:.0f}" for size in memory.values()))


if __name__ == "__main__":
    main()
