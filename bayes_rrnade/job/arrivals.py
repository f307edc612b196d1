"""Which rows of a request are new, which have come before, and which come too late."""

import base64
from collections.abc import Sequence

import numpy as np

from .overlap import Mark

NEW, REPEATED, LATE, MUTED = range(4)  # A row's *fate*.
REMEMBERED = 200_000  # Rows. An older one that comes again counts as late, and is not learned either.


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

    def add(self, prints: np.ndarray) -> None:
        self._newer.append(prints)
        self._count += len(prints)
        if self._count > REMEMBERED // 10:
            self._all()

    def sort(
        self, marks: dict[str, Mark], keys: Sequence[str], times: list[int], prints: np.ndarray
    ) -> tuple[np.ndarray, dict[str, Mark]]:
        """Each row's fate, and the marks that learning the new ones would give. Nothing changes."""
        before = {key: marks.get(key) or Mark() for key in dict.fromkeys(keys)}
        ahead = np.array([before[key].is_ahead(time) for key, time in zip(keys, times, strict=True)])
        seen = (~ahead if ahead.all() else ~ahead & np.isin(prints, self._all())).tolist()
        fates, after = np.full(len(keys), NEW), {key: mark.copy() for key, mark in before.items()}
        for i, (key, time, own) in enumerate(zip(keys, times, prints.tolist(), strict=True)):
            if seen[i] or (time == before[key].time and own in before[key].ties):
                fates[i] = REPEATED
            elif time == after[key].time or after[key].is_ahead(time):
                after[key].advance(time, own, 0)
            else:
                fates[i] = LATE
        return fates, after
