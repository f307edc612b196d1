import numpy as np
import pytest

from experiments.vus import stretches, vus_pr, widest_buffer

LABELS = np.repeat([0, 1, 0, 1, 0], [100, 20, 60, 5, 65])


def test_stretches():
    assert stretches(LABELS) == [(100, 120), (180, 185)]


def test_the_labels_themselves_score_one_and_a_constant_their_share():
    assert vus_pr(LABELS, LABELS.astype(float), 10) == pytest.approx(1)
    assert vus_pr(LABELS, np.zeros(250), 0) == pytest.approx(0.1)


def test_a_late_alarm_earns_more_under_a_wider_buffer():
    late = np.roll(LABELS, 8).astype(float)
    assert vus_pr(LABELS, late, 0) < vus_pr(LABELS, late, 30) < 1


def test_the_buffer_is_the_period():
    assert widest_buffer(np.sin(2 * np.pi * np.arange(4000) / 50)) == 50
