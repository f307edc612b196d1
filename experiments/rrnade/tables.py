"""Tables 1 to 3: RRNADE as published with three cells, and the default classifier.

    python -m experiments.rrnade.tables --data DIR [--table 1]

Table 1 is the AUC on each stream's two largest classes; 2 and 3 are accuracy. Runs already in
rrnade_tables.csv are not repeated.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from ..log import Log
from ..markdown import markdown
from . import protocol
from .data import QUICK, load
from .published import METRICS, TABLES
from .runs import CELLS, mean_and_spread, options, parse

MODELS = (*CELLS, "default", "labels")


def open_log(folder: Path) -> Log:
    return Log(folder / "rrnade_tables.csv", ["metric", "stream", "model", "seed"])


def play(frame: pd.DataFrame, model: str, seed: int) -> tuple[np.ndarray, str]:
    if model in CELLS:
        return protocol.published(frame, CELLS[model], seed)
    return protocol.default(frame, seed) if model == "default" else protocol.labels_only(frame), ""


def compare(results: pd.DataFrame, table: int) -> pd.DataFrame:
    """Ours, as mean (standard deviation over seeds), beside the paper's."""
    lines = []
    for stream, (*paper, rival) in TABLES[table].items():
        runs = results[(results["metric"] == METRICS[table]) & (results["stream"] == stream)]
        if runs.empty:
            continue
        ours = {model: runs["score"][runs["model"] == model] for model in MODELS}
        shown = {model: mean_and_spread(scores, 1) for model, scores in ours.items() if len(scores)}
        lines.append(
            {
                "stream": stream,
                "rows": f"{runs['rows'].iloc[0]:,}",
                "paper: best rival": f"{rival:.1f}",
                f"paper: {', '.join(CELLS)}": ", ".join(f"{figure:.1f}" for figure in paper),
                **{cell: shown.get(cell) for cell in CELLS},
                "default": shown.get("default"),
                "lead": f"{ours['default'].mean() - max(paper):+.2f}" if "default" in shown else None,
                "labels only": shown.get("labels"),
            }
        )
    return pd.DataFrame(lines)


def main(argv: list[str] | None = None) -> None:
    parser, known = options(__doc__), sorted({stream for rows in TABLES.values() for stream in rows})
    parser.add_argument("--table", type=int, nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--streams", nargs="+", choices=known, default=known, metavar="NAME")
    parser.add_argument("--models", nargs="+", choices=MODELS, default=MODELS)
    args = parse(parser, argv)
    log = open_log(args.results)
    streams = QUICK if args.quick else args.streams
    rows = dict.fromkeys((METRICS[t], name) for t in args.table for name in TABLES[t] if name in streams)
    for metric, stream in rows:
        frame = None
        for seed, model in product(range(args.seeds), args.models):
            if (key := (metric, stream, model, seed)) in log or (model == "labels" and seed):
                continue
            frame = load(args.data, stream, binary=metric == "auc") if frame is None else frame
            proba, sizes = play(frame, model, seed)
            log.add(key, rows=len(frame), score=protocol.score(frame, proba, metric), sizes=sizes)
    for table in args.table if rows else ():
        print(f"\nTable {table}\n\n{markdown(compare(log.read(), table))}")


if __name__ == "__main__":
    main()
