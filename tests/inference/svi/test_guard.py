"""No batch may throw the posterior beyond recall."""

import numpy as np
import pytest

from bayes_rrnade import RRNADE, StreamingSVI
from tests.inference.svi.streams import level_and_noise, streamed

RNG = np.random.default_rng


@pytest.mark.parametrize("forgetting", ["learned", "none", 0.99])
@pytest.mark.parametrize("batch", [1, 32])
def test_a_value_a_million_spreads_out_is_set_aside(forgetting, batch):
    y = RNG(0).normal(5, 1, 96)
    stream, wild = streamed(level_and_noise, forgetting, batch, y[:64]), np.append(1e6, y[65 : 64 + batch])
    with pytest.warns(UserWarning, match="row 0 .* not learned"):
        stream.update(wild)
    drawn = stream.posterior()
    assert (drawn["level"].mean(), drawn["noise"].mean()) == pytest.approx((5, 1), abs=0.3)


@pytest.mark.filterwarnings("ignore:row 0")
def test_rows_that_stay_far_out_are_a_change():
    y = RNG(0).normal(0, 0.01, 100) + np.repeat([0, 60], [64, 36])
    stream = streamed(level_and_noise, "learned", 1, y)
    assert stream.posterior()["level"].mean() == pytest.approx(60, abs=1)


@pytest.mark.parametrize("forgetting", ["learned", 0.97])
def test_a_stream_goes_on_after_an_outage_of_constant_rows(forgetting):
    y = RNG(0).normal(5, 1, 3200)
    y[640:1920] = 0
    assert streamed(level_and_noise, forgetting, 32, y[:-64]).log_predictive(y[-64:]) / 64 > -1.6


def test_raw_readings_in_the_thousands_do_not_break_a_network():
    x = RNG(0).normal([300, 1500, 4000], [20, 100, 5], (128, 3))
    stream, scores = StreamingSVI(RRNADE(3, hidden=2, components=1)), []
    for batch in np.split(x, 4):
        scores.append(stream.log_predictive(batch))
        stream.update(batch)
    assert np.isfinite(scores).all() and scores[-1] > scores[0]
