"""Learned forgetting against fixed values of ρ, on RRNADE as published."""

import argparse
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import pandas as pd

from bayes_rrnade import DensityEstimator

from ..log import Log
from ..markdown import header, line
from ..streams import DENSITIES, LABELLED, read

FIXED = ("none", "0.9997", "0.999", "0.997", "0.99")
SEEDS, ROWS = range(3), 20_000
RESULTS = Path(__file__).parents[1] / "results"


def streams(data: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """The density streams whole, then the start of the other classification streams without their labels."""
    for name, columns in DENSITIES.items():
        yield name, read(data, name)[columns]
    for name in LABELLED:
        if name not in DENSITIES:
            yield name, read(data, name, ROWS).drop(columns="label").astype(float)


def scores(frame: pd.DataFrame, policy: str, seed: int) -> dict[str, float]:
    """The mean log density; and that without the worst 1% of rows, since outliers can decide the first."""
    model = DensityEstimator(policy if policy.isalpha() else float(policy), published=True, seed=seed)
    result = model.run(frame, intervals=False)
    rows = result.rows["log_density"][100:]
    return {"mean": result.summary["mean_log_density"], "trimmed": rows[rows >= rows.quantile(0.01)].mean()}


def lead(medians: pd.Series) -> str:
    return f"{medians['learned'] - medians[list(FIXED)].max():+.3f}"


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--out", type=Path, default=RESULTS, help="the folder of the log to resume from")
    args = parser.parse_args(arguments)
    args.out.mkdir(parents=True, exist_ok=True)
    log = Log(args.out / "rrnade_forgetting.csv", ["stream", "forgetting", "seed"])
    header("stream", "learned", *FIXED, "lead", "trimmed")
    for name, frame in streams(args.data):
        for policy, seed in product(("learned", *FIXED), SEEDS):
            if (name, policy, seed) not in log:
                log.add((name, policy, seed), **scores(frame, policy, seed))
        runs = log.read()
        medians = runs[runs["stream"] == name].groupby("forgetting")[["mean", "trimmed"]].median()
        mean = medians["mean"]
        leads = lead(mean), lead(medians["trimmed"])
        line(name, *(f"{mean[policy]:.2f}" for policy in ("learned", *FIXED)), *leads)


if __name__ == "__main__":
    main()
