import numba
import numpy as np
import pytest
import torch

from pl_qtsne.tsne.sparse_kl import attraction, repulsion

SIZES = [(2, 1), (33, 2), (64, 3), (1500, 2)]


def pairs_of(n_points, n_dimensions):
    rng = np.random.default_rng(n_points)
    ends = rng.integers(0, n_points, (2, 90 * n_points + 1), dtype=np.int32)
    ends[0, : 60 * n_points].sort()
    return rng.normal(0, 5, (n_points, n_dimensions)), *ends, rng.random(ends.shape[1])


@pytest.mark.parametrize("size", SIZES)
def test_attraction_equals_its_definition(size):
    y, heads, tails, weights = pairs_of(*size)
    points = torch.tensor(y, requires_grad=True)
    expected = torch.tensor(weights) @ (points[heads] - points[tails]).square().sum(1).log1p()
    value, slope = attraction(y, heads, tails, weights)
    assert value == pytest.approx(expected.item(), rel=1e-12)
    np.testing.assert_allclose(slope, torch.autograd.grad(expected, points)[0], atol=1e-11)


@pytest.mark.parametrize("size", SIZES)
def test_repulsion_equals_its_definition(size):
    y, *_, weights = pairs_of(*size)
    masses, points = weights[: len(y)] + 0.1, torch.tensor(y, requires_grad=True)
    products = torch.tensor(np.outer(masses, masses)).fill_diagonal_(0)
    expected = (products / (1 + (points[:, None] - points).square().sum(2))).sum() / products.sum()
    (by_points,), tolerance = torch.autograd.grad(expected, points), 1e-5 if len(y) > 500 else 1e-12
    value, slope = repulsion(y, masses)
    assert value == pytest.approx(expected.item(), rel=tolerance)
    np.testing.assert_allclose(slope, by_points, atol=tolerance * by_points.abs().max())


def test_forces_do_not_depend_on_the_thread_count(monkeypatch):
    y, *pairs = pairs_of(3000, 2)
    results = []
    for n_threads in (1, 3):
        monkeypatch.setattr(numba.config, "NUMBA_NUM_THREADS", n_threads)
        results.append([*attraction(y, *pairs), *repulsion(y, np.ones(len(y)))])
    np.testing.assert_equal(*results)
