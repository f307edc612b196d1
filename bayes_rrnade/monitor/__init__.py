"""Rows and their scores in, events out. Nothing here changes what a model learns or predicts.

`rows` watches a density model or a regressor, and `misses` a classifier. Each has its own state and entry.
"""
