"""Generated streams whose drift is known."""

import numpy as np
import pandas as pd

DRIFTS = ("stationary", "gradual", "abrupt", "recurring", "one-column")


def drifting(kind: str, seed: int, rows: int = 10_000, columns: int = 4) -> pd.DataFrame:
    """x_j = level + persistence·(its last value) + coupling·x_{j-1} + scale·noise, with drifting terms.

    `gradual` turns every term along a slow sine, `abrupt` draws them anew every 1,000 rows, `recurring`
    alternates two draws every 500 rows, and `one-column` is abrupt in the last column alone.
    """
    rng, t = np.random.default_rng([seed, DRIFTS.index(kind)]), np.arange(rows)
    draws = rng.uniform(-1, 1, (rows // 500 + 2, 4, columns))
    if kind == "gradual":
        terms = np.sin(2 * np.pi * t[:, None, None] / (4000 + 2000 * draws[0]) + np.pi * draws[1])
    elif kind == "recurring":
        terms = draws[t // 500 % 2]
    else:
        terms = draws[t // 1000 * (kind != "stationary")]
    if kind == "one-column":
        terms[:, :, :-1] = terms[0, :, :-1]
    level, persistence, coupling, log_scale = (terms * np.array([2, 0.4, 0.7, 0.7])[:, None]).transpose(
        1, 0, 2
    )
    x = level + np.exp(log_scale) * rng.standard_normal((rows, columns))
    for i in range(rows):
        x[i] += (0.4 + persistence[i]) * x[i - 1] * (i > 0)
        for j in range(1, columns):
            x[i, j] += coupling[i, j] * x[i, j - 1]
    return pd.DataFrame(x, columns=[f"x{j}" for j in range(columns)])


def noise(seed: int, rows: int, columns: int, tails: float | None = None) -> pd.DataFrame:
    """Independent standard normals, or Student's t with `tails` degrees of freedom."""
    rng, shape = np.random.default_rng([seed, columns]), (rows, columns)
    values = rng.standard_normal(shape) if tails is None else rng.standard_t(tails, shape)
    return pd.DataFrame(values, columns=[f"x{j:03}" for j in range(columns)])
