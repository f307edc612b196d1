"""Exact linear relations between columns, such as a total beside its parts."""

import numpy as np

MAX_WIDTH = 300  # the search is cubic in the number of columns


def _complete(columns: dict[str, np.ndarray]) -> tuple[list[str], np.ndarray]:
    """The names of the columns that vary and are mostly there, and the rows that have them all."""
    names = [n for n, v in columns.items() if np.isfinite(v).mean() > 0.5 and np.nanmax(v) > np.nanmin(v)]
    if not 2 <= len(names) <= MAX_WIDTH:
        return [], np.empty((0, 0))
    table = np.column_stack([columns[name] for name in names])
    table = table[(np.abs(table) < 1e100).all(axis=1)]
    return (names, table) if len(table) >= len(names) + 10 else ([], table)


def exact_relations(columns: dict[str, np.ndarray]) -> list[dict[str, float]]:
    """Each relation's weights w, for which the sum of w[name] * column[name] is the same in every row."""
    names, table = _complete(columns)
    if not names:
        return []
    centred = table - table.mean(axis=0)
    scale = np.linalg.norm(centred, axis=0)
    small = np.linalg.qr(centred / np.where(scale > 0, scale, 1)).R  # the same geometry in fewer rows
    free: list[int] = []
    relations = []
    for j in np.flatnonzero(scale > 0):
        weights = np.linalg.lstsq(small[:, free], small[:, j])[0] if free else np.empty(0)
        if np.linalg.norm(small[:, j] - small[:, free] @ weights) > 1e-7:
            free.append(int(j))
        else:
            parts = {
                names[i]: w * scale[j] / scale[i] for i, w in zip(free, weights, strict=True) if abs(w) > 1e-6
            }
            relations.append(parts | {names[j]: -1.0})
    return relations
