"""The one finder of cycles."""

import numpy as np
import pytest
from scipy.signal import lfilter

from bayes_rrnade.series.cycles import find_period

SHAPES = {
    "sine": lambda turn, period: np.sin(2 * np.pi * turn + 0.7),
    "square": lambda turn, period: 1.0 * (turn < 0.5),
    "spike": lambda turn, period: 2.0 * (turn < 0.999 / period),
    "saw": lambda turn, period: turn,
}
NOISES = {
    "white": lambda rng, n: rng.normal(size=n),
    "heavy tails": lambda rng, n: rng.standard_t(2, n),
    "rare counts": lambda rng, n: rng.poisson(0.02, n),
    "alternating": lambda rng, n: lfilter([1], [1, 0.7], rng.normal(size=n)),
    "persistent": lambda rng, n: lfilter([1], [1, -0.9], rng.normal(size=n)),
    "walk": lambda rng, n: rng.normal(size=n).cumsum(),
    "walking slope": lambda rng, n: rng.normal(size=n).cumsum().cumsum(),
}


def cycle(shape, period, rows, noise=0.03):
    values = SHAPES[shape](np.arange(rows) % period / period, period)
    return values + np.random.default_rng(rows).normal(0, noise, rows)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("noise", [0, 0.03])
@pytest.mark.parametrize("rise", [0, 2])
def test_a_clean_cycle_is_found_in_four_turns(shape, noise, rise):
    for period in 2, 3, 7, 24, 100, 365, 1001, 1500:
        rows = max(4 * period, 32)
        values = cycle(shape, period, rows, noise) + rise * np.arange(rows) / period
        assert find_period(values) == pytest.approx(period, rel=0.002)
        assert find_period(values, period) == 0


@pytest.mark.parametrize("period", [7.3, 29.53, 52.18, 365.25])
def test_a_period_need_not_be_whole(period):
    assert find_period(cycle("sine", period, int(12 * period))) == pytest.approx(period, rel=0.001)


@pytest.mark.parametrize(("short", "long"), [(24, 168), (7, 100), (10, 365)])
def test_a_second_cycle_is_found_beside_the_first(short, long):
    values = cycle("square", short, 6 * long) + cycle("sine", long, 6 * long, 0)
    first = find_period(values)
    assert sorted([first, find_period(values, first)]) == pytest.approx([short, long], rel=0.01)


@pytest.mark.parametrize("kind", NOISES)
def test_noise_has_no_cycle(kind):
    rng = np.random.default_rng(0)
    assert sum(find_period(NOISES[kind](rng, n)) > 0 for n in [32, 100, 500, 3000] * 50) <= 1


def test_outliers_neither_make_a_cycle_nor_hide_one():
    wild = 1e6 * np.isin(np.arange(1000), [300, 500])
    assert find_period(np.random.default_rng(0).normal(size=1000) + wild) == 0
    assert find_period(cycle("sine", 50, 1000, 0.2) + wild) == 50


def test_too_few_values_or_a_constant_have_none():
    assert [find_period(np.ones(n), known) for n in (1, 5, 500) for known in (0, 24)] == [0] * 6
