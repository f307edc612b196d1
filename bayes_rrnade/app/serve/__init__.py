"""A job behind HTTP.

`service.Service` makes requests durable and takes them in turn, and its `board` keeps what the `page` and
`metrics` show. `app` has the routes, behind `guard`. `prometheus` feeds it, `alertmanager` hears from it, and
`server` runs them all.
"""
