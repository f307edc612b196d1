"""Files that reach the disk whole or not at all, on Linux, macOS and Windows."""

import errno
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_UNSUPPORTED = errno.EINVAL, errno.ENOTSUP, errno.ENOSYS, errno.ENOTTY, errno.EBADF, errno.EACCES, errno.EPERM
_TRIES, _PAUSE_SECONDS = 600, 0.05


@contextmanager
def where_supported() -> Iterator[None]:
    """For what network drives, FAT and Windows refuse to do. A failing disk is still an error."""
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise


def sync(descriptor: int) -> None:
    """On macOS, `fsync` leaves the data in the drive's cache."""
    if sys.platform == "darwin":
        import fcntl

        with where_supported():
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def sync_folder(path: Path) -> None:
    with where_supported():
        folder = os.open(path, os.O_RDONLY)
        try:
            sync(folder)
        finally:
            os.close(folder)


def move(file: Path, target: Path) -> None:
    """Windows refuses while a reader or a virus scanner has either file open, so there it waits."""
    for _ in range(_TRIES if sys.platform == "win32" else 0):
        with suppress(PermissionError):
            return os.replace(file, target)
        time.sleep(_PAUSE_SECONDS)
    os.replace(file, target)
