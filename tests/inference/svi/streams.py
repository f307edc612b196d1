"""What the tests of `StreamingSVI` share."""

import pyro
import pyro.distributions as dist

from bayes_rrnade import StreamingSVI


def observe(distribution, y):
    with pyro.plate("rows", len(y)):
        pyro.sample("y", distribution, obs=y)


def level_and_noise(y):
    level = pyro.sample("level", dist.Normal(0.0, 30.0))
    observe(dist.Normal(level, pyro.sample("noise", dist.LogNormal(1.0, 1.0))), y)


def streamed(model, forgetting, batch, *arrays, **settings):
    stream = StreamingSVI(model, forgetting, **settings)
    for first in range(0, len(arrays[0]), batch):
        stream.update(*(array[first : first + batch] for array in arrays))
    return stream
