"""Maximising the ELBO with no learning rate.

A step takes the precisions to their targets, and the means by Newton's method. L-BFGS corrects that for what
the precisions leave out, such as how local and global values trade off. Backtracking keeps the ELBO rising.
"""

import numpy as np

from ..gaussians import Normal
from .elbo import Guess, Objective, Point, evaluate
from .sites import Gaussian

MEMORY = 12  # Pairs kept by L-BFGS.
# Nats that a further step may promise, in all and for each value: of the means, and of the precisions, which
# a fit takes from its last curvature in any case.
_MEAN_TOLERANCE, _SPREAD_TOLERANCE = (1e-3, 1e-5), (0.02, 2e-3)
_LEAST_SHARE = 1 / 20  # If so short a step of the precisions fails, their targets are noise, and they rest.
_RESHAPED = 0.25  # Nats a value. After a larger change of the precisions, old gradients no longer compare.
# A fit has also converged if so many evaluations have gained under so many nats for each global value past
# the first few. A network creeps along its valleys for long, and predicts no better for it.
_STALL_STEPS, _STALL_GAIN, _FEW = 6, 0.02, 16
Pairs = list[tuple[np.ndarray, np.ndarray]]


def maximise(objective: Objective, point: Point, steps: int) -> tuple[Point, bool]:
    """The best point after at most `steps` more evaluations, and whether it is the optimum."""
    count, unit = len(point.gradient), objective.temperature * objective.entropy.min(initial=1)
    enough, enough_spread = (fixed + each * count for fixed, each in (_MEAN_TOLERANCE, _SPREAD_TOLERANCE))
    pairs, length, share, rested = Pairs(), 1.0, 1.0, 0.0
    values, stalled = [point.value], _STALL_GAIN * (len(point.guess.globals.mean) - _FEW) * unit
    while True:
        if len(values) > _STALL_STEPS and 0 < point.value - values[-1 - _STALL_STEPS] < stalled:
            return point, True
        direction = _direction(objective, point, pairs)
        if pairs and direction @ point.gradient <= 0:
            direction, pairs = _direction(objective, point, []), []
        slope, gap = direction @ point.gradient, _gap(point.guess, point.target)
        moving, reshaping = length * slope > 2 * enough * unit, share > 0 and gap > enough_spread
        if not moving and not reshaping:
            if length == 1:  # Too small a step to need checking.
                return point._replace(guess=_stepped(point, direction, 0)), True
            if not pairs:
                return point, True
            pairs, length = [], 1.0
            continue
        if steps <= 0:
            return point, False
        trial, steps = evaluate(objective, _stepped(point, length * direction, share)), steps - 1
        gain = trial.value - point.value
        if gain > 0:
            pairs = (
                [] if share * gap > _RESHAPED * count else _remember(pairs, length * direction, point, trial)
            )
            rested = 0 if share else rested + gain
            point, length, share = trial, 1.0, min(2 * share, 1) if rested < unit else 0.25
        else:
            length *= (
                np.clip(slope * length / (2 * (slope * length - gain) + 1e-300), 0.1, 0.5) if moving else 1
            )
            share = share / 4 if share / 4 > _LEAST_SHARE else 0
        values.append(point.value)


def _gap(guess: Guess, target: Guess) -> float:
    """How far the precisions are from their targets, in nats."""
    ratio = target.locals.precision / guess.locals.precision
    same = guess.globals.precision is target.globals.precision
    return (0 if same else guess.globals.kl(target.globals)) + (ratio - 1 - np.log(ratio)).sum() / 2


def _stepped(point: Point, move: np.ndarray, share: float) -> Guess:
    """With the means moved, and the precisions a `share` of the way to their targets."""
    ((mean, precision), local), target = point.guess, point.target
    if share == 1:
        precision = target.globals.precision
    elif share and precision is not target.globals.precision:
        precision = (precision * (1 - share) + target.globals.precision * share).trimmed()
    local_precision = local.precision ** (1 - share) * target.locals.precision**share
    return Guess(
        Normal(mean + move[: len(mean)], precision), Gaussian(local.mean + move[len(mean) :], local_precision)
    )


def _direction(objective: Objective, point: Point, pairs: Pairs) -> np.ndarray:
    """The two-loop recursion of L-BFGS, around Newton's step."""
    (mean, precision), local = point.target

    def newton(slope: np.ndarray) -> np.ndarray:
        of_locals = slope[len(mean) :] / (objective.entropy * local.precision)
        return np.append(precision.root.solve(slope[: len(mean)]), of_locals) / objective.temperature

    direction, alphas = point.gradient.copy(), []
    for move, change in reversed(pairs):
        alphas.append(move @ direction / (move @ change))
        direction -= alphas[-1] * change
    direction = newton(direction)
    if pairs:
        move, change = pairs[-1]
        direction *= np.clip(move @ change / (change @ newton(change)), 0.01, 1)
    for (move, change), alpha in zip(pairs, reversed(alphas), strict=True):
        direction += (alpha - change @ direction / (move @ change)) * move
    return direction


def _remember(pairs: Pairs, move: np.ndarray, old: Point, new: Point) -> Pairs:
    change = old.gradient - new.gradient
    return [*pairs[1 - MEMORY :], (move, change)] if move @ change > 0 else pairs
