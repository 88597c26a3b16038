import multiprocessing

import numba
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pl_qtsne._kernels import simd
from pl_qtsne._kernels.linear import linear
from pl_qtsne._kernels.simd import load, store
from pl_qtsne._kernels.threads import run_in_threads
from pl_qtsne._kernels.vector_math import cos_sin, log


@numba.njit
def cosines_and_sines(angles, cosines, sines):
    for k in range(len(angles)):
        cosine, sine = cos_sin(load(angles, k))
        store(cosines, k, cosine)
        store(sines, k, sine)


@numba.njit
def logarithms(values, results):
    for k in range(len(values)):
        store(results, k, log(load(values, k)))


@pytest.mark.parametrize("shape", [(500, 8), (4000,)])
@pytest.mark.parametrize("size", [1e-6, 4.0, 1e3])
def test_cos_sin_match_numpy(shape, size):
    angles = np.random.default_rng(0).uniform(-size, size, shape)
    cosines, sines = np.empty(shape), np.empty(shape)
    cosines_and_sines(angles, cosines, sines)
    np.testing.assert_allclose(cosines, np.cos(angles), rtol=0, atol=1e-15 * max(1, size))
    np.testing.assert_allclose(sines, np.sin(angles), rtol=0, atol=1e-15 * max(1, size))


def test_log_matches_numpy():
    values = np.exp(np.random.default_rng(0).uniform(-690, 690, (500, 8)))
    values[0] = [1, 2, 0.5, np.sqrt(2), np.sqrt(0.5), 1 + 1e-12, 1 - 1e-12, 1e-300]
    results = np.empty_like(values)
    logarithms(values, results)
    np.testing.assert_allclose(results, np.log(values), rtol=1e-14)


@given(st.integers(1, 30), st.integers(0, 4), st.sampled_from([1, 8]))
def test_tiles_hold_every_row(n_rows, n_columns, width):
    rows = np.arange(n_rows * n_columns, dtype=float).reshape(n_rows, n_columns)
    dealt = np.concatenate(simd.to_tiles(rows, width).transpose(0, 2, 1))
    np.testing.assert_array_equal(dealt[:n_rows], rows)
    assert not dealt[n_rows:].any()


@pytest.mark.parametrize("n_rows", [5, 50_000])
def test_linear_has_torchs_value_and_gradient(n_rows):
    rng = np.random.default_rng(0)
    leaves = [torch.tensor(rng.normal(size=s), requires_grad=True) for s in [(n_rows, 3), (3, 2)]]
    offsets = rng.normal(size=2)
    results = linear(*leaves, offsets), leaves[0] @ leaves[1] + torch.tensor(offsets)
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(y.sin().sum(), leaves) for y in results))


def visits(n_items):
    counts = np.zeros(n_items, dtype=int)

    def visit(start, stop):
        counts[start:stop] += 1

    run_in_threads(visit, n_items, work_per_item=10**9)
    return counts.tolist()


@given(st.integers(0, 9))
def test_threads_visit_each_item_once(n_items):
    assert visits(n_items) == [1] * n_items


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_threads_work_after_a_fork():
    visits(4)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(visits, [4]).get(timeout=30) == [1] * 4
