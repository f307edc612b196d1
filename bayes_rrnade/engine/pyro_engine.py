"""The Pyro engine: `RRNADE`'s network, run by torch on the features and the arrays of the kernels.

Under SVI, the windows of a block of rows are fitted together when the block ends, under the last posterior
as their prior. The windowed trainer gets its gradient from autograd.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ..errors import InputError
from ..inference.svi import fit_batch
from ..kernels.network.state import Example
from ..kernels.network.updates import REFUSED, UPDATES
from ..models.cells import Weights
from ..models.heads import Mixture, Row
from ..models.layout import Layout
from ..models.network import RecurrentNetwork
from .plan import Plan


class Windows(NamedTuple):
    """A stack of n `Example`, in torch: windows of l steps, whose last p rows are scored."""

    carry: Tensor
    feed: Tensor
    z: Tensor
    seen: Tensor
    floor: Tensor
    side: Tensor
    label: Tensor


def emit(network: RecurrentNetwork, weights: Weights, windows: Windows) -> tuple[Tensor, Mixture, Tensor]:
    """The states [n, l, size], and each head's mixture and class logit, with leading axes [n, p, heads]."""
    states = network.states(weights, windows.feed.transpose(0, 1), windows.carry).transpose(0, 1)
    scored, layout = states[:, -windows.z.shape[1] :], network.layout
    if not layout.blocks:
        return states, Mixture(scored, scored, scored), scored
    mixture = network.heads(weights, scored, windows.side if layout.side else None)
    if network.head or layout.side:
        return states, mixture, scored.new_zeros(*scored.shape[:2], layout.blocks)
    return states, mixture, network.class_logits(weights["class_logit"], scored)


def _rows(layout: Layout, mixture: Mixture, windows: Windows) -> tuple[Row, Tensor]:
    """The heads' distributions, and the values that each is to score: its own column, or all."""
    z, seen, floor = (
        a.unsqueeze(-1 if layout.side else -2) for a in (windows.z, windows.seen, windows.floor)
    )
    return Row(mixture, seen, floor), z


def likelihood(
    network: RecurrentNetwork, weights: Weights, windows: Windows, labelled: bool, class_prior: bool
) -> tuple[dist.Independent, Tensor]:
    """A distribution with one event for each window, and what was observed of it."""
    _, mixture, class_logits = emit(network, weights, windows)
    rows, z = _rows(network.layout, mixture, windows)
    if not labelled:
        return dist.Independent(rows, 2, validate_args=False), z
    logits = rows.log_prob(z) + class_logits * class_prior
    labels = dist.Categorical(logits=logits, validate_args=False).mask(windows.label > 0)
    return dist.Independent(labels, 1, validate_args=False), (windows.label - 1).clamp(min=0).long()


class PyroEngine:
    def __init__(self, plan: Plan, layout: Layout, state: Any) -> None:
        self.layout, self.state, self.seed, self.labelled = layout, state, plan.settings.seed, plan.labelled
        net, self.network = state.network, RecurrentNetwork(layout, plan.cell, plan.head)
        self._likelihood = partial(
            likelihood, self.network, labelled=plan.labelled, class_prior=net.class_prior
        )
        self._weights = layout.split(torch.from_numpy(net.weights.mean))
        # Where the cell's state lies in the padded one.
        size = getattr(plan.cell.module, "state_size", layout.hidden) if plan.cell else layout.hidden
        self._state = np.r_[:size, net.units : net.units + size * (layout.cell == "lstm")]

    def _model(self, *batch: Tensor) -> None:
        """Its priors are never read: `fit` puts the last posterior in their place."""
        weights = {
            name: pyro.sample(name, dist.Normal(0 * w, 1.0, validate_args=False).to_event(w.ndim))
            for name, w in self._weights.items()
        }
        rows, observed = self._likelihood(weights, windows := Windows(*batch))
        # A row is among the last p of p windows, and should count once.
        with pyro.plate("rows", len(observed)), pyro.poutine.scale(scale=1 / windows.z.shape[1]):
            pyro.sample("observed", rows, obs=observed)

    def windows(self, examples: Example) -> Windows:
        """From a stack of examples."""
        return Windows(*map(torch.from_numpy, (examples.carry[:, self._state], *examples[1:])))

    def _current(self) -> Windows:
        return self.windows(Example(*(array[None] for array in self.state.context.example)))

    def has_target(self) -> bool:
        example = self.state.context.example
        return bool(example.label[-1] if self.labelled else example.seen.any())

    @torch.no_grad()
    def forward(self) -> None:
        """Leave on the tape what the compiled forward pass would."""
        tape, windows, m = self.state.network.tape, self._current(), self.layout.components
        states, mixture, class_logits = emit(self.network, self._weights, windows)
        tape.state[1:, self._state] = states[0].numpy()
        if not self.layout.blocks:
            return
        if (
            mixture.means.shape[-2:] != (m, self.layout.width)
            or mixture.log_scales.shape != mixture.means.shape
        ):
            raise InputError(f"a head must give means and log scales of shape [n, {m}, {self.layout.width}]")
        parts = (
            mixture.logits,
            class_logits[..., None],
            mixture.means.mT.flatten(-2),
            mixture.log_scales.mT.flatten(-2),
        )
        out = torch.cat(parts, -1)[0, -1].numpy()
        tape.out[-1, :, : out.shape[1]] = out
        if self.labelled:
            rows, z = _rows(self.layout, mixture, windows)
            tape.log_density[-1] = rows.log_prob(z)[0, -1].numpy()
        elif mixture.coupling is not None:
            self.state.context.predictive.coupling[:] = mixture.coupling[0, -1, 0].numpy()

    @torch.enable_grad()
    def differentiate(self) -> None:
        """Put the gradient of the current window's mean log likelihood on the tape."""
        net, windows = self.state.network, self._current()
        flat = torch.from_numpy(net.weights.mean).requires_grad_()
        rows, observed = self._likelihood(self.layout.split(flat), windows)
        objective = rows.log_prob(observed).sum() / windows.z.shape[1]
        if objective.requires_grad:
            net.tape.gradient[:] = torch.autograd.grad(objective, flat)[0].numpy()
            net.tape.touched[:] = 1

    def fit(self, examples: Example, row: int) -> None:
        """Replace the posterior by its update on a block of windows. A fit that fails is counted."""
        w = self.state.network.weights
        means, precisions = self.layout.split(w.mean), self.layout.split(w.precision)
        prior = {name: (means[name].copy(), precisions[name].copy()) for name in means}
        seed = int(np.random.SeedSequence([self.seed, row]).generate_state(1)[0])
        try:
            fitted = fit_batch(self._model, tuple(self.windows(examples)), prior, seed)
        except InputError:  # Not finite.
            w.counts[REFUSED] += 1
            return
        w.counts[UPDATES] += 1
        for name, (mean, precision) in fitted.items():
            means[name][...], precisions[name][...] = mean, precision
