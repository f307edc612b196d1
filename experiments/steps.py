"""Generated series whose changes are known, and a month of minutes that has none."""

import numpy as np
import pandas as pd

NOISES = ("white", "heavy", "autoregressive", "walk", "seasonal", "counts")
CHANGES = ("none", "level", "levels", "trend", "spread")


def short_series(noise: str, change: str, seed: int) -> tuple[np.ndarray, list[int]]:
    """60 to 600 values, and the rows at which they change.

    A step is 2 to 5 standard deviations of the noise, and 8 to 20 steps of a walk. A trend moves three times
    as far by the end, and a spread is multiplied or divided by 3 to 5. `levels` has three steps.
    """
    rng = np.random.default_rng([seed, NOISES.index(noise), CHANGES.index(change)])
    rows = int(np.exp(rng.uniform(np.log(200 if change == "levels" else 60), np.log(600))))
    shares = {"none": [], "levels": rng.uniform(-0.05, 0.05, 3) + [0.25, 0.5, 0.75]}
    t, starts = np.arange(rows), [int(rows * s) for s in shares.get(change, [rng.uniform(0.25, 0.75)])]
    signal, scale = np.zeros(rows), np.ones(rows)
    for start in starts:
        size = rng.choice([-1, 1]) * rng.uniform(2, 5) * (4 if noise == "walk" else 1)
        if change == "spread":
            scale[start:] = rng.uniform(3, 5) ** np.sign(size)
        else:
            signal[start:] += size * (3 * (t[start:] - start) / (rows - start) if change == "trend" else 1)
    if noise == "counts":
        return np.maximum(60 + 3 * signal + scale * (rng.poisson(9, rows) - 9), 0).round(), starts
    values = scale * (rng.standard_t(3, rows) / np.sqrt(3) if noise == "heavy" else rng.standard_normal(rows))
    if noise == "autoregressive":
        values = np.convolve(values, 0.8 * 0.6**t)[:rows]
    elif noise == "walk":
        values = values.cumsum()
    elif noise == "seasonal":
        values += rng.uniform(2, 5) * np.sin(2 * np.pi * t / rng.choice([7, 12, 24]))
    return signal + values, starts


def quiet_month(seed: int, days: int = 30) -> pd.DataFrame:
    """Minutes with daily cycles in level and spread, heavy tails, counts, and nightly jobs."""
    rng, minute = np.random.default_rng(seed), np.arange(days * 1440) % 1440
    rows, day = len(minute), np.sin(2 * np.pi * minute / 1440)
    return pd.DataFrame(
        {
            "time": pd.date_range("2024-01-01", periods=rows, freq="min"),
            "load": 50 + 20 * day + rng.normal(0, 2, rows),
            "latency": rng.lognormal(3 + 0.3 * day, 0.8),
            "jitter": np.exp(day) * rng.standard_t(3, rows),
            "requests": rng.poisson(30 + 25 * day),
            "errors": rng.poisson(0.05, rows),
            "backup": 30 * (minute // 20 == 9) + rng.gamma(2, 1, rows),
            "batch": 10 * (minute // 120 == 1) + rng.normal(5, 1, rows),
        }
    )
