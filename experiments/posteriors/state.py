"""Models with a state that runs through time, and their exact posteriors on a grid."""

import numpy as np
import pandas as pd
import pyro
import pyro.distributions as dist
import torch
from scipy import stats
from scipy.signal import lfilter
from scipy.special import softmax
from torch import Tensor

from bayes_rrnade import carried

from .moments import on_grid

POINTS = 41  # Of a grid, along each value.


def local_level(y: Tensor) -> None:
    step = pyro.sample("step", dist.LogNormal(-1.0, 1.0))
    noise = pyro.sample("noise", dist.LogNormal(0.0, 1.0))
    with pyro.plate("rows", len(y)):
        moves = pyro.sample("move", dist.Normal(0.0, 1.0))
        level = carried("level", torch.tensor(0.0)) + step * moves.cumsum(-1)
        pyro.sample("y", dist.Normal(level, noise), obs=y)
    pyro.deterministic("level", level[-1])


def _decays(factor: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """What each row keeps of the state before the batch (rows,), and of each row's input (rows, rows)."""
    lag = torch.arange(rows)[:, None] - torch.arange(rows)
    return factor ** torch.arange(1, rows + 1), (factor ** lag.clamp(min=0)).tril()


def volatility(y: Tensor) -> None:
    persistence = pyro.sample("persistence", dist.Beta(20.0, 2.0))
    shock = pyro.sample("shock", dist.LogNormal(-1.0, 0.5))
    before, within = _decays(persistence, len(y))
    with pyro.plate("rows", len(y)):
        moves = pyro.sample("move", dist.Normal(0.0, 1.0))
        log_variance = before * carried("log_variance", torch.tensor(0.0)) + shock * within @ moves
        pyro.sample("y", dist.Normal(0.0, (log_variance / 2).exp()), obs=y)
    pyro.deterministic("log_variance", log_variance[-1])


def fading_effect(x: Tensor, y: Tensor) -> None:
    decay, effect = pyro.sample("decay", dist.Beta(2.0, 2.0)), pyro.sample("effect", dist.HalfNormal(2.0))
    before, within = _decays(decay, len(y))
    stock = before * carried("stock", torch.tensor(0.0)) + (1 - decay) * within @ x
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Normal(effect * stock.tanh(), 0.2), obs=y)
    pyro.deterministic("stock", stock[-1])


def walk_rows(rng: np.random.Generator, rows: int) -> tuple[np.ndarray]:
    return (rng.normal(rng.normal(0, 0.3, rows).cumsum()),)


def volatility_rows(rng: np.random.Generator, rows: int) -> tuple[np.ndarray]:
    return (rng.normal(0, np.exp(lfilter([0.35], [1, -0.93], rng.normal(size=rows)) / 2)),)


def fading_rows(rng: np.random.Generator, rows: int) -> tuple[np.ndarray, np.ndarray]:
    x = rng.exponential(1, rows) * (rng.random(rows) < 0.5)
    return x, rng.normal(1.5 * np.tanh(lfilter([0.15], [1, -0.85], x)), 0.2)


def kalman(y: np.ndarray) -> pd.DataFrame:
    step, noise = np.meshgrid(np.linspace(0.08, 0.7, POINTS), np.linspace(0.7, 1.3, POINTS))
    total = stats.lognorm(1, scale=np.exp(-1)).logpdf(step) + stats.lognorm(1).logpdf(noise)
    mean, variance = 0 * step, 0 * step
    for value in y:
        variance = variance + step**2
        spread = variance + noise**2
        total -= ((value - mean) ** 2 / spread + np.log(spread)) / 2
        mean, variance = mean + variance / spread * (value - mean), variance * noise**2 / spread
    return on_grid(total, step=step, noise=noise)


def grid_filter(y: np.ndarray) -> pd.DataFrame:
    """The forward algorithm, with the log variance on a grid too."""
    persistence, shock = np.meshgrid(np.linspace(0.7, 0.998, POINTS), np.linspace(0.12, 0.8, POINTS))
    total = stats.beta(20, 2).logpdf(persistence) + stats.lognorm(0.5, scale=np.exp(-1)).logpdf(shock)
    states = np.linspace(-5, 5, 101)
    moves = (states - persistence[..., None, None] * states[:, None]) / shock[..., None, None]
    transitions, belief = softmax(-(moves**2) / 2, axis=-1), 1.0 * (np.abs(states) < 1e-9)[None]
    for value in y:
        belief = belief @ transitions * stats.norm.pdf(value, 0, np.exp(states / 2))
        mass = belief.sum(axis=-1, keepdims=True)
        total, belief = total + np.log(mass[..., 0, 0]), belief / mass
    return on_grid(total, persistence=persistence, shock=shock)


def plain_filter(x: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    decay, effect = np.meshgrid(np.linspace(0.78, 0.92, POINTS), np.linspace(1.38, 1.62, POINTS))
    total, stock = stats.beta(2, 2).logpdf(decay) - effect**2 / 8, 0 * decay
    for spent, value in zip(x, y, strict=True):
        stock = decay * stock + (1 - decay) * spent
        total -= ((value - effect * np.tanh(stock)) / 0.2) ** 2 / 2
    return on_grid(total, decay=decay, effect=effect)
