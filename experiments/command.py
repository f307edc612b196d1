"""The command line of an experiment that prints several tables."""

import argparse
from collections.abc import Callable
from pathlib import Path


def run_parts(description: str | None, *parts: Callable[[Path], None]) -> None:
    """Each part gets the folder of `--data`. `--parts` picks some by name."""
    named = {part.__name__: part for part in parts}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=named, default=list(named))
    args = parser.parse_args()
    for name in args.parts:
        named[name](args.data)
        print(flush=True)
