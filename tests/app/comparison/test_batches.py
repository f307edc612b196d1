"""What a user's model is given for each kind of column."""

import numpy as np
import pandas as pd
import pytest

from bayes_rrnade.app.comparison.batches import Batches
from bayes_rrnade.app.io.parameters import Parameters

FRAME = pd.DataFrame(
    {
        "Oil temp": [0.5, 1.0, 2.0, 3.0, 4.0],
        "count": [1, 2, 3, None, 5],
        "shop": ["b", "a", "b", "c", "a"],
        "sold": ["Yes", "no", "no", "yes", "no"],
        "day": pd.date_range("2024-01-01", periods=5, freq="12h"),
    }
)
PARAMETERS = Parameters(lambda oil_temp, count, shop, sold, day, groups=3: None)


@pytest.mark.parametrize("chunk", [1, 2, 5])
def test_batches_do_not_depend_on_the_chunks(chunk):
    frames = (FRAME[i : i + chunk] for i in range(0, 5, chunk))
    first, last = (batch.arrays() for batch in Batches(frames, PARAMETERS, 3))
    assert {name: (array.dtype.kind, array.tolist()) for name, array in first.items()} == {
        "oil_temp": ("f", [0.5, 1, 2]),
        "count": ("i", [1, 2, 3]),
        "shop": ("i", [0, 1, 0]),
        "sold": ("i", [1, 0, 0]),
        "day": ("f", [0, 0.5, 1]),
    }
    assert last["shop"].tolist() == [2, 1] and last["oil_temp"].dtype.kind == "f"
    np.testing.assert_array_equal(last["count"], [np.nan, 5])
