"""Fit with another checkout's `bayes_rrnade`, in a process that works only while this one waits."""

import os
import pickle
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from subprocess import PIPE, Popen
from typing import Any

from .fitting import Fit, fit

_ROOT = Path(__file__).resolve().parents[2]
# The library is imported first, from PYTHONPATH. The experiments then come from this checkout.
_START = (
    f"import sys, bayes_rrnade; sys.path.insert(0, {str(_ROOT)!r}); from {__name__} import serve; serve()"
)


@contextmanager
def checkout(path: Path) -> Iterator[Callable[..., Fit]]:
    """Gives a function that is called as `fit` is."""
    environment = os.environ | {"PYTHONPATH": str(path.resolve())}
    with Popen([sys.executable, "-P", "-c", _START], stdin=PIPE, stdout=PIPE, env=environment) as process:

        def fit_there(*args: Any, **keywords: Any) -> Fit:
            pickle.dump((args, keywords), process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)

        yield fit_there


def serve() -> None:
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    with suppress(EOFError):
        while True:
            args, keywords = pickle.load(sys.stdin.buffer)
            pickle.dump(fit(*args, **keywords), answers)
            answers.flush()
