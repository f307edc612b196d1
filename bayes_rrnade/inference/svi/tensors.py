"""What stands between a model and torch: double precision, stand-ins for weights, and what feeds what."""

import hashlib
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

_NARROW = (torch.float32, torch.float16, torch.bfloat16)
_IN_PLACE = {"__setitem__", "__set__", "__iadd__", "__isub__", "__imul__", "__itruediv__"}
_TO_PYTHON = {"item", "tolist", "numpy", "__array__", "__float__", "__int__", "__index__"}
_OF_SHAPE = {"shape", "ndim", "dim", "size", "numel", "__len__", "device"}
_PLAIN = {int, float, bool, str, type(None), type(...), torch.Size, torch.dtype, torch.device, torch.layout}
_MOST_READ, _MOST_STEPS = 2**22, 50_000  # Bytes of one outer array, and entries, in a signature.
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
        self.noting = False  # Whether `_note` is called.
        self._stand_ins: dict[int, tuple[torch.Tensor, torch.Tensor]] = {}  # The original keeps its id taken.

    def replace(self, original: torch.Tensor, stand_in: torch.Tensor) -> None:
        self._stand_ins[id(original)] = original, stand_in

    def replaces(self, original: Any) -> bool:
        return id(original) in self._stand_ins

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, in_place, untouched = _kind(func)
        if untouched:
            return func(*args, **(kwargs or {}))
        if name == "float":
            func, self.widened = torch.Tensor.double, True
        operands, in_place = list(map(self._operand, args)), in_place and bool(args)
        if in_place and not self.replaces(args[0]):
            operands[0] = args[0]
        keywords = (
            {key: v if key == "out" else self._operand(v) for key, v in kwargs.items()} if kwargs else {}
        )
        result = func(*operands, **keywords)
        if self.noting:
            self._note(func, name, operands, keywords, operands[0] if in_place else result)
        return result

    def _operand(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):
            if id(value) in self._stand_ins:
                value = self._stand_ins[id(value)][1]
            if value.dtype in _NARROW:
                self.widened, narrow, value = True, value, value.double()
                if self.noting:
                    self._note(torch.Tensor.double, "double", [narrow], {}, value)
        elif type(value) in (list, tuple):
            return type(value)(map(self._operand, value))
        elif isinstance(value, torch.dtype) and value in _NARROW:
            self.widened, value = True, torch.float64
        return value

    def _note(self, func: Any, name: str, operands: list[Any], keywords: dict[str, Any], result: Any) -> None:
        """Called for each function that was applied."""

    def mark(self, value: Any, source: str) -> None:
        """Called for each value that enters the model."""

    def unnoted(self, make: Any, *args: Any) -> Any:
        """`make(*args)`, of a value that is to enter the model."""
        noting, self.noting = self.noting, False
        try:
            return make(*args)
        finally:
            self.noting = noting


@lru_cache(1024)
def _kind(func: Any) -> tuple[str, bool, bool]:
    """Its name, whether it works in place, and whether it is to have its operands as they are."""
    name = getattr(func, "__name__", "")
    read = getattr(func.__self__, "__name__", "") if name == "__get__" else name
    # By `requires_grad`, `pyro.module` tells which weights are frozen.
    untouched = read in _OF_SHAPE or read == "requires_grad"
    return name, name in _IN_PLACE or (name.endswith("_") and not name.endswith("__")), untouched


class Lineage(Operands):
    """Also follows the sources of each tensor, through steps that have no gradient too.

    And it lists the steps, with the values of all operands that come from neither a step nor a `mark`. Two
    runs with the same steps compute the same function of what was marked.
    """

    def __init__(self) -> None:
        super().__init__()
        self.noting = True
        self.escaped = _NOTHING  # The sources that were turned into Python's numbers, and lost from sight.
        self._known: dict[int, tuple[torch.Tensor, int, frozenset[str]]] = {}  # With its place in the steps.
        self._steps: list[Any] = []
        self._legible = True

    def mark(self, value: Any, source: str) -> None:
        for tensor in _tensors(value):
            known = self._known.get(id(tensor))
            self._steps.append((source, known[1] if known else tensor.shape))
            self._known[id(tensor)] = tensor, len(self._steps), frozenset([source])

    def sources(self, value: Any) -> frozenset[str]:
        return _NOTHING.union(*(self._known[id(t)][2] for t in _tensors(value) if id(t) in self._known))

    def signature(self, *values: Any) -> Hashable | None:
        """The steps, and what these `values` are in their terms. None if an operand could not be told."""
        self._read(values)
        return tuple(self._steps) if self._legible and len(self._steps) < _MOST_STEPS else None

    def _read(self, values: Any) -> frozenset[str]:
        """Add the values to the steps. Returns their sources."""
        sources, steps = _NOTHING, self._steps
        for value in values:
            if known := self._known.get(id(value)):
                steps.append(known[1])
                sources |= known[2]
            elif (kind := type(value)) in _PLAIN:
                steps.append((kind, value))
            elif isinstance(value, list | tuple | slice):
                parts = (value.start, value.stop, value.step) if isinstance(value, slice) else value
                steps.append((kind, len(parts)))
                sources |= self._read(parts)
            else:
                steps.append(self._outer(value))
        return sources

    def _outer(self, value: Any) -> Hashable:
        with suppress(TypeError, RuntimeError):  # NumPy cannot hold it.
            array = value.numpy(force=True) if isinstance(value, torch.Tensor) else value
            if isinstance(array, np.ndarray | np.number | np.bool_) and array.nbytes <= _MOST_READ:
                digest = hashlib.blake2b(array.tobytes()).digest()
                return array.dtype.str, array.shape, array.strides, digest
        self._legible = False
        return None

    def _note(self, func: Any, name: str, operands: list[Any], keywords: dict[str, Any], result: Any) -> None:
        self._steps.append(func)
        sources = self._read(operands)
        if keywords:
            sources |= self._read(keywords.items())
        if name in ("to", "type_as", "expand_as"):
            sources = self.sources(operands[:1])
        elif name.startswith("new_"):
            sources = self.sources([operands[1:], keywords])
        elif name in _TO_PYTHON:
            self.escaped |= sources
        results = [result] if isinstance(result, torch.Tensor) else _tensors(result)
        own = [self.sources(each) for each in operands] if name == "broadcast_tensors" else None
        for i, tensor in enumerate(results):
            self._steps.append(tensor.shape)
            self._known[id(tensor)] = tensor, len(self._steps), own[i] if own else sources


def _tensors(value: Any) -> Iterator[torch.Tensor]:
    if isinstance(value, torch.Tensor):
        yield value
    elif isinstance(value, list | tuple | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _tensors(each)
