"""RRNADE as a Pyro model of consecutive rows.

    weights ~ Normal(a random network and a random walk, prior scales)
    hₜ      = cell(hₜ₋₁, tanh(b + featuresₜ·W))                              the recurrent state
    mₜⱼ     = lastⱼ + unitⱼ · (steps and levels, the row's own before j)·wⱼ   the linear path
    zₜⱼ     = 2·asinh((xₜⱼ - mₜⱼ) / 2sₜⱼ),   s the errors' running size        the whitening
    zₜⱼ     ~ Σ_c β_c Normal(μ_c, σ_c),   all linear in hₜ and the latest z   a head for each column

Shapes: T rows of k inputs and d columns; C classes; m components.
"""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ..checkpoint import pickles
from ..errors import InputError
from ..inference.checks import whole
from . import arguments, features, priors
from .carrying import carried
from .cells import Weights
from .chain import Chain, Columns, whitened
from .features import Features, faded
from .layout import CELLS, Layout
from .modules import layer_site
from .network import RecurrentNetwork
from .particles import for_each, tensor
from .priors import HEAD_FEATURES, NEIGHBOURS
from .published import PublishedForm

FLOOR = 0.4  # Of a column's grid. Narrower components would buy unbounded density on repeated values.
_SIZE_MEMORIES = 0.995, 0.9, 0.6  # Of the errors' size: the first gives the scale.
_SMALL = 0.1  # Units. Errors under this all look alike.


class RRNADE:
    """A recurrent network that gives each row a mixture density, given all earlier rows.

    ``model(x)`` observes rows [T, columns] at the site "x", in their own units, with NaN for what is missing.
    Where that site is drawn afresh, each row is drawn given the *true* rows before it: a predictive check.
    ``model(rows=T)`` observes nothing, and feeds on its own draws: "x" is then a path. Both go on from the
    state that a stream has carried.

    Args:
        columns: The width of a row.
        cell: "gru", "lstm" or "second-order".
        hidden: The number of hidden units.
        components: Of each column's mixture: 4 by default, and 2 if `published`.
        seed: Picks the random network on which the prior is centred.
        inputs: The width of ``model(x, inputs=u)``, on which each row is conditioned.
        classes: Makes it a Bayes classifier: ``model(x, labels=y)`` observes only the site "labels", from 0
            and NaN where unknown. "probabilities" has theirs.
        published: The paper's network: one Gaussian mixture for the row, which should be standardised.

    >>> pyro.infer.Predictive(RRNADE(columns=2), num_samples=5)(rows=30)["x"].shape
    torch.Size([5, 30, 2])
    """

    def __init__(
        self,
        columns: int,
        cell: str = "gru",
        hidden: int = 4,
        components: int | None = None,
        seed: int = 0,
        *,
        inputs: int = 0,
        classes: int = 0,
        published: bool = False,
    ) -> None:
        if not isinstance(cell, str) or cell not in CELLS:
            raise InputError(f"cell must be one of {', '.join(CELLS)}, not {cell!r}")
        if published and (inputs or classes):
            raise InputError("inputs and classes need the default form: leave out published=True")
        self.columns, self.inputs = whole(columns, "columns", 1), whole(inputs, "inputs", 0)
        self.classes = whole(classes, "classes", 2) if classes != 0 else 0
        self.published, hidden, seed = bool(published), whole(hidden, "hidden", 1), whole(seed, "seed", 0)
        components = None if components is None else whole(components, "components", 1)
        self._paper = PublishedForm(self.columns, cell, hidden, components or 2, seed)
        feed, m = 2 * (self.columns + self.inputs), max(components or 4, 2)
        layout = Layout(feed, min(feed, 16), hidden, cell, m, self.columns, 1, len(HEAD_FEATURES))
        self._network = RecurrentNetwork(layout)
        self._prior = priors.default(layout, self.inputs, self.classes, np.random.default_rng(seed))

    def __call__(
        self, x: Any = None, *, inputs: Any = None, labels: Any = None, rows: int | None = None
    ) -> Tensor:
        """The rows: `x` as given, or so many `rows` drawn one after the other."""
        x, inputs, labels = arguments.batch(self, x, inputs, labels, rows)
        if self.published:
            return self._paper(x, len(inputs))
        axes = partial(priors.axes, cell=self._network.layout.cell, classes=self.classes)
        weights = {
            name: layer_site(name, tensor(mean), tensor(scale).expand(mean.shape), layer, axes(name))
            for name, (mean, scale, layer) in self._prior.items()
        }
        each = partial(for_each, weights, {name: mean.shape for name, (mean, *_) in self._prior.items()})
        summary = carried("summary", features.blank(self.inputs + self.columns))
        state = carried("state", self._network.first_state())
        errors = carried("errors", torch.zeros(len(_SIZE_MEMORIES) + 1, self.columns))
        with pyro.plate("rows", len(inputs), dim=-1):
            if x is None:
                path = partial(self._path, inputs, summary, state, errors)
                x, drawn, summary, state, errors = each(path, of_rows=2)
                pyro.deterministic("x", x, event_dim=1)
                if self.classes:
                    pyro.deterministic("labels", drawn, event_dim=0)
            else:
                past, summary = features.read(torch.cat([inputs, x], dim=1), summary)
                follow = partial(self._follow, past, inputs, x, state, errors)
                states, recent, state, errors = each(follow, of_rows=2)
                given = partial(_for_draws, each, partial(self._heads, past, inputs), states, recent)
                if self.classes:
                    _classify(each(self._class_logits, states)[0], given(x), x, labels)
                else:
                    x = pyro.sample("x", Chain(given, states.shape[:-1] + x.shape[-1:]), obs=x)
        pyro.deterministic("summary", summary, event_dim=2)
        pyro.deterministic("state", state, event_dim=1)
        pyro.deterministic("errors", errors, event_dim=2)
        return x

    def _states(self, weights: Weights, past: Features, inputs: Tensor, state: Tensor) -> Tensor:
        """The recurrent state, [T, size]: each has read the row before, and this row's inputs."""
        steps = torch.cat([past.of(slice(self.inputs)).steps(inputs), past.step[:, self.inputs :]], dim=1)
        feed = whitened(torch.cat([steps, past.levels[..., 0]], dim=1)) / 2
        return self._network.states(weights, feed[:, None], state[None])[:, 0]

    def _linear_path(self, weights: Weights, past: Features, inputs: Tensor, x: Tensor) -> tuple[Tensor, ...]:
        """Each column's expected step, and its error, in units. A missing value has none."""
        given, own = past.of(slice(self.inputs)), past.of(slice(self.inputs, None))
        # Each column itself, and then those before it, round the end.
        near = (
            torch.arange(self.columns)[:, None] - torch.arange(min(self.columns, NEIGHBOURS))
        ) % self.columns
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

    def _whitening(
        self, weights: Weights, past: Features, inputs: Tensor, x: Tensor, errors: Tensor
    ) -> Tensor:
        """[T + 1, 4, d]: fading sums of the errors' log size, and the last z, before each row and after."""
        error, own = self._linear_path(weights, past, inputs, x)[1], past.of(slice(self.inputs, None))
        counted = own.warm & (x == x) & (x != own.last)
        size = error.hypot(torch.tensor(_SMALL)).log()
        slow = faded((1 - _SIZE_MEMORIES[0]) * size * counted, errors[0], _SIZE_MEMORIES[0])
        excess = (size - slow[:-1]) * counted
        quick = [faded((1 - m) * excess, errors[i], m) for i, m in enumerate(_SIZE_MEMORIES) if i]
        z = torch.cat([errors[None, -1], whitened(error / slow[:-1].exp() / 1.5)])
        return torch.stack([slow, *quick, z], dim=1)

    def _heads(
        self, past: Features, inputs: Tensor, weights: Weights, states: Tensor, errors: Tensor, x: Tensor
    ) -> Columns:
        """Each column's mixture, given the columns of `x` before it. With classes, their axis comes first."""
        expected, error = self._linear_path(weights, past, inputs, x)
        own = past.of(slice(self.inputs, None))
        (slow, quick, quicker, last_z), scale = errors.unbind(1), 1.5 * errors[:, 0].exp()
        z, of_repeat, counted = whitened(error / scale), whitened(-expected / scale), own.warm & (x == x)
        place = torch.arange(self.columns)
        before = (place[:, None] < place) & (place[:, None] > place - NEIGHBOURS)
        mean_before = before / before.sum(0).clamp(min=1)
        side = [  # See `HEAD_FEATURES`.
            *(2 * quick, 2 * quicker, last_z, last_z.abs() - 0.7, of_repeat / 2, of_repeat.abs() - 0.7),
            *(2 * own.repeated, own.gap.log1p(), (slow - own.grid.log()) / 3),
            *(z.roll(1, -1) * (place > 0), (z.abs() - 0.7) * counted @ mean_before),
            *(3.0 * (x == own.last) @ mean_before, whitened(own.levels[..., 0]) / 3),
        ]
        classes = weights["head_logits"].shape[:-3]
        read = torch.stack(torch.broadcast_tensors(*side), dim=-1).repeat(1, classes.numel(), 1)
        logits, means, log_scales = (
            part.flatten(2).unflatten(1, (*classes, -1)).movedim(0, -3)
            for part in self._network.heads(_head_matrices(weights), states, read)[:3]
        )
        placed, floor = (own.last + own.unit * expected, own.unit * scale), FLOOR * own.grid / scale
        return Columns(*placed, logits, means, log_scales, own.last, own.unit, floor, own.warm)

    def _class_logits(self, weights: Weights, states: Tensor) -> tuple[Tensor]:
        return (self._network.class_logits(weights["class_logits"], states),)

    def _follow(
        self, past: Features, inputs: Tensor, x: Tensor, state: Tensor, errors: Tensor, weights: Weights
    ) -> tuple[Tensor, ...]:
        """The state and the errors' sums that each row is predicted from, then those for the next batch."""
        states = self._states(weights, past, inputs, state)
        sums = self._whitening(weights, past, inputs, x, errors)
        return states, sums[:-1], states[-1], sums[-1]

    def _path(
        self, inputs: Tensor, summary: Tensor, state: Tensor, errors: Tensor, weights: Weights
    ) -> tuple[Tensor, ...]:
        """Rows and classes that are each drawn given those drawn before, and then all that they leave."""
        rows, labels, unknown = list[Tensor](), list[Tensor](), torch.full((1, self.columns), torch.nan)
        for own in inputs.split(1):
            past = features.read(torch.cat([own, unknown], dim=1), summary)[0]
            states, chosen, label = self._states(weights, past, own, state), weights, torch.zeros(1)
            if self.classes:
                label = dist.Categorical(
                    logits=self._class_logits(weights, states)[0], validate_args=False
                ).sample()
                chosen = {
                    n: w.index_select(0, label)[0] if n.startswith("head") else w for n, w in weights.items()
                }
            x = Chain(partial(self._heads, past, own, chosen, states, errors[None]), unknown.shape).sample()
            state, errors = states[0], self._whitening(weights, past, own, x, errors)[-1]
            summary = features.read(torch.cat([own, x], dim=1), summary)[1]
            rows, labels = [*rows, x], [*labels, label]
        return torch.cat(rows), torch.cat(labels), summary, state, errors

    def with_sites(self, names: Collection[str] | None) -> "RRNADE":
        """The form to which a stored stream's sites belong."""
        if self.published or set(names or ()) != set(self._paper.prior):
            return self
        own = self._paper.layout
        return RRNADE(self.columns, own.cell, own.hidden, own.components, self._paper.seed, published=True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(pickles.rrnade(state, RRNADE))

    def __repr__(self) -> str:
        own = (self._paper if self.published else self._network).layout
        given = {"inputs": self.inputs, "classes": self.classes, "published": self.published}
        return (
            f"RRNADE(columns={self.columns}, cell={own.cell!r}, hidden={own.hidden}, "
            f"components={own.components}, seed={self._paper.seed}"
            + "".join(f", {name}={value}" for name, value in given.items() if value)
            + ")"
        )


def _head_matrices(weights: Weights) -> Weights:
    """The heads' sites as the network takes them. The first mean is the last value, since sensors repeat."""
    logits, means, log_scales = (
        weights[f"head_{n}"].flatten(0, -3).mT for n in ("logits", "means", "log_scales")
    )
    repeat = torch.zeros(*means.shape[:2], 1)
    repeat[:, HEAD_FEATURES.index("z of a repeat") - len(HEAD_FEATURES)] = 2
    means = torch.cat([repeat, means], -1)
    return {"logits": logits, "means": means[:, :, None], "log_scales": log_scales[:, :, None]}


def _for_draws(
    each: Callable[..., Any], heads: Callable[..., Columns], states: Tensor, errors: Tensor, x: Tensor
) -> Columns:
    rows = x.expand(*states.shape[:-1], -1) if states.ndim > 2 else x
    return Columns(*each(lambda *given: tuple(heads(*given)), states, errors, rows))


def _classify(prior: Tensor, columns: Columns, x: Tensor, labels: Tensor | None) -> None:
    """p(y | x) ∝ p(y | state) · p(x | y, state)"""
    shared = Columns(*(each if i in (2, 3, 4) else each.unsqueeze(-3) for i, each in enumerate(columns)))
    densities = (shared.log_prob(torch.where(x == x, x, shared.last)) * (x == x)).sum(-1)
    classes = dist.Categorical(logits=prior + densities.mT, validate_args=False)
    pyro.deterministic("probabilities", classes.probs, event_dim=1)
    if labels is None:
        pyro.sample("labels", classes)
    else:
        with pyro.poutine.mask(mask=labels == labels):  # type: ignore[call-overload]
            pyro.sample("labels", classes, obs=labels.nan_to_num().long())
