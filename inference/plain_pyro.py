"""A stream's guide and power prior under pyro.infer: python inference/plain_pyro.py

Each batch is predicted with Predictive, and fitted with plain SVI under the power prior. The stream then
takes the same step itself, and so holds the prior of the next batch.
"""

import pyro
import pyro.distributions as dist
import torch
from pyro.infer import SVI, Predictive, Trace_ELBO
from pyro.infer.autoguide import AutoMultivariateNormal

from bayes_rrnade import StreamingSVI

ROWS, RHO = 32, 0.3  # ρ is what one batch keeps of those before it


def model(x: torch.Tensor, y: torch.Tensor | None = None) -> None:
    slope = pyro.sample("slope", dist.Normal(0.0, 5.0))
    noise = pyro.sample("noise", dist.LogNormal(0.0, 1.0))
    with pyro.plate("rows", len(x)):
        pyro.sample("y", dist.Normal(slope * x, noise), obs=y)


pyro.set_rng_seed(0)
stream = StreamingSVI(model, forgetting=RHO ** (1 / ROWS))
print("true slope  error of the forecast  slope by SVI  by the stream")
for slope in [1.0, 1.0, 1.3, 1.6]:
    x = torch.randn(ROWS)
    y = slope * x + 0.5 * torch.randn(ROWS)
    forecast = Predictive(model, guide=stream.guide, num_samples=200, parallel=True)(x)["y"].mean(0)

    with pyro.get_param_store().scope():
        faded = stream.power_prior(RHO)(model)
        guide = AutoMultivariateNormal(faded)
        svi = SVI(faded, guide, pyro.optim.ClippedAdam({"lr": 0.1, "lrd": 0.98}), Trace_ELBO())
        for _ in range(150):
            svi.step(x, y)
        fitted = guide.median()["slope"]

    stream.update(x, y)
    error, own = (forecast - y).abs().mean(), stream.posterior()["slope"].mean()
    print(f"{slope:10.2f}  {error:21.2f}  {fitted:12.2f}  {own:13.2f}")
