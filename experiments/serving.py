"""`bayes-rrnade serve` under load, on loopback, beside `bayes-rrnade run --key` on the same rows.

Both keep a checkpoint at their default pace, and both give a line for each row. Their start and their last
save are not timed. It reads the server's memory and processor time from `/metrics`, so it needs Linux.
With `--against`, the server of another checkout takes turns with this one on the one-row requests.
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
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
_SINGLE_REQUESTS, _TURN = 1000, 50
_PROCESSOR = "process_cpu_seconds_total"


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


def of_run(frame: pd.DataFrame, folder: Path) -> np.ndarray:
    """Rows a second, by the clock and by processor time."""
    frame.to_csv(file := folder / "rows.csv", index=False)
    files = {"out": str(folder / "out.csv"), "checkpoint": str(folder / "run.ckpt")}
    with opened(Job([str(file)], Choices(key="host", time=("time",)), **files), print) as session:
        session.model.assess(pd.DataFrame())
        times = [(time.perf_counter(), time.process_time())]
        session.run(lambda *_: times.append((time.perf_counter(), time.process_time())))
    return len(frame) / np.subtract(times[-1], times[0])


@contextmanager
def server(folder: Path, *more: str, checkout: Path = ROOT) -> Iterator[httpx.Client]:
    options = ["--checkpoint", str(folder / "serve.ckpt"), "--key", "host", "--time", "time", "--port", "0"]
    command = [sys.executable, "-m", "bayes_rrnade", "serve", *options, *more]
    env = os.environ | {"PYTHONPATH": str(checkout)}
    with subprocess.Popen(command, cwd=checkout, env=env, stderr=subprocess.PIPE, text=True) as job:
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


def batches(frame: pd.DataFrame) -> None:
    memory, taken = {}, []
    with tempfile.TemporaryDirectory() as folder:
        theirs = of_run(frame, Path(folder))
        with server(Path(folder)) as client:
            began = metric(client, _PROCESSOR)
            for start in range(0, len(frame), REQUEST):
                taken.append(seconds(client, frame[start : start + REQUEST]))
                if len(taken) % max(len(frame) // REQUEST // 10, 1) == 0:
                    memory[start + REQUEST] = metric(client, "process_resident_memory_bytes") / 1e6
            ours = len(frame) / np.array([sum(taken), metric(client, _PROCESSOR) - began])
    header("rows a second", "`serve`", "`run --key`", "ratio")
    for name, own, other in zip(("by the clock", "by processor time"), ours, theirs, strict=True):
        line(name, f"{own:,.0f}", f"{other:,.0f}", f"{own / other:.2f}")
    print(f"\nThe longest request took {max(taken):.1f} s.\n")
    header("rows", *(f"{rows:,}" for rows in memory))
    line("resident MB", *(f"{size:.0f}" for size in memory.values()))


def single_rows(checkouts: list[Path]) -> None:
    """Of five keys, after as many rows as warm them up."""
    frame, taken = stream(5, 2 * _SINGLE_REQUESTS), dict[Path, list[float]]()
    with ExitStack() as stack:
        folders = {own: Path(stack.enter_context(tempfile.TemporaryDirectory())) for own in checkouts}
        clients = {own: stack.enter_context(server(folder, checkout=own)) for own, folder in folders.items()}
        for client in clients.values():
            seconds(client, frame[:_SINGLE_REQUESTS])
        began = {own: metric(client, _PROCESSOR) for own, client in clients.items()}
        for start in range(_SINGLE_REQUESTS, len(frame), _TURN):
            for own, client in clients.items():
                taken.setdefault(own, []).extend(
                    seconds(client, frame[i : i + 1]) for i in range(start, start + _TURN)
                )
        header("a one-row request, ms", "processor time", "median", "99th percentile")
        for own, client in clients.items():
            used = (metric(client, _PROCESSOR) - began[own]) / _SINGLE_REQUESTS
            line(own.name, *(f"{1000 * took:.2f}" for took in (used, *np.quantile(taken[own], [0.5, 0.99]))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=1000)
    parser.add_argument("--rows", type=int, default=1_000_000, help="0 for the one-row requests alone")
    parser.add_argument("--together", type=int, default=1, help="rows of one key that come together")
    parser.add_argument("--against", type=Path, metavar="CHECKOUT")
    args = parser.parse_args()
    single_rows([ROOT, *filter(None, [args.against])])
    if args.rows:
        print()
        batches(stream(args.keys, args.rows, args.together))


if __name__ == "__main__":
    main()
