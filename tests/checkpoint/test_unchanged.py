"""The promise that may be broken on purpose: stored models predict what they did, to 1e-6.

After a change that is meant to move predictions, ``python -m tests.checkpoint.test_unchanged`` records the
new ones. `test_kept.py` and `test_stored.py` hold the promise that is never broken.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
import pytest

from tests.checkpoint import kept, test_stored

RECORD = Path(__file__).with_name("unchanged.json")
NAMES = [*test_stored.NAMES, *(f"kept {name}" for name in kept.CASES)]
# Their figures rest on random draws, which another version of NumPy may make differently.
DRAWN = {"StreamingSVI", "kept svi", "kept pyro"}


def predictions(name):
    if not name.startswith("kept "):
        return test_stored.goes_on(name)[0]
    with tempfile.TemporaryDirectory() as folder:
        name = name.removeprefix("kept ")
        return kept.CASES[name].go_on(kept.opened(1, name, folder))[:40]


@pytest.mark.parametrize("name", NAMES)
def test_predictions_are_as_recorded(name):
    tolerance = 0.01 if name in DRAWN else 1e-6
    expected = json.loads(RECORD.read_text())[name]
    np.testing.assert_allclose(predictions(name), expected, rtol=tolerance, atol=tolerance)


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {np.round(predictions(name), 8).tolist()}" for name in NAMES)
    RECORD.write_text("{\n" + ",\n".join(lines) + "\n}\n")
