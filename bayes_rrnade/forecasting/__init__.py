"""History in, paths out. This layer knows arrays, not names.

Every forecaster is tried from past origins, and gets its weight from its errors.
"""

FORECASTERS = "filters", "regression", "usual values", "network", "last value"
USUAL, NETWORK, LAST_VALUE = map(FORECASTERS.index, ("usual values", "network", "last value"))
LEAST_VALUES = 5  # Of a column. Fewer leave no trials to learn a spread from.
