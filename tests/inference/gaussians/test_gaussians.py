"""Both forms of a precision against plain NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayes_rrnade.inference.gaussians import Dense, LowRank, Normal

N = 7
EYE = np.eye(N)
PRIOR = SimpleNamespace(mean=np.linspace(-1, 2, N), precision=np.geomspace(0.01, 2, N))


def whole(matrix):
    return matrix.times(np.eye(len(matrix.diagonal())))


@pytest.fixture(params=["dense", "low-rank", "diagonal"])
def belief(request):
    """Seed -> the prior times a random factor."""

    def make(seed):
        rng, rank = np.random.default_rng(seed), 0 if request.param == "diagonal" else 3
        matrix = LowRank(PRIOR.precision + rng.gamma(1, 2, N), 5 * rng.normal(size=(N, rank)), N * bool(rank))
        return Normal(3 * rng.normal(size=N), matrix.dense() if request.param == "dense" else matrix)

    return make


def test_a_root_whitens_colours_and_solves(belief):
    precision, other = belief(0).precision, belief(1).precision
    matrix, inverse = whole(precision), np.linalg.inv(whole(other))
    for root in (precision.root, precision.root_in(np.array([3, 0, 6, 1, 5, 2, 4]))):
        t = root.whiten(EYE).T
        assert_allclose(t.T @ t, matrix, atol=1e-9)
        assert_allclose(root.colour(t.T), EYE, atol=1e-9)
        assert_allclose(root.solve(matrix), EYE, atol=1e-9)
        assert root.log_det == pytest.approx(np.linalg.slogdet(matrix)[1])
        assert_allclose(root.variances(other), np.diag(t @ inverse @ t.T))
    assert_allclose(precision.sandwich(other), np.diag(matrix @ inverse @ matrix))


def test_kl_and_density_are_the_textbooks(belief):
    p, q = belief(0), belief(1)
    a, b, gap = whole(p.precision), whole(q.precision), p.mean - q.mean
    ratio = b @ np.linalg.inv(a)
    assert 2 * p.kl(q) == pytest.approx(np.trace(ratio) - N - np.linalg.slogdet(ratio)[1] + gap @ b @ gap)
    assert 2 * p.log_density(q.mean) == pytest.approx(np.linalg.slogdet(a)[1] - gap @ a @ gap)


@pytest.mark.parametrize("rho", [0, 0.3, 1])
@pytest.mark.parametrize("blur", [0, 1e-12], ids=["one", "nearly one"])
def test_one_rho_gives_the_power_prior(belief, rho, blur):
    p = belief(0)
    kept = p.forget(PRIOR, np.abs(rho - blur * np.arange(N)), np.arange(N))
    matrix = rho * whole(p.precision) + (1 - rho) * np.diag(PRIOR.precision)
    shift = rho * p.precision.times(p.mean) + (1 - rho) * PRIOR.precision * PRIOR.mean
    assert_allclose(whole(kept.precision), matrix, atol=1e-6)
    assert_allclose(kept.mean, np.linalg.solve(matrix, shift), atol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_several_rhos_leave_between_the_least_and_the_most_that_any_would(belief, seed):
    p, rng = belief(seed), np.random.default_rng(seed)
    rho, prior = rng.choice([0, 0.2, 0.9, 1], N) if seed % 2 else rng.random(N), np.diag(PRIOR.precision)
    learned, kept = (
        whole(p.precision) - prior,
        whole(p.forget(PRIOR, rho, rng.permutation(N)).precision) - prior,
    )
    assert np.linalg.eigvalsh(rho.max() * learned - kept).min() > -1e-6
    assert np.linalg.eigvalsh(kept - rho.min() * learned).min() > -1e-6


@pytest.mark.parametrize("seed", range(5))
def test_slight_forgetting_under_a_vague_prior_moves_no_mean(belief, seed):
    p, vague = belief(seed), SimpleNamespace(mean=np.full(N, 50.0), precision=np.full(N, 1e-8))
    rho = np.random.default_rng(seed).uniform(0.5, 1, N)
    assert_allclose(p.forget(vague, rho, np.arange(N)).mean, p.mean, atol=1e-4)


@pytest.mark.parametrize("element", [0, 4])
def test_a_reset_leaves_the_others_their_joint_distribution(belief, element):
    p, others = belief(0), np.arange(N) != element
    after = p.reset(PRIOR, element)
    expected = np.linalg.inv(whole(p.precision)) * np.outer(others, others)
    expected[element, element] = 1 / PRIOR.precision[element]
    assert_allclose(np.linalg.inv(whole(after.precision)), expected, atol=1e-7)
    assert_allclose(after.mean, np.where(others, p.mean, PRIOR.mean), atol=1e-7)


def test_embedding_pads_with_zeros(belief):
    precision, places = belief(0).precision, np.array([8, 0, 1, 3, 4, 6, 9])
    expected = np.zeros((10, 10))
    expected[np.ix_(places, places)] = whole(precision)
    assert_allclose(whole(precision.embedded(places, 10)), expected)


def test_a_cut_keeps_the_rank_and_the_diagonal():
    matrix = LowRank(np.ones(N), np.random.default_rng(0).normal(size=(N, 5)), 2)
    assert matrix.trimmed().u.shape == (N, 2)
    assert_allclose(matrix.trimmed().diagonal(), matrix.diagonal())


def test_a_dense_matrix_converts_without_loss(belief):
    matrix = whole(belief(0).precision.embedded(np.arange(N), N + 1))
    assert_allclose(whole(LowRank.of_dense(Dense(matrix), N)), matrix, atol=1e-6)


@pytest.mark.parametrize("rank", [0, 20])
def test_few_probes_find_a_diagonal_or_a_low_rank_curvature(rank):
    rng = np.random.default_rng(0)
    true = LowRank(rng.random(200) * (rank == 0), rng.normal(size=(200, rank)), 48)
    moves = rng.normal(size=(48, 200))
    assert_allclose(whole(true.fitted(moves, true.times(moves))), whole(true), atol=1e-3)


def test_forgetting_some_leaves_the_rest_their_marginal(belief):
    p, vague = belief(0), SimpleNamespace(mean=np.zeros(N), precision=np.full(N, 1e-8))
    rho = np.array([1, 1, 1, 1, 0.9, 0.2, 0.2])
    before, after = (np.linalg.inv(whole(q.precision)) for q in (p, p.forget(vague, rho, np.arange(N))))
    assert_allclose(after[:4, :4], before[:4, :4], atol=1e-5)
    assert (after.diagonal()[4:] > before.diagonal()[4:]).all()


def test_both_forms_forget_alike_where_rho_takes_three_values(belief):
    p, rho = belief(0), np.array([1, 1, 0.9, 0.9, 0.9, 0.2, 0.2])
    kept = p.forget(PRIOR, rho, np.arange(N))
    dense = Normal(p.mean, Dense(whole(p.precision))).forget(PRIOR, rho, np.arange(N))
    assert_allclose(kept.mean, dense.mean, atol=1e-5)
    assert_allclose(whole(kept.precision), dense.precision.matrix, atol=1e-5)
