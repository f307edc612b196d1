"""The times of the week at which a series has rows: business days, opening hours, a day of rest."""

import numpy as np

from .units import DAY, MINUTE

_WEEKS = 16  # Only the latest count, since opening hours change.
_STRAY = 0.1  # A slot with at most this share of the fullest one's rows is closed, but for exceptions.
_CHANCE = 0.05  # That rows missing at random pass for a closure.
_FEWEST_VISITS = 2  # To be empty once is an outage. Only a weekend is believed at first sight.
_WORKDAYS = 5


def open_slots(slots: np.ndarray, step: int) -> np.ndarray | None:
    """[7, slots a day] from Monday on, or None if always open. `slots` count steps from a Monday's start."""
    if DAY % step or step < MINUTE:  # At a finer step the rows at hand span less than two nights.
        return None
    day = DAY // step
    slots = slots[slots > slots[-1] - _WEEKS * 7 * day]
    slots = slots[np.diff(slots, prepend=slots[0] - 1) > 0]
    if slots[-1] - slots[0] < len(slots):
        return None
    seen = np.bincount(slots % (7 * day), minlength=7 * day).reshape(7, day)
    each = np.arange(7 * day).reshape(7, day)
    visits = (slots[-1] - each) // (7 * day) - (slots[0] - 1 - each) // (7 * day)
    filled = seen > _STRAY * seen.max()
    missing = ((visits - seen)[filled].sum() + 1) / (visits[filled].sum() + 2)
    closed = _closed(seen.ravel(), visits.ravel(), missing).reshape(7, day)
    closed |= _closed(seen.sum(axis=0), visits.sum(axis=0), missing)
    weekend = visits[_WORKDAYS:]
    if not seen[_WORKDAYS:].any() and weekend.all() and missing ** weekend.sum() < _CHANCE:
        closed[_WORKDAYS:] = True
    return ~closed if closed.any() and not closed.all() else None


def _closed(seen: np.ndarray, visits: np.ndarray, missing: float) -> np.ndarray:
    """The stretches of a cycle that were empty too often for a share of `missing` rows to explain."""
    empty = (seen <= _STRAY * seen.max()) & (visits >= _FEWEST_VISITS)
    stretch = np.cumsum(~empty)
    missed = np.bincount(stretch, (visits - seen) * empty)
    return empty & (missed * np.log(missing) < np.log(_CHANCE / len(seen)))[stretch]
