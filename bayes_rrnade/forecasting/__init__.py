"""History in, paths out. This layer knows arrays, not names.

Every forecaster is tried from past origins, and gets its weight from its errors.
"""

FORECASTERS = "filters", "regression", "usual values", "network", "last value"
