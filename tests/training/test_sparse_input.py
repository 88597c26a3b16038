import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import make_blobs
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors

from pl_qtsne import QuantumTSNE
from pl_qtsne.errors import TooLargeError
from pl_qtsne.training.sparse_input import dense_distances

ROWS, CLASSES = make_blobs(80, n_features=3, centers=3, random_state=1)


def test_sparse_rows_give_the_map_of_dense_ones():
    rows = ROWS.clip(0)
    dense = QuantumTSNE(max_iter=2, random_state=0).fit(rows)
    model = QuantumTSNE(max_iter=2, random_state=0).fit(sparse.csr_matrix(rows))
    np.testing.assert_array_equal(model.embedding_, dense.embedding_)
    np.testing.assert_array_equal(model.transform(sparse.coo_array(rows)), dense.transform(rows))


def test_a_graph_of_neighbours_is_mapped_and_places_new_points():
    search = NearestNeighbors(n_neighbors=12).fit(ROWS[:60])
    model = QuantumTSNE(metric="precomputed", max_iter=60, random_state=0)
    points = model.fit_transform(search.kneighbors_graph(mode="distance"))
    new = model.transform(search.kneighbors_graph(ROWS[60:], mode="distance"))
    assert KNeighborsClassifier().fit(points, CLASSES[:60]).score(new, CLASSES[60:]) >= 0.9


def test_a_stored_zero_is_a_duplicate_and_an_edge_holds_both_ways():
    graph = sparse.csr_array(([0.0, 2.0], ([0, 2], [1, 1])), shape=(3, 3))
    assert dense_distances(graph).tolist() == [[0, 0, np.inf], [0, 0, 2], [np.inf, 2, 0]]
    assert dense_distances(graph, are_new=True)[1].tolist() == [np.inf] * 3


def test_too_large_a_graph_is_refused_before_it_is_filled_in():
    with pytest.raises(TooLargeError, match="30,000"):
        QuantumTSNE(metric="precomputed").fit(sparse.coo_array((10**6, 10**6)))
