"""What one checked run of a model on a batch has found."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .enumeration import Enumeration
from .handler import Site


class Survey(NamedTuple):
    """A continuous latent site inside the data plate is local; any other is global."""

    sites: dict[str, Site]
    globals: list[str]
    locals: list[str]
    plate: str | None
    rows: int
    points: Sequence[str] = ()  # The global sites that are parameters.
    enumeration: Enumeration = Enumeration()  # Of the discrete latents.
    idle: Sequence[str] = ()  # The latents of `obs_mask` that nothing uses. They are not in `sites`.
    widened: bool = True  # Whether the model holds float32.
    carried: Sequence[str] = ()
    computed: Mapping[str, Site] = {}  # The `pyro.deterministic` sites.
    derived: Sequence[str] = ()  # Those of them that are functions of the global sites alone.
    pinned: Sequence[str] = ()  # The observed sites that are no data: see `handler.pinned`.
    signature: Hashable | None = None  # The same for batches on which the model does the same: see `graphs`.
    uncertain: Sequence[str] = ()  # The carried values that follow from latent ones at the batch's end.
    coupled: bool = False  # Whether a row's locals reach other rows, or the carried values.
    touched: Mapping[str, np.ndarray] = {}  # Whether the batch depends on each element of each global site.
    scores: np.ndarray = np.empty(0)  # Each row's log density; data outside the plate are one more.
    widths: np.ndarray = np.empty(0)  # How many values' densities are in each.
    bounded: bool = False  # Whether the rows' densities need no ceiling, or can have none.
