"""Hands a NamedTuple of arrays to kernels as one pointer.

numba passes a tuple field by field, which for a hundred arrays makes calls and compilation slow. `Pinned`
writes the arrays' addresses and shapes into a table; inside a kernel, ``view(Class, address)`` reads that
table with the same attribute names. Fields are typed by their annotations: the array aliases below, `int`,
`float`, `bool`, or another such NamedTuple.

The table holds 64-bit words in the order of the fields: one for a scalar, an address and then a shape for an
array, and a nested record's words in place. Kernels write into the arrays, never into the table, so a record
is pinned again whenever one of its fields is replaced.
"""

import struct
from ctypes import addressof, c_char
from functools import cache
from itertools import accumulate
from typing import Annotated, Any, cast, get_type_hints

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, intrinsic, lower_getattr_generic, models, register_model

from .lowering import new_array

# An array's dtype, and its number of axes.
Vector = Annotated[np.ndarray, "float64", 1]
Matrix = Annotated[np.ndarray, "float64", 2]
Array3 = Annotated[np.ndarray, "float64", 3]
Array4 = Annotated[np.ndarray, "float64", 4]
Singles = Annotated[np.ndarray, "float32", 1]
Singles2 = Annotated[np.ndarray, "float32", 2]
Singles3 = Annotated[np.ndarray, "float32", 3]
Shorts = Annotated[np.ndarray, "int16", 1]
Shorts4 = Annotated[np.ndarray, "int16", 4]
Shorts5 = Annotated[np.ndarray, "int16", 5]
Words2 = Annotated[np.ndarray, "int32", 2]
Ints = Annotated[np.ndarray, "int64", 1]
Ints2 = Annotated[np.ndarray, "int64", 2]
Ints3 = Annotated[np.ndarray, "int64", 3]

_WORD = ir.IntType(64)
_SCALARS = {int: types.int64, bool: types.boolean, float: types.float64}


def address_of(array: np.ndarray) -> int:
    """``array.ctypes.data`` in a fifth of the time, which counts when a state grows."""
    if array.size and array.flags.writeable:
        return addressof(c_char.from_buffer(array))  # type: ignore[arg-type]
    return array.ctypes.data


class _Record(types.Type):
    """The numba type of a pinned `cls`. Its value is a pointer to the record's first word."""

    def __init__(self, cls: type) -> None:
        self.cls = cls
        super().__init__(f"{cls.__module__}.{cls.__qualname__}")


@register_model(_Record)
class _RecordModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Record) -> None:
        super().__init__(manager, kind, _WORD.as_pointer())


@cache
def _declared(cls: type) -> list[tuple[str, Any]]:
    """Each field's name, and what it must be: a record, a scalar's type, or an array's dtype and axes."""
    hints = get_type_hints(cls, include_extras=True)
    arrays = {name: hint.__metadata__ for name, hint in hints.items() if hasattr(hint, "__metadata__")}
    return list((hints | {name: (np.dtype(dtype), ndim) for name, (dtype, ndim) in arrays.items()}).items())


@cache
def _fields(cls: type) -> tuple[dict[str, tuple[int, Any]], int]:
    """Each field's offset in the table and numba type, and the table's length."""
    fields: dict[str, tuple[int, Any]] = {}
    offset = 0
    for name, hint in _declared(cls):
        if hint in _SCALARS:
            kind, size = _SCALARS[hint], 1
        elif type(hint) is tuple:
            dtype, ndim = hint
            kind, size = types.Array(from_dtype(dtype), ndim, "C"), 1 + ndim
        else:
            kind, size = _Record(hint), _fields(hint)[1]
        fields[name] = offset, kind
        offset += size
    return fields, offset


def _words(record: Any) -> list[int]:
    """The table of `record`. Kernels trust it blindly, so each array is checked against its annotation."""
    words = []
    for (name, kind), value in zip(_declared(cast(type, type(record))), record, strict=True):
        if type(kind) is tuple:
            if value.dtype != kind[0] or value.ndim != kind[1] or not value.flags.c_contiguous:
                raise TypeError(
                    f"{type(record).__name__}.{name} must be contiguous {kind[0]} in {kind[1]} axes"
                )
            words += [address_of(value), *value.shape]
        elif kind is float:
            words += struct.unpack("q", struct.pack("d", value))
        else:
            words += [int(value)] if kind in _SCALARS else _words(value)
    return words


class Pinned:
    """Keeps `records` alive in one table, and gives the `addresses` by which kernels see them."""

    def __init__(self, *records: Any) -> None:
        self._records, tables = records, [_words(record) for record in records]
        self.table = np.array([word for table in tables for word in table], dtype=np.int64)
        self.address: int = self.table.ctypes.data  # Of the first.
        self.addresses = [*accumulate((8 * len(table) for table in tables[:-1]), initial=self.address)]

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """A copy has its arrays elsewhere, so it makes its own table."""
        return Pinned, self._records


@intrinsic
def view(typing: Any, cls: Any, address: Any) -> Any:
    """The record of class `cls` that a `Pinned` keeps at `address`."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[1], _WORD.as_pointer())

    return _Record(cls.instance_class)(cls, types.int64), lower


@infer_getattr
class _RecordAttributes(AttributeTemplate):
    """Tells numba the type of ``record.name``."""

    key = _Record

    def generic_resolve(self, record: _Record, name: str) -> Any:
        return _fields(record.cls)[0].get(name, (0, None))[1]


@lower_getattr_generic(_Record)
def _read_field(context: Any, builder: Any, record: _Record, table: Any, name: str) -> Any:
    """Emit ``record.name``. An array is rebuilt from its address and shape, as C-contiguous."""
    offset, kind = _fields(record.cls)[0][name]

    def word(index: int) -> Any:
        value = builder.load(builder.gep(table, [_WORD(offset + index)]))
        value.set_metadata("invariant.load", builder.module.add_metadata([]))  # so it can leave loops
        return value

    if isinstance(kind, _Record):
        return builder.gep(table, [_WORD(offset)])
    if kind == types.float64:
        return builder.bitcast(word(0), ir.DoubleType())
    if not isinstance(kind, types.Array):
        return context.cast(builder, word(0), types.int64, kind)
    data = builder.inttoptr(word(0), context.get_data_type(kind.dtype).as_pointer())
    return new_array(context, builder, kind, data, [word(1 + axis) for axis in range(kind.ndim)])
