"""What every model shares: a lock, checkpoints, pickles and copies."""

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any, Self

from . import checkpoint, loading
from .checkpoint import pickles
from .threads import locked

_OUR_ATTRIBUTES: dict[type, frozenset[str]] = {}


class Stored(ABC):
    """A model that any thread may call, save, pickle and copy. Subclasses set `_lock` when they start."""

    _lock: Any

    @staticmethod
    def _new_lock() -> Any:
        return threading.RLock()

    @abstractmethod
    def _to_checkpoint(self) -> checkpoint.Checkpoint:
        """Its arrays may be the model's own, so hold the lock while they are in use."""

    @classmethod
    @abstractmethod
    def _from_checkpoint(cls, saved: checkpoint.Checkpoint, **code: Any) -> Self: ...

    def _code(self) -> dict[str, Any]:
        """The user's own objects that `_from_checkpoint` needs again."""
        return {}

    def _beyond_checkpoint(self) -> Collection[str]:
        """Our attributes that a pickle holds as they are."""
        return ()

    @classmethod
    def _kind(cls) -> type["Stored"]:
        """A user's subclass is saved as the class of ours that it extends."""
        return next(base for base in cls.__mro__ if base.__module__.startswith(f"{__package__}."))

    @locked
    def save(self, path: checkpoint.StrPath, extra: Any = None) -> None:
        """Write a checkpoint atomically, with any JSON values of your own as `extra`. `load` opens it."""
        loading.save(self, path, extra)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_lock"}

    @locked
    def __reduce__(self) -> tuple[Any, ...]:
        """A checkpoint's bytes, and whatever is the user's own: code, a subclass and attributes."""
        data, code, kind = checkpoint.to_bytes(self._to_checkpoint()), self._code(), self._kind()
        if kind not in _OUR_ATTRIBUTES:  # Those that a model gets from a checkpoint alone.
            _OUR_ATTRIBUTES[kind] = frozenset(vars(loading.unpickle(data, code)))
        state = {name: v for name, v in self.__getstate__().items() if name not in _OUR_ATTRIBUTES[kind]}
        state |= {name: copy.copy(getattr(self, name)) for name in self._beyond_checkpoint()}
        return loading.unpickle, (data, code, None if type(self) is kind else type(self)), state or None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(pickles.attributes(self, self._kind().__name__, state, loading.restore))

    @locked
    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin._lock = self._new_lock()
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin
