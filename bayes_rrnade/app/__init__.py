"""Files, jobs, the server, reports and commands: all that is built on the estimators."""
