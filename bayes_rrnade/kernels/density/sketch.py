"""A marginal's cdf in float32, for the search for its quantiles: about three times as fast, and good to 1e-4.

The conditionals that a chain has reached are rounded once, and then read 32 at a time.
"""

from ..runtime.jit import inline, kernel
from ..runtime.piles import PILES, Piles, load_piles
from ..runtime.simd import LANES, absolute, if_less, largest, load, minimum, sqrt, store, total
from .predictive import DRAWS, MEAN, SCALE, SPREAD, WEIGHT, Chain, Predictive, squash

_WIDEST = 1e3  # Scales. Conditionals that lie further apart are lost to rounding.
_LEAST_WEIGHT = 1e-15  # Keeps products with a weight clear of float32's subnormal numbers, which are slow.
_FAR_TAIL = 7.0  # Standard deviations. The tail is under the error of `_normal` here, and not yet subnormal.
_MOST_E = 1e9  # So that e² is finite in float32.


@kernel
def prepare(p: Predictive, chain: Chain, j: int) -> bool:
    """Round column j's conditionals into `chain.moved` and `chain.sketch`. Returns whether float32 will do.

    Follows `predictive.condition` on all draws.
    """
    furthest = 0.0
    for v in range(0, DRAWS, LANES):
        moved = (load(chain.location, v) - p.location[j]) * (1 / chain.status[SCALE])
        furthest = max(furthest, largest(absolute(moved)))
        store(moved, chain.moved, v)
        for c in range(chain.parts.shape[1]):
            store(load(chain.parts, WEIGHT, c, v) + _LEAST_WEIGHT, chain.sketch, WEIGHT, c, v)
    for v in range(0, DRAWS, PILES):
        for c in range(chain.parts.shape[1]):
            store(load_piles(chain.parts, MEAN, c, v), chain.sketch, MEAN, c, v)
            store(1 / load_piles(chain.parts, SPREAD, c, v), chain.sketch, SPREAD, c, v)
    return furthest < _WIDEST


@inline
def _normal(x: Piles) -> tuple[Piles, Piles]:
    """Φ(x) and φ(x), with no exponential. Abramowitz and Stegun 26.2.19: absolute error 1.5e-7.

    Φ(-|x|) = ½·P(|x|)⁻¹⁶ for a polynomial P, and φ is the derivative of that.
    """
    a, b, c, d, e, f = 0.0498673470, 0.0211410061, 0.0032776263, 0.0000380036, 0.0000488906, 0.0000053830
    t = minimum(absolute(x), _FAR_TAIL)
    root = 1 / (1 + t * (a + t * (b + t * (c + t * (d + t * (e + t * f))))))
    slope = 8 * a + t * (16 * b + t * (24 * c + t * (32 * d + t * (40 * e + t * (48 * f)))))
    tails = root * root
    tails *= tails
    tails *= tails
    tails *= tails
    return if_less(x, 0.0, 0.5 * tails, 1 - 0.5 * tails), tails * (root * slope)


@kernel
def cdf(p: Predictive, chain: Chain, j: int, x: float) -> tuple[float, float]:
    """The marginal's mass below x, and its density: `predictive.tails`, averaged over the draws."""
    scaled = min(max((x - p.location[j]) / chain.status[SCALE], -_MOST_E), _MOST_E)
    plain = p.plain[j] + _LEAST_WEIGHT
    mass = density = 0 * load_piles(chain.moved, 0)
    for v in range(0, DRAWS, PILES):
        z = e = scaled - load_piles(chain.moved, v)
        slope = share = 0 * e + (1 - plain)
        if chain.tame or not p.warm[j]:
            z, slope = squash(e), share / sqrt(1 + 0.25 * e * e)
        for c in range(chain.parts.shape[1]):
            weight, inverse = load_piles(chain.sketch, WEIGHT, c, v), load_piles(chain.sketch, SPREAD, c, v)
            below, height = _normal((z - load_piles(chain.sketch, MEAN, c, v)) * inverse)
            mass, density = mass + share * weight * below, density + slope * weight * inverse * height
        below, height = _normal(e)
        mass, density = mass + plain * below, density + plain * height
    return total(mass) / DRAWS, total(density) / (DRAWS * chain.status[SCALE])
