"""The experts of the default classifier, and the features that they hand to the combiner.

An *expert* is a model that predicts the class by itself: the memory, the labels' order, the two logistic
regressions, and the network. Each class gets the 24 features of `NAMES`, most of them logarithms of smoothed
probabilities. Those of an expert that is not in use are 0.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from ..features.scaling import Scaler
from ..memory import codes, metric, neighbours, storing, votes
from ..memory.metric import Found
from ..memory.neighbours import Metric, Search
from ..memory.state import Memory, new_memory
from ..memory.votes import Votes
from ..network.state import Network
from ..runtime.jit import inline, kernel
from ..runtime.numerics import copy
from ..runtime.records import Matrix, Vector
from ..runtime.simd import (
    LANES,
    exp,
    if_missing,
    load,
    log,
    maximum,
    pack,
    padded,
    splat,
    store,
    total,
    zeros,
)
from . import combiner, gaussian, label_order, logistic
from .combiner import Combiner, Scratch
from .label_order import LabelOrder
from .logistic import Logistic

# Where in `NAMES` each kind of feature starts. The memory's eight votes come first.
ORDER, VOTE, SLOW, POSTERIOR, QUICK, RETURNING, FEATURES = 8, 15, 16, 18, 22, 23, 24
PARTS = ("memory", "linear slow", "linear quick", "combiner")  # As `end_block` reports them.
_MEMORY_PART, _FIRST_GAUSSIAN_PART = range(2)
NAMES = (
    *(f"memory: {span}, {width}" for span in ("32", "128", "512", "all") for width in ("wide", "narrow")),
    *(f"labels: {pace} frequency" for pace in ("quick", "middling", "slow")),
    *(f"labels: {name}" for name in ("transition", "last", "run", "absence")),
    "memory: average",
    *(name + form for name in ("linear: slow", "network: posterior") for form in ("", ", levelled")),
    *("network: density", "network: prior", "linear: quick", "memory: returning class"),
)
_WHOLE_WIDE, _WHOLE_NARROW = 2 * neighbours.WHOLE + votes.WIDE, 2 * neighbours.WHOLE + votes.NARROW
_SLOW_FREQUENCY = ORDER + label_order.SLOW
_SLOW_LANE, _QUICK_LANE = 0, QUICK - SLOW  # In `Desk.chances`, whose lane i is behind feature SLOW + i.
KNOWN_CLASSES, KNOWN_COLUMNS = range(2)  # Entries of `Opinions.sizes`.

# The prior mean of the combiner's weights. The experts see the same rows, so each gets a little, and these
# add up to about 1: for each of the eight votes, each expert's main feature, and the slow frequency.
_VOTE_TRUST, _EXPERT_TRUST, _FREQUENCY_TRUST = 0.05, 0.15, 0.1
_RETURNING_TRUST = 1.5  # High from the start, since classes return too seldom to learn it in time.

_ABSENT = 512  # Rows after which a class counts as gone: the length of the longest span short of the whole.
# Its vote s then gives the feature gain·s^power: enough to outweigh the others, but only if s is near 1.
_RETURNING_GAIN, _RETURNING_POWER = 10, 4
_FEW = 0.02  # A vote's feature is log(1 + share/_FEW), so that a class with no neighbours is not ruled out.
_UNSURE = 0.7  # A row whose label got a smaller share is hard. More would turn the archive over sooner.
_FLOOR = 0.01  # Added to a probability, so that its log cannot veto a class.
# A *levelled* feature is gain·log(p + shift). It is nearly linear in p, so it suits an expert that is sure
# and often wrong. The gain brings its range near that of the plain feature.
_LEVELLED_GAIN, _LEVELLED_SHIFT = 3, 0.5
_LEVELLED_SLOPE = _LEVELLED_GAIN * 0.5 / (0.5 + _LEVELLED_SHIFT)  # Against log p, at p = ½.


class Experts(NamedTuple):
    use_network: bool
    use_linear: bool
    use_labels: bool
    memory: Memory
    metric: Metric
    votes: Votes
    logistic: Logistic
    order: LabelOrder
    combiner: Combiner


class Opinions(NamedTuple):
    """What the experts saw and said of one row: all they need to learn its label later."""

    x: Vector  # [columns] As given. Empty with no memory.
    found: Found
    slow: Vector  # The regressors.
    quick: Vector
    order: Vector  # `LabelOrder.now` at the time.
    features: Matrix  # [classes, 24]
    sizes: Vector  # [2] The classes and the columns that were known.


class Desk(NamedTuple):
    """Scratch space."""

    search: Search
    combiner: Scratch
    chances: Matrix  # [classes, 8] The probabilities behind the features from SLOW to QUICK.
    proba: Vector  # [classes]
    errors: Vector  # [classes]
    x: Vector  # [columns]


def new_experts(
    names: Collection[str], rows: int, columns: int, classes: int, mode: int, rho: float
) -> Experts:
    """The experts in `names`, with a memory of `rows` rows. The others get no rows or columns."""
    rows, linear = rows if "memory" in names else 0, "linear" in names
    stored = new_memory(rows, columns if rows else 0, classes)
    trust = zeros(FEATURES)
    trust[:ORDER], trust[[VOTE, SLOW, QUICK, POSTERIOR]] = _VOTE_TRUST, _EXPERT_TRUST
    trust[_SLOW_FREQUENCY], trust[RETURNING] = _FREQUENCY_TRUST, _RETURNING_TRUST
    return Experts(
        "network" in names,
        linear,
        "labels" in names,
        stored,
        neighbours.new_metric(len(stored.unit)),
        votes.new_votes(stored, mode, rho),
        logistic.new_logistic(columns * linear, classes, mode, rho),
        label_order.new_label_order(classes, mode, rho),
        combiner.new_combiner(trust, mode, rho),
    )


def opinion_shapes(names: Collection[str], columns: int, classes: int) -> Opinions:
    """The shape of each array of `Opinions`."""
    x, linear = (columns * ("memory" in names),), columns * ("linear" in names)
    regressors = (padded(1 + logistic.PER_COLUMN * linear),), (padded(1 + linear),)
    features = classes, FEATURES
    return Opinions(x, metric.FOUND_SHAPES, *regressors, (3,), features, (2,))  # type: ignore[arg-type]


def numbers_in(names: Collection[str], rows: int, columns: int, classes: int) -> int:
    """Roughly how many numbers the experts keep."""
    stored = rows * (3 + columns) * ("memory" in names)
    return stored + 8 * columns * (classes + gaussian.GROUP) * ("linear" in names) + classes**2


def new_desk(e: Experts) -> Desk:
    classes = len(e.order.seen)
    search, scratch = neighbours.new_search(e.memory), combiner.new_scratch(FEATURES)
    return Desk(
        search, scratch, zeros(classes, LANES), zeros(classes), zeros(classes), zeros(len(e.memory.unit))
    )


@kernel
def _ask_memory(e: Experts, s: Scaler, row: int, o: Opinions, desk: Desk) -> None:
    """The memory's features: log(1 + s/_FEW) for each vote's share s, and the log of their average.

    That average is of 1 + s/_FEW, under the posterior over the votes. The other experts forget an absent
    class, so a clear vote for one gets a strong feature of its own, RETURNING.
    """
    neighbours.search(e.memory, e.metric, s, o.x, desk.search)
    metric.keep(e.memory, desk.search, o.found)
    votes.count(e.votes, e.memory, desk.search, o.features)
    for c in range(len(o.features)):
        if e.order.now[label_order.NEWEST] - e.order.seen[c] > _ABSENT:
            o.features[c, RETURNING] = _RETURNING_GAIN * o.features[c, _WHOLE_NARROW] ** _RETURNING_POWER
        odds = 1 + load(o.features, c) * (1 / _FEW)
        store(log(odds), o.features, c)
        o.features[c, VOTE] = math.log(total(odds * load(e.votes.belief, 0)))


@kernel
def _chances(e: Experts, net: Network, o: Opinions, chances: np.ndarray) -> None:
    """Fill `chances` [classes, 8] with a softmax over the classes in each lane (see `runtime.simd`).

    The lanes are the slow regression (twice), the network's posterior (twice), its two factors
    p(row | class) and P(class), and the quick regression. The last is unused.
    """
    top, mass = splat(-np.inf), splat(0.0)
    for c in range(len(chances)):
        slow = gaussian.dot(e.logistic.slow.mean[c], o.slow)
        quick = gaussian.dot(e.logistic.quick.mean[c], o.quick)
        density, prior = net.tape.log_density[-1, c], net.tape.out[-1, c, net.components]
        logits = pack(slow, slow, density + prior, density + prior, density, prior, quick)
        store(logits, chances, c)
        top = maximum(top, logits)
    for c in range(len(chances)):
        logits = load(chances, c) - top
        weights = if_missing(logits, logits, exp(logits))
        store(weights, chances, c)
        mass += weights
    mass = 1 / mass
    for c in range(len(chances)):
        store(load(chances, c) * mass, chances, c)


@kernel
def _ask_linear_and_network(e: Experts, net: Network, o: Opinions, desk: Desk) -> None:
    """The features from SLOW to QUICK: log(p + floor) for each of `_chances`, or its levelled form."""
    _chances(e, net, o, desk.chances)
    linear, network = 1.0 * e.use_linear, 1.0 * e.use_network
    power = pack(linear, _LEVELLED_GAIN * linear, network, _LEVELLED_GAIN * network, network, network, linear)
    shift = pack(_FLOOR, _LEVELLED_SHIFT, _FLOOR, _LEVELLED_SHIFT, _FLOOR, _FLOOR, _FLOOR, 1.0)
    for c in range(len(desk.chances)):
        chances = load(desk.chances, c)
        features = power * log(chances + shift)
        store(if_missing(chances, 0.0, features), o.features, c, SLOW)  # A broken network is silent.


@kernel
def _fade(features: np.ndarray, familiarity: float) -> None:
    """When labels stop coming, silence what leans on the last one: most of their order, and the network."""
    for c in range(len(features) if familiarity < 1 else 0):
        for at in range(ORDER, QUICK):
            if at >= POSTERIOR or (at < VOTE and at != _SLOW_FREQUENCY):
                features[c, at] *= familiarity


@kernel
def predict(
    e: Experts, s: Scaler, net: Network, x: np.ndarray, row: int, o: Opinions, desk: Desk, proba: np.ndarray
) -> None:
    """Ask each expert about x [columns], keep what they say in `o`, and combine it into `proba` [classes]."""
    o.sizes[KNOWN_CLASSES], o.sizes[KNOWN_COLUMNS] = len(proba), len(o.x)
    copy(x[: len(o.x)], o.x)
    copy(e.order.now, o.order)
    logistic.regressors(e.logistic, s, x, o.slow, o.quick)
    if e.use_labels and len(proba):
        label_order.describe(e.order, row, o.features, ORDER)
    _ask_linear_and_network(e, net, o, desk)
    if e.memory.size:
        _ask_memory(e, s, row, o, desk)
    _fade(o.features, label_order.familiarity(e.order, row))
    combiner.predict(e.combiner, o.features, proba)


@kernel
def information(e: Experts, o: Opinions, desk: Desk, proba: np.ndarray, top: int) -> float:
    """The mutual information of the label and the weights of the combiner and of the slow regression.

    The regression's log odds are a difference of two classes' scores, so their variance is 2·uᵀPu.
    """
    more = 0.0
    if e.use_linear:
        more = 2 * gaussian.variance(e.logistic.slow, o.slow) * _trust(e, SLOW) ** 2
    return combiner.information(e.combiner, o.features, proba, top, more, desk.combiner)


@inline
def _trust(e: Experts, at: int) -> float:
    """How far the log odds follow an expert's near even odds, through feature `at` and its levelled form."""
    theta, prior = e.combiner.theta.mean[combiner.SHARED], e.combiner.prior_mean
    return theta[at] + prior[at] + _LEVELLED_SLOPE * (theta[at + 1] + prior[at + 1])


@kernel
def advance(e: Experts, s: Scaler) -> None:
    """Let the memory's units and the regressions' trends follow the scaler, once it has taken a row in."""
    codes.follow(e.memory, s)
    logistic.follow(e.logistic, s)


@kernel
def _teach_memory(e: Experts, s: Scaler, row: int, label: int, o: Opinions, desk: Desk) -> None:
    """Update the metric and the belief in each vote, and store the row. Columns new since are missing."""
    for j in range(len(desk.x)):
        desk.x[j] = o.x[j] if j < o.sizes[KNOWN_COLUMNS] else np.nan
    hard = True
    if label < o.sizes[KNOWN_CLASSES]:
        hard = o.features[label, _WHOLE_WIDE] < math.log(1 + _UNSURE / _FEW)
        votes.learn(e.votes, exp(load(o.features, label)))
        metric.learn(e.memory, e.metric, s, desk.x, o.found, label, desk.search)
    storing.store_row(e.memory, s, desk.x, row, label, hard)


@kernel
def learn(
    e: Experts,
    s: Scaler,
    net: Network,
    row: int,
    label: int,
    o: Opinions,
    desk: Desk,
    proba: np.ndarray,
    late: int,
) -> None:
    """Teach the label of `row` to the combiner and to all experts but the network.

    `o` and `proba` are what `predict` gave. If weights may have moved since, the label is `late`. The
    combiner learns from what the experts said then, so it learns nothing from a class new since.
    """
    if late:
        proba = desk.proba[: int(o.sizes[KNOWN_CLASSES])]
        combiner.predict(e.combiner, o.features, proba)
        _chances(e, net, o, desk.chances)
    if label < o.sizes[KNOWN_CLASSES]:
        combiner.learn(e.combiner, o.features, label, proba, desk.combiner)
    if e.memory.size:
        _teach_memory(e, s, row, label, o, desk)
    if e.use_linear:
        logistic.learn(e.logistic.slow, o.slow, label, desk.chances[:, _SLOW_LANE], desk.errors)
        logistic.learn(e.logistic.quick, o.quick, label, desk.chances[:, _QUICK_LANE], desk.errors)
    label_order.learn(e.order, row, o.order, label)


@kernel
def end_block(e: Experts, report: np.ndarray) -> None:
    """Forget, and put the mean and interval of ρ for each of `PARTS` in `report` [parts, 3]."""
    votes.report(e.votes)
    copy(e.votes.report, report[_MEMORY_PART])
    for part, g in enumerate((e.logistic.slow, e.logistic.quick, e.combiner.theta)):
        gaussian.forget(g)
        copy(g.forgetting.report[gaussian.SOLE_GROUP], report[_FIRST_GAUSSIAN_PART + part])
