"""Ways of forgetting, side by side on the same rows."""

from .contest import compare
from .outcome import Comparison

__all__ = ["Comparison", "compare"]
