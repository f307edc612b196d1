"""Learned forgetting against the best fixed ρ, which is picked in hindsight.

    python -m experiments.forgetting --data DIR [--batch B] [--only TASK ...] [--conjugate] [--release DIR]

Figures are nats a row. With --release, that checkout plays the same rows, and its fixed ρ counts too.
"""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ..checkout import checkout
from ..markdown import header, line
from . import play
from .tasks import ROWS, TASKS

FIXED = 1.0, 0.999, 0.997, 0.99, 0.97
CONJUGATE = {
    play.coin: ["electricity", "weather"],
    play.regression: ["transformer", "transformer 2", "air", "still", "gradual", "abrupt"],
    play.gaussians: ["weather", "transformer"],
    play.mixture: ["weather", "transformer"],
}


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real streams")
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--rows", type=int, default=ROWS)
    parser.add_argument(
        "--only", nargs="+", choices=TASKS, default=list(TASKS), metavar="TASK", help="%(choices)s"
    )
    parser.add_argument("--conjugate", action="store_true", help="the conjugate models, instead of Pyro's")
    parser.add_argument("--release", type=Path, metavar="DIR", help="another checkout")
    return parser.parse_args()


def main() -> None:
    args, leads = options(), []
    players = CONJUGATE if args.conjugate else {play.pyro_model: args.only}
    with ExitStack() as stack:
        callers: list[Callable[..., play.Played]] = [lambda player, *given: player(*given)]
        if args.release:
            callers.append(stack.enter_context(checkout(args.release)))
        theirs = ["the release's learned", "time over the release's"] if args.release else []
        header("task", "learned", "none", "best fixed", "its ρ", "lead", *theirs)
        for player, name in (
            (p, name) for p, names in players.items() for name in names if name in args.only
        ):
            task = TASKS[name](args.data)
            learned, *released = (call(player, task, "learned", args.batch, args.rows) for call in callers)
            fixed = np.array(
                [[call(player, task, rho, args.batch, args.rows).score for rho in FIXED] for call in callers]
            )
            leads.append(learned.score - fixed.max())
            scores = (f"{score:.3f}" for score in (learned.score, fixed[0, 0], fixed.max()))
            others = [text for old in released for text in (f"{old.score:.3f}", f"{learned[1] / old[1]:.1f}")]
            label = f"{player.__name__}: {name}" if args.conjugate else name
            line(label, *scores, f"{FIXED[fixed.max(axis=0).argmax()]:g}", f"{leads[-1]:+.3f}", *others)
    print(f"\nThe lead is {np.mean(leads):+.3f} on average, and {min(leads):+.3f} at worst.")


if __name__ == "__main__":
    main()
