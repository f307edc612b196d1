"""VUS-PR (Paparrizos et al. 2022), the volume under the precision-recall surface, as TSB-AD computes it."""

import numpy as np
from scipy.signal import argrelmax, correlate

_THRESHOLDS, _USUAL_BUFFER = 250, 125


def stretches(labels: np.ndarray) -> list[tuple[int, int]]:
    """Each run of ones, as its first row and the one after its last."""
    edges = np.nonzero(np.diff(labels, prepend=0, append=0))[0].tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def widest_buffer(column: np.ndarray) -> int:
    """The column's period, by its autocorrelation up to lag 400. One beyond 300 rows is not believed."""
    centred = column[:20_000] - column[:20_000].mean()
    products = correlate(centred, centred)[len(centred) - 1 :][3:401]
    (peaks,) = argrelmax(products)
    lag = max(peaks, key=products.__getitem__, default=0)
    return int(lag) + 3 if 3 <= lag <= 300 else _USUAL_BUFFER


def _average_precision(labels: np.ndarray, scores: np.ndarray, order: np.ndarray, buffer: int) -> float:
    """Rows within half a `buffer` of an incident count in part. Recall is scaled by the share found."""
    rows, reach, credit = np.arange(len(labels)), buffer // 2, np.zeros(len(labels))
    for first, stop in stretches(labels):
        near = slice(max(first - reach, 0), stop + reach)
        distance = np.maximum(first - rows[near], rows[near] - stop + 1)
        credit[near] += (distance > 0) * np.sqrt(1 - distance / max(buffer, 1))
    credit = np.minimum(credit, 1) * (1 - labels)
    thresholds = scores[order][np.linspace(0, len(rows) - 1, _THRESHOLDS).astype(int)]
    flagged = np.searchsorted(-scores[order], -thresholds, side="right")
    whole, partial = (np.cumsum(weights[order])[flagged - 1] for weights in (labels, credit))
    peaks = np.array([scores[a:b].max() for a, b in stretches((labels + credit > 0).astype(int))])
    found = (peaks >= thresholds[:, None]).mean(axis=1)
    recall = found * np.minimum((whole + partial) / (labels.sum() + partial / 2), 1)
    return float(np.sum(np.diff(recall, prepend=0) * (whole + partial) / flagged))


def vus_pr(labels: np.ndarray, scores: np.ndarray, widest: int, every: int = 1) -> float:
    """With `every`, only one buffer in so many is scored."""
    order = np.argsort(-scores)
    return float(
        np.mean(
            [
                _average_precision(labels, scores, order, buffer)
                for buffer in range(min(every, widest) // 2, widest + 1, every)
            ]
        )
    )
