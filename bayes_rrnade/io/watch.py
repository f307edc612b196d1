"""Warnings about what shows only as the rows go by."""

from collections import defaultdict

import numpy as np
import pandas as pd

from . import numbers
from .block import Block
from .notes import listed, quoted
from .roster import FLAG, NUMBER_ROLES, Roster


def sentinel(values: np.ndarray) -> float | None:
    """A repeated whole number far outside all other values, which probably stands for "missing".

    >>> sentinel(np.r_[np.arange(20.0), -200, -200]), sentinel(np.arange(20.0))
    (-200.0, None)
    """
    values = values[np.isfinite(values)]
    for extreme in (values.min(), values.max()) if len(values) >= 20 else ():
        others = values[values != extreme]
        nines = abs(extreme) >= 99 and set(f"{abs(extreme):.0f}") == {"9"}
        if not extreme.is_integer() or not (nines or (extreme < 0 and len(values) - len(others) > 1)):
            continue
        if len(np.unique(others)) >= 10:
            gap, span = np.abs(others - extreme).min(), np.ptp(others)
            if gap > span / 2 or (extreme <= -9 and others.min() >= 0):
                return float(extreme)
    return None


class Watch:
    """Looks at each frame for sentinels, and for columns that outgrow their roles."""

    def __init__(self, plan: Roster) -> None:
        self._plan = plan

    def look(self, block: Block, frame: pd.DataFrame) -> None:
        self._sentinels(block, frame)
        self._outgrown_roles(block, frame)

    def _sentinels(self, block: Block, frame: pd.DataFrame) -> None:
        suspects = defaultdict(list)
        for name in self._plan.having(*NUMBER_ROLES) if len(frame) >= 20 else ():
            if (value := sentinel(frame[name].to_numpy())) is not None:
                suspects[f"{value:.0f}"].append(name)
        for text, names in suspects.items():
            message = f"{text} stands far from all other values of {listed(names)}"
            block.source.notes.warn(
                ("sentinel", text), f"{message}. If it means missing, give --missing {text}"
            )

    def _outgrown_roles(self, block: Block, frame: pd.DataFrame) -> None:
        for name, column in self._plan.columns.items():
            if ("role", name) in block.source.notes:
                continue
            if column.reason == FLAG and (odd := ~frame[name].fillna(0).isin([0, 1])).any():
                message = f"{block.at(int(odd.argmax()), name)} is in a column that was taken as a flag"
                block.source.notes.warn(("role", name), f"{message}. To score it, name it in --columns")
            elif column.reason == "text" and len(column.spellings) > 20:
                recent = list(column.spellings)[-20:]
                if all(map(numbers.is_number, recent)):
                    message = f"{block.source.name}: {quoted(name)} began as text, and now holds numbers"
                    block.source.notes.warn(("role", name), f"{message}. Give its words to --missing")
