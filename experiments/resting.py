"""`bayes-rrnade run --key` with more keys than its budget of memory holds, and with all in memory.

    python -m experiments.resting [--keys 20000] [--rows 10] [--budget 600MB]

Each key has three columns and a row a minute. The whole command is timed, with its saves. The run in memory
needs 0.4 MB a key, and each run up to 1 MB a key of the temporary folder.
"""

import argparse
import filecmp
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bayes_rrnade.keyed.budget import VARIABLE

from .markdown import header, line
from .serving import stream


def run(file: Path, name: str, budget: str) -> tuple[float, float, float, float]:
    """Seconds by the wall clock and of the processor, and gigabytes of peak memory and of the checkpoint."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["--key", "host", "--time", "time", "--checkpoint", saved := Path(folder, "job.ckpt")]
        options += ["--out", file.with_name(f"{name}.csv"), "--events", file.with_name(f"{name}.jsonl")]
        command, began = [sys.executable, "-m", "bayes_rrnade", "run", file, *options], time.perf_counter()
        job = subprocess.Popen(command, env=os.environ | {VARIABLE: budget}, stdout=subprocess.DEVNULL)
        _, job.returncode, used = os.wait4(job.pid, 0)
        if job.returncode:
            raise SystemExit("the command failed")
        peak = used.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return (
            time.perf_counter() - began,
            used.ru_utime + used.ru_stime,
            peak / 1e9,
            saved.stat().st_size / 1e9,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--keys", type=int, default=20_000)
    parser.add_argument("--rows", type=int, default=10, help="of each key")
    parser.add_argument("--together", type=int, default=1, help="rows of one key that come together")
    parser.add_argument("--budget", default="600MB")
    args, figures = parser.parse_args(), []
    header("keys", "wall clock, s", "processor, s", "peak resident GB", "checkpoint, GB")
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "rows.csv")
        stream(args.keys, args.keys * args.rows, args.together).to_csv(file, index=False)
        for name, budget in (("on disk", args.budget), ("in memory", "1000TB")):
            figures.append(run(file, name, budget))
            line(name, *(f"{figure:.2f}" for figure in figures[-1]))
        line("ratio", *(f"{ours / theirs:.2f}" for ours, theirs in zip(*figures, strict=True)))
        for what, ending in (("results", "csv"), ("events", "jsonl")):
            pair = (file.with_name(f"{name}.{ending}") for name in ("on disk", "in memory"))
            print(f"The {what} {'are the same bytes' if filecmp.cmp(*pair, shallow=False) else 'DIFFER'}.")


if __name__ == "__main__":
    main()
