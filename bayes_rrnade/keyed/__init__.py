"""Many streams in one table: a model for each key."""

from .keyed import Keyed

__all__ = ["Keyed"]
