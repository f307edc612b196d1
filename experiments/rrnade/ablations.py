"""Figure 3: RRNADE against itself without recurrence (NR), without densities (ND) and without both (NRND).

    python -m experiments.rrnade.ablations --data DIR

RRNADE's own runs are shared with the tables. Finished runs, and a figure that exists, are not repeated.
"""

from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from ..log import Log
from ..markdown import markdown
from . import baselines, protocol
from .data import QUICK, load
from .runs import CELLS, mean_and_spread, options, parse, save_figure
from .tables import open_log

STREAMS = ("rialto", "overlap", "interchanging_rbf", "moving_rbf", "electricity", "weather")
MODELS = (*CELLS, *baselines.BASELINES)
_CURVE_ROWS, _EPOCHS = 20_000, 10


def play(frame: pd.DataFrame, model: str, seed: int) -> tuple[np.ndarray, str]:
    if model in CELLS:
        return protocol.published(frame, CELLS[model], seed)
    winner, sizes = baselines.choose(model, frame, seed)
    return baselines.run(winner, frame.iloc[protocol.selection_rows(frame) :]), protocol.brief(sizes)


def running_accuracy(frame: pd.DataFrame, proba: np.ndarray) -> pd.Series:
    """In per cent, for the last ``len(proba)`` rows."""
    return 100 * (frame["label"].iloc[-len(proba) :] == proba.argmax(axis=1)).expanding(50).mean()


def draw(data: Path | None, path: Path) -> None:
    """Seed 0: where the order of the rows matters, and where the densities do."""
    from matplotlib import colormaps
    from matplotlib.figure import Figure

    figure, names = Figure((10, 3.4), layout="constrained"), STREAMS[:2] if data else QUICK
    left, right = figure.subplots(1, 2)
    for axes, name, models in zip((left, right), names, ((*CELLS, "NR"), ("GRU", "NR")), strict=True):
        frame = load(data, name).iloc[:_CURVE_ROWS]
        for model in models:
            curve, colour = running_accuracy(frame, play(frame, model, 0)[0]), f"C{MODELS.index(model)}"
            axes.plot(curve, color=colour, label=f"RRNADE-{model}" if model in CELLS else model)
        axes.set(title=name, xlabel="row", ylabel="running accuracy, %")
    network, skip = baselines.choose("NRND", frame, 0)[0], protocol.selection_rows(frame)
    for epoch in range(_EPOCHS):
        proba = baselines.run(network, frame.iloc[0 if epoch else skip :])[skip - len(frame) :]
        label = f"NRND, pass {epoch + 1}" if epoch in (0, _EPOCHS - 1) else None
        colour = colormaps["Greys"](0.35 + 0.65 * epoch / _EPOCHS)
        right.plot(running_accuracy(frame, proba), color=colour, linewidth=0.8, label=label, zorder=1)
    left.legend(loc="upper right", ncols=2)
    right.legend(loc="lower right", ncols=2)
    save_figure(figure, path)


def summary(results: pd.DataFrame, streams: list[str]) -> pd.DataFrame:
    runs = results[results["metric"] == "accuracy"].groupby(["stream", "model"])["score"]
    table = runs.agg(mean_and_spread, 1).unstack()
    return table.reindex(index=streams, columns=MODELS).reset_index()


def main(argv: list[str] | None = None) -> None:
    parser = options(__doc__)
    parser.add_argument("--streams", nargs="+", choices=STREAMS, default=STREAMS)
    args = parse(parser, argv)
    whole = open_log(args.results)
    ablated = Log(args.results / "rrnade_ablations.csv", whole.key)
    streams = list(QUICK[1:] if args.quick else args.streams)
    for stream in streams:
        frame = load(args.data, stream)
        for seed, model in product(range(args.seeds), MODELS):
            log = whole if model in CELLS else ablated
            if (key := ("accuracy", stream, model, seed)) not in log:
                proba, sizes = play(frame, model, seed)
                log.add(key, rows=len(frame), score=protocol.score(frame, proba, "accuracy"), sizes=sizes)
    if not (path := args.figures / "rrnade-ablations.png").exists():
        draw(args.data, path)
    print(markdown(summary(pd.concat([whole.read(), ablated.read()]), streams)))


if __name__ == "__main__":
    main()
