"""Thompson sampling under drift, with a network: python inference/thompson_sampling.py [FILE]

FILE is a CSV of numeric inputs, and a column `label` that names the arm which pays 1; its first 20,000 rows
are played. Without one, there are three arms, which change places half way.
"""

import runpy
import sys
from pathlib import Path

import numpy as np
import pandas as pd

bandit = runpy.run_path(str(Path(__file__).parent.parent / "models" / "neural_bandit.py"))

if len(sys.argv) > 1:
    frame = pd.read_csv(sys.argv[1], nrows=20_000)
    x, labels = frame.drop(columns="label").to_numpy(float), frame["label"]
else:
    x = np.random.default_rng(0).normal(size=(1600, 2))
    labels = ((x @ [[1.0, -0.5, -0.5], [0.0, 0.87, -0.87]]).argmax(axis=1) + (np.arange(1600) >= 800)) % 3

arms, right = np.unique(labels, return_inverse=True)
agent = bandit["Thompson"](columns=x.shape[1], arms=len(arms))
rewards = bandit["play"](agent, bandit["scaled"](x), right, batch=8)

print("reward by tenth of the rows:", *(f"{part.mean():.2f}" for part in np.array_split(rewards, 10)))
print(f"mean reward: {rewards.mean():.3f}")
