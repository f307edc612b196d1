"""The experts of the default classifier, and the features that they hand to the combiner.

Each class gets the 24 features of `NAMES`. Those of an expert that is not in use are 0.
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

ORDER, VOTE, SLOW, POSTERIOR, QUICK, RETURNING, FEATURES = 8, 15, 16, 18, 22, 23, 24
PARTS = ("memory", "linear slow", "linear quick", "combiner")  # As `end_block` reports them.
NAMES = (
    *(f"memory: {span}, {width}" for span in ("32", "128", "512", "all") for width in ("wide", "narrow")),
    *(f"labels: {pace} frequency" for pace in ("quick", "middling", "slow")),
    *(f"labels: {name}" for name in ("transition", "last", "run", "absence")),
    "memory: average",
    *(name + form for name in ("linear: slow", "network: posterior") for form in ("", ", levelled")),
    *("network: density", "network: prior", "linear: quick", "memory: returning class"),
)
_WHOLE = 6  # The wide kernel on the whole memory; the narrow one is next.
_ABSENT = 512  # Rows.
_FEW, _UNSURE = 0.02, 0.7  # Shares of the vote: one that says little, and one below which a row is hard.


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
    order: Vector
    features: Matrix  # [classes, 24]
    sizes: Vector  # [2] The classes and the columns that were known.


class Desk(NamedTuple):
    """Scratch space."""

    search: Search
    combiner: Scratch
    chances: Matrix  # [classes, 8] The probabilities behind the last eight features.
    proba: Vector  # [classes]
    errors: Vector  # [classes]
    x: Vector  # [columns]


def new_experts(
    names: Collection[str], rows: int, columns: int, classes: int, mode: int, rho: float
) -> Experts:
    rows, linear = rows if "memory" in names else 0, "linear" in names
    stored = new_memory(rows, columns if rows else 0, classes)
    trust = zeros(FEATURES)
    trust[:ORDER], trust[[VOTE, SLOW, QUICK, POSTERIOR]], trust[ORDER + 2] = 0.05, 0.15, 0.1
    trust[RETURNING] = 1.5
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
    regressors = (padded(1 + 3 * linear),), (padded(1 + linear),)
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
    """The other experts forget an absent class, so a clear vote for one gets a strong feature of its own."""
    neighbours.search(e.memory, e.metric, s, o.x, desk.search)
    metric.keep(e.memory, desk.search, o.found)
    votes.count(e.votes, e.memory, desk.search, o.features)
    for c in range(len(o.features)):
        if e.order.now[label_order.NEWEST] - e.order.seen[c] > _ABSENT:
            o.features[c, RETURNING] = 10 * o.features[c, _WHOLE + 1] ** 4
        odds = 1 + load(o.features, c) * (1 / _FEW)
        store(log(odds), o.features, c)
        o.features[c, VOTE] = math.log(total(odds * load(e.votes.belief, 0)))


@kernel
def _chances(e: Experts, net: Network, o: Opinions, chances: np.ndarray) -> None:
    """The regressions' probabilities, the network's, and its two factors: a softmax in each lane."""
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
    """A levelled feature, 3·log(p + ½), lets an expert be sure and often wrong."""
    _chances(e, net, o, desk.chances)
    linear, network = 1.0 * e.use_linear, 1.0 * e.use_network
    power = pack(linear, 3 * linear, network, 3 * network, network, network, linear)
    for c in range(len(desk.chances)):
        chances = load(desk.chances, c)
        features = power * log(chances + pack(0.01, 0.5, 0.01, 0.5, 0.01, 0.01, 0.01, 1.0))
        store(if_missing(chances, 0.0, features), o.features, c, SLOW)  # A broken network is silent.


@kernel
def _fade(features: np.ndarray, familiarity: float) -> None:
    """When labels stop coming, silence what leans on the last one: most of their order, and the network."""
    for c in range(len(features) if familiarity < 1 else 0):
        for at in range(ORDER, QUICK):
            if at >= POSTERIOR or (at < VOTE and at != ORDER + 2):  # The slow frequency stays.
                features[c, at] *= familiarity


@kernel
def predict(
    e: Experts, s: Scaler, net: Network, x: np.ndarray, row: int, o: Opinions, desk: Desk, proba: np.ndarray
) -> None:
    """Fill `o` and `proba`."""
    o.sizes[0], o.sizes[1] = len(proba), len(o.x)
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
    """The mutual information of the label and the weights of the combiner and of the slow regression."""
    more = 0.0
    if e.use_linear:
        more = 2 * gaussian.variance(e.logistic.slow, o.slow) * _trust(e, SLOW) ** 2
    return combiner.information(e.combiner, o.features, proba, top, more, desk.combiner)


@inline
def _trust(e: Experts, at: int) -> float:
    """How far the log odds follow an expert's, near even odds."""
    theta, prior = e.combiner.theta.mean[0], e.combiner.prior_mean
    return theta[at] + prior[at] + 1.5 * (theta[at + 1] + prior[at + 1])


@kernel
def advance(e: Experts, s: Scaler) -> None:
    """Follows the scaler's taking a row in."""
    codes.follow(e.memory, s)
    logistic.follow(e.logistic, s)


@kernel
def _teach_memory(e: Experts, s: Scaler, row: int, label: int, o: Opinions, desk: Desk) -> None:
    for j in range(len(desk.x)):
        desk.x[j] = o.x[j] if j < o.sizes[1] else np.nan
    hard = True
    if label < o.sizes[0]:
        hard = o.features[label, _WHOLE] < math.log(1 + _UNSURE / _FEW)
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
    """`proba` is what `predict` gave. If weights may have moved since, the label is `late`.

    The combiner learns from what the experts said then, so it learns nothing from a class new since.
    """
    if late:
        proba = desk.proba[: int(o.sizes[0])]
        combiner.predict(e.combiner, o.features, proba)
        _chances(e, net, o, desk.chances)
    if label < o.sizes[0]:
        combiner.learn(e.combiner, o.features, label, proba, desk.combiner)
    if e.memory.size:
        _teach_memory(e, s, row, label, o, desk)
    if e.use_linear:
        logistic.learn(e.logistic.slow, o.slow, label, desk.chances[:, 0], desk.errors)
        logistic.learn(e.logistic.quick, o.quick, label, desk.chances[:, QUICK - SLOW], desk.errors)
    label_order.learn(e.order, row, o.order, label)


@kernel
def end_block(e: Experts, report: np.ndarray) -> None:
    """Forget, and put the mean and interval of ρ for each of `PARTS` in `report`."""
    votes.report(e.votes)
    copy(e.votes.report, report[0])
    for part, g in enumerate((e.logistic.slow, e.logistic.quick, e.combiner.theta)):
        gaussian.forget(g)
        copy(g.forgetting.report[0], report[1 + part])
