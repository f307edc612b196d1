"""Latent Dirichlet allocation on sparse counts. Shapes: D documents, K topics, V words.

A word's share in each topic is never stored: φ_dwk = θ_dk·β_kw / Σ_k θ_dk·β_kw, with θ = exp E[log θ].
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import gammaln

from ..errors import InputError
from ..frames import to_numpy
from ..inference.checks import positive, whole
from ..inference.forgetting import Dirichlet, PolicySpec, expected_log
from ..inference.stream import UPDATE, Draws
from ..threads import locked
from .base import Conjugate, Statistics, expect_arguments

FIRST_PASSES, PASSES = 40, 4  # updates of the topics: on the first batch, and on later ones
SWEEPS, SCORING_SWEEPS = 8, 50  # updates of the documents within a pass, and for a score


class LDA(Conjugate):
    """A batch is `counts`: (documents, words), sparse or dense. A row is a document; a part is a topic.

    `alpha` and `eta` are the Dirichlet priors of a document's topics and of a topic's words.
    `log_predictive` is the variational lower bound on the documents under the topics' means.
    """

    _rounds = 2

    def __init__(
        self,
        topics: int,
        words: int,
        forgetting: PolicySpec = "learned",
        seed: int = 0,
        *,
        alpha: float = 0.1,
        eta: float = 0.1,
    ) -> None:
        self._shape = whole(topics, "topics", 1), whole(words, "words", 1)
        self._alpha = positive(alpha, "alpha")
        self._dirichlet = Dirichlet(np.full(self._shape, positive(eta, "eta")))
        parts = [f"topic {k}" for k in range(topics)]
        super().__init__(
            self._dirichlet, parts, forgetting, seed, topics=topics, words=words, alpha=alpha, eta=eta
        )

    @property
    @locked
    def topics(self) -> np.ndarray:
        """Each topic's mean distribution over words: (topics, words)."""
        return _shares(self._dirichlet.unpack(self._natural))

    def _read(self, *batch: Any) -> sparse.csr_array:
        (values,) = expect_arguments(batch, "counts")
        try:
            counts = sparse.csr_array(
                values if sparse.issparse(values) else np.asarray(to_numpy(values), float), dtype=float
            )
        except (TypeError, ValueError) as error:
            raise InputError(f"counts must be a matrix of numbers: {error}") from None
        if counts.shape[1:] != self._shape[1:] or not counts.shape[0]:
            raise InputError(
                f"counts must have shape (rows, {self._shape[1]}) with a row or more, not {counts.shape}"
            )
        for entry in np.flatnonzero(~((counts.data >= 0) & (counts.data < 1e100))):
            row, column = (index[entry] for index in counts.tocoo().coords)
            raise InputError(f"counts holds {counts.data[entry]} in row {row}, column {column}")
        return counts

    def _log_densities(self, data: sparse.csr_array, natural: np.ndarray) -> np.ndarray:
        """Σ_w n_dw·log Σ_k θ_dk·β_kw - KL(q(θ_d) ‖ p(θ_d))."""
        alpha, count, beta = self._alpha, self._shape[0], _shares(self._dirichlet.unpack(natural)).T
        gamma, _ = _fit_documents(data, beta, alpha, None, SCORING_SWEEPS)
        log_theta, scores = expected_log(gamma), data.copy()
        scores.data *= np.log(_totals(data, np.exp(log_theta), beta[data.indices]))
        kl = ((gamma - alpha) * log_theta - gammaln(gamma) + gammaln(alpha)).sum(axis=1)
        return scores.sum(axis=1) - kl - gammaln(gamma.sum(axis=1)) + gammaln(count * alpha)

    def _statistics(self, data: sparse.csr_array, prior: np.ndarray, weight: float, local: Any) -> Statistics:
        """The first pass uses the topics' means, for exp E[log β] would bar a topic from any new word."""
        start, fresh = self._dirichlet.unpack(prior), self._rows == 0 and local is None
        gamma, delta = local or (None, np.zeros(self._shape))
        beta = _shares(
            start * self._rng(UPDATE).gamma(10, size=self._shape) if fresh else start + weight * delta
        )
        for step in range(1, 1 + (FIRST_PASSES if fresh else PASSES)):
            gamma, counts = _fit_documents(data, beta.T, self._alpha, gamma, SWEEPS)
            last, delta = delta, counts.T
            if np.abs(delta - last).sum() <= 0.02 * delta.sum():
                return Statistics(delta.ravel(), (gamma, delta), step)
            beta = np.exp(expected_log(start + weight * delta))
        return Statistics(delta.ravel(), (gamma, delta), step, converged=False)

    def _draw(self, rng: np.random.Generator, count: int) -> Draws:
        draws = [rng.dirichlet(topic, count) for topic in self._dirichlet.unpack(self._natural)]
        return {"topics": (["topic", "word"], np.stack(draws, axis=1))}


def _fit_documents(
    counts: sparse.csr_array, beta: np.ndarray, alpha: float, gamma: np.ndarray | None, sweeps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Repeat γ_dk = α + Σ_w n_dw·φ_dwk, given β (V, K). Returns γ (D, K) and Σ_d n_dw·φ_dwk (V, K)."""
    beta = np.ascontiguousarray(beta)
    gamma = np.ones((counts.shape[0], beta.shape[1])) if gamma is None else gamma
    by_entry, ratios = beta[counts.indices], counts.copy()
    for _ in range(sweeps):
        theta = np.exp(expected_log(gamma))
        ratios.data = counts.data / _totals(counts, theta, by_entry)
        last, gamma = gamma, alpha + theta * (ratios @ beta)
        if np.abs(gamma - last).mean() < 1e-3:
            break
    return gamma, beta * (ratios.T @ theta)


def _totals(counts: sparse.csr_array, theta: np.ndarray, by_entry: np.ndarray) -> np.ndarray:
    """Σ_k θ_dk·β_kw for each stored count."""
    return np.einsum("ek,ek->e", theta.repeat(np.diff(counts.indptr), axis=0), by_entry) + 1e-200


def _shares(values: np.ndarray) -> np.ndarray:
    return values / values.sum(axis=1, keepdims=True)
