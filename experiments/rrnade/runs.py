"""What the three commands share: their options, and how results are shown."""

import argparse
from pathlib import Path
from typing import Any

import pandas as pd

_EXPERIMENTS = Path(__file__).parent.parent
RESULTS, FIGURES = _EXPERIMENTS / "results", _EXPERIMENTS.parent / "docs"
CELLS = {"2RNN": "second-order", "LSTM": "lstm", "GRU": "gru"}


def options(description: str | None, data: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    if data:
        parser.add_argument("--data", type=Path, help="the folder of real streams")
    parser.add_argument("--out", type=Path, help="a folder for results and figures, instead of the project's")
    parser.add_argument("--seeds", type=int, default=5, help="how many (default: 5)")
    parser.add_argument("--quick", action="store_true", help="one seed on short generated streams")
    return parser


def parse(parser: argparse.ArgumentParser, argv: list[str] | None) -> argparse.Namespace:
    """Adds the folders `results` and `figures`. A quick run never writes among the real results."""
    args = parser.parse_args(argv)
    if args.seeds < 1:
        parser.error("--seeds must be 1 or more")
    if args.quick:
        args.data, args.seeds, args.out = None, 1, (args.out or _EXPERIMENTS / "output") / "quick"
    elif "data" in args and not (args.data and args.data.is_dir()):
        parser.error("--data must name the folder of real streams")
    args.results, args.figures = args.out or RESULTS, args.out or FIGURES
    for folder in (args.results, args.figures):
        folder.mkdir(parents=True, exist_ok=True)
    return args


def mean_and_spread(values: pd.Series, digits: int) -> str:
    spread = f" ({values.std():.{digits}f})" if len(values) > 1 else ""
    return f"{values.mean():.{digits}f}{spread}"


def save_figure(figure: Any, path: Path) -> None:
    """As a PNG of 64 colours, which is a third of the size."""
    from PIL import Image

    figure.savefig(path, dpi=90)
    Image.open(path).convert("RGB").quantize(64, Image.Quantize.FASTOCTREE).save(path, optimize=True)
