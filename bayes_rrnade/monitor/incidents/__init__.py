"""Incidents: spells in which columns are away from their normal, and a score that ranks rows by trouble."""

from .watch import Incidents, new_incidents, numbers_in, observe, open_ids, open_incidents, score

__all__ = ["Incidents", "new_incidents", "numbers_in", "observe", "open_ids", "open_incidents", "score"]
