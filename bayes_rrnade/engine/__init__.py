"""The machines that drive the kernels. They know arrays and slots, not frames.

No other layer imports a kernel or looks into a machine's arrays: it calls the machine's methods.
"""

from ..kernels.forgetting import BLOCK
from ..kernels.runtime import stages

__all__ = ["BLOCK", "stages"]
