"""A converted block's times."""

import pandas as pd

from .block import Block
from .roster import Roster
from .time_watch import TimeWatch
from .wall_clock import Reading


class Timing:
    def __init__(self, plan: Roster, watch: TimeWatch | None = None) -> None:
        self._plan, self._watch = plan, watch

    def follow(self, block: Block, frame: pd.DataFrame, reading: Reading) -> pd.DataFrame:
        plan = self._plan
        keys = frame[plan.choices.key].to_numpy(object) if plan.choices.key else None
        if self._watch:
            self._watch.look(block, reading.times, keys)
        if (wall := plan.wall.follow(reading, keys)) is not None:
            frame[plan.time], frame.index = wall, pd.DatetimeIndex(reading.times)
        return frame
