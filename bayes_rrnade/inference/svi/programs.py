"""Batches that a stream keeps: copied, joined, cut, and in a checkpoint."""

import hashlib
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch

from .handler import Program


def arguments(program: Program) -> list[Any]:
    return [*program.args, *program.kwargs.values()]


def is_storable(program: Program) -> bool:
    """Whether a checkpoint can hold it. A stream that was saved must go on as one that was not."""

    def storable(value: Any) -> bool:
        if torch.is_tensor(value):
            return value.layout == torch.strided and not value.is_complex() and value.dtype != torch.bfloat16
        return value is None or type(value) in (bool, int, float, str)

    return all(map(storable, arguments(program)))


def mapped(program: Program, change: Callable[[torch.Tensor], torch.Tensor]) -> Program:
    def one(value: Any) -> Any:
        return change(value) if torch.is_tensor(value) else value

    return program._replace(
        args=tuple(map(one, program.args)), kwargs={k: one(v) for k, v in program.kwargs.items()}
    )


def tensors(program: Program) -> list[torch.Tensor]:
    """Its arguments that are tensors, and then its carried values."""
    return [*filter(torch.is_tensor, arguments(program)), *map(torch.tensor, program.carried.values())]


def with_tensors(program: Program, values: Iterable[Any]) -> Program:
    """With others in the place of its `tensors`."""
    left = iter(values)
    return mapped(program, lambda _: next(left))._replace(
        carried=dict(zip(program.carried, left, strict=True))
    )


def copied(program: Program) -> Program:
    return mapped(program, lambda value: value.detach().clone(memory_format=torch.contiguous_format))


def picked(program: Program, rows: int, kept: np.ndarray) -> Program:
    """With these of its `rows` alone. Whether they mean the same is left open."""
    return mapped(
        program, lambda value: value[torch.from_numpy(kept)] if value.shape[:1] == (rows,) else value
    )


def table(program: Program, rows: int) -> np.ndarray:
    """(rows, any): the values that belong to each row."""
    columns = [
        v.reshape(rows, -1).numpy()
        for v in arguments(program)
        if torch.is_tensor(v) and v.shape[:1] == (rows,)
    ]
    return np.hstack([np.empty((rows, 0)), *columns])


def size(program: Program) -> int:
    return sum(value.nbytes for value in arguments(program) if torch.is_tensor(value))


def fingerprint(program: Program) -> str:
    """The same for the same arrays, whether they are given by position or by keyword."""
    digests = [
        hashlib.sha256(a.detach().to_dense().numpy().tobytes()).digest() for a in program.arrays().values()
    ]
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def joined(first: Program, first_rows: int, second: Program, second_rows: int) -> Program | None:
    """One batch of both's rows, if the other arguments agree. Whether it means the same is left open."""

    def join(a: Any, b: Any) -> Any:
        if torch.is_tensor(a) and torch.is_tensor(b) and a.dtype == b.dtype:
            if a.ndim and b.ndim and (len(a), len(b), a.shape[1:]) == (first_rows, second_rows, b.shape[1:]):
                return torch.cat([a, b])
            if torch.equal(a, b):
                return a
        elif not torch.is_tensor(a) and not torch.is_tensor(b) and a == b:
            return a
        raise ValueError

    if first.kwargs.keys() != second.kwargs.keys():
        return None
    try:
        args = tuple(join(*pair) for pair in zip(first.args, second.args, strict=True))
        return first._replace(
            args=args, kwargs={k: join(v, second.kwargs[k]) for k, v in first.kwargs.items()}
        )
    except ValueError:
        return None


def stored(program: Program, prefix: str) -> tuple[list[Any], dict[str, np.ndarray]]:
    """JSON values, in which a list is the shape of an array, and the arrays."""
    arrays: dict[str, np.ndarray] = {}

    def plain(name: Any, value: Any) -> Any:
        if not hasattr(value, "shape"):
            return value
        arrays[f"{prefix}.{name}"] = np.asarray(value).ravel()
        return list(value.shape)

    args = [plain(*pair) for pair in enumerate(program.args)]
    kwargs = {name: plain(name, value) for name, value in program.kwargs.items()}
    return [args, kwargs, {name: plain(f"carried.{name}", v) for name, v in program.carried.items()}], arrays


def restored(facts: list[Any], arrays: Mapping[str, np.ndarray], prefix: str, blank: Program) -> Program:
    def value(name: Any, plain: Any) -> Any:
        return torch.tensor(arrays[f"{prefix}.{name}"]).reshape(plain) if isinstance(plain, list) else plain

    args, kwargs, carried = facts
    return blank._replace(
        args=tuple(value(*pair) for pair in enumerate(args)),
        kwargs={name: value(name, plain) for name, plain in kwargs.items()},
        carried={name: value(f"carried.{name}", shape).numpy() for name, shape in carried.items()},
    )
