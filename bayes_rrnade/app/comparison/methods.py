"""The models that a comparison runs."""

from collections.abc import Iterable
from typing import Any, NamedTuple

from ...errors import InputError
from ...inference.forgetting import Fixed, resolve
from ..report.ranking import LEARNED

GRID = (0.9, 0.97, 0.99, 0.997, 0.999, 0.9997, 0.9999)


class Method(NamedTuple):
    name: str
    description: str
    forgetting: Any = "learned"
    trainer: str = "svi"
    rho: float | None = None  # If it is fixed.


def methods(grid: Iterable[float]) -> list[Method]:
    """`LEARNED` first, and then the slow ones, so that no core is left waiting for them."""
    return [
        Method(LEARNED, "ρ inferred; the default"),
        Method("hpp", "hierarchical power prior", "hpp"),
        Method("mhpp", "hpp, a ρ for each part", "mhpp"),
        Method("pvb", "population VB", "pvb"),
        Method("none", "no forgetting", "none", rho=1.0),
        *(Method(f"{r:.12g}", f"fixed ρ: {1 / (1 - r):,.0f} rows", r, rho=r) for r in _fixed(grid)),
        Method("windowed", "Adam for the network only", trainer="windowed"),
    ]


def _fixed(grid: Iterable[float]) -> list[float]:
    """The distinct ρs under 1, longest memory first."""
    try:
        policies = [resolve(rho) for rho in grid]
    except (InputError, TypeError):
        policies = []
    rhos = {round(policy.rho, 12) for policy in policies if isinstance(policy, Fixed)} - {1.0}
    if not rhos or not all(isinstance(policy, Fixed) for policy in policies):
        raise InputError(f"grid must be a list of ρs from 0 to 1, at least one of them under 1, not {grid!r}")
    return sorted(rhos, reverse=True)
