"""How fast the state changes with the parameters: the root of the fidelity susceptibility.

Every derivative is a weighted sum of states with weights w that add to 0, and the squared length of
such a sum is −wᵀDw / 2 for the squared distances D. So no coordinates are needed.
"""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import KDTree

from pl_qtsne.analysis.phases.distances import Distances
from pl_qtsne.analysis.phases.mesh import Mesh
from pl_qtsne.analysis.phases.watershed import Relief

_SIGMAS = 2.5  # on a ridge and on a floor alike
_NEGLIGIBLE = 0.1  # of the mean speed
_FIRST_NEIGHBOURS = 7


def speeds(distances: Distances, mesh: Mesh) -> Iterator[Relief]:
    """The speed on the mesh: first as sharp as it allows, and with noise then ever smoother."""
    averages = mesh.averages
    gram = averages @ (averages @ distances.squares).T / -2
    variances = averages.power(2) @ distances.variances
    gram[np.diag_indices_from(gram)] -= distances.rank * variances
    total, largest = _scatter(gram, mesh)
    gram[np.diag_indices_from(gram)] -= total
    variances += largest
    on_line = mesh.n_dimensions == 1
    size = 1 if on_line else _FIRST_NEIGHBOURS
    while True:
        relief = (_on_line if on_line else _on_plane)(gram, variances, mesh, size)
        least = _NEGLIGIBLE * relief.heights.mean() + 1e-12
        yield relief._replace(upper=relief.upper.clip(least))
        size += max(size // 2, 1)
        if not variances.any() or size > len(mesh) / 4:
            return


def _on_line(gram: np.ndarray, variances: np.ndarray, mesh: Mesh, size: int) -> Relief:
    """The slope at each edge, by least squares over `size` nodes on each side."""
    nodes = mesh.edges[:, :1] + np.arange(1 - size, size + 1)
    weights = np.where((nodes >= 0) & (nodes < len(mesh)), np.hanning(2 * size + 2)[1:-1], 0)
    nodes = nodes.clip(0, len(mesh) - 1)
    heights, errors = _speeds(gram, variances, mesh.positions, nodes, weights)

    def lower_side(values: np.ndarray) -> np.ndarray:
        return np.minimum(np.r_[values[0], values], np.r_[values, values[-1]])

    upper = lower_side(heights + _SIGMAS * errors)
    return Relief(mesh.edges, heights, heights - _SIGMAS * errors, lower_side(heights), upper)


def _on_plane(gram: np.ndarray, variances: np.ndarray, mesh: Mesh, size: int) -> Relief:
    """The steepest slope at each node, by least squares over its `size` nearest nodes."""
    nodes, weights = _neighbourhoods(mesh, size)
    floors, errors = _speeds(gram, variances, mesh.positions, nodes, weights)
    lower = (floors - _SIGMAS * errors)[mesh.edges].max(axis=1)
    return Relief(
        mesh.edges, floors[mesh.edges].max(axis=1), lower, floors, floors + _SIGMAS * errors
    )


def _neighbourhoods(mesh: Mesh, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The (M, nodes) nearest nodes, led by each node itself, and their weights.

    Distance counts in steps of the grid, so that a grid of 40 by 5 has neighbours on both axes.
    """
    steps = mesh.ranks * [len(np.unique(axis)) - 1 for axis in mesh.ranks.T]
    is_grid = np.prod(steps.max(axis=0) + 1) <= 4 * len(mesh)
    points = steps if is_grid else mesh.ranks
    reach, nodes = KDTree(points).query(points, min(2 * size, len(mesh)))
    return nodes, np.exp(-2 * (reach / reach[:, [min(size, len(mesh)) - 1]]) ** 2)


def _fits(offsets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(fits, 1 + d, nodes) factors that give a plane's height at offset 0, and its slopes."""
    scales = np.abs(offsets).max(axis=1, keepdims=True).clip(1e-300)
    design = np.concatenate([np.ones_like(offsets[..., :1]), offsets / scales], axis=2)
    roots = np.sqrt(weights)
    factors = np.linalg.pinv(design * roots[..., None], rcond=1e-6) * roots[:, None]
    factors[:, 1:] /= scales.mT
    factors[:, 1:] -= factors[:, 1:].sum(axis=2, keepdims=True) * factors[:, :1]
    return factors


def _speeds(
    gram: np.ndarray,
    variances: np.ndarray,
    positions: np.ndarray,
    nodes: np.ndarray,
    weights: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The steepest slope over each row of `nodes`, and its standard error."""
    offsets = positions[nodes] - positions[nodes].mean(axis=1, keepdims=True)
    slopes = _fits(offsets, weights)[:, 1:]
    tensors = np.array([w @ gram[np.ix_(n, n)] @ w.T for w, n in zip(slopes, nodes, strict=True)])
    squares, directions = np.linalg.eigh(tensors)
    steepest = (directions[..., -1:] * slopes).sum(axis=1)
    return np.sqrt(squares[:, -1].clip(0)), np.sqrt((steepest**2 * variances[nodes]).sum(axis=1))


def _scatter(gram: np.ndarray, mesh: Mesh) -> tuple[float, float]:
    """The variance of scatter that shots do not explain: in all, and in its widest direction.

    Each node's residual is taken from a plane through its neighbours. Scatter makes the residuals
    of neighbours point in opposite directions, and the curvature of a smooth family does not.
    """
    n_nodes = len(mesh)
    if n_nodes < 6:
        return 0.0, 0.0
    if mesh.n_dimensions == 1:
        near = np.c_[-1 : n_nodes - 1, 1 : n_nodes + 1]
        near[0, 0], near[-1, 1] = 2, n_nodes - 3
        weights = np.ones(near.shape)
    else:
        near, weights = (part[:, 1:] for part in _neighbourhoods(mesh, _FIRST_NEIGHBOURS))
    factors = _fits(mesh.positions[near] - mesh.positions[:, None], weights)[:, 0]
    factors = np.c_[np.ones(n_nodes), -factors / factors.sum(axis=1, keepdims=True)]
    factors /= np.linalg.norm(factors, axis=1, keepdims=True)
    columns = np.c_[:n_nodes, near]
    residuals = csr_array((factors.ravel(), columns.ravel(), np.r_[: n_nodes + 1] * len(columns.T)))
    products, pairs = residuals @ (residuals @ gram).T, tuple(mesh.edges.T)
    expected = (residuals @ residuals.T)[pairs]
    usable = expected < -0.1
    total = np.median(products[pairs][usable] / expected[usable]) if usable.any() else 0
    if total <= 0:
        return 0.0, 0.0
    sizes = products.diagonal().clip(1e-100)
    cosines = (products / np.sqrt(np.outer(sizes, sizes)))[np.triu_indices(n_nodes, 3)].clip(-1, 1)
    # The mean squared cosine between random directions is 1 over their dimension.
    return float(total), float(2 * total * np.sqrt(np.mean(cosines**2)))
