"""History in, paths out. This layer knows arrays, not names.

Every forecaster is tried from past origins, and gets its weight from its errors at the step in question.
"""

FORECASTERS = "filters", "regression", "usual values", "network"
