"""Small tools for kernels: copying, keyed random numbers, and the normal distribution."""

import math

import numpy as np
from numba import uint64

from .jit import inline, kernel
from .simd import Lanes, absolute, exp

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)

# What a random number is for. Together with the seed and the row, this is its key.
FOR_FISHER = 1  # Draws from the model, which estimate its Fisher information.
FOR_TIES = 2  # Breaking ties for the change detector.
FOR_PATHS = 3  # A forecast's paths.
FOR_LOTS = 4  # Whether a classifier's network trains on a row.
FOR_STEPS = 5  # Where a whole value lies within its step of the cdf.

_SMALLEST_TAIL = 1e-300  # Keeps `probit` finite at 0 and 1, where it gives about ±37.


@inline
def copy(source: np.ndarray, target: np.ndarray) -> None:
    """``target[: len(source)] = source`` for vectors. Slice assignment would allocate."""
    for i in range(len(source)):
        target[i] = source[i]


@inline
def fill(target: np.ndarray, value: float) -> None:
    for i in range(len(target)):
        target[i] = value


@inline
def clamp(x: float, limit: float) -> float:
    """x, kept within ±limit."""
    return min(max(x, -limit), limit)


@inline
def times_square(variance: float, slope: float) -> float:
    """variance·slope². The square alone overflows between columns of very different sizes."""
    return variance * slope * slope


@inline
def key(parent: int, index: int) -> int:
    """The `index`-th child of a key, by the SplitMix64 mixer, whose constants these are.

    Keys take the place of a generator's state: ``key(key(seed, purpose), row)`` is the same whatever was
    drawn before, so results do not depend on how rows are handed over.
    """
    x = uint64(parent) + uint64(index + 1) * uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> uint64(27))) * uint64(0x94D049BB133111EB)
    return np.int64(x ^ (x >> uint64(31)))  # type: ignore[return-value]


@inline
def uniform(parent: int, index: int) -> float:
    """The `index`-th random number of a key. Its top 52 bits and a half, so never 0 or 1."""
    return ((uint64(key(parent, index)) >> uint64(12)) + 0.5) * 2.0**-52


@kernel
def pick(weights: np.ndarray, u: float) -> int:
    """The index at which the running sum of `weights` passes `u`."""
    for i in range(len(weights) - 1):
        u -= weights[i]
        if u < 0:
            return i
    return len(weights) - 1


@kernel
def normalise(logits: np.ndarray) -> float:
    """Turn `logits` into probabilities in place, and return the log of what they summed to."""
    top, mass = -np.inf, 0.0
    for value in logits:
        top = max(top, value)
    for i in range(len(logits)):
        logits[i] = math.exp(logits[i] - top)
        mass += logits[i]
    for i in range(len(logits)):
        logits[i] /= mass
    return top + math.log(mass)


@kernel
def ranked(values: np.ndarray, rank: int) -> float:
    """``sorted(values)[rank]`` for a few values, by counting: sorting would need room for a copy."""
    for candidate in values:
        below = at_most = 0
        for other in values:
            below += other < candidate
            at_most += other <= candidate
        if below <= rank < at_most:
            return candidate
    return 0.0


@kernel
def median(values: np.ndarray) -> float:
    """The lower one."""
    return ranked(values, (len(values) - 1) // 2)


@kernel
def probit(p: float) -> float:
    """Φ⁻¹(p) to within 4.5e-4 (Abramowitz and Stegun 26.2.23), with one constant set to give 0 at ½."""
    t = math.sqrt(-2 * math.log(max(min(p, 1 - p), _SMALLEST_TAIL)))
    above = 2.515516701879 + t * (0.802853 + t * 0.010328)
    x = t - above / (1 + t * (1.432788 + t * (0.189269 + t * 0.001308)))
    return x if p > 0.5 else -x


@inline
def normal_tail(x: Lanes) -> tuple[Lanes, Lanes]:
    """Φ(-|x|) and φ(x). Abramowitz and Stegun 26.2.17: absolute error 7.5e-8, and 15% at 20 sigma."""
    density = exp(-0.5 * x * x - HALF_LOG_2PI)
    t = 1 / (1 + 0.2316419 * absolute(x))
    series = 0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429)))
    return density * t * series, density
