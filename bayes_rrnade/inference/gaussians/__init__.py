"""Correlated Gaussians, held by their precision: whole, or as a dense border around a diagonal plus low rank.

Each object is a stack of K, one for each member of a bank of memories. Vectors are (K, n), or (K, S, n).
"""

from .bordered import Bordered
from .dense import Dense
from .low_rank import LowRank
from .normal import Matrix, Normal
from .stacks import chosen, joined, replaced, taken

__all__ = ["Bordered", "Dense", "LowRank", "Matrix", "Normal", "chosen", "joined", "replaced", "taken"]
