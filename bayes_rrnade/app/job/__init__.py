"""A job: rows from files or requests go through a model, and can stop and go on at any moment.

`learner.Learner` is the one way from rows to results, and `store.Store` keeps it on disk. The `account` knows
repeated and late rows by their times, and the `ledger` repeats without one. `session` runs files, and
`intake` requests. `operations`, `inspection` and `access` are what an operator can do.
"""
