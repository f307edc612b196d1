"""Each form of the posterior: under each policy, by element, as plates grow, and across a restart."""

import copy
import pickle
from functools import partial

import numpy as np
import pyro
import pyro.distributions as dist
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from bayes_rrnade import InputError, StreamingSVI, load
from models.matrix_factorisation import model as factorisation

FORMS = ["full", "low-rank", "diagonal"]
LEVELS, EVERY = np.array([-3.0, -1, 0, 1, 2, 4]), np.arange(30) % 6


def regression(x, y):
    w = pyro.sample("w", dist.Normal(0.0, 10.0).expand([3]).to_event(1))
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Normal(x @ w, 1.0), obs=y)


def flat(group, y, groups=6):
    with pyro.plate("groups", groups):
        level = pyro.sample("level", dist.Normal(0.0, 10.0))
    noise = pyro.sample("noise", dist.LogNormal(0.0, 1.0))
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Normal(level[group], noise), obs=y)


def hierarchy(group, y, groups=6):
    centre, spread = (
        pyro.sample("centre", dist.Normal(0.0, 10.0)),
        pyro.sample("spread", dist.HalfNormal(5.0)),
    )
    with pyro.plate("groups", groups):
        level = pyro.sample("level", dist.Normal(centre, spread))
    noise = pyro.sample("noise", dist.LogNormal(0.0, 1.0))
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Normal(level[group], noise), obs=y)


def intercept(group, y):
    shared = pyro.sample("shared", dist.Normal(0.0, 10.0))
    with pyro.plate("groups", 6):
        level = pyro.sample("level", dist.Normal(0.0, 5.0))
    with pyro.plate("rows", len(y)):
        pyro.sample("y", dist.Normal(shared + level[group], 1.0), obs=y)


def correlated(rng, w=(1.0, 2.0, -1.0)):
    x = np.column_stack([np.ones(32), 5 + rng.normal(size=(32, 1)) + 0.3 * rng.normal(size=(32, 2))])
    return x, x @ w + rng.normal(size=32)


def grouped(rng, levels=LEVELS, group=EVERY):
    return torch.tensor(group), levels[group] + rng.normal(size=len(group))


def settled(model, forgetting, covariance, seed=0):
    stream, rng = StreamingSVI(model, forgetting, covariance=covariance), np.random.default_rng(seed)
    for _ in range(12):
        stream.update(*grouped(rng))
    return stream, rng


def moments(stream, site="level"):
    draws = stream.posterior()[site]
    return draws.mean(axis=0), draws.std(axis=0)


@pytest.mark.parametrize("covariance", ["auto", "full", "low-rank"])
def test_correlated_inputs_get_the_closed_form(covariance):
    stream, rng = StreamingSVI(regression, "none", covariance=covariance), np.random.default_rng(0)
    batches = [correlated(rng) for _ in range(6)]
    for batch in batches:
        stream.update(*batch)
    x, y = map(np.concatenate, zip(*batches, strict=True))
    exact, (mean, spread) = np.linalg.inv(x.T @ x + np.eye(3) / 100), moments(stream, "w")
    assert_allclose(mean, exact @ x.T @ y, atol=0.005)
    assert_allclose(spread, np.sqrt(exact.diagonal()), rtol=0.06)


@pytest.mark.parametrize("covariance", FORMS)
@pytest.mark.parametrize("forgetting", ["learned", "none", 0.99, "hpp", "mhpp", "pvb"])
def test_every_policy_follows_a_jump_as_far_as_it_should(forgetting, covariance):
    stream, rng = StreamingSVI(regression, forgetting, covariance=covariance), np.random.default_rng(0)
    for jump in [0] * 6 + [10] * 4:
        stream.update(*correlated(rng, (1.0 + jump, 2.0, -1.0)))
    kept = {"none": 1, 0.99: 0.99**32, "pvb": 0.99}.get(forgetting)
    expected = 10 if kept is None else 10 * (kept ** np.arange(4)).sum() / (kept ** np.arange(10)).sum()
    room = (
        2.2 if covariance == "diagonal" and kept else 0.4
    )  # A diagonal undercounts what correlated inputs tell.
    assert moments(stream, "w")[0] @ [1, 5, 5] - 6 == pytest.approx(expected, abs=room)


@pytest.mark.parametrize("covariance", ["dense", "", None, 3, ["full"]])
def test_an_unknown_form_is_refused(covariance):
    with pytest.raises(InputError, match="covariance must be one of"):
        StreamingSVI(flat, covariance=covariance)


@pytest.mark.parametrize("covariance", FORMS)
@pytest.mark.parametrize(("model", "forgetting"), [(flat, "learned"), (hierarchy, "mhpp")])
def test_a_jump_in_one_group_leaves_the_others(model, forgetting, covariance):
    before, rng = settled(model, forgetting, covariance)
    (mean, spread), moved = moments(before), LEVELS + [8, 0, 0, 0, 0, 0]
    for group, room in ((EVERY, 1.5), (0 * EVERY, 0.3)):
        stream = copy.deepcopy(before)
        update = stream.update(*grouped(rng, moved, group))
        new_mean, new_spread = moments(stream)
        assert abs(new_mean[0] - moved[0]) < 3 * new_spread[0] < 2
        assert (np.abs(new_mean - mean) < room * spread)[1:].all()
        assert (new_spread < 1.15 * spread)[1:].all()
        assert update.element_rho["level"][0] == 0 and update.element_rho["level"][1:].min() > 0.99
        assert list(update.rho) == stream.parts


@pytest.mark.parametrize("forgetting", ["learned", "mhpp"])
@pytest.mark.parametrize("seed", range(2))
def test_a_jump_too_small_for_one_batch_is_found_over_several(forgetting, seed):
    stream, rng = settled(flat, forgetting, "auto", seed)
    spread, moved = moments(stream)[1], LEVELS + [1.5, 0, 0, 0, 0, 0]
    for _ in range(8):
        stream.update(*grouped(rng, moved))
    mean, new_spread = moments(stream)
    assert_allclose(mean, moved, atol=0.5)
    assert (new_spread < 1.15 * spread)[1:].all()


@pytest.mark.parametrize("covariance", ["full", "low-rank"])
def test_absent_groups_outlast_drift_in_others_that_share_their_intercept(covariance):
    stream, rng = settled(intercept, "learned", covariance)
    for step in range(25):
        stream.update(*grouped(rng, LEVELS + step * np.array([0.15, -0.15, 0, 0, 0, 0]), EVERY % 3))
    draws = stream.posterior()
    absent = draws["shared"][:, None] + draws["level"][:, 3:]
    assert_allclose(absent.mean(axis=0), LEVELS[3:], atol=1)
    assert absent.std(axis=0).max() < 1


@pytest.mark.parametrize(("covariance", "groups"), [*((form, 9) for form in FORMS), ("auto", 320)])
def test_a_plate_grows_and_keeps_its_old_groups(covariance, groups):
    stream, rng = settled(flat, "learned", covariance)
    mean, spread = moments(stream)
    stream.update(*grouped(rng, np.full(groups, 7.0), np.full(30, groups - 1)), groups=groups)
    new_mean, new_spread = moments(stream)
    assert_allclose(new_mean[:6], mean, atol=0.03)
    assert_allclose(new_spread[:6], spread, rtol=0.1)
    assert_allclose(new_spread[6:-1], 10, rtol=0.1)
    assert new_mean[-1] == pytest.approx(7, abs=0.5)


@pytest.mark.parametrize("covariance", FORMS)
def test_copies_of_a_young_stream_go_on_as_it_does_after_a_failed_update(covariance, tmp_path):
    stream, rng = StreamingSVI(hierarchy, covariance=covariance), np.random.default_rng(0)
    stream.update(*grouped(rng))
    for _ in range(2):
        stream.save(tmp_path / "young")
        twins = [
            load(tmp_path / "young", model=hierarchy),
            pickle.loads(pickle.dumps(stream)),
            copy.deepcopy(stream),
        ]
        with pytest.raises(InputError):
            stream.update(*grouped(rng, np.full(8, np.inf)), groups=8)
        batch = grouped(rng)
        for each in (stream, *twins):
            each.update(*batch)
        for twin in twins:
            assert_array_equal(twin.posterior()["level"], stream.posterior()["level"])


def test_rows_that_cannot_tell_a_new_intercept_from_a_new_line_leave_the_slopes_in_doubt():
    def line(x, y):
        w = pyro.sample("w", dist.Normal(0.0, 1.0).expand([3]).to_event(1))
        with pyro.plate("rows", len(y)):
            pyro.sample("y", dist.Normal(w[0] + x @ w[1:], 1.0), obs=y)

    stream, rng = StreamingSVI(line), np.random.default_rng(0)
    for x in rng.normal(size=(20, 16, 2)):
        stream.update(x, 1 + x[:, 0] + rng.normal(size=16))
    before = moments(stream, "w")[1]
    stream.update([0.7, 0.0] + 0.1 * rng.normal(size=(16, 2)), -1 + rng.normal(size=16))
    assert (moments(stream, "w")[1] > 3 * before).all()


def test_shared_values_stay_sound_where_many_others_are_tied_in_pairs():
    rng, count, rows = np.random.default_rng(0), 1000, 700
    user, item = rng.integers(count, size=2 * rows), (count * rng.random(2 * rows) ** 3).astype(int)
    rating = rng.normal(7 + rng.normal(size=count)[user] + rng.normal(size=count)[item], 1.2)
    stream = StreamingSVI(partial(factorisation, users=count, items=count), "none")
    stream.update(user[:rows], item[:rows], rating[:rows])
    level = stream.posterior(200)["level"]
    assert level.mean() == pytest.approx(7, abs=0.3) and 0.04 < level.std() < 0.2
    assert stream.log_predictive(user[rows:], item[rows:], rating[rows:]) / rows > -2.05
