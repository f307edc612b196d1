"""The classifier's kernels against plain NumPy. Kernels cannot be called alone, so these read the state."""

import copy

import numpy as np
import pytest
from scipy.special import softmax

from bayes_rrnade import Classifier, DensityEstimator
from bayes_rrnade.kernels.classifier import experts, gaussian
from bayes_rrnade.kernels.memory import state as memory


def stream(rows, columns=3, classes=3, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, columns))
    return x, (x[:, :1] * np.linspace(-2, 2, classes) + rng.gumbel(size=(rows, classes))).argmax(axis=1)


def trained(rows, columns=3, classes=3, **settings):
    """A model, and 40 more rows as (dict, label, class code)."""
    (x, y), model = stream(rows + 40, columns, classes), Classifier(**settings)
    model.run(x[:rows], y[:rows])
    rest = zip(x[rows:].tolist(), y[rows:].tolist(), strict=True)
    return model, [(dict(enumerate(row)), label, model.classes.index(label)) for row, label in rest]


def covariance(g):
    """The groups' blocks as one matrix."""
    full = np.zeros((len(g.debt),) * 2)
    for first in range(0, len(full), gaussian.GROUP):
        block = g.covariance[first : first + gaussian.GROUP]
        full[first : first + len(block), first : first + len(block)] = block[:, : len(block)]
    return full


def natural(g):
    """Precision, the debt included, and precision times mean."""
    precision = np.linalg.inv(covariance(g))
    return precision + np.diag(g.debt), g.mean @ precision


def pooled(missed, credit, small_error):
    """The weight that a label is learned with."""
    return 1.0 if missed >= small_error else (credit + missed >= small_error) * small_error / missed


@pytest.mark.parametrize("columns", [3, 40])
def test_a_label_is_a_kalman_step_of_the_regression(columns):
    model, rest = trained(130, columns)
    state, weights = model._machine.state, []
    g = state.experts.logistic.slow
    for x, label, code in rest[:29]:
        mean, before, credit = g.mean.copy(), covariance(g), g.credit[0]
        model.learn_one(x, label)
        u = state.context.opinions.slow
        p = softmax(mean @ u)
        weights.append(weight := pooled(1 - p[code], credit, g.small_error))
        h = weight * max(1 - p @ p, 0.3 * (1 - p[code]))
        gain = before @ u / (1 + h * u @ before @ u)
        np.testing.assert_allclose(g.mean, mean + weight * np.outer(np.eye(3)[code] - p, gain), atol=1e-3)
        kept = np.equal.outer(*[np.arange(len(u)) // gaussian.GROUP] * 2)
        np.testing.assert_allclose(covariance(g), before - h * np.outer(gain, before @ u) * kept, atol=1e-10)
    assert min(weights) == 0 and 1 in weights and max(weights) > 1


@pytest.mark.parametrize("columns", [3, 40])
def test_mutual_information_is_that_of_the_linearised_model(columns):
    model, rest = trained(1000, columns)
    state, found = model._machine.state, model.uncertainty_one(rest[0][0])
    (prior, theta), said, p = state.experts.combiner, state.context.opinions, state.context.proba
    top = p.argmax()
    direction = (said.features[top] - p @ said.features) / (1 - p[top])
    trust = (prior + theta.mean[0])[experts.SLOW : experts.SLOW + 2] @ [1, 1.5]
    variance = direction @ covariance(theta) @ direction
    variance += 2 * trust**2 * said.slow @ covariance(state.experts.logistic.slow) @ said.slow
    assert found["entropy"] == pytest.approx(-p @ np.log(p))
    assert found["mutual_information"] == pytest.approx(0.5 * np.log1p(p[top] * (1 - p[top]) * variance))


@pytest.mark.parametrize("columns", [3, 40])
@pytest.mark.parametrize("rho", [0.9, 0.999])
def test_forgetting_is_the_power_prior(columns, rho):
    model, rest = trained(159, columns, forgetting=rho)
    panel = model._machine.state.experts
    parts = [panel.logistic.slow, panel.logistic.quick, panel.combiner.theta]
    before = [(*natural(g), rho ** g.block[gaussian.LABELS]) for g in parts]
    model.observe_one(rest[0][0])  # Ends the fifth block.
    for g, (precision, pulled, kept) in zip(parts, before, strict=True):
        assert kept < 1
        expected = kept * precision + (1 - kept) * g.prior_precision * np.eye(len(precision))
        np.testing.assert_allclose(natural(g)[0], expected, atol=1e-7)
        np.testing.assert_allclose(natural(g)[1], kept * pulled, atol=1e-7)


def test_the_combiner_is_log_linear_and_climbs_its_likelihood():
    model, rest = trained(130)
    state = model._machine.state
    prior, g = state.experts.combiner
    for x, label, code in rest[:20]:
        theta, before, credit = prior + g.mean[0], covariance(g), g.credit[0]
        proba = list(model.predict_proba_one(x).values())
        model.learn_one(x, label)
        features = state.context.opinions.features
        p = softmax(features @ theta)
        np.testing.assert_allclose(proba, p, rtol=1e-9)
        u = (features[code] - p @ features) / (1 - p[code])
        weight = pooled(1 - p[code], credit, g.small_error)
        gradient = weight * (1 - p[code]) * u
        precision = np.linalg.inv(before) + weight * (1 - p[code]) * max(p[code], 0.1) * np.outer(u, u)
        np.testing.assert_allclose(prior + g.mean[0], theta + np.linalg.solve(precision, gradient), atol=1e-9)


def slots_by_age(m):
    ring = (m.counters[memory.HEAD] + np.arange(min(m.size, m.counters[memory.SERIAL]))) % m.size
    return np.concatenate([ring, m.size + np.arange(m.counters[memory.ARCHIVED])])


def as_given(m, slots):
    values = m.values[slots].astype(float)
    units = np.where(abs(values) > 5, np.sign(values) * 5 * np.exp(abs(values) / 5 - 1), values)
    return units * m.unit + m.origin


def logarithms(state):
    """Of the metric: b, then the weights of the three columns."""
    return np.r_[state.experts.metric.log_offset, state.experts.metric.log_weight[:3]]


def distances(state, log_weight, raw, query):
    weight = np.exp(log_weight)
    return 0.5 * weight[0] + np.nansum(weight[1:] * abs(raw - query) / state.scaler.spread, axis=1)


@pytest.mark.parametrize(
    ("rows", "rho"), [(20, "learned"), (700, "learned"), (2500, "learned"), (2500, 0.99)]
)
def test_votes_are_those_of_the_nearest_row_of_each_pile(rows, rho):
    (x, y), (model, _) = stream(rows + 40), trained(rows, memory=2048, forgetting=rho)
    state = model._machine.state
    m, query = state.experts.memory, np.array([0.3, np.nan, -1.0])
    held = m.row[slots_by_age(m)]
    assert held[: m.size].tolist() == list(range(rows))[::-1][: m.size]
    model.predict_proba_one(dict(enumerate(query.tolist())))
    distance = distances(state, logarithms(state), x[held], query)
    search, age = state.work.search, {slot: age for age, slot in enumerate(slots_by_age(m))}
    for span, length in enumerate([32, 128, 512, 2048]):
        piles = slots_by_age(m)[:length] % 32
        nearest = np.array([age[search.slot[span, pile]] for pile in np.unique(piles)])
        least = [distance[:length][piles == pile].min() for pile in np.unique(piles)]
        assert nearest.max() < length
        np.testing.assert_allclose(distance[nearest], least, rtol=0.01)  # The codes are rounded.
        fading = 1.0 if rho == "learned" else rho ** (rows - held[nearest]) * (length >= 100)
        for width, power in enumerate([2, 8]):
            kernel = fading * distance[nearest] ** -power
            share = np.array([kernel[y[held[nearest]] == c].sum() for c in model.classes]) / (
                kernel.sum() + 1e-300
            )
            feature = state.context.opinions.features[:, 2 * span + width]
            np.testing.assert_allclose(feature, np.log1p(share / 0.02), atol=0.03)
            # Given the distances that the search found, rounding excuses nothing.
            kernel = fading * search.distance[span, np.unique(piles)].astype(float) ** -power
            share = np.array([kernel[y[held[nearest]] == c].sum() for c in model.classes])
            np.testing.assert_allclose(feature, np.log1p(share / (kernel.sum() + 1e-300) / 0.02), atol=1e-4)


@pytest.mark.parametrize("memory_rows", [64, 1088, 2200])
def test_skipping_blocks_changes_no_neighbour(memory_rows):
    """On columns that wander and change scale, with labels out of order."""
    rng = np.random.default_rng(0)
    x = rng.standard_t(2, size=(4000, 5)).cumsum(axis=0) * np.geomspace(1, 50, 4000)[:, None]
    model, waiting, skipped = Classifier(memory=memory_rows), [], []
    for i, row in enumerate(x.tolist()):
        waiting.append(model.observe_one(dict(enumerate(row))))
        state = model._machine.state
        m, search = state.experts.memory, state.work.search
        if i % 37 == 36 and i > 100:
            model.predict_proba_one(dict(enumerate(x[rng.integers(i)].tolist())))
            codes, slots = m.codes.transpose(0, 2, 1, 3).reshape(-1, 6).astype(int), slots_by_age(m)
            sums = abs(codes - search.query_codes[:6]) @ search.weight_codes[:6]
            piles = [slots[slots % 32 == pile] for pile in range(32)]
            assert search.slot[-1].tolist() == [pile[sums[pile].argmin()] for pile in piles]
            skipped.append(np.mean(search.bounds.ravel()[slots // 32] > sums[search.slot[-1]].max()))
        if len(waiting) > 5:
            model.learn_label(waiting.pop(rng.integers(6)), int(rng.integers(3)))
    assert memory_rows == 64 or np.mean(skipped) > 0.2


def test_far_values_stay_apart():
    x, y = stream(3000)
    far = np.arange(3000) % 400 < 2
    x[far, 0], y[far] = np.resize([100, 10_000], far.sum()), np.resize([3, 4], far.sum())
    model = Classifier(experts=["memory"])
    model.run(x, y)
    assert [model.predict_one({0: value, 1: 0.0, 2: 0.0}) for value in (100.0, 9000.0)] == [3, 4]


def test_the_scaler_is_the_same_eight_columns_at_a_time():
    rng = np.random.default_rng(0)
    x = np.round(rng.standard_t(2, size=(1500, 11)) * np.geomspace(0.1, 1e4, 11), 1)
    x[rng.random(x.shape) < 0.05], x[:700, 3], x[900:, 4], x[::100, 5] = np.nan, 1.0, x[900:, 4] + 1e6, 1e20
    lanes, plain = Classifier(), DensityEstimator(inputs=range(11))
    lanes.run(x, np.arange(1500) % 2)
    plain.run(x)
    for found, expected in zip(lanes._machine.state.scaler, plain._machine.state.scaler, strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_the_metric_follows_the_gradient_of_the_neighbours_vote():
    (x, y), (model, rest) = stream(340), trained(300)
    state = model._machine.state
    row, label, _ = rest[0]
    ticket = model.observe_one(row)
    held = state.experts.memory.row[state.context.opinions.found.slot.astype(int)]
    before = logarithms(state)

    def objective(log_weight):
        kernels = [distances(state, log_weight, x[rows], x[300]) ** -4 for rows in held]
        return sum(
            np.log(k[y[rows] == label].sum() / k.sum() + 0.05) for k, rows in zip(kernels, held, strict=True)
        )

    slope = (
        np.array([objective(before + step) - objective(before - step) for step in 1e-5 * np.eye(4)]) / 2e-5
    )
    model.learn_label(ticket, label)
    assert abs(slope).max() > 0.1
    np.testing.assert_allclose((logarithms(state) - before) / 0.1, slope.clip(-1, 1), atol=0.02)


def test_the_memory_keeps_its_rows_when_a_column_changes_scale():
    x, y = stream(1500)
    x[:, 0] = x[:, 0] * np.geomspace(1, 300, 1500) + np.linspace(0, 5000, 1500)
    model = Classifier()
    model.run(x, y)
    m = model._machine.state.experts.memory
    slots = slots_by_age(m)
    assert m.unit[0] > 100
    np.testing.assert_allclose(as_given(m, slots), x[m.row[slots]], atol=0.01)


def test_the_ring_is_in_the_order_of_rows_not_of_labels():
    (x, y), model = stream(100), Classifier()
    tickets = [model.observe_one(dict(enumerate(row))) for row in x.tolist()]
    for i in np.random.default_rng(0).permutation(100):
        model.learn_label(tickets[i], y[i])
    m = model._machine.state.experts.memory
    slots = slots_by_age(m)
    assert m.row[slots].tolist() == list(range(100))[::-1]
    assert [model.classes[code] for code in m.label[slots]] == y[::-1].tolist()
    np.testing.assert_allclose(as_given(m, slots), x[::-1], atol=1e-5)


def test_label_features_are_counts():
    model = Classifier(forgetting="none", experts=["labels"])
    model.run([{"x": 0.0}] * 7, list("aabaaba"))
    model.predict_proba_one({"x": 0.0})
    odds = np.exp(model._machine.state.context.opinions.features[:, experts.ORDER : experts.VOTE])
    np.testing.assert_allclose(odds[:, 0], [5 / 7 + 0.02, 2 / 7 + 0.02])
    np.testing.assert_allclose(odds[:, 3], [2.5 / 5 + 0.01, 2.5 / 5 + 0.01])  # a was followed by a, b, a, b.
    np.testing.assert_allclose(odds[:, 4:], [[np.e, 2.5 / 2.5, 2], [1, 1, 3]])


def test_reading_changes_nothing():
    model, rest = trained(100)
    before = copy.deepcopy(model._machine.export())
    model.uncertainty_one(rest[0][0])
    for name, array in model._machine.export().items():
        np.testing.assert_array_equal(array, before[name], name)
