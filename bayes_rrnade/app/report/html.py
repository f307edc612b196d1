"""HTML in which every string is text unless it is marked otherwise."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from markupsafe import Markup


def plain(value: Any) -> str:
    """Text without control characters or halves of surrogate pairs."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", " ", str(value))


def join(parts: Iterable[Any]) -> Markup:
    return Markup().join(part if isinstance(part, Markup) else plain(part) for part in parts)


def tag(name: str, *children: Any, kind: str = "", **named: str) -> Markup:
    """An element of the CSS class `kind`.

    >>> tag("p", "a < ", tag("b", "b"), kind="note")
    Markup('<p class="note">a &lt; <b>b</b></p>')
    """
    attributes = (Markup(' {}="{}"').format(*pair) for pair in ({"class": kind} | named).items() if pair[1])
    return Markup("<{0}{1}>{2}</{0}>").format(name, join(attributes), join(children))


def table(heads: Sequence[Any], lines: Iterable[Sequence[Any]], kind: str = "") -> Markup:
    head = tag("thead", tag("tr", *(tag("th", cell) for cell in heads)))
    titles = heads if kind == "events" else [""] * len(heads)  # A phone shows them beside the cells.
    rows = (
        (tag("td", cell, title=title) for title, cell in zip(titles, line, strict=True)) for line in lines
    )
    body = tag("tbody", *(tag("tr", *cells) for cells in rows))
    return tag("div", tag("table", head, body, kind=kind), kind="scroll")


def verdict(headline: str, *sentences: str) -> Markup:
    return tag("section", tag("h2", headline), *(tag("p", each) for each in sentences), kind="verdict")


def section(title: str, explanation: str, *children: Any) -> Markup:
    return tag("section", tag("h2", title), tag("p", explanation, kind="how"), *children)
