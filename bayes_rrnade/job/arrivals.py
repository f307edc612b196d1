"""Which rows of a request are new, which have come before, and which come too late."""

import base64
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .overlap import Mark

NEW, REPEATED, LATE, MUTED = range(4)  # A row's *fate*.
REMEMBERED = 200_000  # Rows. An older one that comes again counts as late, and is not learned either.
_NO_FILE = 0  # The ledger counts files from 1.


class Arrivals:
    """The fingerprints of the latest rows."""

    def __init__(self, text: str = "") -> None:
        self._prints = np.frombuffer(base64.b64decode(text), "<u8")
        self._newer: list[np.ndarray] = []  # Joined to them only now and then, since that copies them all.
        self._count = 0

    def _all(self) -> np.ndarray:
        if self._newer:
            self._prints = np.concatenate([self._prints, *self._newer])[-REMEMBERED:]
            self._newer, self._count = [], 0
        return self._prints

    def to_text(self) -> str:
        return base64.b64encode(self._all().astype("<u8").tobytes()).decode()

    def sort(
        self, marks: dict[str, Mark], keys: Sequence[str], times: list[int], prints: np.ndarray
    ) -> np.ndarray:
        """Each row's fate. Nothing changes."""
        before, counts = [marks.get(key) or Mark() for key in keys], Counter(keys)
        ahead = np.array([mark.is_ahead(time) for mark, time in zip(before, times, strict=True)])
        seen = (~ahead if ahead.all() else ~ahead & np.isin(prints, self._all())).tolist()
        fates, moved = np.full(len(keys), NEW), dict[str, Mark]()  # The marks of keys with several rows here.
        for i, (key, time, own) in enumerate(zip(keys, times, prints.tolist(), strict=True)):
            mark = moved.get(key, before[i])
            if seen[i] or (time == before[i].time and own in before[i].ties):
                fates[i] = REPEATED
            elif time != mark.time and not mark.is_ahead(time):
                fates[i] = LATE
            elif counts[key] > 1:
                moved[key] = mark = mark if key in moved else replace(mark, ties=list(mark.ties))
                mark.advance(time, own, _NO_FILE)
        return fates

    def note(
        self,
        marks: dict[str, Mark],
        keys: Sequence[str],
        times: list[int],
        prints: np.ndarray,
        fates: np.ndarray,
    ) -> None:
        """The rows that `sort` gave these `fates` have been dealt with."""
        for key, time, own, fate in zip(keys, times, prints.tolist(), fates.tolist(), strict=True):
            if fate == NEW:
                (marks.get(key) or marks.setdefault(key, Mark())).advance(time, own, _NO_FILE)
        self._newer.append(prints[fates != REPEATED])
        self._count += len(prints)
        if self._count > REMEMBERED // 10:
            self._all()
