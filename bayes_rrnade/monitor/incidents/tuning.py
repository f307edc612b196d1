"""The constants that were chosen on labelled streams. `experiments.incidents` varies and ablates them."""

from typing import NamedTuple


class Tuning(NamedTuple):
    # A test's limit is the larger of a multiple of its record and one of its mean deviation.
    margin: float = 1.7
    floor: float = 7.5
    tail: float = 0.5  # A spike's margin grows by this power of how heavy the column's tail is.
    youth: float = 130.0  # Limits are 1 + youth/age times wider, since early records are low.
    spreads: float = 2.5  # The cycle test's least limit.
    fading: float = 8000.0  # A record fades over at most so many values.
    # The baselines' memories, in values.
    near: float = 22.0
    middle: float = 1000.0
    far: float = 4000.0
    hold: float = 0.5  # Hysteresis: a column is still away, or away with others, from this severity.
    often: float = 6.0  # So many like excursions in quick succession are the column's nature,
    sharing: float = 0.2  # over the number of columns to this power.
    bar: float = 1.7  # Times the stream's usual top severity.
    surge: float = 7.5  # The columns' joint jump that pages whatever the bar.
    # The score's quick parts are smoothed over so many rows. Its weights stand beside 1 for the nearest row.
    smoothing: float = 5.0
    jump_weight: float = 0.5
    stretch_weight: float = 1.5
    surprise_weight: float = 0.25
    lingering_weight: float = 5.5
    open_weight: float = 2.0
