"""SciPy's sparse rows and distances, as the dense arrays that a fit takes."""

from typing import Any

import numpy as np
from scipy import sparse

from pl_qtsne.errors import require_memory
from pl_qtsne.tsne.affinities import require_dense_size


def dense_rows(rows: Any) -> Any:
    """Sparse rows with their zeros filled in, and anything else as it is."""
    if not sparse.issparse(rows):
        return rows
    advice = "Reduce the columns first, as with sklearn.decomposition.TruncatedSVD."
    require_memory(32 * np.prod(rows.shape, dtype=object), "Filling in the sparse rows", advice)
    return rows.toarray()


def dense_distances(graph: Any, are_new: bool = False) -> Any:
    """A graph of neighbours as distances, and anything else as it is.

    As in scikit-learn, only stored entries are neighbours, so the others are infinite. Unless the
    rows `are_new`, they are the same points as the columns, and an edge holds both ways.
    """
    if not sparse.issparse(graph) or graph.ndim != 2:
        return dense_rows(graph)
    require_dense_size(graph.shape[1])
    n_cells = np.prod(graph.shape, dtype=object)
    require_memory(32 * n_cells, "Filling in the sparse distances", "Take fewer points.")
    edges = graph.tocoo()
    distances = np.full(graph.shape, np.inf, np.result_type(graph.dtype, float))
    if graph.shape[0] == graph.shape[1] and not are_new:
        np.fill_diagonal(distances, 0)
        distances[edges.col, edges.row] = edges.data
    distances[edges.row, edges.col] = edges.data
    return distances
