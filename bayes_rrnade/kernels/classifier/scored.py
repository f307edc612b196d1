"""What the row loop tells of each label that it has learned. The monitor sees no more of the model."""

from typing import NamedTuple

import numpy as np

from ..runtime.records import Ints, Vector

_STRIDE = 512  # Rows: about a millisecond's.


class ScoredLabels(NamedTuple):
    """Line i is of row i of the latest call."""

    labelled: Ints  # 1 if it had a label. The rest is written only then.
    row: Ints  # Its number. Late labels come in any order.
    proba: Vector  # What the label was given, before it came.


def new_scored_labels() -> ScoredLabels:
    return ScoredLabels(np.zeros(_STRIDE, np.int64), np.zeros(_STRIDE, np.int64), np.zeros(_STRIDE))
