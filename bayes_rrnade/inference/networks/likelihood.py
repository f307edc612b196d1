"""A model's rows at many weights at once, and the gradients that linearise it there."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from pyro.distributions import MaskedDistribution, Unit
from pyro.distributions.util import scale_and_mask
from torch import Tensor
from torch.distributions import Bernoulli, Categorical, Independent, Normal

from ...models.cells import Weights
from ..svi.handler import Program, Site, validation
from ..svi.scores import by_row, log_density
from ..svi.sites import Sites

_CHUNK = 2**28  # Weights times rows that are run at once.
State = Mapping[str, Tensor]  # Carried values.


class Shape(NamedTuple):
    """What a survey has found of batches like this one."""

    plate: str | None
    skipped: frozenset[str]  # Observed sites that are no data.
    idle: tuple[str, ...]
    own: tuple[str, ...]  # The carried values that depend on the weights.
    widen: bool = False
    vectorised: bool = True


class Rows(NamedTuple):
    """At S points."""

    scores: Tensor  # (S, rows) Log densities.
    probes: Tensor  # (S, rows) Random terms, whose gradients have the Fisher information as their covariance.
    state: dict[str, Tensor]  # (S, ...) At the batch's end.


class Likelihood:
    """Use it inside `isolated`."""

    def __init__(self, program: Program, layout: Sites, shape: Shape, state: State) -> None:
        """`state` has each member's carried values (K, ...)."""
        self._program, self._layout, self.shape = program, layout, shape
        self._state = {name: state[name] for name in shape.own if name in state}
        self.rows = program.rows
        self.width = 1  # After a run, the observed values in a row.

    def of_members(self, points: Tensor) -> tuple[Tensor, State]:
        """The rows' scores (K, S, rows) at `points` (K, S, n), and the carried values (K, S, ...)."""
        with torch.no_grad():
            scores, _, ends = self.at(self.split(points.flatten(0, 1)))
        scores = scores.unflatten(0, points.shape[:2]).nan_to_num(nan=-1e300, neginf=-1e300)
        return scores, {name: end.unflatten(0, points.shape[:2]) for name, end in ends.items()}

    def split(self, points: Tensor) -> Weights:
        pieces = zip(self._layout.shapes.items(), points.split(self._layout.sizes, dim=1), strict=True)
        return {name: piece.view(len(points), *shape) for (name, shape), piece in pieces}

    def at(self, weights: Weights, probing: bool = False) -> Rows:
        """At S `weights`, which are those of each member in turn."""
        run, count = partial(self._run, probing=probing), len(next(iter(weights.values())))
        state = {name: each.repeat_interleave(count // len(each), 0) for name, each in self._state.items()}
        with validation(False):
            if self.shape.vectorised:
                chunk = max(_CHUNK // (sum(self._layout.sizes) * max(self.rows, 32)), 1)
                together = torch.vmap(
                    run, randomness="different", chunk_size=chunk if chunk < count else None
                )
                return Rows(*together(weights, state))
            runs = [
                run(*({n: v[i] for n, v in each.items()} for each in (weights, state))) for i in range(count)
            ]
        scores, probes, ends = zip(*runs, strict=True)
        stacked = {name: torch.stack([end[name] for end in ends]) for name in ends[0]}
        return Rows(torch.stack(scores), torch.stack(probes), stacked)

    def _run(self, weights: Weights, state: State, probing: bool) -> tuple[Tensor, Tensor, dict[str, Tensor]]:
        shapes, shape, latent = self._layout.shapes, self.shape, dict(weights)

        def choose(site: Site) -> Tensor:
            if site["transform"].inverse_shape(site["fn"].shape()) != shapes[site["name"]]:
                raise ValueError(f"site {site['name']!r} has changed its shape")
            return latent.pop(site["name"])

        with self._program.running(choose, state=state, idle=shape.idle, widen=shape.widen) as trace:
            sites = {n: site for n, site in trace.items() if n not in shapes and n not in shape.skipped}
            if latent or not all(map(_is_sound, sites.values())):
                raise ValueError("the model's sites have changed, or a value is outside its support")
            frames = (frame for site in sites.values() for frame in site["cond_indep_stack"])
            self.rows = next((f.size for f in frames if f.name == shape.plate), self.rows)
            self.width = max(sum(torch.as_tensor(s["value"]).numel() for s in sites.values()) // self.rows, 1)

            def summed(term: Callable[[Site], Tensor]) -> Tensor:
                return by_row(
                    {name: term(site) for name, site in sites.items()}, sites, shape.plate, self.rows
                )

            scores = summed(log_density)
            ends = {name: trace.computed[name]["value"] for name in trace.carried}
            return scores, summed(_probe) if probing else scores, ends


def _is_sound(site: Site) -> bool:
    fn, value = site["fn"], site["value"]
    if not site["is_observed"] or not torch.is_tensor(value):
        return bool(site["is_observed"])
    return not fn.arg_constraints or isinstance(fn, Unit) or bool(fn.support.check(value).all())


def _probe(site: Site) -> Tensor:
    if isinstance(site["fn"], Unit):  # A factor has no model to draw from, so its own gradient stands in.
        return _signs(site["fn"].log_factor) * log_density(site)
    return scale_and_mask(_score(site["fn"], site["value"]), site["scale"] ** 0.5, site["mask"])


def _signs(like: Tensor) -> Tensor:
    return 2.0 * (torch.rand(like.shape) < 0.5) - 1


def _score(fn: Any, value: Tensor) -> Tensor:
    """The log density of a fresh draw, or a term whose gradient has the same covariance and less noise."""
    if isinstance(fn, Independent):
        return _score(fn.base_dist, value).sum(tuple(range(-fn.reinterpreted_batch_ndims, 0)))
    if isinstance(fn, MaskedDistribution):
        return scale_and_mask(_score(fn.base_dist, value), mask=fn._mask)
    if isinstance(fn, Normal):
        return _signs(fn.loc) * fn.loc / fn.scale.detach() + _signs(fn.loc) * math.sqrt(2) * fn.scale.log()
    if isinstance(fn, Bernoulli):
        return _signs(fn.logits) * (fn.probs * (1 - fn.probs)).detach().sqrt() * fn.logits
    if isinstance(fn, Categorical):
        roots = fn.probs.detach().sqrt()
        signs = _signs(roots) if roots.shape[-1] != 2 else _signs(roots[..., :1]) * torch.tensor([1.0, -1.0])
        scale = 1.0 if roots.shape[-1] != 2 else 1 / roots.sum(-1)  # With two classes, this is exact.
        return scale * (signs * roots * fn.logits.clamp(min=-1e3)).sum(-1)
    return fn.redrawn_log_prob(value) if hasattr(fn, "redrawn_log_prob") else fn.log_prob(fn.sample())


def gradients(
    rows: Rows, leaves: Weights, weights: Tensor, count: int, vectorised: bool
) -> tuple[Tensor, Tensor]:
    """At K points: the slope (K, n) of the weighted rows, and probes (K, count, n) of their curvature.

    Rows share the probes in turn. Those are rough in any case, so single precision will do.
    """

    def backward(values: Tensor, cotangent: Tensor) -> tuple[Tensor, ...]:
        return torch.autograd.grad(values, [*leaves.values()], cotangent, True, materialize_grads=True)

    turns = torch.arange(weights.shape[1]) % count == torch.arange(count)[:, None]
    slope = torch.cat([each.reshape(len(weights), -1) for each in backward(rows.scores, weights)], dim=1)
    cotangents = turns[:, None] * weights.sqrt()
    probes = torch.empty(len(slope), count, slope.shape[1], dtype=torch.float32)
    if vectorised:
        found = torch.vmap(partial(backward, rows.probes))(cotangents)
    else:
        found = tuple(map(torch.stack, zip(*(backward(rows.probes, own) for own in cotangents), strict=True)))
    for place, each in zip(
        probes.split([leaf[0].numel() for leaf in leaves.values()], dim=2), found, strict=True
    ):
        place.view(len(slope), count, *each.shape[2:]).copy_(each.transpose(0, 1))
    return slope, probes
