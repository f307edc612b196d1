"""Eight weighted ridge regressions that keep their rows, beside a `Linear` in the same state."""

import numpy as np

from bayes_rrnade.kernels.density.linear_forgetting import new_linear
from tests.kernels import entries

SIZES = (3, 10, 1)  # Regressors of each column. Ten do not fit one vector.


class Ridges:
    """Column j of `lin`, as a block begins. Each lane has weighted the 40 rows so far in its own way."""

    def __init__(self, rng, j, mode, rho=1.0):
        self.rng, self.j, self.p = rng, j, SIZES[j]
        self.lin = lin = new_linear(mode, rho, [[(0, 0)] * size for size in SIZES])
        self.beta, self.prior = rng.normal(size=self.p), rng.uniform(0.2, 2, self.p + 1)
        self.xy = self.draw(40)
        fading = np.linspace(0.8, 1, 8)[:, None] ** np.arange(40)
        self.weights, self.counts = fading * rng.uniform(0.3, 2, 40), fading.sum(axis=1)
        lin.prior[j, : self.p + 1], lin.rows[j] = self.prior, self.counts
        lin.gram[j, : self.p + 1, : self.p + 1] = self.gram()
        lin.trust[j], lin.residuals[j] = rng.dirichlet(np.ones(8), 2), rng.uniform(3, 30, (2, 8))
        entries.factorise(lin, j, np.ones(8), 0.0)

    def draw(self, rows, jump=0.0):
        """Rows (x, y) with correlated regressors."""
        x = self.rng.normal(size=(rows, self.p)) + self.rng.normal(size=(rows, 1))
        return np.c_[x, x @ (self.beta + jump) + self.rng.normal(0, 0.7, rows)]

    def append(self, xy, weights, rho=1.0):
        """Fade the rows so far by `rho`, and take in new ones. `lin` is left alone."""
        self.xy = np.vstack([self.xy, xy])
        self.weights = np.c_[np.reshape(rho, (-1, 1)) * self.weights, np.tile(weights, (8, 1))]
        self.counts = rho * self.counts + np.size(weights)

    def add_to_block(self, xy, weight, rho=1.0):
        """Give `lin` a row, and return its lanes' errors."""
        errors = np.zeros(8)
        entries.add_row(self.lin, self.j, padded(xy), weight, rho, errors)
        return errors

    def gram(self):
        """The lower triangle for each lane, [p+1, p+1, 8]."""
        return np.tril(np.einsum("ki,ia,ib->kab", self.weights, self.xy, self.xy)).transpose(1, 2, 0)

    def fit(self, rho=1.0):
        """Each lane's β, its precision Λ, and its penalised sum of squares, with the rows faded by `rho`."""
        x, y, ridge = self.xy[:, :-1], self.xy[:, -1], self.prior[:-1]
        weights = np.reshape(rho, (-1, 1)) * self.weights
        precision = np.array([x.T * w @ x + np.diag(ridge) for w in weights])
        beta = np.linalg.solve(precision, (weights * y @ x)[..., None])[..., 0]
        squares = (weights * (y - beta @ x.T) ** 2).sum(axis=1) + beta**2 @ ridge + self.prior[-1]
        return beta, precision, squares

    def noise_variance(self):
        """The prior's 2 rows join the residuals, and 1 + 2/ν widens a Gaussian towards Student's t."""
        squares, rows = self.lin.residuals[self.j]
        return (self.prior[-1] + squares) * (rows + 4) / (rows + 2) ** 2


def padded(xy):
    return np.pad(xy, (0, 16 - len(xy)))
