"""Sparse affinities and mini-batches against the dense cost."""

import numpy as np
import pennylane as qp
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.manifold._t_sne import _joint_probabilities_nn
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph

from pl_qtsne import QuantumTSNE, States
from pl_qtsne.errors import TooLargeError
from pl_qtsne.nn import KLLoss, PerplexityAffinity, StateEmbedding
from pl_qtsne.training import data, sizing
from pl_qtsne.tsne import metric
from pl_qtsne.tsne.affinities import sparse_affinities
from pl_qtsne.tsne.loss import MiniBatchKL, SparseKL
from pl_qtsne.tsne.neighbours import nearest_rows


def problem(n_points, n_dimensions, seed=0):
    rng = np.random.default_rng(seed)
    p = PerplexityAffinity()(rng.normal(size=(n_points, 5)) ** 3)
    y = torch.tensor(rng.normal(0, 3, (n_points, n_dimensions)), requires_grad=True)
    return SparseKL(sparse.triu(p.numpy())), p, y


@settings(max_examples=12)
@given(st.integers(3, 60) | st.just(520), st.integers(1, 3), st.integers(0, 99), st.floats(1, 12))
def test_the_cost_and_its_slope_by_their_formulas(n_points, n_dimensions, seed, exaggeration):
    objective, p, y = problem(n_points, n_dimensions, seed)
    w = 1 / (1 + (y[:, None] - y).square().sum(-1))
    (slope,) = torch.autograd.grad(
        (w.sum() - n_points).log() - exaggeration * (p * w.log()).sum(), y
    )
    kl, gradient = objective.gradient(y.detach().numpy(), exaggeration)
    tolerance = 1e-5 if n_points > 500 else 1e-11
    assert kl == pytest.approx(KLLoss()(y, p).item(), abs=tolerance)
    assert objective.quick_kl(y.detach().numpy()) == pytest.approx(kl, abs=tolerance)
    np.testing.assert_allclose(gradient, slope, atol=tolerance)


def test_mini_batches_average_to_the_whole():
    objective, p, y = problem(3000, 2)
    KLLoss()(y, p).backward()
    by_matrix = y.detach().T @ y.grad  # the slope by a linear map of the points
    loss, points = MiniBatchKL(objective, 1000, np.random.default_rng(0)), y.detach().numpy()
    batches = [loss.next_rows(k) for k in range(150)]
    kls, gradients = zip(*(loss.evaluate(points[r], r, 0, 1) for r in batches), strict=True)
    assert np.mean(kls) == pytest.approx(KLLoss()(y, p).item(), abs=0.02)
    mean = np.mean([points[r].T @ g for r, g in zip(batches, gradients, strict=True)], axis=0)
    np.testing.assert_allclose(mean, by_matrix, atol=0.02)


def test_sparse_affinities_are_scikit_learns():
    rows = np.random.default_rng(0).normal(size=(300, 6))
    graph = kneighbors_graph(rows, 31, mode="distance").power(2)
    upper = sparse_affinities(nearest_rows(rows, 31), 10).toarray()
    theirs = _joint_probabilities_nn(graph, 10, 0).toarray()
    np.testing.assert_allclose(upper + upper.T, theirs, atol=1e-7)


def test_the_transition_matrix_keeps_the_total():
    objective, p, _ = problem(40, 2)
    np.testing.assert_allclose(
        objective.transition_matrix().toarray(), p / p.sum(dim=0), atol=1e-15
    )


def test_some_states_of_unlike_circuits():
    def prepare(angles):
        qp.RY(angles[0], 0)
        if angles[1] > 0:
            qp.CNOT([0, 1])

    states = States.from_circuit(prepare, np.random.default_rng(0).normal(size=(9, 2)), 2)
    layer = StateEmbedding(2, n_layers=1, device="default.qubit", random_state=0)
    x, rows = layer.prepare(states), np.array([7, 0, 7, 3, 4, 1])
    assert len(x.parts) == 2
    torch.testing.assert_close(layer(x[rows]), layer(x)[rows])


@pytest.mark.parametrize("are_states", [False, True])
def test_a_fit_in_mini_batches_makes_no_square_array(are_states, monkeypatch):
    monkeypatch.setattr(metric, "_MAX_DENSE", 100)
    for module in (data, sizing):
        monkeypatch.setattr(module, "MAX_WHOLE_BATCH", 100)
    monkeypatch.setattr(sizing, "_BATCH_ROWS", (64, 128))
    monkeypatch.setattr(metric, "dense_affinities", None)
    rows, labels = make_blobs(600, 16, centers=5, cluster_std=2.5, random_state=0)
    given = (
        States.from_vectors(rows / np.linalg.norm(rows, axis=1)[:, None]) if are_states else rows
    )
    sizes, shape = set(), {"n_layers": 3, "random_state": 0}
    model = QuantumTSNE(max_iter=150, callbacks=lambda s: sizes.add(len(s.embedding)), **shape)
    points = model.fit_transform(given)
    assert sizes == {600} and model.usage_.circuits == model.plan(given).circuits < 150 * 400
    assert model.kl_divergence_ < 1.2 and model.history_[0] > 2
    assert KNeighborsClassifier().fit(points[::2], labels[::2]).score(points, labels) > 0.97
    np.testing.assert_allclose(model.transform(given), points, atol=1e-8)


def test_the_limits_on_rows():
    with pytest.raises(TooLargeError, match="at most 1,000,000"):
        QuantumTSNE().fit(np.zeros((1_000_001, 1)))
    with pytest.raises(TooLargeError, match=r"at most 30,000.*textbook"):
        QuantumTSNE(strategy="textbook", shots=10).fit(np.zeros((30_001, 1)))
