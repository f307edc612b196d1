"""Conjugate models with closed-form streaming updates, under any forgetting policy.

They have the verbs of `StreamingSVI`, and need no torch.

>>> coin = BetaBernoulli()
>>> for tosses in [[1] * 18 + [0] * 2] * 10 + [[0] * 18 + [1] * 2] * 2:
...     info = coin.update(tosses)
>>> bool(coin.posterior()["p"].mean() < 0.2)
True
"""

from ..inference.forgetting import HPP, PVB, Fixed, Learned
from .bernoulli import BetaBernoulli
from .gaussian import Gaussians, LinearRegression
from .lda import LDA
from .mixture import GaussianMixture

__all__ = [
    "HPP",
    "LDA",
    "PVB",
    "BetaBernoulli",
    "Fixed",
    "GaussianMixture",
    "Gaussians",
    "Learned",
    "LinearRegression",
]
