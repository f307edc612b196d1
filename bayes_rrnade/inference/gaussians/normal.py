"""A Gaussian over a flat vector (n,), and the power prior on it."""

from typing import Any, NamedTuple

import numpy as np

Matrix = Any  # `Dense` or `LowRank`. One computation never mixes the two.


class Normal(NamedTuple):
    mean: np.ndarray
    precision: Matrix

    def draw(self, noise: np.ndarray) -> np.ndarray:
        return self.mean + self.precision.root.colour(noise)

    def log_density(self, points: np.ndarray) -> np.ndarray:
        """Up to a constant that depends on n alone."""
        root = self.precision.root
        return (root.log_det - (root.whiten(points - self.mean) ** 2).sum(axis=-1)) / 2

    def kl(self, other: "Normal") -> float:
        """KL(self ‖ other)"""
        gap, root = self.mean - other.mean, other.precision.root
        spread = root.variances(self.precision).sum() - len(gap) + self.precision.root.log_det - root.log_det
        return float(spread + gap @ other.precision.times(gap)) / 2

    def slope(self, point: np.ndarray) -> np.ndarray:
        """The gradient of the log density."""
        return self.precision.times(self.mean - point)

    def forget(self, prior: Any, rho: np.ndarray, order: np.ndarray) -> "Normal":
        """p₀ · Πᵢ L(θᵢ | the elements before i in `order`)^ρᵢ, where L = self / p₀ is what data have added.

        With one ρ for all, that is the power prior. With several, it still only loses information, which
        scaling the rows and columns of the precision would not. `prior` is p₀: means and precisions (n,).
        """
        if (rho == 1).all():
            return self
        learned, slope = self.precision.plus(-prior.precision), prior.precision * (self.mean - prior.mean)
        if (rho == rho[0]).all():
            return self._rebuilt(prior, learned * rho[0], rho[0] * slope)
        return self._rebuilt(prior, *learned.faded(rho, order, slope, self.precision))

    def reset(self, prior: Any, element: int) -> "Normal":
        """One element has jumped: it goes back to p₀, and the others keep their joint distribution."""
        others = prior.precision * (np.arange(len(self.mean)) != element)
        learned = self.precision.plus(-others).without(element)
        return self._rebuilt(prior, learned, others * (self.mean - prior.mean))

    def _rebuilt(self, prior: Any, curvature: Matrix, slope: np.ndarray) -> "Normal":
        """p₀ times the factor that has this curvature, and this slope at the present mean."""
        precision = curvature.plus(prior.precision)
        pull = slope - prior.precision * (self.mean - prior.mean)
        return Normal(self.mean + precision.root.solve(pull), precision.trimmed())
