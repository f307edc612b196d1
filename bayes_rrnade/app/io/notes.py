"""Warnings about the input: each is given once, and what could not be read is counted."""

import warnings
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any


class Notes:
    """Collects warnings, and passes each on to `show` as it arises."""

    def __init__(self, show: Callable[[str], None] | None = None) -> None:
        self.show = show
        self.unreadable: Counter[str] = Counter()  # cells taken as missing, by column
        self.bad_lines = 0
        self._given: dict[Hashable, str] = {}

    @property
    def warnings(self) -> list[str]:
        return list(self._given.values())

    def __contains__(self, topic: Hashable) -> bool:
        return topic in self._given

    def warn(self, topic: Hashable, message: str) -> None:
        """Give a warning, unless there has been one on this topic."""
        if topic not in self._given:
            self._given[topic] = message
            if self.show:
                self.show(message)

    def adopt(self, other: "Notes") -> None:
        for topic, message in other._given.items():
            self.warn(topic, message)

    @contextmanager
    def taking_warnings(self) -> Iterator[None]:
        """Give as our own what the estimators warn of. A leak that was found earlier is not told again."""
        caught: dict[str, None] = {}  # Each once: a user's model may warn whenever it runs.

        def keep(message: Warning | str, category: type[Warning], *where: Any, **more: Any) -> None:
            if category is UserWarning:
                caught[str(message)] = None

        with warnings.catch_warnings():
            warnings.simplefilter("always", UserWarning)
            warnings.showwarning = keep
            yield
        for message in caught:
            self.warn("leak" if "exact function" in message else message, message)


def quoted(value: object, width: int = 40) -> str:
    """A value from a file, short and harmless to print."""
    text = str(value)
    return repr(text if len(text) <= width else text[:width] + "...")


def listed(names: list[str], most: int = 8) -> str:
    """Names for a message, cut off after the first few.

    >>> listed(["a", "b", "c"], most=2)
    "'a', 'b' and 1 more"
    """
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(map(quoted, names[:most])) + rest
