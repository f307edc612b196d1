"""Power priors: how much of the last posterior is kept as the next prior.

    p̂_t(θ) ∝ q_{t-1}(θ)^ρ · p_0(θ)^(1-ρ),    in natural parameters  λ̂ = ρ·λ_{t-1} + (1-ρ)·λ_0

A policy chooses ρ. It knows a model only as a `Family`, and a batch only as Δλ, what the batch adds.

>>> import numpy as np
>>> family = DiagonalGaussian(mean=np.zeros(1), precision=np.ones(1))
>>> delta = family.pack(np.array([3.0]), np.array([10.0]))  # ten rows of unit noise around 3
>>> natural, info = resolve(0.99).step(family, family.prior, delta, rows=10)
>>> family.unpack(natural)[1], info.memory.round()
(array([11.]), array([100.]))
"""

from .base import Choice, Family, Info, Outcome, Policy, Record, power_prior
from .families import DiagonalGaussian, Dirichlet, NormalInverseGamma, Product, expected_log
from .learned import Learned
from .policies import HPP, PVB, Fixed, expected_rho
from .spec import PolicySpec, resolve
from .table import History

__all__ = [
    "HPP",
    "PVB",
    "Choice",
    "DiagonalGaussian",
    "Dirichlet",
    "Family",
    "Fixed",
    "History",
    "Info",
    "Learned",
    "NormalInverseGamma",
    "Outcome",
    "Policy",
    "PolicySpec",
    "Product",
    "Record",
    "expected_log",
    "expected_rho",
    "power_prior",
    "resolve",
]
