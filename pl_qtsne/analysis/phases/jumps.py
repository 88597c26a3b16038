"""Boundaries that do not count: smooth ones between independent qubits, and small steps."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from pl_qtsne.analysis.phases.distances import Distances
from pl_qtsne.analysis.phases.mesh import Mesh

_JUMP = 4.0  # times the speed on the edges beside it
_SMALL = 1.35  # a squared distance, summed over the bases: one flipped qubit makes about 4
_ABRUPT = 1 / 8  # of the squared distance between two groups' centres, which their gap takes
_SAME_ORDER = 0.2  # in a connected correlation


def with_smooth_changes_joined(labels: np.ndarray, squares: np.ndarray, mesh: Mesh) -> np.ndarray:
    """The (M,) labels, joined unless the state jumps or stops dead, as mean-field states do."""
    lengths = np.linalg.norm(np.diff(mesh.positions[mesh.edges], axis=1), axis=(1, 2))
    speeds = np.sqrt(squares[*mesh.edges.T]) / lengths
    sides = np.sort(labels[mesh.edges])
    is_crossing = sides[:, 0] != sides[:, 1]
    fastest = np.zeros(len(mesh))
    np.maximum.at(fastest, mesh.edges[~is_crossing], speeds[~is_crossing, None])
    is_near_rest = fastest == 0
    for _ in range(2):
        is_near_rest[mesh.edges[is_near_rest[mesh.edges].any(axis=1)]] = True
    is_sharp = speeds > _JUMP * fastest[mesh.edges].max(axis=1)
    is_sharp |= is_near_rest[mesh.edges].any(axis=1)
    votes, shape = np.where(is_sharp, -1, 1)[is_crossing], (labels.max() + 1,) * 2
    are_joined = coo_array((votes, tuple(sides[is_crossing].T)), shape=shape).toarray() > 0
    return connected_components(are_joined, directed=False)[1][labels]


def with_small_steps_joined(
    labels: np.ndarray, distances: Distances, pairs: np.ndarray | None = None
) -> np.ndarray:
    """The (N,) labels, joined across the steps that level crossings make in a finite system.

    Such a step is abrupt, changes the marginals by less than one qubit's worth, and leaves the
    long-range order as it was. It is one of a series, so two groups alone stay apart.

    Args:
        pairs: (pairs, 2) neighbouring points. Without them, any two groups may be joined.
    """
    if distances.long_range is None or distances.are_fidelities or distances.only_rotations:
        return labels
    members = labels == np.arange(labels.max() + 1)[:, None]
    averages = members / members.sum(axis=1, keepdims=True)
    between = averages @ distances.squares @ averages.T
    centres = between - between.diagonal() / 2 - between.diagonal()[:, None] / 2
    nearest = np.array([distances.squares[own].min(axis=0) for own in members])
    gaps = np.array([nearest[:, own].min(axis=1) for own in members])
    orders = averages @ distances.long_range.connected
    are_joined = centres < min(_SMALL / distances.n_paulis, centres.max() / 2)
    are_joined &= gaps > _ABRUPT * centres
    are_joined &= cdist(orders, orders, "chebyshev") < _SAME_ORDER
    if pairs is not None:
        are_joined &= members[:, pairs[:, 0]] @ members[:, pairs[:, 1]].T
    return connected_components(are_joined, directed=False)[1][labels]
