"""Fewer rows, with new weights, that say the same of the parameters: a calibrated sample.

Rows are drawn by their leverage, and weighted by their chance. The weights are then moved as little as will
make the sample's log likelihood equal the whole's at many values of the parameters, as a survey's are
calibrated to known totals (Deville and Särndal, 1992). A likelihood with few sufficient statistics, such as a
linear regression's, is then kept exactly, for all values.
"""

import numpy as np
from scipy.special import logsumexp

from ..gaussians import Normal, taken
from . import programs
from .draws import Balanced
from .elbo import Guess
from .fit import fit
from .predictive import log_weights
from .problem import Problem
from .replay import NEGLIGIBLE, Block, Check

_FAR = 192  # Values, at most, that are drawn far around the posterior, as if it rested on
_FAR_ROWS = 8  # so many rows for each parameter.
_CONTEXTS = 0, 1, 2, 4, 8, 16, 32  # How many earlier rows a row may read.
_ROUNDS, _LEAST_KEPT = 12, 0.05  # Of calibration, and the share of its weight that a row keeps in one.
_LOCAL_STEPS, _PARTICLES = 8, 8  # With which locals are fitted, and integrated out.
_ERROR = 0.01  # Nats that need no calibrating.
_MOST_ERROR = 0.3  # Standard deviations, in a typical direction, by which a sample may move the posterior.


def without_repeats(block: Block, check: Check) -> Block:
    """With rows that are equal as one row, if that halves the block and the model allows it."""
    if len(block.marks) != block.rows or 2 * len(np.unique(block.marks)) > block.rows:
        return block
    keys = np.column_stack([block.marks, programs.table(block.program, block.rows)])
    _, kept, which = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    weights = np.array([np.bincount(which.ravel(), each) for each in block.weights])
    merged = Block(programs.picked(block.program, block.rows, kept), len(kept), weights, block.marks[kept])
    return (
        merged
        if 2 * merged.rows <= block.rows and not block.program.carried and merged.passes(check)
        else block
    )


def thinned(
    blocks: tuple[Block, ...], problem: Problem, posterior: Normal, rows: int, most: int, check: Check
) -> tuple[Block, ...]:
    """About so many `rows` of one block, or else `most` whole blocks. There are none if no sample will do.

    The `problem` has the blocks, and `posterior` is each member's.
    """
    context = _context(blocks[0], check) if len(blocks) == 1 else None
    members = np.flatnonzero(np.any([block.weights.any(axis=1) for block in blocks], axis=0))
    if context is None and (len(blocks) == 1 or problem.locals):
        return ()
    if context is not None and (blocks[0].weights.max(axis=0) > NEGLIGIBLE).sum() <= rows:
        return (_cut(blocks[0], blocks[0].weights * (blocks[0].weights.max(axis=0) > NEGLIGIBLE), context),)
    features = [_features(problem[[k]], taken(posterior, [k])) for k in members]
    if context is None:
        sums = [
            np.array([block.weights[k] @ f for block, f in zip(blocks, each, strict=True)])
            for k, each in zip(members, features, strict=True)
        ]
        count = min(most, len(blocks) * rows // sum(block.rows for block in blocks))
        new = _sample(sums, np.ones((len(members), len(blocks))), count, problem)
    else:
        new = _sample(
            [each[0] for each in features], blocks[0].weights[members], rows // (1 + context), problem
        )
    if new is None:
        return ()
    weights = np.zeros((problem.members, new.shape[1]))
    weights[members] = new
    if context is not None:
        return (_cut(blocks[0], weights, context),)
    return tuple(
        b._replace(weights=b.weights * w[:, None]) for b, w in zip(blocks, weights.T, strict=True) if w.any()
    )


def _cut(block: Block, weights: np.ndarray, context: int) -> Block:
    """The rows that have a weight, those that they read, and those that the next batch will read."""
    counted = np.append(weights.max(axis=0) > 0, [True] + [False] * context)
    kept = np.flatnonzero(np.lib.stride_tricks.sliding_window_view(counted, context + 1).max(axis=1)[:-1])
    return Block(
        programs.picked(block.program, block.rows, kept), len(kept), weights[:, kept], block.marks[kept]
    )


def _context(block: Block, check: Check) -> int | None:
    """How many rows before it a row reads; None if rows cannot be left out."""
    if len(block.marks) != block.rows:
        return None
    counted = block.weights.max(axis=0) > 0
    for context in _CONTEXTS:
        some = counted & (np.cumsum(counted) % (2 * context + 3) == 0)
        if some.sum() > 2 and _cut(block, block.weights * some, context).passes(check):
            return context
    return None


def _features(problem: Problem, posterior: Normal) -> list[np.ndarray]:
    """For each block (rows, n + any): the slopes along the posterior's axes, then densities farther out."""
    size, total = problem.size, sum(each.sum() for each in problem.weights)
    count = min(_FAR, (size + 4) ** 2 // 2)  # Somewhat more than a quadratic has terms.
    wide = posterior.forget(problem.prior, np.full((1, 1), min(_FAR_ROWS * size / total, 1)))
    far = wide._replace(mean=posterior.mean).draw(problem.rng.standard_normal((count, size)))
    points = np.hstack([posterior.draw(np.vstack([np.eye(size), -np.eye(size), np.zeros(size)])), far])
    features = []
    for densities in _log_densities(problem, posterior, points):
        up, down, (centre,), outer = np.split(densities, [size, 2 * size, 2 * size + 1])
        with np.errstate(invalid="ignore"):
            outer = outer - centre
            sane = np.where(np.abs(outer).max(axis=1, keepdims=True) < 1e6, outer, 0)
            features.append(np.vstack([np.nan_to_num((up - down) / 2, posinf=0, neginf=0), sane]).T)
    return features


def _log_densities(problem: Problem, posterior: Normal, points: np.ndarray) -> list[np.ndarray]:
    """For each block (points, rows). Locals are integrated out, with the same noise at every point."""
    if not problem.locals:
        return [problem.by_row(points, batch)[0] for batch in range(len(problem.densities))]
    fitted = fit(problem.holding(np.arange(problem.size)), posterior, Guess(posterior), _LOCAL_STEPS).guess
    noise = Balanced.drawn(problem.rng, _PARTICLES // 2, [np.arange(problem.locals)]).noise
    shape = points.shape[1], problem.locals
    return [
        logsumexp([log_weights(problem, points, fitted, np.broadcast_to(z, shape))[0] for z in noise], axis=0)
    ]


def _sample(
    features: list[np.ndarray], weights: np.ndarray, count: int, problem: Problem
) -> np.ndarray | None:
    """New weights (K, units), of which about `count` are not 0; None if they would move a member."""
    if count < 2:
        return None
    bases = [_basis(f, w, count) for f, w in zip(features, weights, strict=True)]
    leverages = weights * np.array([(basis**2).sum(axis=1) for basis in bases])
    importance = (leverages / leverages.sum(axis=1)[:, None] + weights / weights.sum(axis=1)[:, None]).max(
        axis=0
    )
    chances = _chances(importance, count)
    drawn = np.diff(np.floor(np.append(0, chances.cumsum()) + problem.rng.random())) > 0
    new = np.zeros_like(weights)
    for k, (own, basis) in enumerate(zip(features, bases, strict=True)):
        slopes = own[:, : problem.size]
        for matched in (basis, _basis(slopes, weights[k], count)):
            new[k, drawn] = _calibrated(
                matched[drawn], weights[k, drawn] / chances[drawn], weights[k] @ matched
            )
            if (((new[k] - weights[k]) @ slopes) ** 2).mean() < _MOST_ERROR**2:
                break
        else:
            return None
    return new


def _basis(features: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """Orthonormal under the weights, for a constant and those features in which a sample could err."""
    columns = np.column_stack([np.ones(len(features)), features])
    values, vectors = np.linalg.eigh((columns.T * weights) @ columns)
    kept = values > max(_ERROR**2 * count / weights.sum(), 1e-14 * values[-1])
    return columns @ (vectors[:, kept] / np.sqrt(values[kept]))


def _chances(importance: np.ndarray, count: int) -> np.ndarray:
    """In proportion to the importance, but at most 1, and adding up to `count`."""
    falling = np.sort(importance)[::-1]
    scales = (count - np.arange(count)) / np.maximum(falling[::-1].cumsum()[::-1][:count], 1e-300)
    return np.minimum(
        importance * scales[np.argmax(np.append((scales * falling[:count])[:-1] <= 1, True))], 1
    )


def _calibrated(basis: np.ndarray, weights: np.ndarray, totals: np.ndarray) -> np.ndarray:
    """Positive weights near these, under which the `basis` adds up to the `totals`, as far as it can."""
    for _ in range(_ROUNDS):
        gram = (basis.T * weights) @ basis + 1e-9 * np.eye(len(totals))
        change = 1 + basis @ np.linalg.solve(gram, totals - weights @ basis)
        weights = weights * np.maximum(change, _LEAST_KEPT)
        if change.min() >= _LEAST_KEPT:
            break
    return weights
