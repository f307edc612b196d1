"""Learned and fixed forgetting, and the windowed trainer: python inference/rrnade_forgetting.py [FILE.csv]"""

import sys

import numpy as np
import pandas as pd

from bayes_rrnade import RRNADE, compare

if len(sys.argv) > 1:
    frame = pd.read_csv(sys.argv[1]).select_dtypes("number")
else:  # The heat follows the flow, by a factor that drifts.
    noise, time = np.random.default_rng(0).normal(size=(2, 640)), np.arange(640)
    flow = 50 + 8 * np.sin(time / 4) + noise[0]
    frame = pd.DataFrame({"flow": flow, "heat": 300 + flow * (2 - time / 320) + noise[1]})

comparison = compare(frame, model=RRNADE(frame.shape[1]), batch=32, grid=[0.99, 0.999])
print(comparison.table.round(3), comparison.verdict, sep="\n\n")
