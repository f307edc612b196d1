"""A batch under the posterior's draws, as the groups that ArviZ's predictive checks read."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from pyro.distributions import Unit

from ..arviz_export import Variable, as_draws
from ..gaussians import Normal
from .handler import Site, Trace
from .predictive import BLIND, log_weights, needs_proposal, towards
from .problem import Problem
from .scores import log_density, plate_of
from .simulation import Simulation, axes, shown, values

_PARTICLES = 32  # Of a row's locals, for each draw. Their proposal is fitted to the row, so few will do.
_FREE = "free:"  # Before a site's name: its value in unconstrained space.


def arguments(batch: Any) -> tuple[tuple[Any, ...], Mapping[str, Any]]:
    """A tuple holds the model's arguments, a mapping its keywords. Anything else is its one argument."""
    if isinstance(batch, Mapping):
        return (), batch
    return (batch if isinstance(batch, tuple) else (batch,)), {}


def groups(
    problem: Problem,
    posterior: Normal,
    known: Mapping[str, np.ndarray],
    state: Mapping[str, np.ndarray],
    count: int,
    steps: int,
) -> dict[str, dict[str, Variable]]:
    """At the `known` draws of the global sites and of the carried `state`. Use it inside `isolated`."""
    program, found = problem.densities[0].program, problem.densities[0].found
    redrawn = Simulation(program, known, count, state, found.plate, redraw=True)
    drawn = redrawn.collect(
        lambda trace: values(trace) | {_FREE + n: trace[n]["free"] for n in found.globals}
    )
    free = {name: drawn[_FREE + name] for name in found.globals}  # With the batch's new groups.
    # Under `obs_mask`, the site that holds the data has another name than the user's.
    observed = {
        name: found.sites[site["name"]]
        for name, site in shown(redrawn.first).items()
        if site["is_observed"]
        and site["name"] in found.sites.keys() - found.pinned
        and not isinstance(site["fn"], Unit)
    }
    dims = {name: axes(name, shown(redrawn.first)[name]) for name in observed}
    if problem.locals or found.enumeration.choices:
        inside = [name for name, site in observed.items() if plate_of(site, found.plate)]
        name = inside[0] if len(inside) == 1 else "+".join(inside) or "factors"
        scores = {name: as_draws(_by_row(problem, posterior, free, steps), [str(found.plate)])}
    else:

        def score(trace: Trace) -> dict[str, torch.Tensor]:
            return {
                name: log_density(trace[site["name"]] | {"scale": 1.0}) for name, site in observed.items()
            }

        each = Simulation(program, free, count, state, idle=found.idle).collect(score)
        scores = {name: as_draws(v, dims[name][: v.ndim - 1]) for name, v in each.items()}
    return {
        "posterior_predictive": {name: as_draws(drawn[name], dims[name]) for name in observed},
        "observed_data": {n: (dims[n], _data(site, drawn[n].shape[1:])) for n, site in observed.items()},
        "log_likelihood": scores,
    }


def _data(site: Site, shape: tuple[int, ...]) -> np.ndarray:
    """What was observed, with NaN where it is masked."""
    data = np.broadcast_to(torch.as_tensor(site["value"]).detach().numpy(), shape)
    mask = np.asarray(True if site["mask"] is None else site["mask"])
    return (
        data if mask.all() else np.where(mask.reshape(mask.shape + (1,) * site["fn"].event_dim), data, np.nan)
    )


def _by_row(problem: Problem, posterior: Normal, free: Mapping[str, np.ndarray], steps: int) -> np.ndarray:
    """(count, rows): log p(row | θ). Discrete locals are summed out, and others by importance sampling."""
    theta = np.hstack([v.reshape(len(v), -1) for v in free.values()])[None]
    near = towards(problem, posterior, posterior, steps) if needs_proposal(problem) else None
    particles, total = _PARTICLES * (BLIND if problem.coupled else 1) if problem.locals else 1, -np.inf
    for _ in range(particles):
        noise = problem.rng.standard_normal((theta.shape[1], problem.locals))
        weights = problem.unvectorised_if_need_be(partial(log_weights, problem, theta, near, noise))
        total = np.logaddexp(total, weights[0, :, : problem.densities[0].found.rows])
    return np.asarray(total - np.log(particles))
