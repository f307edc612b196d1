"""When the gaps between a series' latest rows have a step in common.

The row loop compiles `is_step`, so it calls no other function.
"""

import numpy as np

LATEST = 9  # Gaps, whose median is the step.
AGREEING = 7  # If so many of them are like it. Two may be nights or weekends.
ALIKE = 1.2  # Gaps within this ratio are one step: months differ by 1.11.


def is_step(gap: float, latest: np.ndarray) -> bool:
    agreeing = 0
    for other in latest:
        agreeing += gap < ALIKE * other and other < ALIKE * gap
    return agreeing >= AGREEING
