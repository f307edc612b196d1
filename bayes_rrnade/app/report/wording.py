"""Events in words, for the page and the terminal alike."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

_DUST = 1e-9  # A value this small beside the largest is shown as 0.


def amounts(*values: float | None) -> list[str]:
    """Values with four digits, or as many more as tell them apart.

    >>> amounts(1013.21, 1013.24), amounts(25000.4, None, 3e-14)
    (['1,013.21', '1,013.24'], ['25,000', '?', '0'])
    """
    known = {value for value in values if value is not None and math.isfinite(value)}
    largest = max(map(abs, known), default=0)
    whole = len(f"{largest:.0f}")
    for digits in range(whole if 4 < whole < 13 else 4, 13):
        texts = {value: f"{value if abs(value) > _DUST * largest else 0:,.{digits}g}" for value in known}
        if len(set(texts.values())) == len(known):
            break
    return ["?" if value is None else texts.get(value, "?") for value in values]


def faults(incident: Mapping[str, Any]) -> list[tuple[Any, str]]:
    """Each column of an incident, with what it was and should have been."""
    lines = zip(incident["columns"], incident["values"], incident["expected"], strict=True)
    return [(column, "{}, expected {}".format(*amounts(value, usual))) for column, value, usual in lines]


def moves(change: Mapping[str, Any]) -> list[tuple[Any, str]]:
    """Each column of a change, with its direction, and what moved from where to where if that is told."""
    words = list(change["directions"])
    told = (np.atleast_1d(change.get(name, [])).tolist() for name in ("what", "before", "after"))
    for i, (what, before, after) in enumerate(zip(*told, strict=False)):
        words[i] = "{} {}, from {} to {}".format(what, words[i], *amounts(before, after))
    return list(zip(change["columns"], words, strict=True))


def label_moves(change: Mapping[str, Any]) -> list[tuple[Any, str]]:
    """`moves` for a classifier, which watches how much probability it failed to give the right label."""
    words = {
        "up": "became harder to predict",
        "down": "became easier to predict",
        "wider": "is predicted less evenly",
        "narrower": "is predicted more evenly",
    }
    return [(c, words.get(way, way)) for c, way in zip(change["columns"], change["directions"], strict=True)]
