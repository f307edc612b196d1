"""Models as people write them, each against a closed form or a twin."""

import copy
import warnings

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from pyro import poutine
from pyro.distributions import constraints
from pyro.infer import config_enumerate
from pyro.nn import PyroModule, PyroParam
from scipy import stats

from bayes_rrnade import InputError, StreamingSVI, carried
from bayes_rrnade.inference.svi.density import Density
from bayes_rrnade.inference.svi.handler import Program, isolated
from bayes_rrnade.inference.svi.survey import survey


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def fed(model, *batches):
    stream = StreamingSVI(model, "none")
    for batch in batches:
        stream.update(*batch if isinstance(batch, tuple) else (batch,))
    return stream


def moments(stream, site="mean"):
    draws = stream.posterior()[site]
    return draws.mean(axis=0), draws.std(axis=0)


def surveyed(model, *batch, known=None):
    with isolated(np.random.default_rng(0)):
        return survey(Program.bind(model, batch, {}), known or {}, None)


def by_row(model, *batch, vectorised=True):
    density = Density(Program.bind(model, batch, {}), surveyed(model, *batch))
    density.vectorised = vectorised
    return density.by_row(normal(3, sum(density.layout.sizes)))


def prior():
    return pyro.sample("mean", dist.Normal(1.0, 3.0))


def level(x):
    mean = prior()
    with pyro.plate("rows", len(x)):
        pyro.sample("x", dist.Normal(mean, 2.0), obs=x)


def mixture(x, scale=1.0, mask=True):
    locs = prior() + torch.tensor([-2.0, 2.0])
    with pyro.plate("rows", len(x)), poutine.scale(scale=scale), poutine.mask(mask=mask):
        z = pyro.sample("z", dist.Categorical(torch.tensor([0.3, 0.7])))
        pyro.sample("x", dist.Normal(locs[z], 1.0), obs=x)


def summed(x):
    parts = dist.Normal(prior() + torch.tensor([-2.0, 2.0]), 1.0)
    with pyro.plate("rows", len(x)):
        pyro.sample("x", dist.MixtureSameFamily(dist.Categorical(torch.tensor([0.3, 0.7])), parts), obs=x)


@pytest.mark.parametrize("vectorised", [True, False])
@pytest.mark.parametrize("model", [mixture, config_enumerate(mixture)])
def test_a_discrete_latent_is_summed_out_row_by_row(model, vectorised):
    x = 2 * normal(7)
    assert by_row(model, x, vectorised=vectorised) == pytest.approx(by_row(summed, x))


def test_an_enumerated_mixture_streams_as_its_twin():
    x = normal(2, 20) + np.tile([-2, 2], 10)
    ours, twin = fed(mixture, *x), fed(summed, *x)
    assert moments(ours) == pytest.approx(moments(twin), abs=0.02)
    assert ours.log_predictive(x[0]) == pytest.approx(twin.log_predictive(x[0]), abs=0.2)


def test_scale_and_mask_act_on_the_summed_row():
    x, scale, mask = normal(4), np.array([1.0, 2, 3, 2]), np.array([True, True, False, True])
    assert by_row(mixture, x, scale, mask) == pytest.approx(by_row(summed, x) * scale * mask)


def test_several_discrete_latents_in_nested_plates():
    def model(x):
        mean = prior()
        with pyro.plate("rows", len(x), dim=-2):
            a = pyro.sample("a", dist.Bernoulli(0.2))
            b = pyro.sample("b", dist.Categorical(torch.ones(3)))
            with pyro.plate("columns", 2, dim=-1):
                c = pyro.sample("c", dist.Bernoulli(0.3 + 0.4 * a))
                pyro.sample("x", dist.Normal(mean + b + 2 * c, 1.0), obs=x)

    x, mean = normal(5, 2, seed=1), normal(3, 1)[:, :, None]
    exact = sum(
        pa / 3 * ((1 - pc) * stats.norm.pdf(x, mean + b) + pc * stats.norm.pdf(x, mean + b + 2)).prod(-1)
        for pa, pc in [(0.8, 0.3), (0.2, 0.7)]
        for b in range(3)
    )
    assert by_row(model, x) == pytest.approx(np.log(exact))


def test_a_discrete_value_may_make_a_row_impossible():
    def inflated(x):
        rate = prior().exp()
        with pyro.plate("rows", len(x)):
            pyro.sample("x", dist.Poisson(rate * pyro.sample("z", dist.Bernoulli(0.6))), obs=x)

    def twin(x):
        rate = prior().exp()
        with pyro.plate("rows", len(x)):
            pyro.sample("x", dist.ZeroInflatedPoisson(rate, gate=torch.tensor(0.4)), obs=x)

    x = np.tile([0, 0, 3, 5, 4], 4)
    assert moments(fed(inflated, x)) == pytest.approx(moments(fed(twin, x)), abs=0.02)


@pytest.mark.parametrize(
    ("fn", "use", "message"),
    [
        (lambda: dist.Poisson(1.0), lambda z: z, "cannot be listed"),
        (lambda: dist.Bernoulli(0.5), lambda z: z.cumsum(0), "other rows"),
        (lambda: dist.Bernoulli(0.5), lambda z: torch.tensor(z.tolist()), "leaves torch"),
        (lambda: dist.Categorical(torch.ones(2000)), lambda z: z, "2000 combinations"),
    ],
)
def test_discrete_latents_that_cannot_be_summed_are_refused(fn, use, message):
    def model(x):
        mean = prior()
        with pyro.plate("rows", len(x)):
            pyro.sample("x", dist.Normal(mean + use(pyro.sample("odd", fn())), 1.0), obs=x)

    with pytest.raises(InputError, match=f"'odd' is discrete.*{message}"):
        fed(model, normal(6))


def test_parameters_are_point_estimates_apart_from_the_store():
    def model(x):
        mean = pyro.param("mean", lambda: torch.randn(()))
        sd = pyro.param("sd", torch.tensor(1.0), constraint=constraints.positive)
        with pyro.plate("rows", len(x)):
            pyro.sample("x", dist.Normal(mean + 0 * pyro.param("mean"), sd), obs=x)

    x = 5 + 2 * normal(3, 50)
    with pyro.get_param_store().scope():
        pyro.param("mean", torch.tensor(-99.0))
        stream = fed(model, *x)
        assert {k: v.item() for k, v in pyro.get_param_store().items()} == {"mean": -99}
    (mean, spread), (sd, _) = moments(stream), moments(stream, "sd")
    assert (mean, spread, sd) == pytest.approx((x.mean(), 0, x.std()), abs=0.06)
    far = np.array([12.0, -3.0])
    assert stream.log_predictive(far) == pytest.approx(stats.norm(mean, sd).logpdf(far).sum())


class Line(PyroModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Linear(2, 1)
        self.shift = torch.nn.Parameter(torch.zeros(()))
        self.sd = PyroParam(torch.tensor(1.0), constraints.positive)

    def forward(self, x, y):
        with pyro.plate("rows", len(y)):
            pyro.sample("y", dist.Normal(self.net(x)[:, 0] + self.shift * x[:, 0] ** 2, self.sd), obs=y)


@pytest.mark.parametrize("kind", ["module", "updating", "PyroModule", "local"])
def test_modules_are_learned_and_left_as_they_were(kind):
    with pyro.settings.context(module_local_params=kind == "local"):
        line = Line()

    def plain(x, y):
        net = pyro.module("net", line.net, update_module_params=kind == "updating")
        with pyro.plate("rows", len(y)):
            pyro.sample("y", dist.Normal(net(x)[:, 0], 0.1), obs=y)

    model, before = line if kind in ("PyroModule", "local") else plain, copy.deepcopy(line.state_dict())
    x, stored = normal(60, 2), list(pyro.get_param_store())
    y = x @ [2, -1] + 0.1 * normal(60, seed=1)
    with pyro.settings.context(module_local_params=kind == "local"):
        one, other = fed(model, (x, y)), fed(model, (x, -y))
    assert moments(one, "net.weight")[0][0] == pytest.approx([2, -1], abs=0.05)
    assert moments(other, "net.weight")[0][0] == pytest.approx([-2, 1], abs=0.05)
    torch.testing.assert_close(line.state_dict(), before, rtol=0, atol=0)
    assert all(p.grad is None for p in line.parameters()) and list(pyro.get_param_store()) == stored


def test_a_modules_buffers_are_left_as_they_were():
    norm = torch.nn.BatchNorm1d(1)
    before = copy.deepcopy(norm.state_dict())
    by_row(lambda x: level(pyro.module("norm", norm)(x)[:, 0]), normal(5, 1), vectorised=False)
    torch.testing.assert_close(norm.state_dict(), before, rtol=0, atol=0)


def layered(x, scale=1.0, mask=True):
    mean = prior()
    with pyro.plate("rows", len(x)), poutine.scale(scale=scale), poutine.mask(mask=mask):
        z = pyro.sample("z", dist.LogNormal(mean, 1.0))
        pyro.sample("x", dist.Normal(z.log(), 0.5), obs=x)


def test_a_scale_of_two_is_the_row_twice():
    x = normal(6) + 3
    assert moments(fed(layered, (x, 2.0))) == pytest.approx(moments(fed(layered, np.tile(x, 2))), abs=0.02)
    found = surveyed(layered, x[:3], np.array([2.0, 3, 4]), np.array([True, False, True]))
    assert Density(Program(layered, (), {}), found).local_weights.tolist() == [2, 1, 4]


def test_a_masked_row_is_no_row():
    x = np.append(normal(6) + 3, [np.nan, 50])
    masked = fed(layered, (x, 1.0, np.arange(8) < 6))
    assert moments(masked) == pytest.approx(moments(fed(layered, x[:6])), abs=0.02)


@pytest.mark.parametrize(
    "fn", [lambda m: dist.Normal(m, 2.0), lambda m: dist.Poisson(m.exp()), lambda m: dist.Gamma(2.0, m.exp())]
)
def test_obs_mask_is_leaving_the_rows_out(fn):
    def model(x, gappy):
        mean = prior()
        with pyro.plate("rows", len(x)):
            pyro.sample("x", fn(mean), obs=x, obs_mask=x.isfinite() if gappy else None)

    x = np.arange(1.0, 9.0)
    gappy = fed(model, (np.append(x, [np.nan] * 20), True))
    assert moments(gappy) == pytest.approx(moments(fed(model, (x, False))), abs=0.02)
    assert gappy.log_predictive(np.full(3, np.nan), True) == pytest.approx(0, abs=1e-9)


def test_a_missing_value_that_is_used_stays_latent():
    def model(x, y):
        mean = prior()
        with pyro.plate("rows", len(x)):
            x = pyro.sample("x", dist.Normal(mean, 1.0), obs=x, obs_mask=x.isfinite())
            pyro.sample("y", dist.Normal((x > 0) * 1.0, 1.0), obs=y)

    assert surveyed(model, [1.0, np.nan], [0.0, 1.0]).locals == ["x_unobserved"]


def lagged(x):
    mean = prior()
    before = torch.cat([carried("last", torch.zeros(1)), x[:-1]])
    with pyro.plate("rows", len(x)):
        pyro.sample("x", dist.Normal(mean + before, 2.0), obs=x)
    pyro.deterministic("last", x[-1:])


def test_state_is_carried_from_learned_batches_alone():
    x = np.cumsum(3 + normal(30))
    stream = fed(lagged, x[:10], x[10:20])
    stream.log_predictive(x[:5])
    stream.update(x[20:])
    assert moments(stream) == pytest.approx(moments(fed(level, np.diff(x, prepend=0))), rel=1e-3)
    assert carried("last", 7) == 7


def test_a_carried_name_must_be_recorded():
    with pytest.raises(InputError, match="'odd' is carried"):
        fed(lambda x: level(x + carried("odd", 0.0)), normal(3))


def test_deterministic_sites_are_told_apart():
    def model(x, t):
        mean = prior()
        pyro.deterministic("twice", 2 * mean)
        pyro.deterministic("above", x.max() > mean)
        pyro.deterministic("ramp", mean * torch.arange(len(x)))
        pyro.deterministic("trend", mean * t)
        with pyro.plate("rows", len(x)):
            z = pyro.deterministic("local", pyro.sample("z", dist.Normal(mean, 1.0)) + 1)
            pyro.sample("x", dist.Normal(z, 1.0), obs=x)

    found = surveyed(model, normal(4), 2.0, known={"mean": np.array(1.5)})
    assert found.derived == ["twice"]
    assert [name for name in found.computed if name != "twice"] == ["above", "ramp", "trend", "local"]
    assert found.computed["twice"]["value"] == 3


def test_a_value_for_each_row_outside_the_data_plate_gets_one_warning():
    def model(x):
        with pyro.plate("other", len(x)):
            z = pyro.sample("odd", dist.Normal(0.0, 1.0))
        with pyro.plate("rows", len(x)):
            pyro.sample("x", dist.Normal(z, 1.0), obs=x)

    with pytest.warns(UserWarning, match="'odd' has a value for each row") as caught:
        stream = fed(model, normal(3), normal(3))
    assert len(caught) == 1
    with pytest.raises(InputError, match="'odd' changed"):
        stream.update(normal(4))


def grouped(x, group, offsets):
    with pyro.plate("groups", len(offsets)):
        means = pyro.sample("mean", dist.Normal(offsets, 3.0))
    with pyro.plate("rows", len(x)):
        pyro.sample("x", dist.Normal(means[group], 2.0), obs=x)


def test_sizes_that_agree_by_chance_get_no_warning():
    def linear(x, y):
        w = pyro.sample("w", dist.Normal(torch.zeros(x.shape[1]), 1.0).to_event(1))
        with pyro.plate("rows", len(y)):
            pyro.sample("y", dist.Normal(x @ w, 1.0), obs=y)

    with warnings.catch_warnings():
        warnings.simplefilter("error")
        surveyed(linear, normal(3, 3), normal(3))
        surveyed(grouped, normal(3), np.arange(3), np.zeros(3))


def test_a_plate_of_groups_grows_and_shrinks():
    batches = [(normal(6, seed=n) + 4, np.arange(6) % n, np.zeros(n)) for n in (2, 3, 1)]
    x, group = (np.concatenate([batch[i] for batch in batches]) for i in (0, 1))
    precision = 1 / 9 + np.bincount(group) / 4
    mean, sd = moments(fed(grouped, *batches))
    assert mean == pytest.approx(np.bincount(group, x) / 4 / precision, abs=0.02)
    assert sd == pytest.approx(precision**-0.5, rel=0.03)


@pytest.mark.parametrize("cast", [np.float64, np.float32, np.int64, lambda k: torch.tensor(k).double()])
def test_large_counts_lose_no_digits(cast):
    def model(k):
        p = pyro.sample("p", dist.Beta(1.0, 1.0))
        with pyro.plate("rows", len(k)):
            pyro.sample("k", dist.Binomial(5_000_000, p), obs=k)

    k = cast(np.full(16, 4000))
    exact = 16 * stats.betabinom(5_000_000, 1 + 64_000, 1 + 16 * 4_996_000).logpmf(4000)
    assert fed(model, k).log_predictive(k) == pytest.approx(exact, abs=0.2)
    assert torch.get_default_dtype() == torch.float32


def test_float32_constants_and_modules_take_float64_data():
    ones, net = torch.ones(4), torch.nn.Linear(4, 4)
    net.weight.data, net.bias.data = torch.eye(4), torch.zeros(4)

    def model(x):
        mean = net((prior() + 1e9) * ones).float() @ torch.eye(4, dtype=torch.float32)
        with pyro.plate("rows", len(x)):
            pyro.sample("x", dist.Normal(mean, 2.0), obs=x)

    assert by_row(model, normal(4) + 1e9) == pytest.approx(by_row(level, normal(4)), abs=1e-5)


@pytest.mark.parametrize(
    "sd",
    [
        lambda: pyro.sample("sd", dist.Gamma(0.01, 0.01)),
        lambda: pyro.sample("sd", dist.Gamma(0.001, 0.001)),
        lambda: pyro.sample("sd", dist.InverseGamma(0.01, 0.01)),
        lambda: pyro.sample("sd", dist.HalfCauchy(1000.0)),
        lambda: pyro.sample("sd", dist.LogNormal(0.0, 100.0)),
        lambda: pyro.sample("sd", dist.Uniform(0.0, 1e6)),
        lambda: pyro.sample("sd", dist.ImproperUniform(constraints.positive, (), ())),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_vague_prior_leaves_the_rows_own_spread(sd, dtype):
    def model(x):
        fn = dist.Normal(pyro.sample("mean", dist.Normal(0.0, 100.0)), sd())
        with pyro.plate("rows", len(x)):
            pyro.sample("x", fn, obs=x)

    x = 30 + 2 * normal(32)
    assert moments(fed(model, torch.tensor(x, dtype=dtype)), "sd")[0] == pytest.approx(x.std(), rel=0.1)


def test_vague_priors_on_proportions():
    def model(x):
        p = pyro.sample("p", dist.Beta(0.01, 0.01))
        q = pyro.sample("q", dist.Dirichlet(torch.full((3,), 0.01)))
        with pyro.plate("rows", len(x)):
            pyro.sample("a", dist.Bernoulli(p), obs=x == 0)
            pyro.sample("b", dist.Categorical(q), obs=x)

    stream = fed(model, np.repeat([0, 1, 2], [10, 10, 20]))
    assert moments(stream, "p")[0] == pytest.approx(0.25, abs=0.02)
    assert moments(stream, "q")[0] == pytest.approx([0.25, 0.25, 0.5], abs=0.02)


def test_a_run_can_draw_the_observed_sites_afresh():
    program = Program.bind(mixture, (np.full(4000, np.nan),), {})
    with isolated(np.random.default_rng(0)):
        trace = program.run(lambda site: torch.tensor(10.0), redraw=True)
    assert trace["x"]["value"].mean() == pytest.approx(10.8, abs=0.15)


@pytest.mark.parametrize("kind", [torch.nn.GRU, torch.nn.LSTM])
def test_recurrent_modules_compute_with_the_streams_weights(kind):
    net, x = kind(1, 2), normal(5, 1)

    def model(x):
        states = pyro.module("net", net)(x)[0]
        with pyro.plate("rows", len(x)):
            pyro.sample("x", dist.Normal(states.sum(1), 1.0), obs=x[:, 0])

    twin = copy.deepcopy(net).double()
    size = sum(weight.numel() for weight in twin.parameters())
    torch.nn.utils.vector_to_parameters(torch.tensor(normal(3, size)[0]), twin.parameters())
    exact = stats.norm(twin(torch.tensor(x))[0].sum(1).detach()).logpdf(x[:, 0])
    assert by_row(model, x, vectorised=False)[0] == pytest.approx(exact)
