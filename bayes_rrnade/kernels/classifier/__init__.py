"""The classifier: its experts, the layer that combines them, and their row loop.

`loop` takes each row to `experts`, which asks `logistic`, `label_order`, `kernels.memory` and
`kernels.network` for features, and hands them to `combiner`. `gaussian` is the posterior of the combiner's
weights and of the regressions'.
"""
