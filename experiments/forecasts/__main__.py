"""Forecasts with default settings, beside published figures, simple rules and two peers.

    python -m experiments.forecasts --data DATA [--parts PART...] [--sets SET...]

    sets     twelve public sets, against the best published figure of each (sets.py has the sources)
    peers    a fixed sample of each set, beside statsforecast's AutoETS and amazon/chronos-bolt-small
    ablation that sample, without each forecaster in turn
    far      ETTh2 at 24 and 48 steps, beside the last value
    year     peyton_manning a year ahead, beside seasonal naive
    inputs   vic_elec with and without its inputs, on holidays and other days

`sets` and `peers` keep their lines in --results, and measure only what is not there: delete a line or a file
to measure it again. The peers need `pip install statsforecast chronos-forecasting`.
"""

import argparse
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ..markdown import markdown
from . import ablation, accuracy, cases
from .methods import METHODS
from .sets import SETS

RESULTS = Path(__file__).parents[1] / "results"
PARTS = {
    "sets": lambda args: accuracy.against_published(args.data, args.results, args.sets, args.every),
    "peers": lambda args: accuracy.beside_peers(args.data, args.results, args.sets, args.methods),
    "ablation": lambda args: ablation.without_each(args.data, args.sets),
    "far": lambda args: cases.far_ahead(args.data, args.every),
    "year": lambda args: cases.year_ahead(args.data),
    "inputs": lambda args: cases.known_inputs(args.data, args.every),
}


def _figure(value: float) -> str:
    if np.isnan(value):
        return ""
    return (
        f"{value:,.0f}" if value >= 100 or isinstance(value, int) else f"{value:.{3 if value >= 0.1 else 4}f}"
    )


def _text(table: pd.DataFrame) -> str:
    return markdown(table.map(_figure).reset_index())


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    for option, known in (("--parts", PARTS), ("--sets", SETS), ("--methods", METHODS)):
        parser.add_argument(
            option, nargs="+", choices=known, default=list(known), metavar="NAME", help=", ".join(known)
        )
    parser.add_argument(
        "--every", type=int, default=1, metavar="K", help="every K-th series or origin: quick, not comparable"
    )
    parser.add_argument("--results", type=Path, default=RESULTS, metavar="FOLDER")
    args = parser.parse_args(arguments)
    if args.every < 1:
        parser.error("--every must be at least 1")
    args.results.mkdir(parents=True, exist_ok=True)
    for part in args.parts:
        print(f"## {part}\n\n{_text(PARTS[part](args))}\n", flush=True)


if __name__ == "__main__":
    main()
