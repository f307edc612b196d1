"""RRNADE as a Pyro model of consecutive rows. `default` and `published` have its two forms."""

from collections.abc import Callable, Collection
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import pyro
import pyro.distributions as dist
import torch
from torch import Tensor

from ..errors import InputError
from . import features
from .carrying import carried
from .cells import Weights
from .chain import Chain, Columns
from .default import DefaultForm, Memory
from .layout import CELLS
from .modules import layer_site
from .particles import for_each, tensor
from .published import PublishedForm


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
        self.columns, self.inputs = _whole(columns, "columns"), _whole(inputs, "inputs", 0)
        self.classes = _whole(classes, "classes", 2) if classes != 0 else 0
        self._components = None if components is None else _whole(components, "components")
        sizes = cell, _whole(hidden, "hidden"), self._components or 2, _whole(seed, "seed", 0)
        self._published, self._form = PublishedForm(self.columns, *sizes), None
        if not published:
            shape = self.columns, self.inputs, self.classes, *sizes[:2]
            self._form = DefaultForm(*shape, max(self._components or 4, 2), sizes[3])

    def __call__(
        self, x: Any = None, *, inputs: Any = None, labels: Any = None, rows: int | None = None
    ) -> Tensor:
        """The rows: `x` as given, or so many `rows` drawn one after the other."""
        x, inputs, labels = self._checked(x, inputs, labels, rows)
        if (form := self._form) is None:
            return self._published(x, len(inputs))
        weights = {
            name: layer_site(name, tensor(mean), tensor(scale).expand(mean.shape), layer, form.axes(name))
            for name, (mean, scale, layer) in form.prior.items()
        }
        each = partial(for_each, weights, {name: mean.shape for name, (mean, *_) in form.prior.items()})
        summary = carried("summary", features.blank(self.inputs + self.columns))
        memory = Memory(*(carried(name, blank) for name, blank in form.blank()._asdict().items()))
        with pyro.plate("rows", len(inputs), dim=-1):
            if x is None:
                x, drawn, summary, *left = each(partial(_path, form, inputs, summary, memory), of_rows=2)
                pyro.deterministic("x", x, event_dim=1)
                if self.classes:
                    pyro.deterministic("labels", drawn, event_dim=0)
            else:
                past, summary = features.read(torch.cat([inputs, x], dim=1), summary)
                states, errors, *left = each(partial(_follow, form, past, inputs, x, memory), of_rows=2)
                given = partial(_given, each, partial(form.given, past=past, inputs=inputs), states, errors)
                if self.classes:
                    _classify(each(_class_logits, states)[0], given(x), x, labels)
                else:
                    x = pyro.sample("x", Chain(given, states.shape[:-1] + x.shape[-1:]), obs=x)
        for name, value, axes in zip(("summary", *Memory._fields), (summary, *left), (2, 1, 2), strict=True):
            pyro.deterministic(name, value, event_dim=axes)
        return x

    def with_sites(self, names: Collection[str] | None) -> "RRNADE":
        """The form to which a stored stream's sites belong."""
        if self._form is None or not names or set(names) != set(self._published.prior):
            return self
        own = self._published.layout
        return RRNADE(
            self.columns, own.cell, own.hidden, own.components, self._published.seed, published=True
        )

    def __setstate__(self, state: dict[str, Any]) -> None:
        if old := state.get("_layout"):  # A pickle of version 0.2.
            state = vars(
                RRNADE(old.width, old.cell, old.hidden, old.components, state["_seed"], published=True)
            )
        vars(self).update(state)

    def __repr__(self) -> str:
        own = self._published.layout
        given = {"inputs": self.inputs, "classes": self.classes, "published": self._form is None}
        return (
            f"RRNADE(columns={self.columns}, cell={own.cell!r}, hidden={own.hidden}, "
            f"components={(self._form or own).components}, seed={self._published.seed}"
            + "".join(f", {name}={value}" for name, value in given.items() if value)
            + ")"
        )

    def _checked(self, x: Any, inputs: Any, labels: Any, rows: int | None) -> tuple[Any, Tensor, Any]:
        if (x is None) == (rows is None):
            raise InputError("RRNADE takes either a batch x to observe, or a number of rows= to draw")
        x = x if x is None else _matrix(x, "x", self.columns)
        rows = _whole(rows, "rows") if x is None else len(x)
        if (inputs is None) == bool(self.inputs):
            raise InputError(f"this RRNADE was made with inputs={self.inputs}, and takes as many a row")
        if (
            len(inputs := _matrix(inputs, "inputs", self.inputs) if self.inputs else torch.zeros(rows, 0))
            != rows
        ):
            raise InputError(f"inputs must have {rows} rows, not {len(inputs)}")
        if labels is not None:
            if not self.classes or x is None:
                raise InputError("labels need rows x, and an RRNADE that was made with classes=")
            if (labels := _numbers(labels, "labels")).shape != (rows,):
                raise InputError(f"labels must have shape [{rows}], not {list(labels.shape)}")
            for (row,) in (
                ((labels == labels) & ~torch.isin(labels, torch.arange(self.classes))).nonzero().tolist()
            ):
                raise InputError(
                    f"row {row} has the label {labels[row]:g}, not one from 0 to {self.classes - 1}"
                )
        return x, inputs, labels


def _follow(
    form: DefaultForm, past: features.Features, inputs: Tensor, x: Tensor, memory: Memory, weights: Weights
) -> tuple[Tensor, ...]:
    """The state and the errors' memory that each row is predicted from, and then those for the next batch."""
    states, errors = (
        form.states(weights, past, inputs, memory.state),
        form.remember(weights, past, inputs, x, memory.errors),
    )
    return states, errors[:-1], states[-1], errors[-1]


def _given(
    each: Callable[..., Any], given: Callable[..., Columns], states: Tensor, errors: Tensor, x: Tensor
) -> Columns:
    rows = x.expand(*states.shape[:-1], -1) if states.ndim > 2 else x
    return Columns(
        *each(lambda w, s, e, own: tuple(given(w, states=s, errors=e, x=own)), states, errors, rows)
    )


def _class_logits(weights: Weights, states: Tensor) -> tuple[Tensor]:
    matrix = weights["class_logits"]
    return (matrix[:, 0] + states[:, : matrix.shape[1] - 1] @ matrix[:, 1:].T,)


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


def _path(
    form: DefaultForm, inputs: Tensor, summary: Tensor, memory: Memory, weights: Weights
) -> tuple[Tensor, ...]:
    """Rows and classes that are each drawn given those drawn before, and then all that they leave."""
    rows, labels, (state, errors) = list[Tensor](), list[Tensor](), memory
    for own in inputs.split(1):
        past = features.read(torch.cat([own, torch.full((1, form.columns), torch.nan)], dim=1), summary)[0]
        states, heads, label = form.states(weights, past, own, state), weights, torch.zeros(1)
        if form.classes:
            label = dist.Categorical(logits=_class_logits(weights, states)[0], validate_args=False).sample()
            heads = {
                n: w.index_select(0, label)[0] if n.startswith("head") else w for n, w in weights.items()
            }
        x = Chain(
            partial(form.given, heads, past, own, states, errors[None]), torch.Size([1, form.columns])
        ).sample()
        state, errors = states[0], form.remember(weights, past, own, x, errors)[-1]
        summary = features.read(torch.cat([own, x], dim=1), summary)[1]
        rows, labels = [*rows, x], [*labels, label]
    return torch.cat(rows), torch.cat(labels), summary, state, errors


def _numbers(values: Any, name: str) -> Tensor:
    try:
        return tensor(values if torch.is_tensor(values) else np.array(values, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from None


def _matrix(values: Any, name: str, columns: int) -> Tensor:
    if (x := _numbers(values, name)).ndim != 2 or x.shape[1] != columns or not len(x):
        hint = f": for one series, pass {name}[:, None]" if x.ndim == 1 and columns == 1 else ""
        raise InputError(f"{name} must have shape [T, {columns}] with T > 0, not {list(x.shape)}{hint}")
    for row, column in x.isinf().nonzero().tolist():
        raise InputError(f"row {row}, column {column} of {name} is infinite: give NaN for what is missing")
    return x


def _whole(value: Any, name: str, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number, {least} or more, not {value!r}")
    return int(value)
