"""How far apart neighbouring states lie, which stands in for the speed without parameters."""

import numpy as np
from scipy.sparse.csgraph import minimum_spanning_tree

from pl_qtsne.analysis.phases.watershed import Relief

_SIGMAS = 5.0
_NEGLIGIBLE = 0.1  # of the mean spacing


def spacings(squares: np.ndarray, n_neighbours: int) -> Relief:
    """Each point's root mean square distance to its nearest neighbours, on the graph of those."""
    n_points, k = len(squares), min(n_neighbours, len(squares) - 1)
    distances = np.sqrt(squares) + 1e-6 * np.sqrt(squares.max())
    np.fill_diagonal(distances, 0)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, 1 : k + 2]
    reach = np.take_along_axis(distances, nearest, axis=1)
    radii = np.sqrt(np.square(reach[:, :k]).mean(axis=1))
    tree = minimum_spanning_tree(distances / distances.max() + (distances > 0)).nonzero()
    edges = np.r_[np.c_[np.arange(n_points).repeat(k), nearest[:, :k].ravel()], np.c_[tree]]
    heights = np.maximum(radii[edges].max(axis=1), distances[tuple(edges.T)])
    # For random points in d dimensions, j log(r_j+1 / r_j) has the mean 1/d. On a grid it is less.
    steps = (np.diff(np.log(reach), axis=1) * np.arange(1, reach.shape[1]))[:, ::2]
    error = np.median(steps) / np.log(2) / np.sqrt(k) if steps.size else np.inf
    upper = radii.clip(_NEGLIGIBLE * radii.mean())
    return Relief(edges, heights, heights * np.exp(-_SIGMAS * error), radii, upper)
