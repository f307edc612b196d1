"""The exponential families that the policies run on. Each keeps its natural parameters flat."""

from math import prod

import numpy as np

from .base import Family


def _group_sums(values: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """Add up the last axis by group: (..., n) -> (..., G)."""
    lines = prod(values.shape[:-1])
    bins = group + groups * np.arange(lines)[:, None]
    return np.bincount(bins.ravel(), values.ravel(), lines * groups).reshape(*values.shape[:-1], groups)


class DiagonalGaussian(Family):
    """n independent Gaussians: λ = (s·m, s) for means m and precisions s, so N = 2n.

    `mean` and `precision` (n,) are the prior's; `group` (n,) defaults to one group. Give the number of
    `groups` if the last may be empty.
    """

    def __init__(
        self, mean: np.ndarray, precision: np.ndarray, group: np.ndarray | None = None, groups: int = 0
    ) -> None:
        self._group = np.zeros(len(mean), np.intp) if group is None else np.asarray(group, np.intp)
        self.prior = self.pack(mean, precision)
        self.group = np.concatenate([self._group, self._group])
        self.groups = groups or int(self._group.max()) + 1

    @staticmethod
    def pack(mean: np.ndarray, precision: np.ndarray) -> np.ndarray:
        precision = np.asarray(precision, float)
        return np.concatenate([precision * mean, precision], axis=-1)

    @staticmethod
    def unpack(natural: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Means and precisions."""
        half = natural.shape[-1] // 2
        return natural[..., :half] / natural[..., half:], natural[..., half:]

    def log_normaliser(self, natural: np.ndarray) -> np.ndarray:
        """A = Σ (s·m² - log s) / 2."""
        mean, precision = self.unpack(natural)
        return _group_sums(precision * mean**2 - np.log(precision), self._group, self.groups) / 2

    def kl(self, natural: np.ndarray, other: np.ndarray) -> np.ndarray:
        (mean, precision), (other_mean, other_precision) = self.unpack(natural), self.unpack(other)
        ratio = other_precision / precision
        terms = ratio - 1 - np.log(ratio) + other_precision * (mean - other_mean) ** 2
        return _group_sums(terms, self._group, self.groups) / 2

    def evidence(self, natural: np.ndarray, delta: np.ndarray, rho: np.ndarray) -> np.ndarray:
        """The same as for any family, from only the entries that the batch touches.

        With the batch's curvature h and its slope g at the power prior's mean m, twice the evidence is
        g²/(s+h) - log(1 + h/s) + 2·m·g + h·m².
        """
        seen = np.flatnonzero(delta.reshape(2, -1).any(axis=0))
        (shift, h), last, first = (values.reshape(2, -1)[:, seen] for values in (delta, natural, self.prior))
        kept = rho[:, self._group[seen]]
        precision = kept * last[1] + (1 - kept) * first[1]
        mean = (kept * last[0] + (1 - kept) * first[0]) / precision
        slope = shift - h * mean
        terms = slope**2 / (precision + h) - np.log1p(h / precision) + mean * (2 * slope + h * mean)
        return _group_sums(terms, self._group[seen], self.groups) / 2


class NormalInverseGamma(Family):
    """R regressions of D regressors: y ~ N(w·x, σ²), w ~ N(m, σ²Λ⁻¹), σ² ~ InverseGamma(a, b).

    A regression's natural parameters are a Gram matrix, flattened, and then a count:

        gram = [[Λ, Λm], [(Λm)ᵀ, mᵀΛm + 2b]]  (R, D+1, D+1),        count = 2a  (R,)

    A row z = (x, y) adds z·zᵀ and 1. The arguments are the prior's; by default each regression is a
    group. A regressor that is always zero has no effect, so narrower regressions can be padded.
    """

    def __init__(self, gram: np.ndarray, count: np.ndarray, group: np.ndarray | None = None) -> None:
        self._side = gram.shape[-1]
        self._group = np.arange(len(gram)) if group is None else np.asarray(group, np.intp)
        self.prior = self.pack(gram, count)
        self.group = np.repeat(self._group, self._side**2 + 1)
        self.groups = int(self._group.max()) + 1

    @staticmethod
    def pack(gram: np.ndarray, count: np.ndarray) -> np.ndarray:
        return np.column_stack([gram.reshape(len(gram), -1), np.asarray(count, float)]).ravel()

    def unpack(self, natural: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Gram matrices (..., R, D+1, D+1) and counts (..., R)."""
        table = natural.reshape(*natural.shape[:-1], -1, self._side**2 + 1)
        return table[..., :-1].reshape(*table.shape[:-1], self._side, self._side), table[..., -1]

    def standard(self, natural: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """m (..., R, D), Λ (..., R, D, D), a and b (..., R)."""
        gram, count = self.unpack(natural)
        precision, shift, squares = gram[..., :-1, :-1], gram[..., :-1, -1], gram[..., -1, -1]
        mean = np.linalg.solve(precision, shift[..., None])[..., 0]
        residual = np.maximum(squares - (mean * shift).sum(axis=-1), 1e-15 * squares)  # rounding
        return mean, precision, count / 2, residual / 2

    def log_normaliser(self, natural: np.ndarray) -> np.ndarray:
        """A = log Γ(a) - a·log b - log|Λ| / 2."""
        from scipy.special import gammaln

        _, precision, a, b = self.standard(natural)
        terms = gammaln(a) - a * np.log(b) - np.linalg.slogdet(precision)[1] / 2
        return _group_sums(terms, self._group, self.groups)

    def kl(self, natural: np.ndarray, other: np.ndarray) -> np.ndarray:
        from scipy.special import digamma, gammaln

        (mean, precision, a, b), (mean0, precision0, a0, b0) = self.standard(natural), self.standard(other)
        ratio, gap = np.linalg.solve(precision, precision0), mean - mean0
        spread = np.einsum("rii->r", ratio) - mean.shape[-1] - np.linalg.slogdet(ratio)[1]
        shift = a / b * np.einsum("ri,rij,rj->r", gap, precision0, gap)
        noise = (a - a0) * digamma(a) - gammaln(a) + gammaln(a0) + a0 * np.log(b / b0) + a * (b0 / b - 1)
        return _group_sums((spread + shift) / 2 + noise, self._group, self.groups)


def expected_log(alpha: np.ndarray) -> np.ndarray:
    """E[log p] = ψ(α) - ψ(Σα) under a Dirichlet distribution along the last axis."""
    from scipy.special import digamma

    return digamma(alpha) - digamma(alpha.sum(axis=-1, keepdims=True))


class Dirichlet(Family):
    """R Dirichlet distributions over V outcomes: λ is the concentrations (R, V), a group each."""

    def __init__(self, concentration: np.ndarray) -> None:
        self._shape, self.groups = concentration.shape, len(concentration)
        self.prior = np.array(concentration, float).ravel()
        self.group = np.repeat(np.arange(self.groups), self._shape[1])

    def unpack(self, natural: np.ndarray) -> np.ndarray:
        return natural.reshape(*natural.shape[:-1], *self._shape)

    def log_normaliser(self, natural: np.ndarray) -> np.ndarray:
        """A = Σ log Γ(α) - log Γ(Σα)."""
        from scipy.special import gammaln

        alpha = self.unpack(natural)
        return gammaln(alpha).sum(axis=-1) - gammaln(alpha.sum(axis=-1))

    def kl(self, natural: np.ndarray, other: np.ndarray) -> np.ndarray:
        linear = (self.unpack(natural - other) * expected_log(self.unpack(natural))).sum(axis=-1)
        return linear - self.log_normaliser(natural) + self.log_normaliser(other)

    def evidence(self, natural: np.ndarray, delta: np.ndarray, rho: np.ndarray) -> np.ndarray:
        """The same as for any family, from only the outcomes that the batch holds."""
        from scipy.special import gammaln

        def gain(alpha: np.ndarray, prior: np.ndarray, counts: np.ndarray, group: np.ndarray) -> np.ndarray:
            kept = prior + rho[:, group] * (alpha - prior)
            return _group_sums(gammaln(kept + counts) - gammaln(kept), group, self.groups)

        delta = np.where(delta > 0.01, delta, 0)  # most expected counts of a topic model are tiny
        seen = np.flatnonzero(delta)
        alpha, prior, counts = (self.unpack(values).sum(axis=1) for values in (natural, self.prior, delta))
        totals = gain(alpha, prior, counts, np.arange(self.groups))
        return gain(natural[seen], self.prior[seen], delta[seen], self.group[seen]) - totals


class Product(Family):
    """Independent families side by side, their parameters and their groups in the order given."""

    def __init__(self, *factors: Family) -> None:
        self.factors = factors
        first = np.cumsum([0, *(factor.groups for factor in factors)])
        self.prior = np.concatenate([factor.prior for factor in factors])
        self.group = np.concatenate([factor.group + first[i] for i, factor in enumerate(factors)])
        self.groups = int(first[-1])

    def unpack(self, natural: np.ndarray) -> list[np.ndarray]:
        """Each factor's natural parameters."""
        return np.split(natural, np.cumsum([len(factor.prior) for factor in self.factors[:-1]]), axis=-1)

    def log_normaliser(self, natural: np.ndarray) -> np.ndarray:
        pairs = zip(self.factors, self.unpack(natural), strict=True)
        return np.concatenate([factor.log_normaliser(piece) for factor, piece in pairs], axis=-1)

    def kl(self, natural: np.ndarray, other: np.ndarray) -> np.ndarray:
        triples = zip(self.factors, self.unpack(natural), self.unpack(other), strict=True)
        return np.concatenate([factor.kl(piece, theirs) for factor, piece, theirs in triples])
