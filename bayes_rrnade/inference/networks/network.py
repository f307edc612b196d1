"""All that a stream has learned of a network, and how one batch changes it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from ...errors import InputError
from ...models.modules import AXES, HIDDEN, LAYER, UNITS
from ..forgetting import Choice, DiagonalGaussian, Info, Learned, Outcome, Policy, Record
from ..stream import Snapshot, under, within
from ..svi import programs
from ..svi.findings import Survey
from ..svi.handler import BATCH, Program, isolated
from ..svi.outline import Outline, discover
from ..svi.survey import check_globals, survey
from .beliefs import Beliefs, Span
from .layered import GAMMAS, Layered
from .likelihood import Likelihood, Shape, State, gradients

T = TypeVar("T")
_LARGE = 4000  # Weights.
_PROBES, _BLOCK_PROBES = 32, 8  # Of the curvature. Blocks gather theirs over many batches, and need fewer.
_DRAWS, _JUDGING = 64, 4  # In all for a score, and for each member to be judged by.
_LENGTHS = torch.tensor([[1, 0.4], [0.15, 0.05], [0.01, 0.001]], dtype=torch.float64)  # Of a step, as tried.
# No row teaches more than one that is so many nats a value, and spreads of its batch, below the usual.
_MOST_LOSS, _MOST_SPREADS = 5.0, 80.0
_USUAL_ROWS = 100


class Step(NamedTuple):
    rows: int
    info: Info  # The leader's.
    passes: int


def is_network(found: Survey) -> bool:
    """Whether it asks for linearised updates, and has no latent values that need a fit."""
    sites = [found.sites[name] for name in found.globals]
    simple = not (found.locals or found.enumeration.choices or any(site["sources"] for site in sites))
    return simple and any(LAYER in site.get("infer", {}) for site in sites)


def _with_mirror(moves: Tensor) -> Tensor:
    return torch.cat([moves, -moves], dim=1)


@dataclass(frozen=True, eq=False)
class Network:
    """Its methods change nothing. Use them inside `isolated`."""

    structure: Outline
    layers: tuple[str, ...]  # What each site is: see `LAYER`.
    asked: Policy
    beliefs: Beliefs
    record: Record
    state: State = field(default_factory=dict)  # Each member's carried values (K, ...),
    before: State = field(default_factory=dict)  # and those that the last batch began with,
    fingerprint: str = ""  # which this names.
    usual: float | None = None  # The running median score of a row.
    shapes: dict[Any, Shape] = field(default_factory=dict)  # Of the batches so far. They only save time.

    @classmethod
    def at_prior(cls, program: Program, found: Survey, policy: Policy) -> Self:
        initial = {name: found.sites[name]["initial"] for name in found.points}
        layers = tuple(found.sites[name].get("infer", {}).get(LAYER, "") for name in found.globals)
        structure = discover(program._replace(initial=initial), found)
        dims = {
            n: [*found.sites[n].get("infer", {}).get(AXES, ())] or own for n, own in structure.dims.items()
        }
        return cls.blank(structure._replace(dims=dims), layers, policy)

    @classmethod
    def blank(cls, structure: Outline, layers: tuple[str, ...], policy: Policy) -> Self:
        layout, record = structure.layout, _policy(policy, structure, layers).start(len(layers))
        ends = np.cumsum(layout.sizes).tolist()
        spans = [
            Span(slice(end - math.prod(shape), end), shape[-1])
            for shape, end, layer in zip(layout.shapes.values(), ends, layers, strict=True)
            if layer == UNITS
        ]
        prior = (torch.tensor(each).repeat(len(record.shares), 1) for each in structure.prior[:2])
        return cls(structure, layers, policy, Beliefs.independent(next(prior), next(prior), spans), record)

    @cached_property
    def policy(self) -> Policy:
        return _policy(self.asked, self.structure, self.layers)

    def program(self, program: Program) -> Program:
        """With all that the stream hands to the model, as the leader has it."""
        carried = {name: values[self.record.leader].numpy() for name, values in self.state.items()}
        return program._replace(carried=carried, initial=self.structure.initial, reach=self.structure.reach)

    def expected(self, rows: int) -> Info:
        return self.policy.expected(self.record, np.full(len(self.layers), float(rows)))

    def kept(self, rho: np.ndarray) -> Beliefs:
        """Each member's prior for a batch, given its ρ by site."""
        mean, precision = map(torch.from_numpy, self.structure.prior[:2])
        return self.beliefs.forget(
            mean, precision, torch.from_numpy(rho.repeat(self.structure.layout.sizes, 1))
        )

    def points(self, beliefs: Beliefs, count: int) -> Tensor:
        """(K, count, n): draws in mirrored pairs, with the point estimates put in."""
        moves = beliefs.moves(
            torch.randn(-(-count // 2), beliefs.mean.shape[1], dtype=torch.float32).double()
        )
        if self.structure.initial:
            moves = torch.from_numpy(self.structure.fix_points(moves.numpy(), np.zeros(1)))
        return beliefs.mean[:, None] + _with_mirror(moves)[:, :count]

    def draws(
        self, beliefs: Beliefs, shares: np.ndarray, count: int
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """(count, n) from a mixture of the members, and the carried values that go with each."""
        member = torch.from_numpy(np.searchsorted(shares.cumsum()[:-1], (np.arange(count) + 0.5) / count))
        parts = [self.points(beliefs[[k]], n)[0] for k, n in enumerate(member.bincount().tolist()) if n]
        order = torch.randperm(count)
        return torch.cat(parts)[order].numpy(), {n: v[member[order]].numpy() for n, v in self.state.items()}

    def _run(self, program: Program, work: Callable[[Likelihood, Shape], T]) -> T:
        """A batch unlike those before is surveyed first. So is one that fails, to name the cause."""
        program, layout, seed = self.program(program), self.structure.layout, torch.get_rng_state()
        arrays = program.arrays()
        lengths = [len(array) for array in arrays.values()]
        key = tuple(
            (n, a.dtype, a.shape[1:], len(a) == lengths[0], min(len(a), 2)) for n, a in arrays.items()
        )

        def surveyed() -> Shape:
            with isolated(np.random.default_rng(0)):
                mean = layout.split(self.beliefs.mean[self.record.leader].numpy())
                check_globals(found := survey(program, mean, self.structure.plate), layout.shapes)
            if found.locals or found.enumeration.choices:
                raise InputError("a network's model must have the same latent sites in every batch")
            own = tuple(name for name in found.carried if found.computed[name]["sources"] - {BATCH})
            return Shape(found.plate, frozenset(found.pinned), tuple(found.idle), own)

        shape, failure = self.shapes.get(key) or surveyed(), None
        for widen, vectorised in [(False, True), (True, True), (False, False), (True, False)]:
            if (not vectorised, widen) < (not shape.vectorised, shape.widen):
                continue
            try:
                torch.set_rng_state(seed)
                tried = shape._replace(widen=widen, vectorised=vectorised)
                result = work(Likelihood(program, layout, tried), tried)
            except InputError:
                raise
            except Exception as error:  # The survey raises what is the batch's fault, or the model's own.
                failure = error if failure or surveyed() else None
                continue
            if len(self.shapes) < 64:
                self.shapes[key] = tried
            return result
        raise InputError(f"the model fails on this batch: {str(failure).partition(chr(10))[0]}") from failure

    def _at(self, likelihood: Likelihood, shape: Shape, points: Tensor) -> tuple[Tensor, State]:
        """The rows' scores (K, S, rows) at `points` (K, S, n), and the carried values (K, S, ...)."""
        own = {
            name: each.repeat_interleave(points.shape[1], 0) for name, each in self._own_state(shape).items()
        }
        with torch.no_grad():
            scores, _, ends = likelihood.at(likelihood.split(points.flatten(0, 1)), own)
        scores = scores.unflatten(0, points.shape[:2]).nan_to_num(nan=-1e300, neginf=-1e300)
        return scores, {name: end.unflatten(0, points.shape[:2]) for name, end in ends.items()}

    @property
    def _probes(self) -> int:
        return _BLOCK_PROBES if self.beliefs.spans else _PROBES

    def _own_state(self, shape: Shape) -> State:
        return {name: self.state[name] for name in shape.own if name in self.state}

    def _draws_to_score(self) -> int:
        return 2 * (_DRAWS // 2 // len(self.record.shares))

    def _rows(self, program: Program) -> int:
        return next((len(array) for array in program.arrays().values()), 1)

    def log_predictive(self, program: Program) -> float:
        def work(likelihood: Likelihood, shape: Shape) -> float:
            shares, likelihood.rows = torch.from_numpy(self.record.shares), self._rows(program)
            points = self.points(self.kept(self.expected(likelihood.rows).rho), self._draws_to_score())
            scores = self._at(likelihood, shape, points)[0] + (shares / points.shape[1]).log()[:, None, None]
            if (total := float(scores.logsumexp((0, 1)).sum())) < -1e299:
                raise FloatingPointError("its log density is not finite")
            return total

        return self._run(program, work)

    def update(self, program: Program) -> tuple[Self, Step]:
        return self._run(program, lambda likelihood, shape: self._learned(program, likelihood, shape))

    def _linearised(self, likelihood: Likelihood, shape: Shape, mean: Tensor) -> tuple[Tensor, ...]:
        """The rows' scores and weights (K, rows), their slope, and the probes of their curvature."""
        leaves = {name: each.clone().requires_grad_() for name, each in likelihood.split(mean).items()}
        rows = likelihood.at(leaves, self._own_state(shape), probing=True)
        scores = rows.scores.detach()
        if not scores.isfinite().all():
            raise FloatingPointError("its log density is not finite")
        middle, upper = scores.quantile(
            torch.tensor([0.5, 0.75]), dim=1, keepdim=True, interpolation="higher"
        )
        most = _MOST_LOSS * likelihood.width + _MOST_SPREADS * (upper - middle)
        loss = (middle if self.usual is None else self.usual) - scores
        weights = self.policy.weight(likelihood.rows) / (loss / most).clamp(min=1)
        return (
            scores,
            weights,
            *gradients(rows, leaves, weights, min(scores.shape[1], self._probes), shape.vectorised),
        )

    def _learned(self, program: Program, likelihood: Likelihood, shape: Shape) -> tuple[Self, Step]:
        rows, choice = self._rows(program), None
        kept = self.kept((expected := self.expected(rows)).rho)
        scores, weights, slope, probes = self._linearised(likelihood, shape, kept.mean)
        unseen, passes = max(1 - self._probes / rows, 0), 1 + max(round(math.log2(rows / _PROBES)), 0)
        if self.policy.infers:
            choice = self._choice(kept, *kept.updated(slope, probes, unseen), rows)
            kept = self.kept(choice.info.rho[None])
            scores, weights, slope, probes = self._linearised(likelihood, shape, kept.mean)
        judging, mean = self.points(kept, _JUDGING * (len(scores) > 1)), kept.mean
        outcome, usual = (
            Outcome(scores.numpy(), np.empty(0), choice),
            float(scores[self.record.leader].median()),
        )
        for turn in range(passes):  # A long batch takes the weights further than one linearisation holds.
            if turn:
                scores, weights, slope, probes = self._linearised(likelihood, shape, mean)
            after, step = kept.updated(
                slope - kept.times(mean - kept.mean) if turn else slope, probes, unseen
            )
            mean, state, judged = self._searched(
                likelihood, shape, kept, (mean, scores, weights), step, judging
            )
            if judging.shape[1]:
                outcome, judging = outcome._replace(scores=judged.logsumexp(1).numpy()), judging[:, :0]
        if not all(each.isfinite().all() for each in (mean, after.diagonal, *state.values())):
            raise FloatingPointError("the update from it is not finite")
        record = self.policy.judged(self.record, outcome, np.full(len(self.layers), float(rows)))
        if self.usual is not None:
            most = _MOST_LOSS * likelihood.width
            usual = self.usual + min(rows / _USUAL_ROWS, 0.5) * min(max(usual - self.usual, -most), most)
        learned = self._after(program, replace(after, mean=mean), state, record=record, usual=usual)
        return learned, Step(rows, outcome.info(record.leader, expected), 2 * passes)

    def _after(self, program: Program, beliefs: Beliefs, state: State, **more: Any) -> Self:
        fingerprint = programs.fingerprint(program) if state else ""
        return replace(self, beliefs=beliefs, state=state, before=self.state, fingerprint=fingerprint, **more)

    def _searched(
        self,
        likelihood: Likelihood,
        shape: Shape,
        kept: Beliefs,
        start: tuple[Tensor, Tensor, Tensor],
        step: Tensor,
        others: Tensor,
    ) -> tuple[Tensor, State, Tensor]:
        """The best mean along the step, the carried values there, and the rows' scores at `others` points."""
        (mean, scores, weights), members = start, torch.arange(len(step))
        level, lengths = (scores * weights).sum(1) - kept.loss(mean), _LENGTHS[0].repeat(len(step), 1)
        for tried, shorter in enumerate(_LENGTHS.roll(-1, 0), 1):
            points = mean[:, None] + lengths[..., None] * step.nan_to_num()[:, None]
            found, ends = self._at(likelihood, shape, torch.cat([points, others], dim=1))
            costs = torch.stack([kept.loss(point) for point in points.unbind(1)], dim=1)
            values, best = ((found[:, :2] * weights[:, None]).sum(2) - costs).max(dim=1)
            if (values >= level).all() or tried == len(_LENGTHS):
                break
            lengths = torch.where((values >= level)[:, None], lengths, shorter)
        mean = torch.where((values >= level)[:, None], points[members, best], mean)
        return mean, {name: end[members, best] for name, end in ends.items()}, found[:, 2:]

    def _choice(self, kept: Beliefs, after: Beliefs, step: Tensor, rows: int) -> Choice:
        """The policy's ρ, given what a step would add to independent Gaussians."""
        family = DiagonalGaussian(*self.structure.prior[:2], self.structure.layout.owners)
        old, before, new = (
            family.pack(mean[0].numpy(), beliefs.diagonal[0].numpy())
            for mean, beliefs in [
                (self.beliefs.mean, self.beliefs),
                (kept.mean, kept),
                (kept.mean + step, after),
            ]
        )
        return self.policy.infer(
            self.record, family, old, new - before, np.full(len(self.layers), float(rows))
        )

    def snapshot(self) -> Snapshot:
        tensors = {"mean": self.beliefs.mean, "diagonal": self.beliefs.diagonal}
        tensors |= {f"block.{i}": block for i, block in enumerate(self.beliefs.blocks)}
        tensors |= {f"{part}.{n}": v for part in ("state", "before") for n, v in getattr(self, part).items()}
        arrays = {name: value.numpy() for name, value in tensors.items()} | self.structure.arrays()
        facts = {"layers": self.layers, "usual": self.usual, "fingerprint": self.fingerprint}
        return {"network": facts | self.structure.describe()}, arrays | under("record", self.record.arrays())

    @classmethod
    def resumed(cls, facts: dict[str, Any], arrays: Mapping[str, np.ndarray], policy: Policy) -> Self:
        blank = cls.blank(Outline.described(facts, arrays), tuple(facts["layers"]), policy)
        state, before, blocks = (
            {name: torch.tensor(values) for name, values in within(part, arrays).items()}
            for part in ("state", "before", "block")
        )
        mean, diagonal = torch.tensor(arrays["mean"]), torch.tensor(arrays["diagonal"])
        beliefs = Beliefs(mean, diagonal, blank.beliefs.spans, [blocks[str(i)] for i in range(len(blocks))])
        known = (
            Record.of_arrays(within("record", arrays)),
            state,
            before,
            facts["fingerprint"],
            facts["usual"],
        )
        return cls(blank.structure, blank.layers, policy, beliefs, *known)


def _policy(asked: Policy, structure: Outline, layers: tuple[str, ...]) -> Policy:
    if not isinstance(asked, Learned):
        return asked
    members = 2 if sum(structure.layout.sizes) > _LARGE else len(GAMMAS)
    return Layered(tuple(layer != HIDDEN for layer in layers), members, asked.switching)
