"""What stands between a model and torch: double precision, stand-ins for weights, and what feeds what."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

_NARROW = (torch.float32, torch.float16, torch.bfloat16)
_IN_PLACE = {"__setitem__", "__set__", "__iadd__", "__isub__", "__imul__", "__itruediv__"}
_TO_PYTHON = {"item", "tolist", "numpy", "__array__", "__float__", "__int__", "__index__"}
_NOTHING: frozenset[str] = frozenset()


@contextmanager
def double_precision() -> Iterator[None]:
    """Make float64 torch's default. That belongs to the process: hold `PYRO`."""
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        torch.set_default_dtype(before)


class Operands(TorchFunctionMode):
    """Hands each torch function float64 for narrower floats, and the stand-in for a tensor that has one.

    So a module computes with a stream's weights, and is itself never written to.
    """

    def __init__(self) -> None:
        super().__init__()
        self.widened = False  # Whether it has met a narrower float.
        self._stand_ins: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}  # The original keeps its id taken.

    def replace(self, original: torch.Tensor, stand_in: torch.Tensor) -> None:
        self._stand_ins[id(original)] = original, stand_in

    def replaces(self, original: Any) -> bool:
        return id(original) in self._stand_ins

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name = getattr(func, "__name__", "")
        if name == "__get__" and getattr(func.__self__, "__name__", "") == "requires_grad":
            return func(*args)  # By this `pyro.module` tells which weights are frozen.
        if name == "float":
            func, self.widened = torch.Tensor.double, True
        in_place = bool(args) and (name in _IN_PLACE or (name.endswith("_") and not name.endswith("__")))
        operands = [self._operand(value) for value in args]
        if in_place and not self.replaces(args[0]):
            operands[0] = args[0]
        keywords = {key: v if key == "out" else self._operand(v) for key, v in (kwargs or {}).items()}
        result = func(*operands, **keywords)
        self._note(name, (*operands, *keywords.values()), operands[0] if in_place else result)
        return result

    def _operand(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if id(value) in self._stand_ins:
                value = self._stand_ins[id(value)][1]
            if value.dtype in _NARROW:
                self.widened, narrow, value = True, value, value.double()
                self._note("double", (narrow,), value)
        elif type(value) in (list, tuple):
            return type(value)(map(self._operand, value))
        elif isinstance(value, torch.dtype) and value in _NARROW:
            self.widened, value = True, torch.float64
        return value

    def _note(self, name: str, operands: tuple[Any, ...], result: Any) -> None:
        """Called for each function that was applied."""

    def mark(self, value: Any, source: str) -> None:
        """Called for each value that enters the model."""


class Lineage(Operands):
    """Also follows the sources of each tensor, through steps that have no gradient too."""

    def __init__(self) -> None:
        super().__init__()
        self.escaped = _NOTHING  # The sources that were turned into Python's numbers, and lost from sight.
        self._sources: dict[int, tuple[torch.Tensor, frozenset[str]]] = {}

    def mark(self, value: Any, source: str) -> None:
        for tensor in _tensors(value):
            self._sources[id(tensor)] = tensor, frozenset([source])

    def sources(self, value: Any) -> frozenset[str]:
        return _NOTHING.union(*(self._sources[id(t)][1] for t in _tensors(value) if id(t) in self._sources))

    def _note(self, name: str, operands: tuple[Any, ...], result: Any) -> None:
        if name in ("to", "type_as", "expand_as"):
            operands = operands[:1]
        elif name.startswith("new_"):
            operands = operands[1:]
        if not (sources := self.sources(operands)):
            return
        if name in _TO_PYTHON:
            self.escaped |= sources
        if name == "broadcast_tensors":
            pairs = [(each, self.sources(operand)) for each, operand in zip(result, operands, strict=False)]
        else:
            pairs = [(each, sources) for each in _tensors(result)]
        for tensor, own in pairs:
            self._sources[id(tensor)] = tensor, own


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _tensors(each)
