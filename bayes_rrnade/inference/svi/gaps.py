"""Missing values: what takes their place, so that a placeholder under a mask does no harm."""

import torch
from pyro.distributions import MaskedDistribution, constraints

from .scores import Site
from .supports import bijection


def filler(site: Site) -> torch.Tensor:
    """Some value in the site's support, of the site's shape. It takes no random numbers."""
    fn = site["fn"]
    support, zeros = fn.support, torch.zeros(fn.shape())
    if not support.is_discrete:
        transform = bijection(support)
        return transform(torch.zeros(transform.inverse_shape(zeros.shape))).detach()
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    if isinstance(support, type(constraints.one_hot)):
        return zeros + torch.eye(zeros.shape[-1])[0]
    lowest = zeros + getattr(support, "lower_bound", 0)
    return lowest.long() if isinstance(fn, torch.distributions.Categorical) else lowest


def fill_gaps(site: Site) -> None:
    """Replace the observations that are masked, and that the distribution could not score."""
    fn, value, mask = site["fn"], site["value"], site["mask"]
    if isinstance(fn, MaskedDistribution):
        mask = fn._mask if mask is None else fn._mask & mask
    if mask is None or not torch.is_tensor(value) or not value.numel():
        return
    try:
        sound, other = fn.support.check(value), filler(site)
    except (NotImplementedError, ValueError):  # Its support is not known.
        sound, other = torch.tensor(True), torch.zeros(())
    sound, mask = (_per_event(torch.as_tensor(each), fn.event_dim) for each in (sound, mask))
    filled = torch.where(mask | (sound & value.isfinite()), value, other.to(value.dtype))
    site["given"], site["value"] = value, filled


def is_gap(name: str, trace: dict[str, Site], computed: dict[str, Site]) -> bool:
    """Whether it is the latent site that `obs_mask` makes for what is missing."""
    stem = name.removesuffix("_unobserved")
    return stem != name and stem in computed and f"{stem}_observed" in trace


def _per_event(flags: torch.Tensor, event_dim: int) -> torch.Tensor:
    return flags.reshape(flags.shape + (1,) * event_dim)
