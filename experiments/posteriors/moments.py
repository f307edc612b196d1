"""A posterior as a table: the `mean` and `sd` of each value, under names such as `weights[2]`."""

import numpy as np
import pandas as pd
from scipy.special import softmax

Draws = dict[str, np.ndarray]


def elements(site: str, size: int) -> list[str]:
    return [f"{site}[{i}]" for i in range(size)]


def by_value(draws: Draws) -> pd.DataFrame:
    """One column for each value. A non-centred hierarchy gets its levels too."""
    if "offsets" in draws:
        draws = draws | {"levels": draws["mu"][:, None] + draws["tau"][:, None] * draws["offsets"]}
    tables = [
        pd.DataFrame(values, columns=elements(site, values.shape[1]) if values.ndim > 1 else [site])
        for site, values in draws.items()
    ]
    return pd.concat(tables, axis=1).astype(float)


def moments(draws: Draws) -> pd.DataFrame:
    return by_value(draws).agg(["mean", "std"]).T.rename(columns={"std": "sd"})


def on_grid(log_density: np.ndarray, **grids: np.ndarray) -> pd.DataFrame:
    weights, values = softmax(log_density.ravel()), np.column_stack([g.ravel() for g in grids.values()])
    mean = weights @ values
    return pd.DataFrame({"mean": mean, "sd": np.sqrt(weights @ (values - mean) ** 2)}, index=list(grids))
