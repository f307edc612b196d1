"""Stored models: the file format, and the steps that bring each released format up to the present one."""

from .contents import Checkpoint
from .format import StrPath, from_bytes, peek, read, replacing, to_bytes, write
from .migrations import VERSION

__all__ = [
    "VERSION",
    "Checkpoint",
    "StrPath",
    "from_bytes",
    "peek",
    "read",
    "replacing",
    "to_bytes",
    "write",
]
