"""What the density estimator and the regressor share: distributions, forecasts and per-column outputs."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..engine import stages
from ..engine.density import DensityOutputs
from ..engine.machine import TIME
from ..engine.plan import MODELLED
from ..errors import InputError
from ..forecasting import LAST_VALUE, LEAST_VALUES
from ..frames import as_frame
from ..inference.checks import whole
from ..series.calendar import lay_out
from ..threads import locked
from . import events, values
from .base import Estimator, Event
from .batch import Batch
from .forecast import Forecast
from .result import WARM_UP, mean_of

_MOST_DRAWS = 10**8


class Continuous(Estimator):
    def _watched(self) -> list[Any]:
        plan = self._machine.plan
        return [plan.slots[slot].name for slot in plan.modelled]

    def _output_names(self) -> Sequence[Any]:
        return self._watched()

    def _incident_columns(self) -> Sequence[Any]:
        return self._machine.watched_names()

    @property
    @locked
    def incidents(self) -> list[Event]:
        """The incidents that are open, oldest first, with the columns still away, as they are now."""
        found, times = self._machine.open_incidents()
        return events.decode(found, (), self._incident_columns(), times.__getitem__)

    def _forgetting_parts(self) -> list[str | None]:
        columns, layout = self._watched(), self._machine.layout
        heads = (
            [f"network: {column}" for column in columns] if layout.side else ["network: head"] * layout.blocks
        )
        network: Sequence[str | None] = ["network", *heads]
        if self.settings.trainer != "svi":
            network = [None] * len(network)
        return [*(f"linear: {column}" for column in columns if not self.settings.published), *network]

    @locked
    def forecast(self, horizon: int, xs: Any = None, *, paths: int = 400, seed: int = 0) -> Forecast:
        """Draw the next `horizon` rows. The model does not change.

        Args:
            horizon: The number of steps.
            xs: Known inputs and times, one row a step. Without them, inputs count as missing and time
                goes on at its usual step.
            paths: The number of draws.
            seed: The same seed gives the same draws.
        """
        from ..engine import forecasts  # Only here, since SciPy is slow to import.

        machine, horizon, paths = self._machine, whole(horizon, "horizon", 1), whole(paths, "paths", 1)
        seed = whole(seed, "seed", 0)
        if horizon * paths * (len(machine.plan.slots) + machine.tail) > _MOST_DRAWS:
            raise InputError(
                f"{paths:,} paths of {horizon:,} steps exceed the limit of {_MOST_DRAWS:,} numbers"
            )
        frame = pd.DataFrame(index=range(horizon)) if xs is None else as_frame(xs).iloc[:horizon]
        if len(frame) < horizon:
            raise InputError(f"a forecast of {horizon} steps needs as many rows of inputs, not {len(frame)}")
        future, new, *_ = self._schema.encode_frame(frame)
        parts = [part for at_row in new.values() for part in at_row]
        if unknown := [p.name for p in parts if p.role == MODELLED or p.name not in self._schema.categories]:
            raise InputError(f"the model has never seen the input {unknown[0]!r}")
        if parts:
            machine = machine.grown(parts)
        grid = lay_out(machine.past_times(), future[:, TIME], self._zone)
        index: pd.Index = pd.RangeIndex(self.rows_seen, self.rows_seen + horizon, name="row")
        if isinstance(grid.index, pd.DatetimeIndex):
            index = grid.index.rename(self.settings.time)
            future[:, TIME] = values.times(index.to_series(), None)
        draws, shares = forecasts.forecast(machine, grid, future, paths, seed)
        if short := [name for name, own in zip(self._watched(), shares[0], strict=True) if own[LAST_VALUE]]:
            what = "it is forecast at its last value, with wide bands"
            warnings.warn(f"column {short[0]!r} has under {LEAST_VALUES} values: {what}", stacklevel=3)
        return Forecast(draws, self._watched(), index, shares)

    @locked
    def to_arviz(self, draws: int = 1000, *, weights: bool = False) -> Any:
        """Draws from the posterior and from the latest 64 rows' predictions, and ρ, for ArviZ.

        Args:
            draws: How many.
            weights: Whether to add every single weight of the network.
        """
        from ..engine.posterior import density_groups

        return self._export(density_groups, draws, weights)


def sums_of(row: np.ndarray, batch: Batch, found: DensityOutputs) -> dict[str, float]:
    """For a summary."""
    warm, actual = row >= WARM_UP, batch.rows[:, batch.modelled]
    sums = mean_of("mean_log_density", found.log_density[warm])
    if batch.todo & stages.INTERVALS:
        inside = np.where(np.isnan(found.pit), np.nan, (found.lower <= actual) & (actual <= found.upper))
        sums |= mean_of("coverage_90", inside[warm]) | mean_of("mae", found.error)
    return sums
