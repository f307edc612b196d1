"""RRNADE's forward pass, backward pass and weight update. `bayes_rrnade.models` is their specification.

`state` holds the arrays, `layers` turns a window of rows into hidden states, `heads` turns those into
densities, `objectives` differentiates the log likelihood, and `updates` moves the weights.
"""
