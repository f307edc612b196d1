import json
import subprocess
import sys

import numpy as np
import pytest
from scipy import integrate, stats

from bayes_rrnade import InputError
from bayes_rrnade.conjugate import Gaussians
from bayes_rrnade.inference.forgetting import (
    HPP,
    PVB,
    DiagonalGaussian,
    Dirichlet,
    Fixed,
    History,
    Learned,
    NormalInverseGamma,
    Product,
    expected_rho,
    resolve,
    table,
)
from bayes_rrnade.inference.forgetting.learned import BLOCK, rho_quantiles
from bayes_rrnade.inference.forgetting.policies import rho_quantile

SPECS = ["none", 0.99, "pvb", "hpp", "mhpp", "learned"]


def track(spec, truth, rows=16, seed=0):
    """Follow the means `truth` (T, G) through unit noise: errors after each batch, and ρ per batch."""
    model, rng = Gaussians(truth.shape[1], spec), np.random.default_rng(seed)
    errors, rhos = [], []
    for true in truth:
        info = model.update(true + rng.normal(size=(rows, len(true))))
        errors.append(model.posterior(400)["mean"].mean(axis=0) - true)
        rhos.append(np.array(list(info.rho.values())) ** rows)
    return np.array(errors), np.array(rhos)


@pytest.mark.parametrize("size", [0, 1e-9, 1e-4, 0.0099, 0.0101, 0.1, 1, 36, 800, 1e4, 1e6])
def test_expected_rho_agrees_with_quadrature(size):
    end = min(1, 60 / max(size, 1e-9))
    mass, first = (
        integrate.quad(lambda r, k=k: r**k * np.exp(-size * r), 0, end, epsabs=0)[0] for k in (0, 1)
    )
    assert expected_rho(-size) == pytest.approx(first / mass, rel=1e-10)
    assert 1 - expected_rho(size) == pytest.approx(first / mass, rel=1e-9)


def test_quantiles_agree_with_the_truncated_exponential():
    reference = stats.truncexpon(7, scale=1 / 7)
    assert rho_quantile(np.array([-7.0, 7.0]), 0.05) == pytest.approx(
        [reference.ppf(0.05), 1 - reference.ppf(0.95)]
    )
    for gamma in (0.01, 7, 1e6):
        lost = stats.truncexpon(BLOCK * gamma, scale=1 / (BLOCK * gamma)).ppf([0.9, 0.5])
        kept = rho_quantiles(np.array([gamma]), np.array([3]), np.array([0.1, 0.5]))
        assert kept[:, 0] == pytest.approx((1 - lost) ** 3)


def families():
    rng = np.random.default_rng(0)
    gaussian = DiagonalGaussian(rng.normal(size=5), rng.uniform(1, 2, 5), np.array([0, 1, 0, 1, 1]))
    regression = NormalInverseGamma(np.tile(np.eye(3), (2, 1, 1)), np.array([2.0, 3.0]))
    dirichlet = Dirichlet(rng.uniform(1, 2, (2, 4)))
    z = rng.normal(size=(2, 6, 3))
    deltas = [
        gaussian.pack(rng.normal(size=5), rng.uniform(1, 5, 5)),
        regression.pack(z.mT @ z, np.full(2, 6)),
        rng.uniform(0, 5, 8),
    ]
    members = [gaussian, regression, dirichlet]
    return [*zip(members, deltas, strict=True), (Product(*members), np.concatenate(deltas))]


@pytest.mark.parametrize(("family", "delta"), families())
def test_kl_is_the_bregman_divergence_of_the_log_normaliser(family, delta):
    q, p, normaliser = family.prior + delta, family.prior, family.log_normaliser
    slope = (normaliser(q + 1e-5 * delta) - normaliser(q - 1e-5 * delta)) / 2e-5
    assert family.kl(q, p) == pytest.approx(normaliser(p) - normaliser(q) + slope, rel=1e-6)
    assert normaliser(np.stack([q, p]))[1] == pytest.approx(normaliser(p))


@pytest.mark.parametrize(("family", "delta"), families())
def test_sparse_evidence_is_a_difference_of_log_normalisers(family, delta):
    natural, rho = family.prior + 2 * delta, np.random.default_rng(0).random((3, family.groups))
    priors = rho[:, family.group] * 2 * delta + family.prior
    for batch in (delta, delta * (family.group > 0), 0 * delta):
        plain = family.log_normaliser(priors + batch) - family.log_normaliser(priors)
        assert family.evidence(natural, batch, rho) == pytest.approx(plain)


def test_a_regressions_evidence_is_a_multivariate_t_density():
    z = np.random.default_rng(1).normal(size=(5, 3))
    family = NormalInverseGamma(np.diag([0.5, 0.5, 3.0])[None], np.array([4.0]))
    after = family.prior + family.pack((z.T @ z)[None], np.array([5]))
    evidence = family.log_normaliser(after) - family.log_normaliser(family.prior) - 2.5 * np.log(2 * np.pi)
    shape = 0.75 * (np.eye(5) + 2 * z[:, :2] @ z[:, :2].T)
    assert evidence[0] == pytest.approx(stats.multivariate_t(shape=shape, df=4).logpdf(z[:, 2]))


def test_a_number_is_per_row_whatever_the_batch_size():
    family, delta = families()[0]
    start = state = family.prior + delta
    for _ in range(8):
        state, _ = Fixed(0.9).step(family, state, 0 * delta, 1)
    whole, info = Fixed(0.9).step(family, start, 0 * delta, 8)
    assert whole == pytest.approx(state)
    assert info.memory == pytest.approx([10, 10])
    assert Fixed(0.9, "batch").step(family, start, delta, 8)[1].mean == pytest.approx([0.9 ** (1 / 8)] * 2)


def test_pvb_follows_its_equation():
    family, delta = families()[1]
    last = family.prior + 3 * delta
    state, _ = PVB(0.1, 600).step(family, last, delta, 6)
    assert state == pytest.approx(0.9 * last + 0.1 * (family.prior + 100 * delta))


@pytest.mark.parametrize("spec", SPECS)
def test_a_step_is_pure_and_spares_groups_without_rows(spec):
    family, delta = families()[1]
    state = family.prior + delta
    before, absent = state.copy(), family.group == 1
    after, info = resolve(spec).step(family, state, delta * ~absent, np.array([6, 0]))
    assert np.array_equal(state, before)
    assert after[absent] == pytest.approx(before[absent])
    assert info.mean[1] == 1 and 0 < info.lower[0] <= info.mean[0] <= info.upper[0] <= 1


def test_hpp_keeps_rho_high_until_a_jump_and_mhpp_tells_where():
    truth = np.full((60, 2), 3.0)
    truth[40:, 0] = -3
    _, shared = track("hpp", truth, rows=100)
    assert shared[5:40].min() > 0.7 and shared[40].max() < 0.05
    _, apart = track("mhpp", truth, rows=100)
    assert apart[40, 0] < 0.05 and apart[40, 1] > 0.6


@pytest.mark.parametrize(
    ("drift", "lead"), [("none", -0.002), ("slow", -0.005), ("fast", -0.015), ("jumps", 0.03)]
)
def test_learned_rivals_the_best_fixed_rho(drift, lead):
    rng = np.random.default_rng(2)
    steps = {"none": 0, "slow": 0.01, "fast": 0.15, "jumps": 3 * (np.arange(300) % 75 == 0)[:, None]}[drift]
    batches = (
        1 + np.cumsum(steps * rng.normal(size=(300, 2)), axis=0)[:, None] + rng.normal(size=(300, 16, 2))
    )

    def score(spec):
        model, scores = Gaussians(2, spec), []
        for batch in batches:
            scores.append(model.log_predictive(batch) / 16)
            model.update(batch)
        return np.mean(scores[20:])

    assert score("learned") > max(map(score, [0.9, 0.97, 0.99, 0.997, 0.999, 1])) + lead


def test_learned_forgets_only_the_part_that_jumps():
    truth = np.zeros((120, 2))
    truth[100:, 0] = 3
    errors, rho = track("learned", truth)
    assert rho[100, 0] < 0.02 and rho[100, 1] > 0.95
    assert abs(errors[100, 0]) < 0.7


@pytest.mark.parametrize(
    "spec", [*SPECS, "0.5", 0, 1, " MHPP ", PVB(0.1, None), Learned((1, 2)), HPP(gamma=2)]
)
def test_policies_survive_json(spec):
    policy = resolve(spec)
    assert resolve(json.loads(json.dumps(policy.describe()))) == policy
    with pytest.raises(AttributeError):
        policy.rho = 0.5


@pytest.mark.parametrize(
    "spec",
    ["fast", 1.5, "-1", "nan", None, True, [0.9], {"policy": "x"}, {"policy": "pvb", "nu": 1}]
    + [{"policy": "pvb", "rate": 0}, {"policy": "learned", "gammas": []}, {"policy": "fixed", "per": "day"}],
)
def test_bad_specs_are_refused(spec):
    with pytest.raises(InputError, match="forgetting"):
        resolve(spec)


def test_the_table_is_bounded(monkeypatch):
    monkeypatch.setattr(table, "LIMIT", 4)
    family, delta = families()[0]
    history, (_, info) = History(), Fixed(0.9).step(family, family.prior, delta, 3)
    assert list(history.frame(["a", "b"])) == ["row", "part", "mean", "lower", "upper", "memory"]
    for row in range(10):
        history = history.add(row, info)
    frame = history.frame(["a", "b"])
    assert frame.row.tolist() == [6, 6, 7, 7, 8, 8, 9, 9] and frame.part.tolist() == ["a", "b"] * 4
    assert frame.memory.to_numpy() == pytest.approx(10)


def test_the_policies_import_nothing_slow():
    code = "import sys, bayes_rrnade.inference.forgetting; print({'torch', 'scipy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
