import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.datasets import make_blobs

from pl_qtsne.tsne import neighbours


def true_squares(rows, k):
    squares = cdist(rows, rows, "sqeuclidean")
    np.fill_diagonal(squares, np.inf)
    return squares, np.sort(squares, axis=1)[:, :k]


def test_few_rows_are_searched_exactly_whatever_their_offset():
    rows = 1e7 + np.random.default_rng(0).normal(size=(200, 7))
    found, (squares, nearest) = neighbours.nearest_rows(rows, 12), true_squares(rows, 12)
    np.testing.assert_array_equal(np.take_along_axis(squares, found.indices, 1), nearest)
    np.testing.assert_allclose(found.squares / found.squares[0, 0], nearest / nearest[0, 0], 1e-6)


@pytest.fixture
def small_cells(monkeypatch):
    monkeypatch.setattr(neighbours, "_CANDIDATES", 600)
    monkeypatch.setattr(neighbours, "_ROWS_PER_CELL", 40)


def test_cells_find_nearly_all_neighbours(small_cells):
    rows = make_blobs(3000, 20, centers=8, random_state=0)[0]
    found, (squares, nearest) = neighbours.nearest_rows(rows, 15), true_squares(rows, 15)
    assert np.mean(np.take_along_axis(squares, found.indices, 1) <= nearest[:, -1:]) > 0.98


@pytest.mark.parametrize("n_distinct", [1, 3])
def test_duplicates_are_neighbours_but_not_of_themselves(n_distinct, small_cells):
    rows = np.tile(np.eye(3)[:n_distinct], (1500 // n_distinct, 1))
    found = neighbours.nearest_rows(rows, 15)
    assert (rows[found.indices] == rows[:, None]).all()
    assert (found.indices != np.arange(1500)[:, None]).all()
