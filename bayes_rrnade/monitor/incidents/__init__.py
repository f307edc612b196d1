"""Incidents: spells in which columns are away from their normal, and a score that ranks rows by trouble."""

from .state import Incidents, new_incidents, numbers_in, open_ids, open_incidents
from .watch import observe, score

__all__ = ["Incidents", "new_incidents", "numbers_in", "observe", "open_ids", "open_incidents", "score"]
