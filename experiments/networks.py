"""A network under `StreamingSVI`, beside the same one under Adam at the best of five rates.

    python -m experiments.networks --data DIR [--sizes]

Each batch of 32 rows is scored, and then learned. With --sizes, it times networks of up to 100,000 weights.
"""

import argparse
import pickle
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor, nn

from bayes_rrnade import StreamingSVI, bayesian_module

from .markdown import header, line
from .streams import labelled

STREAMS = "electricity", "weather", "insects", "covtype"
RATES = 3e-4, 1e-3, 3e-3, 1e-2, 3e-2
ROWS, BATCH, DRAWS = 20_000, 32, 64


class Classify(NamedTuple):
    net: nn.Module

    def __call__(self, x: Tensor, y: Tensor) -> None:
        logits = bayesian_module("net", self.net)(x)
        with pyro.plate("rows", len(y)):
            pyro.deterministic("chances", logits.softmax(-1), event_dim=1)
            pyro.sample("y", dist.Categorical(logits=logits), obs=y)


def mlp(columns: int, classes: int, weights: int = 5000) -> nn.Module:
    """Of two equal hidden layers, with about so many weights."""
    edges = columns + classes + 2
    units = round((np.sqrt(edges**2 + 4 * weights) - edges) / 2)
    torch.manual_seed(0)
    layers = (
        nn.Linear(columns, units),
        nn.ReLU(),
        nn.Linear(units, units),
        nn.ReLU(),
        nn.Linear(units, classes),
    )
    return nn.Sequential(*layers)


def play(x: Tensor, y: Tensor, predict: Callable[..., Tensor], learn: Callable[..., object]) -> list[float]:
    """The log loss, the expected calibration error over ten bins, and the median seconds of an update."""
    chances, seconds = [], []
    for rows in zip(x.split(BATCH), y.split(BATCH), strict=True):
        chances.append(predict(*rows))
        began = time.process_time()
        learn(*rows)
        seconds.append(time.process_time() - began)
    p = torch.cat(chances).double()
    sure, guess = p.max(dim=1)
    error = torch.bincount((10 * sure).long(), sure - (guess == y).double()).abs().sum() / len(y)
    return [-float(p[torch.arange(len(y)), y].log().mean()), float(error), float(np.median(seconds))]


def ours(x: Tensor, y: Tensor) -> list[float]:
    stream = StreamingSVI(Classify(mlp(x.shape[1], int(y.max()) + 1)))
    return play(
        x, y, lambda *rows: torch.tensor(stream.predict(*rows, draws=DRAWS)["chances"].mean(0)), stream.update
    )


def adam(x: Tensor, y: Tensor, rate: float) -> list[float]:
    optimiser = torch.optim.Adam((net := mlp(x.shape[1], int(y.max()) + 1)).parameters(), rate)

    def learn(x: Tensor, y: Tensor) -> None:
        optimiser.zero_grad()
        nn.functional.cross_entropy(net(x), y).backward()
        optimiser.step()

    return play(x, y, lambda x, _: net(x).detach().double().softmax(-1), learn)


def standardised(frame: pd.DataFrame) -> Tensor:
    """By the rows so far, within three standard deviations."""
    spread = frame.expanding().std(ddof=0)
    scaled = ((frame - frame.expanding().mean()) / spread.where(spread > 0)).fillna(0).clip(-3, 3)
    return torch.tensor(scaled.to_numpy(), dtype=torch.float32)


def sizes() -> None:
    header("weights", "time of an update, over the first", "checkpoint, over the first")
    x, y, first = torch.randn(30 * BATCH, 8), torch.randint(2, (30 * BATCH,)), None
    for weights in (5000, 20_000, 100_000):
        stream = StreamingSVI(Classify(mlp(8, 2, weights)))
        found = np.array(
            [play(x, y, lambda x, _: x[:, :2].softmax(-1), stream.update)[2], len(pickle.dumps(stream))]
        )
        first = found if first is None else first
        line(f"{weights:,}", *(f"{ratio:.1f}" for ratio in found / first))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True, help="the folder of real streams")
    parser.add_argument("--sizes", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    if args.sizes:
        return sizes()
    header(
        "stream",
        "log loss",
        "Adam's",
        "its rate",
        "calibration error",
        "Adam's",
        "an update, in Adam's steps",
    )
    for name in STREAMS:
        frame, labels = labelled(args.data, name, ROWS)
        x, y = standardised(frame), torch.tensor(labels).long()
        own, (theirs, rate) = ours(x, y), min((adam(x, y, rate), rate) for rate in RATES)
        losses, errors = ([f"{each[i]:.3f}" for each in (own, theirs)] for i in (0, 1))
        line(name, *losses, f"{rate:g}", *errors, f"{own[2] / theirs[2]:.0f}")


if __name__ == "__main__":
    main()
