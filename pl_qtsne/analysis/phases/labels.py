"""The number of phases and each point's phase."""

import numpy as np
from scipy.cluster.hierarchy import cut_tree, linkage
from scipy.spatial.distance import squareform

from pl_qtsne.analysis.phases.density import spacings
from pl_qtsne.analysis.phases.distances import Distances
from pl_qtsne.analysis.phases.mesh import Mesh
from pl_qtsne.analysis.phases.susceptibility import speeds
from pl_qtsne.analysis.phases.watershed import Relief, basins


def _peak(higher: float, lower: float) -> float:
    return min(higher / 1.05, np.sqrt(max(higher, 0) * max(lower, 0)) / 1.6)


def _sharp_peak(higher: float, lower: float) -> float:
    return higher / 3


def _gap(higher: float, lower: float) -> float:
    return higher / 1.1


def labels_on_mesh(
    distances: Distances, mesh: Mesh, count: int | None
) -> tuple[np.ndarray, Relief]:
    """The (M,) phases of a mesh's nodes, and the speed that they were found from."""
    prominence = _sharp_peak if distances.only_rotations else _peak
    found = [(basins(relief, prominence), relief) for relief in speeds(distances, mesh)]
    labels, relief = max(found, key=lambda pair: pair[0].max())
    if count is not None:
        labels = basins(relief, prominence, count)
    return labels, relief


def labels_by_density(distances: Distances, count: int | None) -> np.ndarray:
    """The (N,) phases of points without parameters."""
    squares = distances.squares
    if not squares.any():
        return np.zeros(len(squares), int)
    if count is not None:
        return cut_tree(linkage(squareform(np.sqrt(squares), checks=False), "ward"), count)[:, 0]
    relief = spacings(squares, max(int(0.7 * np.sqrt(len(squares))), 3))
    return basins(relief, _sharp_peak if distances.only_rotations else _gap)
