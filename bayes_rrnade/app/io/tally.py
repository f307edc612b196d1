"""What a column has held so far, in little room."""

import zlib
from dataclasses import dataclass, replace

from .options import SAMPLE_ROWS

ENOUGH_ROWS = 20  # to take a pattern in the values for a rule
MOST_TEXTS = 32
MOST_VALUES = 3 * (MOST_TEXTS - 1)


def digest(word: str) -> int:
    return zlib.crc32(word.encode())


def is_numeric(numbers: int, words: int, different_numbers: int, different_words: int) -> bool:
    return numbers > 0 and (numbers >= 4 * words or different_numbers >= 3 * different_words)


@dataclass(frozen=True)
class Tally:
    numbers: int = 0  # cells
    words: int = 0
    values: tuple[float, ...] = ()  # the first distinct numbers
    texts: tuple[int, ...] = ()  # digests of the first distinct words
    latest: tuple[float, ...] = ()  # of a counter
    prints: tuple[int, ...] | None = None  # of the rows, while they may yet show that values repeat

    @property
    def numeric(self) -> bool:
        return is_numeric(self.numbers, self.words, len(self.values), len(self.texts))

    def add(self, later: "Tally") -> "Tally":
        """Older cells count as one sample at most, so that no past outweighs what comes now."""
        share = SAMPLE_ROWS / max(self.numbers + self.words, SAMPLE_ROWS)
        return replace(
            self,
            numbers=round(share * self.numbers) + later.numbers,
            words=round(share * self.words) + later.words,
            values=tuple(dict.fromkeys(self.values + later.values))[:MOST_VALUES],
            texts=tuple(dict.fromkeys(self.texts + later.texts))[:MOST_TEXTS],
        )
