"""Single points that are unlike all their neighbours, such as an excited state in a scan."""

import numpy as np
from scipy.spatial import KDTree

from pl_qtsne.analysis.phases.distances import Distances
from pl_qtsne.analysis.phases.mesh import Mesh

_RATIO = 6.0
_SIGMAS = 4.0
_NEGLIGIBLE = 0.02  # of the largest distance
_MIN_NODES = 8
_MAX_SHARE = 0.2  # of the points: more are scatter


def outliers_of(distances: Distances, mesh: Mesh) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the outliers, and for each point itself or, for an outlier, a neighbour.

    The state changes far faster on the way to an outlier than between its neighbours.
    """
    rows = np.arange(len(mesh.node_of))
    if len(mesh) < _MIN_NODES:
        return rows[:0], rows
    layout, x = mesh.layout[mesh.node_of], mesh.positions[mesh.node_of]
    count = 2 if mesh.is_line else 4
    near = KDTree(layout).query(layout, count + 1)[1]
    # Among repeats, a point need not be the first of its own nearest points.
    near = np.take_along_axis(near, np.argsort(near == rows[:, None], axis=1, stable=True), 1)
    near = near[:, :count]
    lengths = np.sqrt(distances.squares[rows[:, None], near])
    reach = np.linalg.norm(x[near] - x[:, None], axis=2).max(axis=1)
    among = np.sqrt(distances.squares[near[:, :, None], near[:, None]].max(axis=(1, 2)))
    width = np.linalg.norm(x[near][:, :, None] - x[near][:, None], axis=3).max(axis=(1, 2))
    expected = among * np.maximum((reach + 1e-12) / (width + 1e-12), 0.5)
    variances = distances.variances + distances.variances[near].max(axis=1)
    least = np.maximum(
        _RATIO * np.maximum(expected, np.median(lengths)),
        _SIGMAS * np.sqrt(distances.rank * variances),
    ).clip(_NEGLIGIBLE * np.sqrt(distances.squares.max()))
    is_outlier = lengths.min(axis=1) > least
    if is_outlier.mean() > _MAX_SHARE:
        return rows[:0], rows
    usual = rows[~is_outlier]
    return rows[is_outlier], np.where(
        is_outlier, usual[KDTree(layout[usual]).query(layout)[1]], rows
    )
