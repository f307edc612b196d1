"""StreamingSVI's posteriors against the truth: python -m experiments.posteriors --data DIR"""
