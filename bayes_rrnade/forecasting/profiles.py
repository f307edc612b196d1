"""Cycles too long for the history, such as a day of minutes. The model's clock remembers their shapes."""

from typing import NamedTuple

import numpy as np

from .series import Season, filled

_LEAST_VISITED = 0.5  # The share of the places whose phase has a mean.


class Profile(NamedTuple):
    season: Season
    means: np.ndarray  # [columns, phases] NaN where never visited.
    rate: float  # Each visit to a phase, once it ended, moved its mean by this share of the difference.


def _as_it_was(profile: Profile, j: int, values: np.ndarray) -> np.ndarray:
    """Each place's mean before its own visit, so that no trial is helped by its own target."""
    n, (length, phase, turn), means = len(values), profile.season, profile.means[j].copy()
    usual = means[phase]
    ended = ~np.isnan(values) & ((phase[:n] != phase[n - 1]) | (turn[:n] != turn[n - 1]))
    for t in range(turn[n - 1], -1, -1):
        visited = ended & (turn[:n] == t)
        counts = np.bincount(phase[:n][visited], minlength=length)
        visits = np.bincount(phase[:n][visited], values[visited], length) / counts.clip(1)
        means = np.where(counts > 0, (means - profile.rate * visits) / (1 - profile.rate), means)
        usual[turn == t] = np.where(np.arange(len(turn)) < n, means[phase], usual)[turn == t]
    return usual


def usual_values(profiles: list[Profile], j: int, values: np.ndarray) -> list[np.ndarray]:
    """For each profile, column j's usual value at every place, past and ahead."""
    found = [_as_it_was(profile, j, values) for profile in profiles]
    return [filled(usual) for usual in found if np.mean(~np.isnan(usual)) >= _LEAST_VISITED]
