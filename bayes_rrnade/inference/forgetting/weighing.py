"""Weighing members by how they predict rows that they have not seen. Shapes: M members, E experts.

Every weighing in the package is made of two steps, `bayes` and `fixed_share`, whose compiled twins are in
`kernels.weighing`. Its users differ in what they take for the likelihood.

*Shares* make the mixture that predicts best, which need not be the best member. They follow online EM on each
row's density under the mixture (Orseau, Lattimore and Legg's Soft-Bayes), with a fixed share that lets any
member come back. No one step size suits all streams, so a few *experts* take different ones, one follows the
best member by tempered Bayes instead, and they are weighed in turn. *Odds* say which single member is best.
"""

from typing import NamedTuple

import numpy as np

# For each row, an expert takes a step of EM or raises the densities to a power, and spreads a fixed share.
_STEPS, _POWERS, _FIXED = np.tile(
    np.array(
        [(0, 0.1, 1e-4), (0.01, 0, 1e-4), (0.03, 0, 1e-5), (0.1, 0, 1e-3), (0.5, 0, 1e-4), (1, 0, 3e-3)]
    ).T,
    2,
)[:, :, None]
# Each comes twice: one moves this much to the first member when it jumps. Then their prior weights.
_MOVES, _EXPERTS = np.repeat([[0.9, 0.0], [0.7 / 6, 0.3 / 6]], 6, axis=1)
_EXPERT_TEMPERATURE = 7.0  # Neighbouring rows miss together, so each is far less evidence than it seems.
_MOST_STEPS = 64  # In a batch. A longer one takes its rows some at a time.
_FIRST = 0.5  # Of the shares, what the first member starts with, beside its even part of the rest.
_OTHERS = 0.03  # The prior odds of each member against the first, which chance alone should seldom unseat.
_USUAL_LAG = 1.0  # Nats by which the best member trails the luckiest in a batch, if rows are independent.
_MOST_EVIDENCE = 2.0  # Nats by which one batch may count against the leader: too few to unseat it alone.
_LAG_ROWS, _MOST_RISE = 500, 8.0


def bayes(weights: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
    """Along the first axis. With exp(rate·gradient) as the likelihood, it is an exponentiated gradient."""
    joint = weights * likelihood
    return joint / joint.sum(axis=0)


def fixed_share(weights: np.ndarray, chance: np.ndarray | float, prior: np.ndarray | float) -> np.ndarray:
    """After a `chance` that the best is drawn afresh from the `prior` (Herbster and Warmuth, 1998)."""
    return (1 - chance) * weights + chance * prior


class Shares(NamedTuple):
    by_expert: np.ndarray  # (E, M)
    experts: np.ndarray  # (E,)

    @classmethod
    def favouring_the_first(cls, members: int) -> "Shares":
        return cls(to_the_first(np.full((len(_EXPERTS), members), 1 / members), _FIRST), _EXPERTS)

    @property
    def mixed(self) -> np.ndarray:
        return self.experts @ self.by_expert

    @property
    def trust(self) -> float:
        """How far following a jump at once has paid."""
        return float(self.experts @ _MOVES)

    def after(self, scores: np.ndarray, switching: float) -> "Shares":
        """After rows with these log densities (M, rows). `switching` is the chance of a new best expert."""
        densities, shares = np.exp(scores - scores.max(axis=0)), self.by_expert
        experts = _switched(
            self.experts, np.log(shares @ densities).sum(axis=1) / _EXPERT_TEMPERATURE, switching, _EXPERTS
        )
        totals = scores.sum(axis=1)
        shares = bayes(shares.T + 1e-300, np.exp(_POWERS * (totals - totals.max())).T).T
        kept, moved, spread = (
            each + 0 * shares
            for each in ((1 - _STEPS) * (1 - _FIXED), _STEPS * (1 - _FIXED), _FIXED / len(scores))
        )
        count = densities.shape[1]
        for rows in (
            densities.T[:, :, None] if count <= _MOST_STEPS else np.array_split(densities, _MOST_STEPS, 1)
        ):
            gain = (1 / rows.shape[1] / shares.dot(rows)).dot(rows.T)
            shares = shares * (kept + moved * gain) + spread
        return Shares(shares, experts)

    def after_jump(self) -> "Shares":
        return self._replace(by_expert=to_the_first(self.by_expert, _MOVES[:, None]))


def to_the_first(weights: np.ndarray, share: np.ndarray | float) -> np.ndarray:
    """With a `share` of the `weights` (..., M) moved to the first member."""
    return fixed_share(weights, share, np.arange(weights.shape[-1]) == 0)


class Odds(NamedTuple):
    """One contest in each column. Bayes' rule, tempered by how far a batch's luck has tended to go."""

    odds: np.ndarray  # (M, contests)
    lag: np.ndarray  # (contests,) The running mean of how far the leader trailed a batch's best.

    @classmethod
    def favouring_the_first(cls, members: int, contests: int) -> "Odds":
        return cls(np.tile(_prior(members), contests), np.zeros(contests))

    def after(self, totals: np.ndarray, rows: np.ndarray, switching: np.ndarray) -> "Odds":
        """After a batch with these log densities (M, contests), of so many rows in each contest."""
        lag = totals.max(axis=0) - totals[self.odds.argmax(axis=0), np.arange(len(self.lag))]
        evidence = (
            totals * (rows > 0) / np.maximum(np.maximum(self.lag / _USUAL_LAG, lag / _MOST_EVIDENCE), 1)
        )
        odds = _switched(self.odds, evidence, switching, _prior(len(totals)))
        return Odds(odds, running_mean(self.lag, lag, np.minimum(rows / _LAG_ROWS, 0.5), _USUAL_LAG))


def running_mean(mean: np.ndarray, value: np.ndarray, rate: np.ndarray, least: float) -> np.ndarray:
    """One value counts as at most a few times the mean, or times `least`."""
    return mean + rate * (np.minimum(value, _MOST_RISE * np.maximum(mean, least)) - mean)


def _prior(members: int) -> np.ndarray:
    odds = np.where(np.arange(members)[:, None], _OTHERS, 1.0)
    return odds / odds.sum()


def _switched(
    weights: np.ndarray, evidence: np.ndarray, chance: np.ndarray | float, prior: np.ndarray
) -> np.ndarray:
    return fixed_share(bayes(weights, np.exp(evidence - evidence.max(axis=0))), chance, prior)
