"""The checkpoint format: a safetensors file of arrays, with JSON and a checksum in its header.

Nothing in it is code. docs/architecture.md describes the fields, and how to change the format.
"""

import hashlib
import json
import math
import os
import secrets
import shutil
import struct
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from ..errors import CheckpointError
from . import disk
from .contents import Checkpoint
from .migrations import VERSION, migrate

_KEY = "bayes_rrnade"
_MOST_HEADER = 100_000_000  # Bytes. safetensors reads no longer one.
StrPath = str | os.PathLike[str]


def _checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for name in sorted(arrays):
        digest.update(f"{name} {arrays[name].dtype.str} {arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()


def _contents(checkpoint: Checkpoint) -> tuple[dict[str, np.ndarray], dict[str, str]]:
    arrays = {name: np.ascontiguousarray(array) for name, array in checkpoint.arrays.items()}
    header = {
        "version": VERSION,
        "kind": checkpoint.kind,
        "facts": checkpoint.facts,
        "extra": checkpoint.extra,
    }
    try:
        text = json.dumps(header)
    except (TypeError, ValueError) as error:
        raise CheckpointError(f"cannot save: {error}") from None
    _check_header(len(text))
    # One entry, because safetensors writes several in no fixed order.
    return arrays, {_KEY: _checksum(text, arrays) + text}


def _check_header(size: float) -> None:
    if size > _MOST_HEADER:
        raise CheckpointError(
            f"cannot save: a checkpoint's header holds at most {_MOST_HEADER // 10**6} MB of JSON, `extra` "
            "included. Keep large values in a file of their own"
        )


@contextmanager
def _refusing(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, safetensors.SafetensorError) as error:
        if "header too large" in str(error):
            _check_header(math.inf)
        raise CheckpointError(f"cannot save {what}: {getattr(error, 'strerror', None) or error}") from error


def to_bytes(checkpoint: Checkpoint) -> bytes:
    with _refusing("the model"):
        data = safetensors.numpy.save(*_contents(checkpoint))
    _check_header(int.from_bytes(data[:8], "little"))  # Older releases write what they cannot read.
    return data


def _header(data: bytes, name: str) -> tuple[str, str, dict[str, Any]]:
    """The checksum, and the rest of our entry as text and as values."""
    try:
        (length,) = struct.unpack_from("<Q", data)
        entry = json.loads(data[8 : 8 + length])["__metadata__"][_KEY]
        checksum, text = entry[:64], entry[64:]
        header = json.loads(text)
        newer = header["version"] > VERSION
    except (struct.error, ValueError, KeyError, TypeError):
        raise CheckpointError(
            f"{name} is not a bayes_rrnade checkpoint, or its header is cut or corrupt"
        ) from None
    if newer:
        raise CheckpointError(
            f"{name} has format version {header['version']}, newer than the {VERSION} that this "
            "bayes_rrnade reads: upgrade bayes_rrnade"
        )
    return checksum, text, header


def from_bytes(data: bytes, name: str = "the checkpoint") -> Checkpoint:
    checksum, text, header = _header(data, name)
    try:
        arrays = safetensors.numpy.load(data)
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError):
        raise CheckpointError(f"{name} is cut short or corrupt") from None
    if checksum != _checksum(text, arrays):
        raise CheckpointError(f"{name} is corrupt: its checksum does not match its contents")
    try:
        return migrate(
            Checkpoint(header["kind"], header["facts"], arrays, header["extra"]), header["version"]
        )
    except (KeyError, ValueError, TypeError) as error:
        raise CheckpointError(
            f"{name} is not a whole checkpoint of format {header['version']}: {error}"
        ) from None


@contextmanager
def replacing(path: StrPath, like: Path | None = None) -> Iterator[Path]:
    """An empty draft that then replaces `path` atomically: whatever goes wrong, the old file stays whole.

    It gets the mode and the owner of the file `like`, or of the old one. A new file is its owner's alone.
    """
    target = Path(os.path.realpath(path))
    folder = target.with_name(f".{target.name}.{secrets.token_hex(4)}.tmp")
    draft = folder / "draft"  # In a folder, because its writers make temporary files of their own beside it.
    with _refusing(str(path)), ExitStack() as stack:
        folder.mkdir(0o700)
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        draft.touch(0o600)
        old = (like or (target if target.exists() else draft)).stat()
        yield draft
        with open(draft, "r+b") as file:
            for owner in (-1, old.st_uid) if hasattr(os, "chown") else ():
                with disk.where_supported():  # Only root may give a file away.
                    os.chown(draft, owner, old.st_gid)
            with disk.where_supported():
                draft.chmod(old.st_mode)
            disk.sync(file.fileno())
        for ending in () if target.exists() else ("-wal", "-shm"):  # SQLite would take a deleted file's log.
            Path(f"{target}{ending}").unlink(missing_ok=True)
        disk.move(draft, target)
        disk.sync_folder(target.parent)


def write(path: StrPath, checkpoint: Checkpoint) -> None:
    arrays, header = _contents(checkpoint)
    with replacing(path) as draft:
        safetensors.numpy.save_file(arrays, draft, header)  # Unlike `save`, it makes no copies in memory.
        with open(draft, "rb") as file:
            _check_header(int.from_bytes(file.read(8), "little"))


def read(path: StrPath) -> Checkpoint:
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise CheckpointError(f"cannot read {path}: {error.strerror or error}") from error
    return from_bytes(data, str(path))


def peek(path: StrPath) -> tuple[str, Any]:
    """A file's checksum and its `extra`. The arrays are neither read nor checked."""
    try:
        with open(path, "rb") as file:
            start = file.read(8)
            data = start + file.read(min(int.from_bytes(start, "little"), os.path.getsize(path)))
    except OSError as error:
        raise CheckpointError(f"cannot read {path}: {error.strerror or error}") from error
    checksum, _, header = _header(data, str(path))
    return checksum, header.get("extra")
