"""The calendar that a series keeps: its step, the times at which it lives, and the times that come next."""

from .grid import Grid, lay_out
from .months import step_before

__all__ = ["Grid", "lay_out", "step_before"]
