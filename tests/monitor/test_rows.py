"""The monitor follows the row loop in strides, and its events must not show where those end."""

import numpy as np
import pandas as pd

from bayes_rrnade import DensityEstimator
from bayes_rrnade.kernels.density import scored
from bayes_rrnade.monitor import events


def troubled(rows=5000):
    """Longer than the history, with a step, an outage, a stuck spell and a burst."""
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, 2)), columns=["a", "b"])
    frame.loc[3500:, "a"] += 2
    frame.loc[700:760, "b"], frame.loc[1500:1560, "a"], frame.loc[4500:4530, "b"] = np.nan, 0.5, 40.0
    return frame


def test_events_and_scores_do_not_depend_on_the_stride_or_on_a_full_table(monkeypatch):
    settings = {"alarm_budget": 0.1, "cool_down": 0}
    usual = DensityEstimator(**settings).run(troubled(), intervals=False)
    assert {event["kind"] for event in usual.events} == {"anomaly", "change", "incident", "missing", "stuck"}
    assert len(usual.events) > events._SPARE_LINES * 4
    for words in (0, 2**20):  # A row at a time, and all at once.
        monkeypatch.setattr(scored, "_WORDS", words)
        other = DensityEstimator(**settings).run(troubled(), intervals=False)
        assert other.events == usual.events and other.rows.equals(usual.rows)
