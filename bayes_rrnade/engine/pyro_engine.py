"""The Pyro engine: the network is `models.windowed`, run by torch on the arrays of the shared state.

Under SVI, the windows of a block of rows are fitted together when the block ends, under the last posterior
as their prior. The windowed trainer gets its gradient from autograd.
"""

from typing import Any

import numpy as np
import torch

from ..errors import InputError
from ..inference.svi import fit_batch
from ..kernels.network.state import Example
from ..kernels.network.updates import REFUSED, UPDATES
from ..models.layout import Layout
from ..models.windowed import WindowedRRNADE, Windows
from .plan import Plan


class PyroEngine:
    def __init__(self, plan: Plan, layout: Layout, state: Any) -> None:
        self.layout, self.state, self.seed = layout, state, plan.settings.seed
        net, w = state.network, state.network.weights
        scales = layout.split(torch.from_numpy(w.prior_precision**-0.5))
        prior = {
            name: (mean, scales[name]) for name, mean in layout.split(torch.from_numpy(w.prior_mean)).items()
        }
        self.model = WindowedRRNADE(layout, prior, plan.labelled, net.class_prior, plan.cell, plan.head)
        self._weights = layout.split(torch.from_numpy(w.mean))
        # Where the cell's state lies in the padded one.
        size = getattr(plan.cell.module, "state_size", layout.hidden) if plan.cell else layout.hidden
        self._state = np.r_[:size, net.units : net.units + size * (layout.cell == "lstm")]

    def windows(self, examples: Example) -> Windows:
        """From a stack of examples."""
        return Windows(*map(torch.from_numpy, (examples.carry[:, self._state], *examples[1:])))

    def _current(self) -> Windows:
        return self.windows(Example(*(array[None] for array in self.state.context.example)))

    def has_target(self) -> bool:
        example = self.state.context.example
        return bool(example.label[-1] if self.model.labelled else example.seen.any())

    @torch.no_grad()
    def forward(self) -> None:
        """Leave on the tape what the compiled forward pass would."""
        tape, windows, m = self.state.network.tape, self._current(), self.layout.components
        states = self.model.states(self._weights, windows)
        tape.state[1:, self._state] = states[0].numpy()
        if not self.layout.blocks:
            return
        mixture, class_logits = self.model.emit(self._weights, states, windows)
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
        if self.model.labelled:
            rows, z = self.model.rows(mixture, windows)
            tape.log_density[-1] = rows.log_prob(z)[0, -1].numpy()
        elif mixture.coupling is not None:
            self.state.context.predictive.coupling[:] = mixture.coupling[0, -1, 0].numpy()

    @torch.enable_grad()
    def differentiate(self) -> None:
        """Put the gradient of the current window's mean log likelihood on the tape."""
        net, windows = self.state.network, self._current()
        flat = torch.from_numpy(net.weights.mean).requires_grad_()
        likelihood, observed = self.model.likelihood(self.layout.split(flat), windows)
        objective = likelihood.log_prob(observed).sum() / windows.z.shape[1]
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
            fitted = fit_batch(self.model, tuple(self.windows(examples)), prior, seed)
        except InputError:  # Not finite.
            w.counts[REFUSED] += 1
            return
        w.counts[UPDATES] += 1
        for name, (mean, precision) in fitted.items():
            means[name][...], precisions[name][...] = mean, precision
