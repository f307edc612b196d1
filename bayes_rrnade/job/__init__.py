"""A job: rows from files or requests go through a model, and can stop and go on at any moment.

`learner.Learner` is the one way from rows to results, and `store.Store` keeps it in a checkpoint. For files,
`session.Session` adds the `ledger` of rows learned and the `outputs`. For a server, `requests` reads the
bodies, `arrivals` knows repeated and late rows, and the `journal` holds what the checkpoint does not yet.
`operations` and `inspection` are what an operator can do.
"""
