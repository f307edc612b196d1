"""The `bayes-rrnade` command. Commands import what they need when they run, so that `--help` is instant."""

import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from ... import __version__
from ...errors import InputError
from . import operate
from .backtest import backtest
from .compare import compare
from .console import say, showing_log
from .demo import demo
from .flatten import flattened
from .forecast import forecast
from .run import run
from .serve import serve

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode="markdown")
app.command()(flattened(demo))
app.command()(flattened(run))
app.command()(flattened(compare, hidden=["trainer"]))
app.command()(flattened(forecast, hidden=["label"]))
app.command()(flattened(backtest, hidden=["label"]))
app.command()(flattened(serve))
for command in operate.COMMANDS:
    app.command(rich_help_panel="On a checkpoint")(flattened(command))


def _show_version(asked: bool) -> None:
    if asked:
        print(__version__)
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Honest predictive distributions for data streams that drift."""


def invoke(arguments: Sequence[str]) -> int:
    """Run a command line, and return its exit status. A user's mistake is one line on standard error."""
    try:
        with showing_log():
            return app(list(arguments) or ["--help"], prog_name="bayes-rrnade", standalone_mode=False) or 0
    except InputError as error:
        say(str(error), "error")
        return 1
    except (KeyboardInterrupt, typer.Abort):
        return 130
    except OSError as error:
        say(f"{error.filename}: {error.strerror}" if error.filename else str(error), "error")
        return 1
    except Exception as error:
        if not hasattr(error, "format_message"):  # typer does not export the class of its usage errors
            raise
        say(f"{error.format_message()} See --help.", "error")
        return 2


def main() -> None:
    # Searching the imported libraries for garbage, as they load and at exit, is a quarter of a short run.
    gc.set_threshold(20_000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # the help has a ρ, which a Windows pipe cannot take
        sys.stdout.reconfigure(errors="backslashreplace")
    status = invoke(sys.argv[1:])
    try:
        sys.stdout.flush()
    except OSError:  # the reader has gone: keep the interpreter from complaining as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
