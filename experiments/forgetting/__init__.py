"""Learned against fixed forgetting on ordinary models: python -m experiments.forgetting --data DIR"""
