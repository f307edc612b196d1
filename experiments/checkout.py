"""Measure another checkout's `bayes_rrnade`, in a process that works only while this one waits."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
# The library is imported first, from PYTHONPATH. The experiments then come from this checkout.
_START = f"import sys, bayes_rrnade; sys.path.insert(0, {str(ROOT)!r}); from {__name__} import serve; serve()"


@contextmanager
def checkout(path: Path, **variables: str) -> Iterator[Callable[..., Any]]:
    """Gives ``call(function, *args, **keywords)``, which runs there, with those environment `variables`."""
    environment = os.environ | {"PYTHONPATH": str(path.resolve())} | variables
    with Popen([sys.executable, "-P", "-c", _START], stdin=PIPE, stdout=PIPE, env=environment) as process:

        def call(function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
            pickle.dump((function, args, keywords), process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)

        yield call


def serve() -> None:
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    with suppress(EOFError):
        while True:
            function, args, keywords = pickle.load(sys.stdin.buffer)
            pickle.dump(function(*args, **keywords), answers)
            answers.flush()
