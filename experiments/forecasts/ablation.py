"""What each forecaster earns beside the filters."""

from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

from .accuracy import sample
from .methods import ours
from .scores import measure
from .sets import SETS, load

SWITCHES: dict[str, tuple[str, Any]] = {
    "the regression": ("direct.regress", lambda series, trials: None),
    "the usual values": (
        "ensemble._with_usual",
        lambda series, _, own: (own.ahead, 0 * own.ahead[:, 0]),
    ),
    "the jumps": ("interventions.without_jumps", lambda series, _: (series, [])),
}


def without_each(data: Path, names: list[str]) -> pd.DataFrame:
    """The loss without a forecaster, over the loss with all."""
    lines: dict[str, dict[str, float]] = {}
    for name in names:
        case = sample(load(data, name), SETS[name])
        whole, lines[name] = measure(ours, *case)["loss"], {}
        for part, (target, nothing) in SWITCHES.items():
            with patch(f"bayes_rrnade.forecasting.{target}", nothing):
                lines[name][f"without {part}"] = measure(ours, *case)["loss"] / whole
    table = pd.DataFrame(lines).T.rename_axis("set")
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    return table
