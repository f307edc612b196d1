"""What RRNADE reads of raw rows: steps and levels in each column's own unit. It is causal, with no weights.

A column's *unit* is the running geometric mean of its steps, in which neither an outlier nor an outage counts
for much. A *level* is a fading sum of steps: how far the last value is from its running mean.
"""

from typing import NamedTuple

import torch
from torch import Tensor

_CHUNK = 128  # Rows whose fading sums are one product.
_UNIT_MEMORY, _LEVEL_MEMORIES = 0.999, (0.995, 0.9, 0.6)  # For each row.
_MOST_STEP = 30.0  # Units. A longer step is read as this long.
_WARM = 3  # Steps that a column must have taken before it is modelled.
_LEAST_GRID = 1e-4  # Units. Smaller steps are taken for rounding.
# The rows of the carried summary.
_LAST, _GAP, _GRID, _MOVES, _STEP, _REPEATED, _LOGS, _COUNT, _LEVELS = range(9)


class Features(NamedTuple):
    """Of each row and column, from earlier rows alone: [T, W]."""

    last: Tensor  # The latest value; 0 before the first.
    unit: Tensor
    grid: Tensor  # The smallest step so far, in units.
    warm: Tensor
    gap: Tensor  # Rows since the latest value.
    step: Tensor  # That of the row before, in units.
    repeated: Tensor  # Whether that was no step at all.
    levels: Tensor  # [T, W, 3] From slow to quick.

    def of(self, columns: slice) -> "Features":
        return Features(*(each[:, columns] for each in self))

    def steps(self, values: Tensor) -> Tensor:
        """Those to the `values`, in units; 0 where one is missing, or its column is not warm."""
        return ((values - self.last).nan_to_num() / self.unit * self.warm).clamp(-_MOST_STEP, _MOST_STEP)


def blank(width: int) -> Tensor:
    """The summary of no rows."""
    summary = torch.zeros(_LEVELS + len(_LEVEL_MEMORIES), width)
    summary[_GAP] = -1
    return summary


def faded(values: Tensor, start: Tensor, memory: float) -> Tensor:
    """[T + 1, ...]: s₀ = `start`, and sₜ = memory·sₜ₋₁ + valuesₜ."""
    sums = [start[None]]
    for part in values.split(_CHUNK):
        lag = torch.arange(1, len(part) + 1)[:, None] - torch.arange(len(part) + 1)
        weights = (memory ** lag.clamp(min=0).to(part.dtype)).tril(1)
        sums.append(torch.tensordot(weights, torch.cat([sums[-1][-1:], part]), 1))
    return torch.cat(sums)


def read(values: Tensor, summary: Tensor) -> tuple[Features, Tensor]:
    """The features of `values` [T, W], which may hold NaN, and the summary after them."""
    seen = torch.cat([summary[None, _GAP] >= 0, values == values])
    times = torch.arange(len(values) + 1)[:, None]
    latest = (times * seen).cummax(0).values
    last = torch.cat([summary[None, _LAST], values.nan_to_num()]).gather(0, latest)
    known = seen.cumsum(0) > 0
    gap = torch.where(known, times - latest + (latest == 0) * summary[_GAP], -1)
    step = (last[1:] - last[:-1]) * known[:-1]
    moved, size = step != 0, torch.where(step != 0, step.abs(), 1.0)
    logs = faded(
        torch.stack([size.log(), moved.to(size.dtype)], 1), summary[_LOGS : _COUNT + 1], _UNIT_MEMORY
    )
    moves = torch.cat([summary[None, _MOVES], moved]).cumsum(0)
    unit = torch.where(
        logs[:, 1] > 1e-200, (logs[:, 0] / logs[:, 1].clamp(min=1e-200)).exp(), 1 + last.abs() / 10
    )
    smallest = torch.cat([summary[None, _GRID], torch.where(moved, size, 0.0)])
    grid = torch.where(smallest > 0, smallest, torch.inf).cummin(0).values.nan_to_num(posinf=0)
    bounded = torch.minimum(torch.maximum(step, -_MOST_STEP * unit[:-1]), _MOST_STEP * unit[:-1])
    steps = torch.cat([summary[None, _STEP], bounded])
    repeated = torch.cat([summary[None, _REPEATED], seen[1:] & known[:-1] & ~moved])
    levels = [faded(m * bounded, summary[_LEVELS + i], m) for i, m in enumerate(_LEVEL_MEMORIES)]
    after = torch.stack([last, gap, grid, moves, steps, repeated, *logs.unbind(1), *levels], dim=1)[-1]
    warm, in_units = moves >= _WARM, torch.stack([steps, *levels], dim=-1) / unit[..., None]
    in_units = in_units.clamp(-3 * _MOST_STEP, 3 * _MOST_STEP) * warm[..., None]
    found = (
        last,
        unit,
        (grid / unit).clamp(min=_LEAST_GRID),
        warm,
        gap.clamp(min=0),
        in_units[..., 0],
        repeated,
    )
    return Features(*(each[:-1] for each in (*found, in_units[..., 1:]))), after
