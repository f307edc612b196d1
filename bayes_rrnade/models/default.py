"""RRNADE's default form, step by step. `features` has what it reads of the rows, and `chain` their density.

    hₜ      = cell(hₜ₋₁, tanh(b + featuresₜ·W))                              the recurrent state
    mₜⱼ     = lastⱼ + unitⱼ · (steps and levels, the row's own before j)·wⱼ   the linear path
    zₜⱼ     = 2·asinh((xₜⱼ - mₜⱼ) / 2sₜⱼ),   s the errors' running size        the whitening
    zₜⱼ     ~ Σ_c β_c Normal(μ_c, σ_c),   all linear in hₜ and the latest z   a head for each column

Shapes: T rows of k inputs and d columns; C classes, or one; m components.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from . import cells
from .cells import Weights
from .chain import Columns, whitened
from .features import Features, faded
from .layout import Layout
from .modules import UNITS
from .priors import Prior, body

NEIGHBOURS = 8  # Columns that a regression reads, its own among them. So the cost grows linearly.
_SIZE_MEMORIES = 0.995, 0.9, 0.6  # Of the errors' size: the first gives the scale.
_SMALL = 0.1  # Units. Errors under this all look alike.
HEAD_FEATURES = (
    *("bias", "quick size", "quicker size", "last z", "size of the last z", "z of a repeat", "its size"),
    *("repeated", "gap", "scale over grid", "z before", "size before", "repeats before", "level"),
)


class Memory(NamedTuple):
    """What a batch leaves to the next, beside the features' summary."""

    state: Tensor  # The cell's.
    errors: Tensor  # [4, d] Fading sums of the errors' log size, and the last z.


@dataclass(frozen=True)
class DefaultForm:
    columns: int
    inputs: int
    classes: int
    cell: str
    hidden: int
    components: int
    seed: int

    @cached_property
    def _neighbours(self) -> Tensor:
        """[d, any]: each column itself, and then those before it, round the end."""
        own = torch.arange(self.columns)[:, None]
        return (own - torch.arange(min(self.columns, NEIGHBOURS))) % self.columns

    @cached_property
    def prior(self) -> Prior:
        """A body that stays near a random network, a random walk, and heads from narrow to wide."""
        d, k, m, near = self.columns, self.inputs, self.components, self._neighbours.shape[1]
        layout = Layout(2 * d + 2 * k, min(2 * d + 2 * k, 16), self.hidden, self.cell, m, 1, d)
        linear, spreads = np.zeros((d, 3 * (near + k) + 2)), np.full(3 * (near + k) + 2, 0.5)
        spreads[0], spreads[2 * near : 3 * near] = 0.2, np.append(0.5, np.full(near - 1, 0.1))
        linear[:, 2 * near] = -1.0 * bool(self.classes)  # Classes differ in their values, not in their steps.
        prior = body(layout, np.random.default_rng(self.seed)) | {"linear": (linear, spreads, UNITS)}
        ladder, width = np.linspace(0, 1, m - 1), len(HEAD_FEATURES) + self.hidden
        for name, biases, of_bias, of_rest in [
            ("logits", np.append(-3.0, -1.5 * ladder), 1.5, 0.4),
            ("means", 0 * ladder, 0.3, 0.15),
            ("log_scales", np.append(-1.0, 0.9 * ladder - 0.2), 0.4, 0.15),
        ]:
            mean = np.zeros((*[self.classes] * bool(self.classes), d, len(biases), width))
            mean[..., 0] = biases
            prior[f"head_{name}"] = mean, np.append(of_bias, np.full(width - 1, of_rest)), UNITS
        if self.classes:
            prior["class_logits"] = np.zeros((self.classes, 1 + self.hidden)), np.ones(1), UNITS
        return prior

    def axes(self, site: str) -> tuple[str, ...]:
        """Each of the body's matrices has its bias in row 0."""
        cell = ("encoded", "gate", "unit") if self.cell != "second-order" else ("state", "encoded", "unit")
        of_head = (
            *["class"] * bool(self.classes),
            "column",
            "normal" if "means" in site else "component",
            "feature",
        )
        return {
            "encoder": ("feed", "code"),
            "cell": cell,
            "recurrent": ("state", "gate", "unit"),
            "linear": ("column", "regressor"),
            "class_logits": ("class", "state"),
        }.get(site, of_head)

    def blank(self) -> Memory:
        size = self.hidden * (2 if self.cell == "lstm" else 1)
        return Memory(torch.zeros(size), torch.zeros(len(_SIZE_MEMORIES) + 1, self.columns))

    def states(self, weights: Weights, past: Features, inputs: Tensor, state: Tensor) -> Tensor:
        """[T, size]: each has read the row before, and this row's inputs."""
        steps = torch.cat([past.of(slice(self.inputs)).steps(inputs), past.step[:, self.inputs :]], dim=1)
        feed = whitened(torch.cat([steps, past.levels[..., 0]], dim=1)) / 2
        return torch.cat(
            list(cells.BUILT_IN[self.cell](weights, cells.encode(weights, feed)[:, None], state[None]))
        )

    def _errors(self, weights: Weights, past: Features, inputs: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
        """The linear path: each column's expected step, and its error, in units. A missing value has none."""
        given, own, near = past.of(slice(self.inputs)), past.of(slice(self.inputs, None)), self._neighbours
        steps, earlier = own.steps(x), near[:, 1:] < near[:, :1]
        of_inputs = torch.cat([given.steps(inputs), given.step, given.levels[..., 0]], dim=1)
        regressors = [
            torch.ones_like(own.step)[..., None],
            steps[:, near[:, 1:]] * earlier,
            own.step[:, near],
            own.levels[:, near, 0],
            own.levels[..., 1:],
            of_inputs[:, None].expand(-1, self.columns, -1),
        ]
        expected = (torch.cat(regressors, dim=-1) * weights["linear"]).sum(-1)
        return expected, (steps - expected) * (own.warm & (x == x))

    def remember(self, weights: Weights, past: Features, inputs: Tensor, x: Tensor, errors: Tensor) -> Tensor:
        """[T + 1, 4, d]: the `Memory.errors` before each row, and after the last."""
        error, own = self._errors(weights, past, inputs, x)[1], past.of(slice(self.inputs, None))
        counted = own.warm & (x == x) & (x != own.last)
        size = error.hypot(torch.tensor(_SMALL)).log()
        slow = faded((1 - _SIZE_MEMORIES[0]) * size * counted, errors[0], _SIZE_MEMORIES[0])
        excess = (size - slow[:-1]) * counted
        quick = [faded((1 - m) * excess, errors[i], m) for i, m in enumerate(_SIZE_MEMORIES) if i]
        z = torch.cat([errors[None, -1], whitened(error / slow[:-1].exp() / 1.5)])
        return torch.stack([slow, *quick, z], dim=1)

    def given(
        self, weights: Weights, past: Features, inputs: Tensor, states: Tensor, errors: Tensor, x: Tensor
    ) -> Columns:
        """Each column's mixture, given the columns of `x` before it. With classes, their axis comes first."""
        (expected, error), own = self._errors(weights, past, inputs, x), past.of(slice(self.inputs, None))
        (slow, quick, quicker, last_z), scale = errors.unbind(1), 1.5 * errors[:, 0].exp()
        z, of_repeat, counted = whitened(error / scale), whitened(-expected / scale), own.warm & (x == x)
        place = torch.arange(self.columns)
        before = (place[:, None] < place) & (place[:, None] > place - NEIGHBOURS)
        mean_before = before / before.sum(0).clamp(min=1)
        features = [
            *(torch.ones_like(z), 2 * quick, 2 * quicker, last_z, last_z.abs() - 0.7, of_repeat / 2),
            *(
                of_repeat.abs() - 0.7,
                2 * own.repeated,
                own.gap.log1p(),
                (slow - own.grid.log()).clamp(max=6) / 3,
            ),
            *(z.roll(1, -1) * (place > 0), (z.abs() - 0.7) * counted @ mean_before),
            *(3.0 * (x == own.last) @ mean_before, whitened(own.levels[..., 0]) / 3),
        ]
        hidden = states[:, None, : self.hidden].expand(-1, self.columns, -1)
        read = torch.cat([torch.stack(torch.broadcast_tensors(*features), dim=-1), hidden], dim=-1)
        heads = (
            torch.einsum("tdf,...dmf->...tdm", read, weights[f"head_{n}"])
            for n in ("logits", "means", "log_scales")
        )
        logits, means, log_scales = heads
        placed = own.last + own.unit * expected, own.unit * scale
        return Columns(*placed, logits, means, log_scales, own.last, own.unit, own.unit * own.grid, own.warm)
