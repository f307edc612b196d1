"""Stored models: the file format, and the steps that bring each released format up to the present one."""

from .format import VERSION, Checkpoint, StrPath, from_bytes, read, read_extra, to_bytes, write

__all__ = ["VERSION", "Checkpoint", "StrPath", "from_bytes", "read", "read_extra", "to_bytes", "write"]
