"""The classifier's bounded memory of labelled rows, and its nearest-neighbour vote.

`state` lays the rows out, `storing` chooses which to keep, `codes` holds their values, `neighbours` finds the
nearest, `votes` turns those into shares for each class, and `metric` learns the distance.
"""
