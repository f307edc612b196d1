"""Correlated Gaussians, held by their precision: whole, or as a diagonal plus a few directions."""

from .dense import Dense
from .low_rank import LowRank
from .normal import Matrix, Normal

__all__ = ["Dense", "LowRank", "Matrix", "Normal"]
