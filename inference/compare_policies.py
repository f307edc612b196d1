"""Score forgetting policies on a count whose rate jumps, then drifts: python inference/compare_policies.py"""

import numpy as np
import pyro
import pyro.distributions as dist
import torch

from bayes_rrnade import StreamingSVI


def model(counts: torch.Tensor) -> None:
    rate = pyro.sample("rate", dist.Gamma(1.0, 0.05))
    with pyro.plate("rows", len(counts)):
        pyro.sample("count", dist.Poisson(rate), obs=counts)


rates = np.concatenate([np.full(10, 8.0), np.full(10, 30.0), np.linspace(30, 15, 10)])
batches = np.random.default_rng(0).poisson(rates[:, None], size=(len(rates), 20))

print("policy   mean log density")
for forgetting in ["none", 0.99, "hpp", "learned"]:
    stream, total = StreamingSVI(model, forgetting), 0.0
    for counts in batches:
        total += stream.log_predictive(counts)
        stream.update(counts)
    print(f"{forgetting!s:8} {total / batches.size:.2f}")
