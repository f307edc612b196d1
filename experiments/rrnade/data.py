"""The paper's labelled streams: read, generated or derived. The column `label` holds codes from 0."""

from pathlib import Path

import numpy as np
import pandas as pd

from ..streams import read

GENERATED_ROWS = 200_000
QUICK_ROWS = 1200
QUICK = ("hyperplane", "moving_rbf")  # They need no folder of data.
_KEPT = Path(__file__).parent.parent / "output"
_SPLIT = ("border", "overlap", "coil")


def _generate(name: str, rows: int) -> pd.DataFrame:
    from river.datasets import synth

    if name == "hyperplane":
        source = synth.Hyperplane(
            seed=0, n_features=10, n_drift_features=10, mag_change=0.001, noise_percentage=0.05
        )
    else:
        source = synth.RandomRBFDrift(
            0, 0, n_classes=5, n_features=10, n_centroids=50, change_speed=0.001, n_drift_centroids=50
        )
    table = np.array([[*x.values(), y] for x, y in source.take(rows)])
    return pd.DataFrame(table, columns=[*(f"x{i}" for i in range(10)), "label"])


def _generated(name: str) -> pd.DataFrame:
    """River's generators are slow, so their draws are kept on disk."""
    path = _KEPT / f"{name}.parquet"
    if not path.exists():
        _KEPT.mkdir(exist_ok=True)
        _generate(name, GENERATED_ROWS).to_parquet(draft := path.with_suffix(".tmp"))
        draft.replace(path)
    return pd.read_parquet(path)


def _mixed_drift(data: Path) -> pd.DataFrame:
    """One row of each source in turn. They share their labels."""
    sources = [read(data, name) for name in ("interchanging_rbf", "chessboard", "moving_squares")]
    named = [source.set_axis(["x0", "x1", "label"], axis=1) for source in sources]
    return pd.concat(named).sort_index(kind="stable")


def two_largest_classes(frame: pd.DataFrame) -> pd.DataFrame:
    """Of classes equal in size, the lower labels."""
    sizes = frame["label"].value_counts().sort_index().sort_values(ascending=False, kind="stable")
    return frame[frame["label"].isin(sizes.index[:2])]


def load(data: Path | None, name: str, binary: bool = False) -> pd.DataFrame:
    """A whole stream. Without `data`, the start of a generated one."""
    if data is None:
        frame = _generate(name, QUICK_ROWS)
    elif name in QUICK:
        frame = _generated(name)
    elif name == "mixed_drift":
        frame = _mixed_drift(data)
    elif name in _SPLIT:
        frame = pd.concat([read(data, f"{name}_train"), read(data, f"{name}_test")])
    else:
        frame = read(data, name)
    frame = (two_largest_classes(frame) if binary else frame).reset_index(drop=True)
    codes = np.unique(frame["label"], return_inverse=True)[1]
    return frame.drop(columns="label").astype(float).assign(label=codes)
