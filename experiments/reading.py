"""How fast files are read, beside pandas reading them whole; and the memory of a long job (Linux).

python -m experiments.reading [--long ROWS]
"""

import argparse
import json
import re
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from subprocess import PIPE, Popen

import numpy as np
import pandas as pd

from bayes_rrnade.app.io.stream import Stream
from bayes_rrnade.app.io.writer import csv_rows

from .markdown import header, line

GERMAN = {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y %H:%M"}
FORMATS = {
    "CSV": (partial(pd.DataFrame.to_csv, index=False), partial(pd.read_csv, parse_dates=["date"])),
    "CSV with decimal commas and day-first dates": (
        partial(pd.DataFrame.to_csv, index=False, **GERMAN),
        partial(pd.read_csv, parse_dates=["date"], **GERMAN),
    ),
    "JSON Lines": (
        partial(pd.DataFrame.to_json, orient="records", lines=True, date_format="iso"),
        partial(pd.read_json, lines=True),
    ),
    "Parquet": (pd.DataFrame.to_parquet, pd.read_parquet),
}


def best_seconds(read: Callable[[Path], object], path: Path) -> float:
    seconds = []
    for _ in range(3):
        began = time.process_time()
        read(path)
        seconds.append(time.process_time() - began)
    return min(seconds)


def speeds(folder: Path, rows: int) -> None:
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 4)).round(6), columns=list("abcd"))
    frame.insert(0, "date", pd.date_range("2024", periods=rows, freq="min"))
    header("Format", "Rows a second", "Times pandas' speed")
    for name, (write, read) in FORMATS.items():
        write(frame, path := folder / "table")
        ours = best_seconds(lambda path: sum(map(len, Stream([str(path)]))), path)
        line(name, f"{round(rows / ours, -4):,.0f}", f"{best_seconds(read, path) / ours:.2f}")


def long_job(folder: Path, rows: int) -> None:
    """Pipe standard normal noise, whose true mean log density is -1.4189, through `run`."""
    checkpoint, rng = folder / "long.ckpt", np.random.default_rng(0)
    options = f"run - --names a --json --out /dev/null --save-every 5 --checkpoint {checkpoint}".split()
    job = Popen([sys.executable, "-m", "bayes_rrnade", *options], stdin=PIPE, stdout=PIPE)
    assert job.stdin
    for part in range(1, 101):
        job.stdin.write(csv_rows(pd.DataFrame({"a": rng.normal(size=rows // 100)})))
        if part % 20 == 0 and checkpoint.exists():
            peak = int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{job.pid}/status").read_text())[0])
            size = checkpoint.stat().st_size
            print(f"{part * rows // 100:,} rows: peak {peak / 1024:.0f} MiB, checkpoint {size:,} bytes")
    print(f"mean log density {json.loads(job.communicate()[0])['mean_log_density']:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000, help="of the files that are timed")
    parser.add_argument("--long", type=int, metavar="ROWS", help="run a long job instead")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if given.long:
            long_job(Path(folder), given.long)
        else:
            speeds(Path(folder), given.rows)


if __name__ == "__main__":
    main()
