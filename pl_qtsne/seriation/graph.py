"""Views of a similarity matrix beyond one order: an embedding, clusters and a sparse graph."""

import numpy as np

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.errors import require_count
from pl_qtsne.seriation.spectrum import DEGENERATE, eigenpairs

_MOST_CLUSTERS = 12  # that are chosen unasked in a connected graph


def embedding(weights: np.ndarray, n_dimensions: int, normalized: bool) -> np.ndarray:
    """x₁ … x_{n_dimensions} of the linked sites. Dimensions that they cannot fill are 0."""
    require_count("n_dimensions", n_dimensions, 1, max(len(weights) - 1, 2))
    points = np.zeros((len(weights), n_dimensions))
    # Each unlinked site would take an eigenvector for itself, and hide the rest.
    linked, part = _linked_part(weights)
    if len(linked):
        n_vectors = min(n_dimensions, len(linked) - 1)
        points[linked, :n_vectors] = eigenpairs(part, n_vectors, normalized)[1]
    return points


def clusters(
    weights: np.ndarray, order: np.ndarray, n_clusters: int | None, normalized: bool
) -> np.ndarray:
    """k-means on x₀ … x_{k−1}, of which the first is constant."""
    from sklearn.cluster import KMeans  # slow to import, and seldom needed

    linked, part = _linked_part(weights)
    if n_clusters is None:
        n_clusters = _natural_count(part, normalized)
    require_count("n_clusters", n_clusters, 1, max(len(linked), 1))
    labels = np.full(len(weights), -1)
    labels[linked] = 0
    if n_clusters > 1:
        points = eigenpairs(part, n_clusters - 1, normalized)[1]
        with one_blas_thread():
            labels[linked] = KMeans(n_clusters, n_init=10, random_state=0).fit_predict(points)
        along = labels[order]
        first_seen = np.unique(along[along >= 0], return_index=True)[1]
        labels[linked] = first_seen.argsort().argsort()[labels[linked]]
    return labels


def sparse_graph(weights: np.ndarray, order: np.ndarray, n_neighbours: int) -> np.ndarray:
    """The maximum spanning tree and each site's strongest links, as sorted rows (i, j)."""
    from scipy.sparse.csgraph import minimum_spanning_tree

    require_count("n_neighbours", n_neighbours, 0, len(weights) - 1)
    i, j = np.triu_indices_from(weights, 1)
    position = np.argsort(order)
    # Ranks keep faint links apart. Among equal links, and across gaps, nearness in order decides.
    ranking = np.lexsort((np.abs(position[i] - position[j]), -weights[i, j]))
    ranks = np.zeros_like(weights)
    ranks[i[ranking], j[ranking]] = np.arange(1, len(ranking) + 1)
    chosen = minimum_spanning_tree(ranks).toarray() > 0
    if n_neighbours:
        ranks += ranks.T
        cutoff = np.partition(ranks, n_neighbours, axis=1)[:, n_neighbours, None]
        chosen |= (ranks <= cutoff) & (weights > 0)
    return np.argwhere(np.triu(chosen | chosen.T, 1))


def _linked_part(weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    linked = np.flatnonzero(weights.any(axis=0))
    return linked, weights[np.ix_(linked, linked)]


def _natural_count(weights: np.ndarray, normalized: bool) -> int:
    """The k for which λ_k / λ_{k−1} is greatest, or 1 if the spectrum is flat."""
    if len(weights) < 3:
        return 1
    values = eigenpairs(weights, 0, normalized)[0]
    values = values.clip(DEGENERATE * values[-1])
    if (n_parts := np.count_nonzero(values == values[0])) > 1:
        return int(n_parts)
    ratios = (values[2:] / values[1:-1])[: _MOST_CLUSTERS - 1]
    return 1 if np.isclose(ratios.max(), 1) else 2 + int(ratios.argmax())
