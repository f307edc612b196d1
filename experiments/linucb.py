"""Discounted LinUCB (Li et al. 2010; Russac et al. 2019), the yardstick of the bandit experiment."""

import numpy as np


def linucb(
    x: np.ndarray, y: np.ndarray, batch: int, discount: float, ridge: float, bonus: float
) -> np.ndarray:
    """The reward of each row. Rewards are learned after every `batch` rows.

    Each arm has a ridge regression with an intercept, in which a row's weight falls by `discount` with
    each later row. The arm played has the highest estimate plus `bonus`·√(xᵀA⁻¹x), where A = ridge·I + Σwxxᵀ.
    """
    x = np.column_stack([np.ones(len(x)), x])
    arms, size = y.max() + 1, x.shape[1]
    gram, moment, rewards = np.zeros((arms, size, size)), np.zeros((arms, size)), np.zeros(len(y))
    penalty = ridge * np.eye(size)
    for start in range(0, len(y), batch):
        rows = slice(start, start + batch)
        solved = np.linalg.solve(gram + penalty, x[rows].T[None])  # (arms, size, rows)
        estimate = np.einsum("as,asr->ra", moment, solved)
        width = np.sqrt(np.einsum("rs,asr->ra", x[rows], solved))
        played = (estimate + bonus * width).argmax(axis=1)
        rewards[rows] = played == y[rows]
        gram *= discount ** len(played)
        moment *= discount ** len(played)
        ages = np.arange(len(played))[::-1]
        for row, arm, reward, weight in zip(x[rows], played, rewards[rows], discount**ages, strict=True):
            gram[arm] += weight * np.outer(row, row)
            moment[arm] += weight * reward * row
    return rewards
