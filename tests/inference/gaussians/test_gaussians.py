"""Each form of a precision against plain NumPy."""

from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from bayes_rrnade.inference.gaussians import Bordered, Dense, LowRank, Normal, joined, taken

N = 7
EYE, ORDER, CORE = np.eye(N), np.arange(N), np.array([0, 2])
PRIOR = SimpleNamespace(mean=np.linspace(-1, 2, N), precision=np.geomspace(0.01, 2, N))
VAGUE = SimpleNamespace(mean=np.full(N, 50.0), precision=np.full(N, 1e-8))


def whole(matrix):
    return matrix.dense().matrix[0]


def made(form, seed):
    """The prior times a random factor, for one member."""
    rng, rank = np.random.default_rng(seed), 0 if form == "diagonal" else 3
    d, u = PRIOR.precision + rng.gamma(1, 2, (1, N)), 5 * rng.normal(size=(1, N, rank))
    matrix = LowRank(d, u, N * bool(rank))
    if form == "bordered":
        tail, rows = np.setdiff1d(ORDER, CORE), matrix.dense().matrix[:, CORE]
        matrix = Bordered(
            CORE, tail, Dense(rows[..., CORE]), rows[..., tail], LowRank(d[:, tail], u[:, tail], N)
        )
    return Normal(3 * rng.normal(size=(1, N)), matrix.dense() if form == "dense" else matrix)


@pytest.fixture(params=["dense", "low-rank", "diagonal", "bordered"])
def form(request):
    return request.param


def test_a_root_whitens_colours_and_solves(form):
    precision, other = made(form, 0).precision, made(form, 1).precision
    matrix, inverse = whole(precision), np.linalg.inv(whole(other))
    for root in (precision.root, precision.root_in(np.array([3, 2, 6, 1, 5, 0, 4]))):
        t = root.whiten(EYE[None])[0].T
        assert_allclose(t.T @ t, matrix, atol=1e-9)
        assert_allclose(root.colour(t.T[None])[0], EYE, atol=1e-9)
        assert_allclose(root.whiten_slope(t[None])[0], EYE, atol=1e-9)
        assert_allclose(root.solve(matrix[None])[0], EYE, atol=1e-9)
        assert root.log_det[0] == pytest.approx(np.linalg.slogdet(matrix)[1])
    assert_allclose(precision.sandwich(other)[0], np.diag(matrix @ inverse @ matrix))


def test_the_density_is_the_textbooks_and_the_divergence_near_kl(form):
    p = made(form, 0)
    q = Normal(p.mean + 0.01, p.precision * 1.02)
    a, gap = whole(p.precision), np.full(N, 0.01)
    assert 2 * p.log_density(q.mean)[0] == pytest.approx(np.linalg.slogdet(a)[1] - gap @ a @ gap)
    assert 2 * p.divergence(q)[0] == pytest.approx(N * (0.02 - np.log(1.02)) + gap @ a @ gap, rel=0.02)


def test_members_do_not_touch_each_other(form):
    members, rho = [made(form, seed) for seed in range(3)], np.random.default_rng(0).random((3, N))
    together = joined(members).forget(PRIOR, rho, ORDER)
    for k, member in enumerate(members):
        alone, picked = member.forget(PRIOR, rho[[k]], ORDER), taken(together, [k])
        assert_allclose(picked.mean, alone.mean)
        assert_allclose(whole(picked.precision), whole(alone.precision), atol=1e-9)


@pytest.mark.parametrize("rho", [0, 0.3, 1])
@pytest.mark.parametrize("blur", [0, 1e-12], ids=["one", "nearly one"])
def test_one_rho_gives_the_power_prior(form, rho, blur):
    p = made(form, 0)
    kept = p.forget(PRIOR, np.abs(rho - blur * ORDER)[None], ORDER)
    matrix = rho * whole(p.precision) + (1 - rho) * np.diag(PRIOR.precision)
    shift = rho * p.precision.times(p.mean)[0] + (1 - rho) * PRIOR.precision * PRIOR.mean
    assert_allclose(whole(kept.precision), matrix, atol=1e-6)
    assert_allclose(kept.mean[0], np.linalg.solve(matrix, shift), atol=1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_a_chain_keeps_between_the_least_and_the_most_that_any_rho_would(seed):
    p, rng = made("dense", seed), np.random.default_rng(seed)
    rho = rng.choice([0, 0.2, 0.9, 1], N) if seed % 2 else rng.random(N)
    before, kept = whole(p.precision), whole(p.forget(VAGUE, rho[None], rng.permutation(N)).precision)
    assert np.linalg.eigvalsh(rho.max() * before - kept).min() > -1e-6
    assert np.linalg.eigvalsh(kept - rho.min() * before).min() > -1e-6


def test_slight_forgetting_under_a_vague_prior_moves_no_mean(form):
    p, rho = made(form, 0), np.random.default_rng(0).uniform(0.5, 1, (1, N))
    assert_allclose(p.forget(VAGUE, rho, ORDER).mean, p.mean, atol=1e-4)


@pytest.mark.parametrize("element", [1, 4])
def test_a_reset_leaves_the_others_their_joint_distribution(form, element):
    p, others = made(form, 0), element != ORDER
    after = p.reset(PRIOR, element)
    expected = np.linalg.inv(whole(p.precision)) * np.outer(others, others)
    expected[element, element] = 1 / PRIOR.precision[element]
    assert_allclose(np.linalg.inv(whole(after.precision)), expected, atol=1e-7)
    assert_allclose(after.mean, np.where(others, p.mean, PRIOR.mean), atol=1e-7)


def test_embedding_pads_with_zeros_and_a_marginal_integrates_out(form):
    precision, places = made(form, 0).precision, np.array([0, 1, 3, 4, 6, 8, 9])
    expected = np.zeros((10, 10))
    expected[np.ix_(places, places)] = whole(precision)
    assert_allclose(whole(precision.embedded(places, 10)), expected)
    some = np.array([0, 1, 2, 5])
    covariance = np.linalg.inv(whole(precision))[np.ix_(some, some)]
    assert_allclose(np.linalg.inv(whole(precision.marginal(some))), covariance, atol=1e-9)


def test_a_cut_keeps_the_rank_and_the_diagonal():
    matrix = LowRank(np.ones((1, N)), np.random.default_rng(0).normal(size=(1, N, 5)), 2)
    assert matrix.trimmed().u.shape == (1, N, 2)
    assert_allclose(matrix.trimmed().diagonal(), matrix.diagonal())


def test_a_dense_matrix_converts_without_loss(form):
    dense = made(form, 0).precision.embedded(ORDER, N + 1).dense()
    assert_allclose(whole(LowRank.of_dense(dense, N)), whole(dense), atol=1e-6)


@pytest.mark.parametrize("rank", [0, 20])
def test_few_probes_find_a_diagonal_or_a_low_rank_curvature(rank):
    rng = np.random.default_rng(0)
    true = LowRank(rng.random((1, 200)) * (rank == 0), rng.normal(size=(1, 200, rank)), 48)
    moves = rng.normal(size=(1, 48, 200))
    assert_allclose(whole(true.fitted([(moves, true.times(moves))])), whole(true), atol=1e-3)


def test_forgetting_some_leaves_the_rest_their_marginal():
    p, rho = made("dense", 0), np.array([[1, 1, 1, 1, 0.9, 0.2, 0.2]])
    before, after = (np.linalg.inv(whole(q.precision)) for q in (p, p.forget(VAGUE, rho, ORDER)))
    assert_allclose(after[:4, :4], before[:4, :4], atol=1e-5)
    assert (after.diagonal()[4:] > before.diagonal()[4:]).all()


def test_a_precision_that_rounding_has_made_singular_still_has_a_root():
    direction = np.geomspace(1, 1e6, N)
    matrix = 1e12 * np.outer(direction, direction) + 1e-8 * EYE
    with pytest.raises(np.linalg.LinAlgError):
        np.linalg.cholesky(matrix)
    kept = Normal(np.zeros((1, N)), Dense(matrix[None])).forget(PRIOR, np.linspace(0.5, 1, N)[None], ORDER)
    root = Dense(matrix[None]).root.matrix[0]
    assert_allclose(root.T @ root, matrix, rtol=1e-9)
    assert np.isfinite(kept.draw(EYE)).all()
