"""What a Gaussian fit leaves out of the few values that many others share, such as a hierarchy's scale.

A Gaussian lets the mean of a group follow the scale, but not its spread, and so is too sure of the scale.
Linear response (Giordano, Broderick and Jordan, 2015) restores the missing term. With H the curvature of the
many values and Σ its inverse, the shared values' precision falls by tr(Σ·∂ⱼH·Σ·∂ₖH)/2.
"""

from collections.abc import Callable

import numpy as np

from ..gaussians import Normal
from ..gaussians.dense import first
from .draws import orthogonal
from .elbo import Guess
from .problem import Problem

_PROBES = 12
_SHIFT = 0.5  # Standard deviations by which a shared value moves, each way, to show ∂H.
_MOST = 15 / 16  # Of a precision that the response may take: it is an expansion, and widens fourfold at most.


def local_response(problem: Problem, guess: Guess, shared: np.ndarray) -> np.ndarray:
    """(K, core, core): by how much the curvature of the core falls, as the locals' spread follows."""
    assert guess.locals is not None
    root, size = guess.globals.precision.root_in(first(shared, problem.size)), problem.size
    local, unit = guess.locals.precision.root, problem.entropy[:, None] ** -0.5
    noise = orthogonal(problem.rng, _PROBES, problem.locals)

    def slopes(shifts: np.ndarray, probes: np.ndarray) -> np.ndarray:
        data = problem.differentiate(guess.points(root.colour(shifts[None]), probes[None])).data
        return local.whiten_slope(data[..., size:] * unit)

    return _in_core(guess.globals, shared, _traces(slopes, _axes(shared, size), noise))


def group_response(problem: Problem, guess: Guess, shared: np.ndarray) -> np.ndarray:
    """(K, h, h): the share of the `shared` values' precision that the spread of the other globals takes."""
    root, size = guess.globals.precision.root_in(first(shared, problem.size)), problem.size
    others = ~np.isin(np.arange(size), shared)
    noise = orthogonal(problem.rng, _PROBES, size) * others

    def slopes(shifts: np.ndarray, probes: np.ndarray) -> np.ndarray:
        moves = root.colour((shifts + probes)[None])
        _, data, priors, _ = problem.differentiate(
            guess.points(moves, np.zeros((1, len(shifts), problem.locals)))
        )
        return root.whiten_slope(data[..., :size] + (0 if priors is None else priors))[..., others]

    return _traces(slopes, _axes(shared, size), noise)


def widened(posterior: Normal, shared: np.ndarray, response: np.ndarray, most: float = _MOST) -> Normal:
    """With the share of the precision that `group_response` has found taken off, up to `most`."""
    if not response.any():
        return posterior
    values, vectors = np.linalg.eigh(response)
    taken_off = _in_core(posterior, shared, vectors * np.minimum(values, most)[:, None] @ vectors.mT)
    return posterior._replace(precision=posterior.precision.plus_core(-taken_off))


def _traces(
    slopes: Callable[[np.ndarray, np.ndarray], np.ndarray], axes: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """tr(Dⱼ·Dₖ)/2, where Dⱼ·ε is the mixed difference of the whitened `slopes` along axis j and noise ε."""
    signs = np.array([1.0, -1.0])
    shape = 2, 2, len(axes), len(noise)
    shifts = np.broadcast_to(
        _SHIFT * signs[:, None, None, None, None] * axes[:, None], (*shape, axes.shape[1])
    )
    probes = np.broadcast_to(signs[:, None, None, None] * noise, (*shape, noise.shape[1]))
    with np.errstate(all="ignore"):
        found = slopes(shifts.reshape(-1, axes.shape[1]), probes.reshape(-1, noise.shape[1]))
        mixed = np.einsum("a,b,kabjm->kjm", signs, signs, found.reshape(len(found), *shape[:3], -1)) / (
            4 * _SHIFT
        )
        return np.nan_to_num(mixed @ mixed.mT / (2 * len(noise)), posinf=0, neginf=0)


def _in_core(posterior: Normal, shared: np.ndarray, whitened: np.ndarray) -> np.ndarray:
    """A matrix over the whitened shared values, as one over the core."""
    size = posterior.mean.shape[1]
    core = posterior.precision.core
    root = posterior.precision.root_in(first(shared, size))
    links = root.whiten(_axes(core, size)[None])[..., shared]
    return links @ whitened @ links.mT


def _axes(places: np.ndarray, size: int) -> np.ndarray:
    return 1.0 * (places[:, None] == np.arange(size))
