"""Scatter about a smooth family that shots do not explain: disorder, or a solver's error."""

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from pl_qtsne.analysis.phases.mesh import Mesh

_MIN_NODES = 7
_NEIGHBOURS = 6


def scatter_of(
    gram: np.ndarray, mesh: Mesh, crossings: np.ndarray, is_table: bool
) -> tuple[float, float]:
    """The variance of the nodes' scatter: in all, and along one direction.

    Each node's residual is taken from a line or plane through its neighbours. Scatter makes the
    residuals of neighbours point in opposite directions, and curvature does not. Nodes beside one
    of the (M, M) level `crossings` are left out.
    """
    if len(mesh) < _MIN_NODES:
        return 0.0, 0.0
    residuals, pairs = _residual_weights(mesh), tuple(mesh.edges.T)
    products, expected = residuals @ (residuals @ gram).T, (residuals @ residuals.T)[pairs]
    is_beside = np.isin(np.arange(len(mesh)), mesh.edges[crossings[pairs]])
    usable = (expected < -0.1) & ~is_beside[mesh.edges].any(axis=1)
    total = np.median(products[pairs][usable] / expected[usable]) if usable.any() else 0
    if is_table:  # with few columns those products vary widely, and often show too little
        total = max(total, np.median(products.diagonal()))
    if total <= 0:
        return 0.0, 0.0
    sizes = np.sqrt(products.diagonal().clip(total / 100))
    cosines = (products / sizes / sizes[:, None])[np.triu_indices(len(mesh), 3)].clip(-1, 1)
    # The mean squared cosine between random directions is 1 over their dimension d, and the widest
    # direction has between 1/d and 1/√d of the variance. The factor 2 makes up for the median.
    return float(total), float(2 * total * np.mean(cosines**2) ** 0.75)


def _residual_weights(mesh: Mesh) -> csr_array:
    """The (M, M) weights, in rows of length 1, of each node less the fit to its neighbours."""
    n_nodes = len(mesh)
    count = 2 if mesh.is_line else _NEIGHBOURS
    nodes = KDTree(mesh.layout).query(mesh.layout, 1 + count)[1]
    offsets = mesh.positions[nodes[:, 1:]] - mesh.positions[:, None]
    offsets /= np.abs(offsets).max(axis=1, keepdims=True).clip(1e-300)
    fits = np.linalg.pinv(np.concatenate([np.ones((n_nodes, count, 1)), offsets], axis=2))[:, 0]
    weights = np.c_[np.ones(n_nodes), -fits / fits.sum(axis=1, keepdims=True)]
    weights /= np.linalg.norm(weights, axis=1, keepdims=True)
    return csr_array((weights.ravel(), nodes.ravel(), np.arange(n_nodes + 1) * (1 + count)))
