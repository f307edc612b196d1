"""`--model FILE:FUNCTION`: a user's Pyro model, taken from their file."""

import difflib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.machinery import SourceFileLoader
from importlib.util import module_from_spec, spec_from_loader
from pathlib import Path
from types import ModuleType
from typing import Any

from ...errors import InputError

_MODULE = "_bayes_rrnade_model"  # Under its own name, a file such as `random.py` would replace a module.


def split(given: str) -> tuple[str, str]:
    """The file and the name in it."""
    file, _, name = given.rpartition(":")
    if not file or not name.isidentifier():
        raise InputError(f"--model takes FILE:FUNCTION, such as model.py:model, not {given!r}")
    if not Path(file).is_file():
        raise InputError(f"--model: there is no file {file}")
    return file, name


@contextmanager
def loaded(file: str, name: str) -> Iterator[Callable[..., Any]]:
    """The model. While it is in use it can import its neighbours, and it prints to standard error."""
    folder = str(Path(file).resolve().parent)
    sys.path.insert(0, folder)
    try:
        with redirect_stdout(sys.stderr):
            yield _function(_imported(file), file, name)
    finally:
        sys.modules.pop(_MODULE, None)
        if folder in sys.path:
            sys.path.remove(folder)


def _imported(file: str) -> ModuleType:
    from ..comparison.failures import one_line

    loader = SourceFileLoader(_MODULE, str(Path(file).resolve()))
    spec = spec_from_loader(_MODULE, loader)
    assert spec is not None
    sys.modules[_MODULE] = module = module_from_spec(spec)
    try:
        loader.exec_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(f"--model: {file} cannot be imported: {one_line(error, loader.path)}") from None
    return module


def _function(module: ModuleType, file: str, name: str) -> Callable[..., Any]:
    if not hasattr(module, name):
        own = [n for n, value in vars(module).items() if inspect.isfunction(value)]
        close = difflib.get_close_matches(name, own, n=1)
        hint = f". Did you mean {close[0]}?" if close else f". It has {', '.join(own[:8])}" if own else ""
        raise InputError(f"--model: {file} has no function {name!r}{hint}")
    if not callable(found := getattr(module, name)):
        raise InputError(f"--model: {name} in {file} is not a function: its type is {type(found).__name__}")
    return found
