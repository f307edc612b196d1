"""Maximising the ELBO with no learning rate, for all members at once.

A step takes the precisions to their targets, and the means by Newton's method. L-BFGS corrects that for what
the precisions leave out. Backtracking keeps the ELBO rising. A member leaves as soon as it has converged.
"""

from typing import NamedTuple

import numpy as np

from ..gaussians import Matrix, Normal, chosen, joined, taken
from .elbo import Guess, Objective, Point, evaluate, newton
from .problem import Locals

MEMORY = 12  # Pairs kept by L-BFGS.
# Nats that a further step may promise, in all and for each value: of the means, and of the precisions, which
# a fit takes from its last curvature in any case.
_MEAN_TOLERANCE, _SPREAD_TOLERANCE = (1e-3, 1e-5), (0.02, 2e-3)
_LEAST_SHARE = 1 / 20  # If so short a step of the precisions fails, their targets are noise, and they rest.
_RESHAPED = 0.25  # Nats a value. After a larger change of the precisions, old gradients no longer compare.
# A fit has also converged if so many evaluations have gained under so many nats for each global value past
# the first few. A network creeps along its valleys for long, and predicts no better for it.
_STALL_STEPS, _STALL_GAIN, _FEW = 6, 0.005, 16
_TRUSTED = 2  # Evaluations. Such a model, if it needs more, gains far more than each step promises.
# Moves and the falls of the gradient, (K, N) each. A member to which a pair does not apply has zeros.
Pairs = tuple[tuple[np.ndarray, np.ndarray], ...]


class _Climb(NamedTuple):
    """Of the members that are still climbing."""

    members: np.ndarray
    steps: np.ndarray  # The evaluations left.
    slack: np.ndarray  # Nats that a step may promise, and yet be taken unchecked as the last.
    length: np.ndarray  # Of the next step of the means, as a share of the whole.
    share: np.ndarray  # Of the precisions likewise.
    rested: np.ndarray  # The gain while the precisions have rested.
    values: np.ndarray  # (K, any) The latest of the ELBO.
    pairs: Pairs = ()


@np.errstate(all="ignore")
def maximise(
    objective: Objective, point: Point, steps: np.ndarray, slack: np.ndarray
) -> tuple[Point, np.ndarray]:
    """The best points after at most `steps` (K,) more evaluations, and whether each is the optimum."""
    (members, count), f = point.gradient.shape, objective.f
    loose = not len(f.held)  # Values are held to read the slope in them, which needs all others at rest.
    enough, enough_spread = (
        fixed + loose * each * count for fixed, each in (_MEAN_TOLERANCE, _SPREAD_TOLERANCE)
    )
    stall = loose * f.temperature * _STALL_GAIN * (point.guess.globals.mean.shape[1] - _FEW)
    ones, ended = np.ones(members), list[tuple[np.ndarray, Point, np.ndarray]]()
    climb = _Climb(np.arange(members), steps, slack, ones, ones, 0 * ones, point.value[:, None])
    while True:
        direction = _direction(objective, point, climb.pairs)
        slope = (direction * point.gradient).sum(axis=1)
        moving = climb.length * slope > 2 * enough * f.temperature
        still = ~moving & ~((climb.share > 0) & (point.gap > enough_spread)) | np.isinf(point.value)
        if stall <= 0 or climb.values.shape[1] <= _TRUSTED:
            still |= (climb.length == 1) & (slope / 2 + point.gap < climb.slack)
        if (
            climb.pairs
            and (misled := _has_pairs(climb) & ((slope <= 0) | (still & (climb.length < 1)))).any()
        ):
            climb = climb._replace(
                pairs=_without(climb.pairs, misled), length=np.where(misled, 1, climb.length)
            )
            continue
        gained = point.value - climb.values[:, 0]
        converged = still | ((climb.values.shape[1] > _STALL_STEPS) & (gained > 0) & (gained < stall))
        if (ending := converged | (climb.steps <= 0)).any():
            # The last step is too small to need checking.
            last = np.where((still & (climb.length == 1))[:, None], direction, 0)
            result = climb.members, point._replace(guess=_stepped(point, last, 0 * slope)), converged
            if ending.all():
                order, point, converged = joined([*ended, result])
                return taken((point, converged), np.argsort(order)) if ended else (point, converged)
            ended.append(taken(result, ending))
            objective, point, climb, direction, slope, moving = taken(
                (objective, point, climb, direction, slope, moving), ~ending
            )
        move = climb.length[:, None] * direction
        trial = evaluate(objective, _stepped(point, move, climb.share))
        climb, point = _judged(climb, point, trial, move, slope * moving, f.temperature)


def _judged(
    climb: _Climb, point: Point, trial: Point, move: np.ndarray, slope: np.ndarray, unit: float
) -> tuple[_Climb, Point]:
    """Take the trial where it has gained, and else shorten the next step."""
    gain, fall = trial.value - point.value, point.gradient - trial.gradient
    better, promised = gain > 0, slope * climb.length
    reshaped = better & (climb.share * point.gap > _RESHAPED * move.shape[1])
    pairs = _without(climb.pairs, reshaped)
    if (useful := better & ~reshaped & ((move * fall).sum(axis=1) > 0)).any():
        pairs = (*pairs[1 - MEMORY :], *_without(((move, fall),), ~useful))
    rested = np.where(better, np.where(climb.share > 0, 0, climb.rested + gain), climb.rested)
    shorter = np.where(slope > 0, np.clip(promised / (2 * (promised - gain) + 1e-300), 0.1, 0.5), 1)
    wider = np.where(rested < unit, np.minimum(2 * climb.share, 1), 0.25)
    share = np.where(better, wider, np.where(climb.share / 4 > _LEAST_SHARE, climb.share / 4, 0))
    point = chosen(better, trial, point)
    values = np.column_stack([climb.values[:, -_STALL_STEPS:], point.value])
    length = np.where(better, 1, climb.length * shorter)
    return _Climb(climb.members, climb.steps - 1, climb.slack, length, share, rested, values, pairs), point


def _has_pairs(climb: _Climb) -> np.ndarray:
    return np.any([move.any(axis=1) for move, _ in climb.pairs], axis=0)


def _without(pairs: Pairs, members: np.ndarray) -> Pairs:
    if not members.any():
        return pairs
    kept = (
        (np.where(members[:, None], 0, move), np.where(members[:, None], 0, fall)) for move, fall in pairs
    )
    return tuple(pair for pair in kept if pair[0].any())


def _stepped(point: Point, move: np.ndarray, share: np.ndarray) -> Guess:
    """With the means moved, and the precisions a `share` of the way to their targets."""

    def blended(now: Matrix, target: Matrix) -> Matrix:
        if (share == 1).all() or not share.any():
            return target if share[0] else now
        return (now * (1 - share) + target * share).trimmed()

    ((mean, precision), local), target = point.guess, point.target
    globals_ = Normal(mean + move[:, : mean.shape[1]], blended(precision, target.globals.precision))
    if local is None or target.locals is None:
        return Guess(globals_)
    shear = local.shear + share[:, None, None] * (target.locals.shear - local.shear)
    precision = blended(local.precision, target.locals.precision)
    return Guess(globals_, Locals(local.mean + move[:, mean.shape[1] :], precision, shear))


def _direction(objective: Objective, point: Point, pairs: Pairs) -> np.ndarray:
    """The two-loop recursion of L-BFGS, around Newton's step."""

    def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.vecdot(a, b)[:, None]

    direction, alphas = point.gradient, []
    bends = [dot(move, fall) + 1e-300 for move, fall in pairs]
    for (move, fall), bend in zip(pairs[::-1], bends[::-1], strict=True):
        alphas.append(dot(move, direction) / bend)
        direction = direction - alphas[-1] * fall
    direction = newton(objective.f, point.target, direction, objective.f.held)
    if pairs:
        fall = pairs[-1][1]
        expected = dot(fall, newton(objective.f, point.target, fall, objective.f.held))
        direction *= np.clip(bends[-1] / (expected + 1e-300), 0.01, 1)
    for (move, fall), bend, alpha in zip(pairs, bends, reversed(alphas), strict=True):
        direction = direction + (alpha - dot(fall, direction) / bend) * move
    return np.where(np.isfinite(direction), direction, 0)
