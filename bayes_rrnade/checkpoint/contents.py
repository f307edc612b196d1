"""What a checkpoint holds."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np


class Checkpoint(NamedTuple):
    kind: str  # The class that can read it.
    facts: dict[str, Any]  # JSON values.
    arrays: Mapping[str, np.ndarray]
    extra: Any = None  # The caller's own JSON values, stored with the model in the same atomic write.
