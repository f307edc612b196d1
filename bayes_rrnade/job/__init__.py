"""A job: rows from files go through a model into result files, and can stop and go on at any moment.

`session.Session` joins the parts: `ledger` and `overlap` know which rows have been learned, `outputs` keeps
result files in step with the checkpoint, and `settings` builds the estimator.
"""
