"""The paper's deterministic trainer, for a Pyro model: Adam on a window of the latest rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from ..errors import InputError
from .checks import whole
from .forgetting import Info
from .networks.beliefs import Beliefs
from .networks.likelihood import Likelihood
from .networks.network import Network
from .stream import UPDATE, Snapshot
from .svi import StreamingSVI
from .svi.handler import Program, isolated
from .svi.survey import survey

_FIRST, _SECOND = 0.9, 0.999  # Adam's memories.
_SURE = 1e24  # The precision of a point estimate.


@dataclass(frozen=True, eq=False)
class _Trained(Network):
    """One member, with no spread."""

    moments: Tensor | None = None  # (2, 1, n) Adam's,
    count: int = 0  # after so many steps.
    rate: float = 0.0
    stride: int = 1

    def points(self, beliefs: Beliefs, count: int) -> Tensor:
        return beliefs.mean[:, None].expand(-1, count, -1)

    def _draws_to_score(self) -> int:
        return 1

    def _pieces(self, program: Program) -> list[Program]:
        return [program]

    def _begun(self, rows: int, likelihood: Likelihood) -> tuple[Self, Info]:
        mean = self.beliefs.mean
        first, second = torch.zeros(2, *mean.shape) if self.moments is None else self.moments
        steps = -(-rows // self.stride)
        for count in range(self.count + 1, self.count + 1 + steps):
            points = mean.clone().requires_grad_()
            scores, _, ends = likelihood.at(likelihood.split(points))
            (slope,) = torch.autograd.grad(scores.mean(), points)
            if not (scores.isfinite().all() and slope.isfinite().all()):
                raise FloatingPointError("its log density is not finite")
            first, second = first.lerp(slope, 1 - _FIRST), second.lerp(slope**2, 1 - _SECOND)
            size = (second / (1 - _SECOND**count)).sqrt() + 1e-8
            mean = mean + self.rate * first / (1 - _FIRST**count) / size
        beliefs = Beliefs(mean, torch.full_like(mean, _SURE), (), ())
        ends, moments = {name: end.detach() for name, end in ends.items()}, torch.stack([first, second])
        learned = replace(self, beliefs=beliefs, state=ends, moments=moments, count=self.count + steps)
        return learned, Info(*(each[0] for each in self.expected(rows)))


class WindowedTrainer(StreamingSVI):
    """Point estimates of a Pyro model's global sites, with the verbs of `StreamingSVI`.

    The window is the batch, which starts from the carried state. The priors give only the first weights, so
    there is no posterior and no ρ: every draw of a global site is its estimate.

    Args:
        model: A Pyro model without local latent sites, such as `RRNADE`.
        learning_rate: Adam's.
        seed: Keys all randomness, together with the number of rows seen.
        plate: The name of the data plate, if it cannot be told from the batch's length.
        stride: It takes one step on the window for every so many of its rows.

    >>> from bayes_rrnade import RRNADE
    >>> WindowedTrainer(RRNADE(1)).update([[1.0], [2.0], [4.0]]).rows
    3
    """

    _kind_of_network = _Trained

    def __init__(
        self,
        model: Callable[..., Any],
        learning_rate: float = 0.003,
        seed: int = 0,
        *,
        plate: str | None = None,
        stride: int = 16,
    ) -> None:
        if (
            isinstance(learning_rate, bool)
            or not isinstance(learning_rate, Real)
            or not 0 < learning_rate <= 1
        ):
            raise InputError(f"learning_rate must be a number over 0 and up to 1, not {learning_rate!r}")
        super().__init__(model, "none", seed, plate=plate)
        self._own: dict[str, Any] = {"rate": float(learning_rate), "stride": whole(stride, "stride", 1)}

    def _network_for(self, program: Program) -> Network:
        if self._network:
            return self._network
        with isolated(self._rng(UPDATE)):
            found = survey(program, {}, self._plate)
            for name in [*found.locals, *found.enumeration.choices]:
                raise InputError(
                    f"site {name!r} is local, which the windowed trainer cannot fit: use StreamingSVI"
                )
            blank = _Trained.at_prior(program, found, self._policy)
            return replace(blank, layers=("",) * len(blank.layers), **self._own)

    def _snapshot(self) -> Snapshot:
        facts, arrays = super()._snapshot()
        settings = {"plate": self._plate, "learning_rate": self._own["rate"], "stride": self._own["stride"]}
        if isinstance(trained := self._network, _Trained):
            facts = facts | {"count": trained.count}
            arrays = arrays | {"moments": np.asarray(trained.moments)}
        return facts | {"settings": settings}, arrays

    def _resume(self, facts: dict[str, Any], arrays: Mapping[str, np.ndarray]) -> None:
        super()._resume(facts, arrays)
        if isinstance(trained := self._network, _Trained):
            self._network = replace(
                trained, moments=torch.tensor(arrays["moments"]), count=facts["count"], **self._own
            )

    @classmethod
    def _built(cls, facts: dict[str, Any], **code: Any) -> Self:
        return cls(seed=facts["seed"], **facts["settings"], **code)
