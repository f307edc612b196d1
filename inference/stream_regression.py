"""Stream a Pyro model of your own through a change: python inference/stream_regression.py"""

import runpy
from pathlib import Path

import numpy as np

from bayes_rrnade import StreamingSVI

model = runpy.run_path(str(Path(__file__).parent.parent / "models" / "drifting_regression.py"))["model"]
stream = StreamingSVI(model)
rng = np.random.default_rng(0)

print("rows  log density  weights      memory of the weights")
for step in range(24):
    weights = [2.0, -1.0] if step < 16 else [2.0, 1.5]
    x = rng.normal(size=(32, 2))
    y = x @ weights + rng.normal(scale=0.5, size=32)
    score = stream.log_predictive(x, y) / len(y)  # predict first
    stream.update(x, y)  # then learn
    first, second = stream.posterior()["weights"].mean(axis=0)
    memory = stream.forgetting.query("part == 'weights'")["memory"].iloc[-1]
    print(f"{stream.rows_seen:4}  {score:11.2f}  {first:5.2f} {second:5.2f}  {memory:6.0f} rows")
