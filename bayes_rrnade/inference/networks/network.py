"""All that a stream has learned of a network, and how one batch changes it."""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ...errors import InputError
from ...models.modules import AXES, HIDDEN, LAYER, UNITS
from ..forgetting import Choice, DiagonalGaussian, Info, Learned, Outcome, Policy, Record
from ..stream import Snapshot, under, within
from ..svi import programs
from ..svi.findings import Survey
from ..svi.handler import Program
from ..svi.outline import Outline, discover
from .beliefs import Beliefs, Span
from .layered import GAMMAS, Layered
from .likelihood import Likelihood, State
from .runner import Runner, T
from .step import LARGE, MOST_LOSS, Linearised

_DRAWS, _JUDGING = 64, 4  # In all for a score, and for each member to be judged by.
_PIECE = 32  # Rows. One linearisation holds for about so many, and its cost grows with their square.
_USUAL_ROWS = 100


def is_network(found: Survey) -> bool:
    """Whether it asks for linearised updates, and has no latent values that need a fit."""
    sites = [found.sites[name] for name in found.globals]
    simple = not (found.locals or found.enumeration.choices or any(site["sources"] for site in sites))
    return simple and any(LAYER in site.get("infer", {}) for site in sites)


@dataclass(frozen=True, eq=False)
class Network:
    """Its methods change nothing. Use them inside `isolated`."""

    structure: Outline
    layers: tuple[str, ...]  # What each site is: see `LAYER`.
    asked: Policy
    runner: Runner
    beliefs: Beliefs
    record: Record
    state: State = field(default_factory=dict)  # Each member's carried values (K, ...),
    before: State = field(default_factory=dict)  # and those that the last batch began with,
    fingerprint: str = ""  # which this names.
    usual: float | None = None  # The running median score of a row.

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
        mean, precision = (torch.tensor(each).repeat(len(record.shares), 1) for each in structure.prior[:2])
        beliefs = Beliefs.independent(mean, precision, spans)
        return cls(structure, layers, policy, Runner(structure), beliefs, record)

    @cached_property
    def policy(self) -> Policy:
        return _policy(self.asked, self.structure, self.layers)

    @property
    def mean(self) -> np.ndarray:
        """(n,) The leader's."""
        return self.beliefs.mean[self.record.leader].numpy()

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
        return beliefs.mean[:, None] + torch.cat([moves, -moves], dim=1)[:, :count]

    def draws(self, rows: int, count: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """(count, n) from the members' priors for so many `rows`, and the carried values of each draw."""
        beliefs, shares = self.kept(self.expected(rows).rho), self.record.shares
        member = torch.from_numpy(np.searchsorted(shares.cumsum()[:-1], (np.arange(count) + 0.5) / count))
        parts = [self.points(beliefs[[k]], n)[0] for k, n in enumerate(member.bincount().tolist()) if n]
        order = torch.randperm(count)
        return torch.cat(parts)[order].numpy(), {n: v[member[order]].numpy() for n, v in self.state.items()}

    def _run(self, program: Program, work: Callable[[Likelihood], T]) -> T:
        return self.runner.run(self.program(program), self.mean, self.state, work)

    def _draws_to_score(self) -> int:
        return 2 * (_DRAWS // 2 // len(self.record.shares))

    def log_predictive(self, program: Program) -> float:
        def work(likelihood: Likelihood) -> float:
            points = self.points(self.kept(self.expected(likelihood.rows).rho), self._draws_to_score())
            shares = torch.from_numpy(self.record.shares / points.shape[1]).log()[:, None, None]
            if (total := float((likelihood.of_members(points)[0] + shares).logsumexp((0, 1)).sum())) < -1e299:
                raise FloatingPointError("its log density is not finite")
            return total

        return self._run(program, work)

    def update(self, program: Program) -> tuple[Self, Info]:
        """Forget, and learn a long batch piece by piece. Also returns the leader's ρ."""
        rows, (first, *rest) = program.rows, self._pieces(program)
        try:
            learned, info = self._run(first, partial(self._begun, rows))
            for piece in rest:
                learned = learned._run(piece, partial(learned._continued, rows))
        except InputError:
            self.runner.survey(self.program(program), self.mean)  # It counts the rows from the first.
            raise
        fingerprint = programs.fingerprint(program) if learned.state else ""
        return replace(learned, before=self.state, fingerprint=fingerprint), info

    def _pieces(self, program: Program) -> list[Program]:
        """The batch whole, if it is short, or if cutting it would change what its rows mean."""

        def at_mean(network: Self, piece: Program) -> tuple[Tensor, Self]:
            scores, ends = network._run(piece, lambda rows: rows.of_members(self.beliefs.mean[:, None]))
            return scores, replace(network, state={name: end[:, 0] for name, end in ends.items()})

        if (count := round((rows := program.rows) / _PIECE)) < 2:
            return [program]
        places = np.array_split(np.arange(rows), count)
        pieces = [programs.picked(program, rows, each) for each in places]
        with suppress(InputError):
            both, _ = at_mean(self, programs.picked(program, rows, np.hstack(places[:2])))
            first, later = at_mean(self, pieces[0])
            apart = torch.cat([first, at_mean(later, pieces[1])[0]], dim=2)
            if apart.shape == both.shape and torch.allclose(apart, both, 1e-6):
                return pieces
        return [program]

    def _begun(self, rows: int, likelihood: Likelihood) -> tuple[Self, Info]:
        """After the first piece of a batch of so many rows, by which the members are judged."""
        expected, choice, weight = self.expected(rows), None, self.policy.weight(rows)
        line = Linearised.at(self.kept(expected.rho), likelihood, self.usual, weight)
        if self.policy.infers:
            choice = self._choice(line.kept, line.after, line.step, rows)
            line = Linearised.at(self.kept(choice.info.rho[None]), likelihood, self.usual, weight)
        others = self.points(line.kept, _JUDGING * (len(line.step) > 1))
        learned, judged = self._stepped(line, likelihood, others)
        outcome = Outcome(judged.logsumexp(1).numpy(), np.empty(0), choice)
        record = self.policy.judged(self.record, outcome, np.full(len(self.layers), float(rows)))
        return replace(learned, record=record), outcome.info(record.leader, expected)

    def _continued(self, rows: int, likelihood: Likelihood) -> Self:
        line = Linearised.at(self.beliefs, likelihood, self.usual, self.policy.weight(rows))
        return self._stepped(line, likelihood, self.beliefs.mean[:, None][:, :0])[0]

    def _stepped(self, line: Linearised, likelihood: Likelihood, others: Tensor) -> tuple[Self, Tensor]:
        mean, state, judged = line.searched(likelihood, others)
        usual, most = float(line.scores[self.record.leader].median()), MOST_LOSS * likelihood.width
        if self.usual is not None:
            usual = self.usual + min(likelihood.rows / _USUAL_ROWS, 0.5) * min(
                max(usual - self.usual, -most), most
            )
        return replace(self, beliefs=replace(line.after, mean=mean), state=state, usual=usual), judged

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
        record = Record.of_arrays(within("record", arrays))
        latest = {name: facts[name] for name in ("fingerprint", "usual")}
        return replace(blank, beliefs=beliefs, record=record, state=state, before=before, **latest)


def _policy(asked: Policy, structure: Outline, layers: tuple[str, ...]) -> Policy:
    if not isinstance(asked, Learned):
        return asked
    members = 2 if sum(structure.layout.sizes) > LARGE else len(GAMMAS)
    return Layered(tuple(layer != HIDDEN for layer in layers), members, asked.switching)
