"""Messages and the progress bar. All of it goes to standard error, and none of it is read as markup."""

import logging
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console

_STYLES = {"error": "bold red", "warning": "yellow"}


@cache
def console() -> "Console":
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False, emoji=False)


def printable(text: str) -> str:
    """Text from a file, without the control characters that a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def say(message: str, kind: str | None = None) -> None:
    """One line, marked if it is an "error" or a "warning"."""
    from rich.text import Text

    mark = (f"{kind}: ", _STYLES[kind]) if kind else ""
    console().print(Text.assemble(mark, printable(message)), soft_wrap=True)


def warn(message: str) -> None:
    say(message, "warning")


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(record.getMessage())


@contextmanager
def showing_log() -> Iterator[None]:
    """Show what the library logs, such as that it is compiling, and each of its warnings as one line."""
    logger, handler = logging.getLogger("bayes_rrnade"), _Handler(logging.WARNING)
    logger.addHandler(handler)
    usual, warnings.showwarning = warnings.showwarning, lambda message, *_, **__: warn(str(message))
    try:
        yield
    finally:
        warnings.showwarning = usual
        logger.removeHandler(handler)


@contextmanager
def progress_bar(shown: bool = True) -> Iterator[Callable[[int, float | None], None]]:
    """A function that takes the rows done, and those expected if known. Only a terminal shows the bar."""
    from rich import progress

    columns = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeRemainingColumn()
    with progress.Progress(
        *columns,
        progress.TextColumn("{task.description}", markup=False),
        console=console(),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        disable=not (shown and console().is_terminal),
    ) as bar:
        task = bar.add_task("", total=None)

        def update(done: int, expected: float | None) -> None:
            bar.update(task, description=f"{done:,} rows", completed=done, total=expected)

        yield update
