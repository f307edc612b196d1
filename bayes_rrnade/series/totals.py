"""Whether a series is a running total, such as a meter: one that nearly only ever moves one way.

The row loop compiles these functions, so they call no others.
"""

_MOST_AGAINST = 0.07  # The share of moves that may go the other way: a daily reset of an hourly counter.
_RESET_TO = 0.25  # A total that falls to less than this share of itself has been reset.


def direction(rises: float, falls: float, least_moves: float, was_total: bool) -> int:
    """1 or -1 for a total, and otherwise 0. One stays so until twice as many moves go against it."""
    along, against = max(rises, falls), min(rises, falls)
    if along < least_moves or against > _MOST_AGAINST * along * (2 if was_total else 1):
        return 0
    return 1 if rises > falls else -1


def is_reset(last: float, value: float) -> bool:
    return 0 <= value < _RESET_TO * last
