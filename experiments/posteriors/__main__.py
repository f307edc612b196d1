"""StreamingSVI, against the exact posterior given all the rows, each weighted by its age.

    python -m experiments.posteriors --data DIR [--only NAME ...] [--covariance X] [--release DIR]

Errors of means are in exact standard deviations, and spreads are over the exact ones. Times are processor
time for an update, the mean over the stream. With --release, the two checkouts take turns, a stream each.
"""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from ..checkout import checkout
from ..markdown import header, line
from . import cases
from .fitting import Fit, fit
from .scores import HYPERPARAMETERS, against, found_components, network_rmse
from .truth import truth

Fitters = dict[str, Callable[..., Fit]]
KNOWN = (*cases.MADE, *cases.REAL, *cases.DRIFTING, *cases.LARGER)
NAMES = (*KNOWN, "mixture", "network")
MIXTURE_SEEDS, NETWORK_SEEDS = 10, 3
ONE_BATCH_STEPS = 2000


def in_turns(fitters: Fitters, streams: list[cases.Case], seed: int, **settings: int) -> dict[str, list[Fit]]:
    turns = [[run(case, seed + i, **settings) for run in fitters.values()] for i, case in enumerate(streams)]
    return dict(zip(fitters, map(list, zip(*turns, strict=True)), strict=True))


def timing(fits: dict[str, list[Fit]], who: str) -> str:
    seconds = {name: pd.Series([one.seconds for one in own]).mean() for name, own in fits.items()}
    ratio = seconds[who] / seconds.get("release", np.nan)
    if np.isnan(seconds[who]):
        return ""
    return f"{1000 * seconds[who]:.0f}" + (f" ({ratio:.2f}×)" if who != "release" and ratio > 0 else "")


def accuracy(exact: pd.DataFrame, one: Fit) -> list[str]:
    if one.refusal:
        return [one.refusal, "", ""]
    table = against(exact, one.draws)
    errors, apart = table["error"].fillna(np.inf), table.index.isin(HYPERPARAMETERS)
    spreads = table["spread"][~apart]
    return [
        f"{errors.max():.2f} (`{errors.idxmax()}`)",
        f"{spreads.min():.2f} to {spreads.max():.2f}" if len(spreads) else "",
        ", ".join(f"`{name}` {spread:.2f}" for name, spread in table["spread"][apart].items()),
    ]


def known(fitters: Fitters, names: list[str], args: argparse.Namespace) -> None:
    header("case", "checkout", "worst error of a mean", "spreads", "hyperparameters' spreads", "ms an update")
    for name in names:
        case = cases.load(name, args.data)
        exact, fits = truth(name, case, args.truth), in_turns(fitters, [case], args.seed)
        for who, (one,) in fits.items():
            line(name, who, *accuracy(exact, one), timing(fits, who))
    print()


def mixture(fitters: Fitters, seed: int) -> None:
    fits = in_turns(fitters, [cases.mixture(seed + i) for i in range(MIXTURE_SEEDS)], seed)
    header("case", "checkout", "seeds with all components found", "seeds refused", "ms an update")
    for who, own in fits.items():
        found = [found_components(one.draws) for one in own if not one.refusal]
        line("mixture", who, f"{sum(found)} of {len(own)}", len(own) - len(found), timing(fits, who))
    print()


def network(fitters: Fitters, seed: int) -> None:
    streams = [cases.network(seed + i) for i in range(NETWORK_SEEDS)]
    test = cases.network(seed, test=True).rows
    fits = in_turns(fitters, streams, seed)
    whole = in_turns(fitters, streams, seed, batch=len(streams[0].rows[0]), steps=ONE_BATCH_STEPS)

    def errors(own: list[Fit]) -> str:
        return ", ".join(one.refusal or f"{network_rmse(one.draws, *test):.3f}" for one in own)

    header("case", "checkout", "test RMSE by seed, streamed", "in one batch", "ms an update")
    for who in fitters:
        line("network", who, errors(fits[who]), errors(whole[who]), timing(fits, who))


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, help="the folder of real streams")
    parser.add_argument(
        "--only", nargs="+", action="extend", choices=NAMES, metavar="NAME", help="%(choices)s"
    )
    parser.add_argument("--covariance", choices=("auto", "full", "low-rank", "diagonal"))
    parser.add_argument(
        "--release", type=Path, metavar="DIR", help="another checkout, run with its own defaults"
    )
    parser.add_argument("--truth", action="store_true", help="find the exact posteriors again, and keep them")
    parser.add_argument(
        "--seed", type=int, default=0, help="of the fits, and the mixture's and network's rows"
    )
    args = parser.parse_args()
    args.only = args.only or NAMES
    if set(args.only) & {*cases.REAL, *cases.DRIFTING} and not (args.data and args.data.is_dir()):
        parser.error("--data must name the folder of real streams")
    if args.release and not (args.release / "bayes_rrnade").is_dir():
        parser.error("--release must name a folder that holds bayes_rrnade")
    return args


def main() -> None:
    args = options()
    with ExitStack() as stack:
        fitters: Fitters = {"ours": partial(fit, covariance=args.covariance) if args.covariance else fit}
        if args.release:
            fitters["release"] = partial(stack.enter_context(checkout(args.release)), fit)
        in_turns(fitters, [cases.linear()], 0, batch=320)  # A first update imports much: leave that untimed.
        if names := [name for name in KNOWN if name in args.only]:
            known(fitters, names, args)
        if "mixture" in args.only:
            mixture(fitters, args.seed)
        if "network" in args.only:
            network(fitters, args.seed)


if __name__ == "__main__":
    main()
