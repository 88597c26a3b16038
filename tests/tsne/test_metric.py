import tracemalloc

import numpy as np
import pennylane as qp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from pl_qtsne import QuantumTSNE, States
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.distances import METRICS, geometry_of
from pl_qtsne.states.tiles import TiledMatrix
from pl_qtsne.tsne.metric import StateMetric


def assert_are_the_nearest(found, squares, k):
    """The squared distances may share a factor, which does not change the affinities."""
    np.fill_diagonal(squares, np.nan)
    listed = np.take_along_axis(squares, found.indices, axis=1)
    np.testing.assert_allclose(np.sort(listed), np.sort(squares)[:, :k], atol=1e-12)
    np.testing.assert_allclose(
        found.squares * listed.sum() / found.squares.sum(), listed, atol=1e-12
    )
    assert all(len(set(row)) == k for row in found.indices)


@given(st.integers(2, 30), st.integers(1, 12), st.data())
def test_tiles_of_any_size_give_the_matrix_and_its_largest_entries(n_rows, side, data):
    k = data.draw(st.integers(1, n_rows - 1))
    tables = list(np.random.default_rng(n_rows).integers(-2, 3, (2, n_rows, 3)).astype(float))
    expected = (tables[0] @ tables[0].T) * (tables[1] @ tables[1].T)
    matrix = TiledMatrix(np.inner, tables, side)
    np.testing.assert_array_equal(matrix.whole(None), expected)
    indices, values = matrix.largest(k, None)
    np.fill_diagonal(expected, -np.inf)
    np.testing.assert_array_equal(np.sort(values), np.sort(expected)[:, -k:])
    np.testing.assert_array_equal(values, np.take_along_axis(expected, indices, axis=1))
    assert all(len(set(row)) == k for row in indices)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", ["vectors", "matrices", "circuits"])
def test_neighbours_are_those_of_the_whole_geometry(metric, kind, random_vectors, random_matrices):
    states = {
        "matrices": States.from_density_matrices(random_matrices(40, 2)),
        "circuits": States.from_circuit(qp.AngleEmbedding, random_vectors(40, 3).real * 4, 8),
    }.get(kind, States.from_vectors(random_vectors(40, 2)))[[0, *range(40)]]
    observables = [qp.Z(0), qp.Y(1)] if metric == "observables" else None
    values, are_distances = geometry_of(states, metric, observables, "auto", DeviceSpec())
    found = StateMetric(states, 3, name=metric, observables=observables).neighbours(DeviceSpec(), 7)
    assert_are_the_nearest(found, (values if are_distances else cdist(values, values)) ** 2, 7)
    assert found.squares[0][found.indices[0] == 1] < 1e-12


def test_orthogonal_states_are_neighbours_at_an_infinite_distance():
    states = States.from_circuit(qp.BasisEmbedding, [[0, 0], [0, 1], [1, 0], [1, 1]], 2)
    found = StateMetric(states, 1.5, name="log_fidelity").neighbours(DeviceSpec(), 3)
    assert np.isinf(found.squares).all()
    assert np.sort(found.indices).tolist() == [[1, 2, 3], [0, 2, 3], [0, 1, 3], [0, 1, 2]]


@pytest.mark.parametrize("n_cores", [1, 2, 64])
def test_many_states_need_no_matrix_of_all_pairs(random_vectors, mocker, n_cores):
    mocker.patch("pl_qtsne.states.tiles.thread_limit", return_value=n_cores)
    vectors = random_vectors(5000, 2)
    tracemalloc.start()
    found = StateMetric(States.from_vectors(vectors), 2, name="infidelity").neighbours(
        DeviceSpec(), 5
    )
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 5000**2 / 4
    expected = np.sort(1 - np.abs(vectors[-50:].conj() @ vectors.T) ** 2)[:, 1:6]
    np.testing.assert_allclose(np.sort(found.squares[-50:]), expected, atol=1e-12)


def test_a_plan_computes_no_tile(mocker, random_vectors):
    tiles, model = mocker.spy(TiledMatrix, "_tiles"), QuantumTSNE(max_iter=1, n_layers=1)
    for n_states in (30, 2100):
        assert model.plan(States.from_vectors(random_vectors(n_states, 2))).circuits > n_states
    assert not tiles.called
