"""Discounted LinUCB (Li et al. 2010; Russac et al. 2019), the yardstick of the bandit experiment."""

import numpy as np

from models.neural_bandit import RecentRewards

_NEARBY_SCALE = 3.0  # It brings recent rewards to about the spread of the other inputs.


def linucb(
    x: np.ndarray,
    y: np.ndarray,
    batch: int,
    discount: float,
    ridge: float,
    bonus: float,
    nearby: bool = False,
    deduce: bool = False,
) -> np.ndarray:
    """The reward of each row. Rewards are learned after every `batch` rows.

    Each arm has a ridge regression with an intercept, in which a row's weight falls by `discount` with
    each later row. The arm played has the highest estimate plus `bonus`·√(xᵀA⁻¹x), where A = ridge·I + Σwxxᵀ.

    With `nearby`, an arm's recent rewards on like rows are one more input. With `deduce`, it knows that just
    one arm pays: every arm learns from a row that paid, and from any row if there are two arms.
    """
    arms, size = y.max() + 1, 1 + x.shape[1] + nearby
    gram, moment, rewards = np.zeros((arms, size, size)), np.zeros((arms, size)), np.zeros(len(y))
    penalty, recent = ridge * np.eye(size), RecentRewards(x.shape[1], arms)
    for start in range(0, len(y), batch):
        rows = slice(start, start + batch)
        design = np.ones((arms, size, len(y[rows])))
        design[:, 1 : 1 + x.shape[1]] = x[rows].T
        if nearby:
            design[:, -1] = _NEARBY_SCALE * recent.near(x[rows]).T
        solved = np.linalg.solve(gram + penalty, design)
        estimate, width = np.einsum("as,asr->ar", moment, solved), np.sqrt((design * solved).sum(axis=1))
        played = (estimate + bonus * width).argmax(axis=0)
        paid = rewards[rows] = played == y[rows]
        if nearby:
            recent.add(x[rows], played, rewards[rows])
        own = played == np.arange(arms)[:, None]
        known = own | (deduce & (paid | (arms == 2)))
        weighted = design * (known * discount ** np.arange(len(played))[::-1])[:, None]
        gram = discount ** len(played) * gram + weighted @ design.transpose(0, 2, 1)
        moment = discount ** len(played) * moment + np.einsum("asr,ar->as", weighted, own == paid)
    return rewards
