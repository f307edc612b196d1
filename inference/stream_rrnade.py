"""RRNADE under streaming SVI with learned forgetting: python inference/stream_rrnade.py [FILE.csv]"""

import sys

import numpy as np
import pandas as pd

from bayes_rrnade import RRNADE, StreamingSVI

if len(sys.argv) > 1:
    frame = pd.read_csv(sys.argv[1]).select_dtypes("number")
else:  # The heat follows the flow, by a factor that drifts.
    noise, time = np.random.default_rng(0).normal(size=(2, 640)), np.arange(640)
    flow = 50 + 8 * np.sin(time / 4) + noise[0]
    frame = pd.DataFrame({"flow": flow, "heat": 300 + flow * (2 - time / 320) + noise[1]})

x = frame.to_numpy(float)
stream = StreamingSVI(RRNADE(x.shape[1]))

print("rows  log density  ρ of the linear path")
for first in range(0, len(x), 32):
    batch = x[first : first + 32]
    score = stream.log_predictive(batch) / len(batch)  # predict first
    rho = stream.update(batch).rho["linear"]  # then learn
    print(f"{stream.rows_seen:4}  {score:11.2f}  {rho:.4f}")
