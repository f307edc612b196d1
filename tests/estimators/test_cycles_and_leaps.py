"""Cycles that nobody named, and leaps of the level."""

import numpy as np
import pytest

from bayes_rrnade import DensityEstimator
from tests.test_cycles import NOISES, SHAPES, cycle


def periods(model):
    clock = model._machine.state.clock
    return clock.period[clock.phases > 0].tolist()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("period", [2, 9, 100, 450, 1500])
def test_a_cycle_is_found_in_five_turns_and_serves_as_if_it_were_named(shape, period):
    first = max(5 * period, 40)
    values, model = cycle(shape, period, 2 * first + 3000)[:, None], DensityEstimator()
    model.run(values[:first], intervals=False)
    assert periods(model) == [pytest.approx(period, rel=0.005)]
    found, told = (
        m.run(rows, intervals=False).rows["log_density"][-2000:].mean()
        for m, rows in ((model, values[first:]), (DensityEstimator(period=period), values))
    )
    assert found > told - 0.05


@pytest.mark.parametrize("kind", NOISES)
def test_noise_is_left_with_no_cycle(kind):
    for seed in range(3):
        model = DensityEstimator()
        model.run(NOISES[kind](np.random.default_rng(seed), 3000)[:, None], intervals=False)
        assert periods(model) == []


def test_cycles_do_not_depend_on_how_rows_are_handed_over():
    values = np.column_stack([cycle("sine", 29.53, 3000), cycle("square", 7, 3000)])
    whole, parts = DensityEstimator(), DensityEstimator()
    scores = [parts.run(part).rows["log_density"] for part in np.array_split(values, 37)]
    assert np.array_equal(whole.run(values).rows["log_density"], np.concatenate(scores))
    short, long = sorted(periods(whole))
    assert short % 7 == 0 and long == pytest.approx(29.53, rel=0.002)


def test_a_cycle_that_has_ended_is_dropped():
    model = DensityEstimator()
    model.run(cycle("square", 12, 300)[:, None])
    assert periods(model) == [12]
    model.run(np.random.default_rng(0).normal(size=(25_000, 1)), intervals=False)
    assert periods(model) == []


@pytest.mark.parametrize("size", [3, 5, -7, 10, 20, 1e3, -1e6])
@pytest.mark.parametrize("leaps", [[60], [1000], [600, 900]])
def test_no_interval_after_a_leap_is_under_half_as_wide_as_the_noise(size, leaps):
    for seed in range(100, 104):
        level = size * np.searchsorted(leaps, np.arange(leaps[-1] + 200), "right")
        values = 50 + level + np.random.default_rng(seed).normal(size=len(level))
        rows = DensityEstimator().run({"y": values}).rows[leaps[0] :]
        assert (rows["y_upper"] - rows["y_lower"]).min() > 1.6
