import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import squareform
from sklearn.manifold._t_sne import _kl_divergence

from pl_qtsne.errors import InputError
from pl_qtsne.nn import KLLoss


def loss_and_gradient(loss, y, affinities):
    points = torch.tensor(y, requires_grad=True)
    value = loss(points, torch.tensor(affinities))
    (3 * value).backward()
    return value.item(), points.grad.numpy() / 3


@given(st.sampled_from([2, 7, 16, 129, 700]), st.integers(1, 4), st.sampled_from([1e-3, 1, 1e4]))
def test_value_equals_scikit_learn_and_gradient_equation_4(n_points, n_dimensions, size):
    rng = np.random.default_rng(n_points)
    y, p = rng.normal(0, size, (n_points, n_dimensions)), rng.random((n_points, n_points))
    p = np.triu(p, 1) + np.triu(p, 1).T
    p /= p.sum()
    value, gradient = loss_and_gradient(KLLoss(), y, p)

    expected = _kl_divergence(y.ravel(), squareform(p), 1, n_points, n_dimensions)[0]
    assert value == pytest.approx(expected, abs=1e-9)
    gaps = y[:, None] - y
    kernel = 1 / (1 + (gaps**2).sum(axis=2)) * (1 - np.eye(n_points))
    equation_4 = 4 * np.einsum("ij,ijk->ik", (p - kernel / kernel.sum()) * kernel, gaps)
    np.testing.assert_allclose(gradient, equation_4, atol=1e-13)


def test_any_affinities_get_the_true_gradient():
    def plain(y, p):
        others = ~torch.eye(len(y), dtype=torch.bool)
        kernel = 1 / (1 + ((y[:, None] - y) ** 2).sum(dim=2))[others]
        return torch.xlogy(p[others], p[others] * kernel.sum() / kernel + 1e-300).sum()

    rng = np.random.default_rng(0)
    y, p = rng.normal(size=(11, 2)), rng.random((11, 11)) * (rng.random((11, 11)) < 0.5)
    pairs = zip(loss_and_gradient(KLLoss(), y, p), loss_and_gradient(plain, y, p), strict=True)
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, atol=1e-11)


def test_single_precision_stays_single():
    y = torch.tensor([[0.0], [1.0], [3.0]], requires_grad=True)
    loss = KLLoss()(y, (1 - torch.eye(3)) / 6)
    loss.backward()
    assert loss.dtype == y.grad.dtype == torch.float32
    assert loss.item() == pytest.approx(np.log(1.6 / 6 / np.cbrt(0.5 * 0.2 * 0.1)))


@pytest.mark.parametrize(
    ("y", "affinities", "message"),
    [
        (np.ones((5, 5)), np.ones((5, 2)), r"takes \(y, affinities\)"),
        (np.full((3, 2), np.inf), np.ones((3, 3)), "NaN or infinity"),
        (np.eye(3), np.full((3, 3), np.nan), "must be finite"),
        (np.eye(3), np.array([[0, 1, -0.1]] * 3), "not negative"),
    ],
)
def test_bad_input_is_named(y, affinities, message):
    with pytest.raises(InputError, match=message):
        KLLoss()(y, affinities)
