"""The warning of numbers that probably stand for "missing"."""

from collections import defaultdict

import numpy as np

from ...table import Table
from .block import Block
from .notes import listed
from .roster import NUMBER_ROLES, Roster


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


def warn_of_sentinels(plan: Roster, block: Block, frame: Table) -> None:
    suspects = defaultdict(list)
    for name in plan.having(*NUMBER_ROLES) if len(frame) >= 20 else ():
        if (value := sentinel(frame[name])) is not None:
            suspects[f"{value:.0f}"].append(name)
    for text, names in suspects.items():
        message = f"{text} stands far from all other values of {listed(names)}"
        block.source.notes.warn(("sentinel", text), f"{message}. If it means missing, give --missing {text}")
