"""The kernels, against torch's autograd and dense linear algebra."""

from functools import reduce
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pl_qtsne.born.likelihood import Likelihood
from pl_qtsne.born.samples import distribution
from pl_qtsne.born.state import bond_sizes


def problem(n_sites, bond_dimension, n_rows, seed):
    rng, bonds = np.random.default_rng(seed), bond_sizes(n_sites, bond_dimension)
    rows, frequencies = distribution(rng.integers(2, size=(n_rows, n_sites), dtype=np.uint8))
    states = [
        [rng.normal(size=(a, 2, 2 * b)).view(complex) for a, b in pairwise(bonds)] for _ in range(8)
    ]
    return Likelihood(rows, frequencies, bonds), states, rows, frequencies


def torch_loss(cores, rows, frequencies):
    vectors, norm = torch.ones(len(rows), 1, dtype=complex), torch.ones(1, 1, dtype=complex)
    for core, bits in zip(cores, rows.T, strict=True):
        vectors = torch.einsum("xa,axb->xb", vectors, core[:, bits.astype(int)])
        norm = torch.einsum("ac,asb,csd->bd", norm, core.conj(), core)
    return norm.real.log().sum() - torch.tensor(frequencies) @ (vectors[:, 0].abs() ** 2).log()


@settings(max_examples=20)
@given(st.integers(1, 9), st.integers(1, 6), st.integers(1, 60), st.integers(0, 2**32))
@example(31, 3, 300, 0)  # several blocks of rows
def test_the_loss_and_its_gradient_are_autograds(n_sites, bond_dimension, n_rows, seed):
    loss, states, rows, frequencies = problem(n_sites, bond_dimension, n_rows, seed)
    packed = loss.pack(states)
    value, gradient = np.full((1, 8), np.nan), np.full_like(packed, np.nan)
    loss.evaluate(packed, value, gradient)
    for lane in (0, 1 + seed % 7):
        cores = [torch.tensor(core, requires_grad=True) for core in states[lane]]
        expected = torch_loss(cores, rows, frequencies)
        expected.backward()
        assert value[0, lane] == pytest.approx(expected.item(), rel=1e-10)
        for ours, core in zip(loss.unpack(gradient, lane), cores, strict=True):
            np.testing.assert_allclose(ours, core.grad.numpy(), rtol=1e-7, atol=1e-9)


def test_the_preconditioner_inverts_the_metric_of_a_core():
    loss, states, *_ = problem(6, 3, 10, seed=0)
    cores, gradient = states[5], states[0]
    loss.norm.measure_metric(loss.pack(states))
    out = loss.pack(states)
    loss.norm.precondition(loss.pack([gradient] * 8), out)
    left = reduce(lambda a, b: np.tensordot(a, b, 1), cores[:2]).reshape(-1, 3)
    right = reduce(lambda a, b: np.tensordot(a, b, 1), cores[3:]).reshape(3, -1)
    left, right = left / np.linalg.norm(left), right / np.linalg.norm(right)
    ridge = 0.05 / 3 * np.eye(3)
    metric = reduce(
        np.kron, [left.conj().T @ left + ridge, np.eye(2), right.conj() @ right.T + ridge]
    )
    norm = np.linalg.norm(np.einsum("xa,asb,by->xsy", left, cores[2], right)) ** 2
    np.testing.assert_allclose(metric @ loss.unpack(out, 5)[2].ravel(), norm * gradient[2].ravel())
