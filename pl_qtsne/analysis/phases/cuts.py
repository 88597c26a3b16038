"""Two or three parallel cuts through a plane, which are too few to show a peak between them."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.sparse.csgraph import connected_components

from pl_qtsne.analysis.phases.distances import Distances
from pl_qtsne.analysis.phases.mesh import Mesh, mesh_of

_MAX_CUTS = 3
_FAR = 0.5  # a squared distance: −log F, or in a table a share of a column's squared range


def cuts_of(mesh: Mesh) -> list[tuple[np.ndarray, Mesh]]:
    """Each cut's rows and its own mesh, or nothing if the points are not such cuts."""
    for axis in [] if mesh.is_line else mesh.positions[mesh.node_of].T:
        if len(values := np.unique(axis)) <= _MAX_CUTS:
            rows = [np.flatnonzero(axis == value) for value in values]
            lines = [
                mesh_of(mesh.parameters[nodes]) if np.ptp(nodes) else None
                for nodes in (mesh.node_of[own] for own in rows)
            ]
            if all(lines):
                return [(own, line) for own, line in zip(rows, lines, strict=True) if line]
    return []


def along_cuts(mesh: Mesh) -> Mesh:
    """The mesh without the edges from one cut to another, whose states need not be alike."""
    cut_of = np.zeros(len(mesh), int)
    for k, (rows, _) in enumerate(cuts_of(mesh)):
        cut_of[mesh.node_of[rows]] = k
    return replace(mesh, edges=mesh.edges[np.ptp(cut_of[mesh.edges], axis=1) == 0])


def joined_across(cuts: list[np.ndarray], labels: np.ndarray, distances: Distances) -> np.ndarray:
    """The (N,) labels, which differ from cut to cut, with one for phases that are alike.

    Phases of neighbouring cuts are alike if each is the other's nearest, and no gap that is wider
    than either of them lies between.
    """
    members = [np.flatnonzero(labels == label) for label in range(labels.max() + 1)]

    def between(a: int, b: int) -> np.ndarray:
        return distances.squares[np.ix_(members[a], members[b])]

    are_alike = np.zeros((len(members),) * 2, bool)
    for first, second in pairwise(np.unique(labels[rows]) for rows in cuts):
        means = np.array([[between(a, b).mean() for b in second] for a in first])
        for i, j in enumerate(means.argmin(axis=1)):
            a, b = first[i], second[j]
            width = max(between(a, a).max(), between(b, b).max(), _FAR)
            is_near = distances.only_rotations or between(a, b).min() <= width
            are_alike[a, b] = is_near and means[:, j].argmin() == i
    return connected_components(are_alike, directed=False)[1][labels]
