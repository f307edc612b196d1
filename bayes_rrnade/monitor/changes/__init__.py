"""Lasting changes of a column's level, trend or spread."""

from .search import Changes, new_changes, observe

__all__ = ["Changes", "new_changes", "observe"]
