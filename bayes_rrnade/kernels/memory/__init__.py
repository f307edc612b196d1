"""The classifier's bounded memory of labelled rows, and its nearest-neighbour vote."""
