"""Act on a posterior, by Thompson sampling under drift: python inference/thompson_sampling.py

Each row has one right arm of three, which pays 1. Half way, the arms change places.
"""

import runpy
from pathlib import Path

import numpy as np

from bayes_rrnade import StreamingSVI

ARMS, BATCH, STEPS = 3, 16, 40
bandit = runpy.run_path(str(Path(__file__).parent.parent / "models" / "linear_bandit.py"))
streams = {forgetting: StreamingSVI(bandit["model"], forgetting) for forgetting in ("learned", "none")}
rewards = {forgetting: [] for forgetting in streams}
rng = np.random.default_rng(0)
directions = np.array([[1.0, 0.0], [-0.5, 0.87], [-0.5, -0.87]])

print("rows  reward with learned forgetting  with none")
for step in range(STEPS):
    if step == STEPS // 2:
        directions = np.roll(directions, 1, axis=0)
    x = rng.normal(size=(BATCH, 2))
    right = (x @ directions.T).argmax(axis=1)
    for forgetting, stream in streams.items():
        arm = bandit["choose"](stream, x, ARMS, seed=step)  # act first
        reward = 1.0 * (arm == right)
        stream.update(x, arm, reward, arms=ARMS)  # then learn, of the arms played alone
        rewards[forgetting].append(reward.mean())
    if step % 5 == 4:
        learned, none = (np.mean(earned[-5:]) for earned in rewards.values())
        print(f"{(step + 1) * BATCH:4}  {learned:30.2f}  {none:9.2f}")
