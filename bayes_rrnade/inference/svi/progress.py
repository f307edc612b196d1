"""All that a stream's batches so far have left, and draws from it."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from ..forgetting import Policy
from ..gaussians import Normal, taken
from ..stream import Draws
from .belief import Belief, Members, grown
from .choice import Reach
from .density import Density
from .derived import Derived
from .guard import Guard
from .handler import Program, isolated
from .outline import Outline
from .replay import Replay
from .response import widened
from .schedule import Schedule
from .sites import Sites
from .state import State

_MATCHED = 100  # From so many draws on, their mean and spread are made the posterior's own.


class Start(NamedTuple):
    """The carried values that a batch starts from."""

    values: Mapping[str, np.ndarray] = {}  # At the leader's mean.
    uncertain: tuple[str, ...] = ()  # Those that have a posterior.

    @property
    def layout(self) -> Sites:
        return Sites({name: self.values[name].shape for name in self.uncertain})


class Last(NamedTuple):
    """Where the batch learned last began, so that it can be checked."""

    fingerprint: str
    start: Start
    state: State | None  # The leader's.


class Progress(NamedTuple):
    structure: Outline
    belief: Belief
    schedule: Schedule
    replay: Replay | None  # None if the model's arguments cannot be kept.
    start: Start = Start()
    guard: Guard = Guard()
    derived: Derived | None = None
    last: Last | None = None

    @property
    def mean(self) -> np.ndarray:
        """(n,) The leader's."""
        return self.belief.members.posterior.mean[self.belief.record.leader]

    def program(self, program: Program) -> Program:
        """With all that the stream hands to the model."""
        points = {"initial": self.structure.initial, "reach": self.structure.reach}
        return program._replace(carried=self.start.values, uncertain=self.start.uncertain, **points)  # type: ignore[arg-type]

    def grown(self, structure: Outline, form: str) -> "Progress":
        """With the groups that a wider `structure` has."""
        places, prior = structure.layout.places(self.structure.layout.shapes), structure.normal(form)
        belief = self.belief.grown(places, prior)
        anchor = belief.members.posterior.mean.copy()
        anchor[:, places] = self.schedule.anchor
        replay = self.replay and self.replay._replace(base=grown(self.replay.base, places, prior))
        schedule = self.schedule._replace(anchor=anchor)
        return self._replace(structure=structure, belief=belief, schedule=schedule, replay=replay, last=None)

    def with_derived(self, density: Density, before: "Progress | None") -> "Progress":
        """Keep this batch for the derived sites, unless the one that is kept shows more of the groups."""
        shapes = self.structure.layout.shapes
        wider = before is None or before.structure.layout.shapes != shapes
        if self.derived and not wider and any(density.layout.shapes[n] != shapes[n] for n in shapes):
            return self
        return self._replace(derived=Derived.of(density, warn=before is None))

    def posterior(self, members: Members | None = None) -> Normal:
        """The leader's, or those `members`'."""
        members = members or self.belief.leader
        return widened(members.posterior, self.structure.shared, members.response)

    def ahead(self, policy: Policy, reach: Reach) -> Normal:
        """The prior that each member expects to use for a batch."""
        rho = reach.by_element(policy.expected(self.belief.record, reach.rows_by_site).rho)
        return self.posterior(self.belief.members).forget(self.structure.prior, rho, reach.order())

    def free_draws(
        self, normal: Normal, rng: np.random.Generator, count: int, shares: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """(count, n) in unconstrained space from a mixture of members, and the member (count,) of each."""
        noise = rng.standard_normal((count, normal.mean.shape[1]))
        if count >= _MATCHED:
            noise -= noise.mean(axis=0)
            noise *= np.sqrt(count / np.einsum("si,si->i", noise, noise))
        member = np.zeros(count, int)
        if shares is not None and len(shares) > 1:
            member = rng.permutation(
                np.searchsorted(shares.cumsum()[:-1], (np.arange(count) + rng.random()) / count)
            )
        for k in np.unique(member):
            own, its = (taken(normal, [k]), member == k) if len(normal.mean) > 1 else (normal, slice(None))
            noise[its] = self.structure.fix_points(own.draw(noise[its])[0], own.mean[0])
        return noise, member

    def sites(self, free: np.ndarray, rng: np.random.Generator) -> Draws:
        """The global sites and those derived from them, at the draws (count, n)."""
        drawn = {name: (self.structure.dims[name], v) for name, v in self.structure.constrain(free).items()}
        if self.derived is None:
            return drawn
        with isolated(rng):
            return drawn | self.derived.draw(self.structure.layout.split(free), len(free))


def state_draws(
    start: Start, state: State | None, free: np.ndarray, member: np.ndarray, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """The uncertain carried values (count, ...) that go with `free_draws`."""
    if state is None:
        return {}
    values = np.empty((len(free), state.mean.shape[1]))
    for k in np.unique(member):
        noise = rng.standard_normal((1, (member == k).sum(), state.root.shape[1]))
        values[member == k] = taken(state, [k]).values(free[None, member == k], noise)[0][0]
    return start.layout.split(values)
