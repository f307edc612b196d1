"""RRNADE's next row, with its noise and its doubt: python inference/rrnade_uncertainty.py [FILE.csv]

Draws at one set of weights differ by noise alone. The weights add the spread of their medians.
"""

import sys

import arviz as az
import numpy as np
import pandas as pd
import pyro
import torch

from bayes_rrnade import RRNADE, StreamingSVI

WEIGHTS, NOISES = 30, 400

if len(sys.argv) > 1:
    frame = pd.read_csv(sys.argv[1]).select_dtypes("number")
else:  # The heat follows the flow, by a factor that drifts.
    noise, time = np.random.default_rng(0).normal(size=(2, 640)), np.arange(640)
    flow = 50 + 8 * np.sin(time / 4) + noise[0]
    frame = pd.DataFrame({"flow": flow, "heat": 300 + flow * (2 - time / 320) + noise[1]})

x, model = frame.to_numpy(float), RRNADE(frame.shape[1])
stream = StreamingSVI(model)
for first in range(0, len(x), 32):
    stream.update(x[first : first + 32])

weights = {
    name: torch.tensor(draws).float().repeat_interleave(NOISES, 0)
    for name, draws in stream.posterior(WEIGHTS).items()
}
ahead = pyro.infer.Predictive(stream.power_prior(0)(model), weights, parallel=True)(rows=1)["x"]
draws = ahead.numpy().reshape(WEIGHTS, NOISES, -1)  # Each set of weights is one of ArviZ's chains.
data = az.convert_to_dataset({"next": draws}, dims={"next": ["column"]}, coords={"column": list(frame)})

low, middle, high = np.quantile(draws, [0.16, 0.5, 0.84], axis=1)  # The tails are too heavy for variances.
table = az.summary(data, kind="stats", stat_focus="median")
print(table.assign(noise=((high - low) / 2).mean(axis=0), weights=middle.std(axis=0)).round(3))
