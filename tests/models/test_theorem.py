"""Theorem 3.1 of the RRNADE paper: RRNADE computes any Gaussian HMM's density, and some that no HMM can.

The paper's construction carries the states' marginals, which ignore the rows seen. An HMM's likelihood
needs the filter, so the cell here is the forward recursion.
"""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.stats import norm
from torch import nn

from bayes_rrnade import DensityEstimator
from bayes_rrnade.models.heads import FullCovarianceHead, Row
from bayes_rrnade.models.layout import Layout
from bayes_rrnade.models.network import RecurrentNetwork
from bayes_rrnade.models.plugins import Plugin
from models.own_cell import LeakyCell, SteadyHead

GAIN = 0.05  # The encoder is tanh(GAIN · x), which the forward cell inverts.


class ForwardCell(nn.Module):
    """The state is log P(next hidden state | rows so far), then a flag that is 0 until there is a row."""

    def __init__(self, hmm, filtering=True):
        super().__init__()
        self.filtering, self.moves = filtering, torch.tensor(hmm.transmat_).log()
        self.emission = torch.distributions.MultivariateNormal(*map(torch.tensor, (hmm.means_, hmm.covars_)))

    def forward(self, code, state):
        belief, started = state[:, :-1], state[:, -1:]
        evidence = self.emission.log_prob(code.atanh()[:, None] / GAIN) * self.filtering
        moved = ((belief + evidence).log_softmax(-1)[..., None] + self.moves).logsumexp(-2)
        return torch.cat([torch.where(started > 0, moved, belief), torch.ones_like(started)], -1)


class Counter(nn.Module):
    """[1, i] to [1, i + 1], whatever the row."""

    def forward(self, code, state):
        return state @ state.new_tensor([[1, 1], [0, 1]])


def blank_head(hidden, components, columns):
    head = FullCovarianceHead(hidden, components, columns).double().requires_grad_(False)
    for weight in head.parameters():
        weight.zero_()
    return head


def emissions_of(hmm):
    """With Σ = LLᵀ and D = diag(L), the scales are D and the coupling is I - DL⁻¹."""
    states, columns = hmm.means_.shape
    head, root = blank_head(states, states, columns), torch.linalg.cholesky(torch.tensor(hmm.covars_))
    scales = root.diagonal(dim1=1, dim2=2)
    head.logits.weight[:] = torch.eye(states)
    head.means.bias[:] = torch.tensor(hmm.means_).flatten()
    head.log_scales.bias[:] = scales.log().flatten()
    head.coupling[:] = torch.eye(columns) - scales[..., None] * root.inverse()
    return head


def log_likelihood(cell, head, start, x):
    """log p(x₁ … xₙ) under the network that has this cell and head."""
    columns, (components, hidden) = x.shape[1], head.logits.weight.shape
    cell, head = Plugin(lambda: cell, (), 0), Plugin(lambda: head, (), 0)
    own = {"own_cell": len(cell.initial), "own_head": len(head.initial)}
    layout = Layout(columns, columns, hidden, "own", components, blocks=1, width=columns, **own)
    weights = layout.split(torch.zeros(layout.size, dtype=torch.float64))
    weights["encoder"][1:] = GAIN * torch.eye(columns, dtype=torch.float64)
    weights["head"][0] = torch.from_numpy(head.initial)
    network, z = RecurrentNetwork(layout, cell, head), torch.tensor(x)[:, None]
    states = network.states(weights, torch.cat([0 * z[:1], z[:-1]]), torch.tensor(start)[None])
    rows = Row(network.heads(weights, states[:, 0]), torch.ones(columns), torch.zeros(columns))
    return rows.log_prob(z).sum().item()


def random_hmm(states, columns):
    rng = np.random.default_rng([states, columns])
    hmm = pytest.importorskip("hmmlearn.hmm").GaussianHMM(states, "full", random_state=0)
    hmm.n_features, roots = columns, rng.normal(size=(states, columns, columns))
    hmm.startprob_, hmm.transmat_ = rng.dirichlet([1] * states), rng.dirichlet([0.5] * states, states)
    hmm.means_, hmm.covars_ = rng.normal(0, 3, (states, columns)), roots @ roots.mT + 0.2 * np.eye(columns)
    return hmm, hmm.sample(200)[0]


@pytest.mark.parametrize(("states", "columns"), [(2, 1), (3, 2), (5, 4)])
@pytest.mark.parametrize("rows", [1, 2, 200])
def test_the_forward_recursion_gives_a_gaussian_hmms_likelihood(states, columns, rows):
    hmm, x = random_hmm(states, columns)
    ours = log_likelihood(ForwardCell(hmm), emissions_of(hmm), np.r_[np.log(hmm.startprob_), 0], x[:rows])
    assert ours == pytest.approx(hmm.score(x[:rows]), rel=1e-10)


def test_neither_the_marginals_nor_diagonal_covariances_would_do():
    hmm, x = random_hmm(3, 2)
    start, diagonal = np.r_[np.log(hmm.startprob_), 0], emissions_of(hmm)
    diagonal.coupling.zero_()
    assert log_likelihood(ForwardCell(hmm, filtering=False), emissions_of(hmm), start, x) < hmm.score(x) - 5
    assert log_likelihood(ForwardCell(hmm), diagonal, start, x) < hmm.score(x) - 5


def test_a_counter_gives_the_shifting_gaussian():
    means = np.arange(1.0, 501)
    x, head = np.random.default_rng(0).normal(means), blank_head(2, 1, 1)
    head.means.weight[0, 1] = 1
    ours = log_likelihood(Counter(), head, np.array([1.0, 0.0]), x[:, None])
    assert ours == pytest.approx(norm.logpdf(x, means).sum(), rel=1e-10)


def test_the_full_head_learns_a_correlation_that_the_diagonal_one_cannot():
    x = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.95], [0.95, 1]], 400)
    settings = {"published": True, "trainer": "windowed", "components": 1, "learning_rate": 0.01, "window": 1}
    full, diagonal = (
        DensityEstimator(**settings, **more).run(x, intervals=False).rows["log_density"][200:].mean()
        for more in ({"engine": "pyro", "head": "full"}, {})
    )
    assert full > diagonal + 0.8  # The mutual information is 1.16 nats.


def test_the_example_cell_and_head_learn_a_wave():
    frame = pd.DataFrame({"level": np.sin(np.arange(400) / 5) + np.random.default_rng(0).normal(0, 0.1, 400)})
    model = DensityEstimator(
        engine="pyro", trainer="windowed", published=True, learning_rate=0.02, cell=LeakyCell, head=SteadyHead
    )
    scores = model.run(frame, intervals=False).rows["log_density"]
    assert scores[300:].mean() > norm.logpdf(frame["level"], 0, frame["level"].std()).mean() + 0.3
