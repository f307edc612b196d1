"""The paper's network as a plain Pyro model of consecutive rows."""

from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ..errors import InputError
from . import cells
from .carrying import carried
from .cells import Weights
from .heads import Mixture, Row, linear_heads
from .layout import CELLS, Layout
from .prior import prior


class RRNADE:
    """A recurrent network that gives each row a Gaussian mixture, given all earlier rows.

        weights ~ Normal(a random network, prior scale)
        xₜ ~ Σ_c β_c(hₜ₋₁) Normal(μ_c(hₜ₋₁), σ_c(hₜ₋₁))
        hₜ = cell(hₜ₋₁, tanh(b + xₜ·W))

    ``model(x)`` observes rows [T, columns] at the site "x". Where that site is drawn afresh, each row is
    drawn given the *true* rows before it: a predictive check. ``model(rows=T)`` observes nothing, and feeds
    on its own draws: "x" is then a continuation. Both start from the "state" that a stream has carried, or
    else from zeros. The prior expects columns of about zero mean and unit spread.

    Args:
        columns: The width of a row.
        cell: "gru", "lstm" or "second-order".
        hidden: The number of hidden units.
        components: The number of Gaussians in a row's mixture.
        seed: Picks the random network on which the prior is centred.

    >>> pyro.infer.Predictive(RRNADE(columns=2), num_samples=5)(rows=30)["x"].shape
    torch.Size([5, 30, 2])
    """

    def __init__(
        self, columns: int, cell: str = "gru", hidden: int = 4, components: int = 2, seed: int = 0
    ) -> None:
        if not isinstance(cell, str) or cell not in CELLS:
            raise InputError(f"cell must be one of {', '.join(CELLS)}, not {cell!r}")
        columns, hidden = _whole(columns, "columns"), _whole(hidden, "hidden")
        self._layout = Layout(columns, columns, hidden, cell, _whole(components, "components"), 1, columns)
        self._seed = _whole(seed, "seed", least=0)
        self._prior = prior(self._layout, np.random.default_rng(self._seed))

    def __call__(self, x: Any = None, *, rows: int | None = None) -> Tensor:
        """The rows: `x` as given, or so many `rows` drawn one after the other."""
        x, rows = self._checked(x, rows)
        weights = {
            name: pyro.sample(name, dist.Normal(_tensor(mean), _tensor(scale)).to_event(mean.ndim))
            for name, (mean, scale) in self._prior.items()
        }
        state = carried("state", torch.zeros(self._layout.hidden * (2 if self._layout.cell == "lstm" else 1)))
        if x is None:
            x, state = self._for_each(weights, partial(self._continue, state=state, rows=rows))
            with pyro.plate("rows", rows, dim=-1):
                x = pyro.deterministic("x", x, event_dim=1)
        else:
            *mixtures, state = self._for_each(weights, partial(self._follow, state=state, x=x))
            with pyro.plate("rows", rows, dim=-1):
                x = pyro.sample("x", _row(*mixtures), obs=x)
        pyro.deterministic("state", state, event_dim=1)
        return x

    def __repr__(self) -> str:
        size = self._layout
        return (
            f"RRNADE(columns={size.width}, cell={size.cell!r}, hidden={size.hidden}, "
            f"components={size.components}, seed={self._seed})"
        )

    def _follow(self, weights: Weights, state: Tensor, x: Tensor) -> tuple[Tensor, ...]:
        """Each row's mixture, which is read off the state before it, and then the last state."""
        states = torch.cat([state[None], self._read(weights, state, x)])
        return *self._emit(weights, states[:-1]), states[-1]

    def _continue(self, weights: Weights, state: Tensor, rows: int) -> tuple[Tensor, ...]:
        """Rows that are each drawn given those drawn before, and the last state."""
        drawn = []
        for _ in range(rows):
            drawn.append(_row(*self._emit(weights, state[None])).sample())
            (state,) = self._read(weights, state, drawn[-1])
        return torch.cat(drawn), state

    def _read(self, weights: Weights, state: Tensor, x: Tensor) -> Tensor:
        """The state after each row: [T, size]."""
        cell = cells.BUILT_IN[self._layout.cell]
        return torch.cat(list(cell(weights, cells.encode(weights, x)[:, None], state[None])))

    def _emit(self, weights: Weights, states: Tensor) -> tuple[Tensor, ...]:
        """The logits, means and log scales of the row after each state."""
        mixture = linear_heads(weights, states[:, None, : self._layout.hidden])
        return mixture.logits[:, 0], mixture.means[:, 0], mixture.log_scales[:, 0]

    def _for_each(self, weights: Weights, run: Callable[..., tuple[Tensor, ...]]) -> tuple[Tensor, ...]:
        """Run every network, where Pyro has put several draws of the weights left of the plate of rows."""
        shapes = {name: mean.shape for name, (mean, _) in self._prior.items()}
        draws = torch.broadcast_shapes(*(weights[n].shape[: -len(shape)] for n, shape in shapes.items()))
        for _ in draws[:-1]:
            run = torch.vmap(run, randomness="different")
        *of_rows, state = run(
            {n: _tensor(weights[n]).expand(*draws, *s).reshape(*draws[:-1], *s) for n, s in shapes.items()}
        )
        return *of_rows, state.reshape(*draws, -1)

    def _checked(self, x: Any, rows: int | None) -> tuple[Any, int]:
        if (x is None) == (rows is None):
            raise InputError("RRNADE takes either a batch x to observe, or a number of rows= to draw")
        if x is None:
            return None, _whole(rows, "rows")
        try:
            x = _tensor(x if torch.is_tensor(x) else np.array(x, float))
        except (TypeError, ValueError) as error:
            raise InputError(f"x must be an array of numbers: {error}") from None
        columns = self._layout.width
        if x.ndim != 2 or x.shape[1] != columns or not len(x):
            hint = ": for one series, pass x[:, None]" if x.ndim == 1 and columns == 1 else ""
            raise InputError(f"x must have shape [T, {columns}] with T > 0, not {list(x.shape)}{hint}")
        return x, len(x)


def _row(logits: Tensor, means: Tensor, log_scales: Tensor) -> Row:
    """With every column seen, and no floor but the limit of the log scales."""
    return Row(Mixture(logits, means, log_scales), seen=means.new_ones(1), floor=means.new_zeros(1))


def _tensor(values: Any) -> Tensor:
    return torch.as_tensor(values, dtype=torch.get_default_dtype())


def _whole(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)
