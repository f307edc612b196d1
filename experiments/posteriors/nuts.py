"""Posteriors by Pyro's NUTS on all the rows, in double precision."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
import torch
from pyro.infer import MCMC, NUTS
from pyro.infer.autoguide import init_to_feasible
from pyro.infer.mcmc.util import initialize_model
from pyro.ops.stats import effective_sample_size
from pyro.poutine.messenger import Messenger
from pyro.util import ignore_jit_warnings
from scipy.optimize import minimize
from torch import Tensor
from torch.autograd.functional import hessian, jacobian

from .cases import Case
from .moments import Draws, by_value, moments

DRAWS, WARMUP = 5000, 300
LEAST_EFFECTIVE = 2000  # A mean is then good to 0.022 standard deviations.


def nuts(case: Case) -> pd.DataFrame:
    """Each value's mean, sd and effective sample size."""
    default = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.random.fork_rng():
            torch.manual_seed(0)
            draws = _sample(case)
    finally:
        torch.set_default_dtype(default)
    effective = effective_sample_size(torch.tensor(by_value(draws).to_numpy())[None]).numpy()
    if not effective.min() >= LEAST_EFFECTIVE:
        raise RuntimeError(f"NUTS reached an effective sample size of only {effective.min():.0f}")
    return moments(draws).assign(effective=effective.round())


def _weighted(case: Case) -> Callable[..., None]:
    weights = torch.tensor(case.weights)

    class Weights(Messenger):
        def _pyro_sample(self, msg: Any) -> None:
            if msg["is_observed"]:
                msg["scale"] = weights

    return Weights()(case.model)


def _sample(case: Case) -> Draws:
    """The chain starts at the mode, and the curvature there is its dense mass matrix."""
    start, potential, transforms, _ = initialize_model(
        _weighted(case), tuple(map(torch.tensor, case.rows)), init_strategy=init_to_feasible
    )

    def sites(flat: Tensor) -> dict[str, Tensor]:
        parts = zip(start, flat.split([value.numel() for value in start.values()], dim=-1), strict=True)
        return {name: part.reshape(flat.shape[:-1] + start[name].shape) for name, part in parts}

    mode, root = _laplace(lambda flat: potential(sites(flat)), sum(map(torch.numel, start.values())))
    origin = torch.zeros_like(mode)
    with ignore_jit_warnings():
        whitened = torch.jit.trace(lambda white: potential(sites(mode + root @ white)), origin)
    kernel = NUTS(potential_fn=lambda values: whitened(values["white"]), adapt_mass_matrix=False)
    chain = MCMC(kernel, DRAWS, WARMUP, initial_params={"white": origin}, disable_progbar=True)
    chain.run()
    if chain.diagnostics()["divergences"]["chain 0"]:
        raise RuntimeError("NUTS diverged")
    free = sites(mode + chain.get_samples()["white"] @ root.T)
    return {name: transforms[name].inv(values).numpy() for name, values in free.items()}


def _laplace(energy: Callable[[Tensor], Tensor], size: int) -> tuple[Tensor, Tensor]:
    """The mode, and a square root of the inverse of the curvature there."""
    found = minimize(
        lambda point: energy(torch.tensor(point)).item(),
        np.zeros(size),
        method="trust-exact",
        jac=lambda point: jacobian(energy, torch.tensor(point)).numpy(),
        hess=lambda point: hessian(energy, torch.tensor(point)).numpy(),
    )
    mode = torch.tensor(found.x)
    return mode, torch.linalg.cholesky(hessian(energy, mode).inverse())
