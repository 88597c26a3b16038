"""Boundaries between states of independent qubits, which count only where they are not smooth."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from pl_qtsne.analysis.phases.mesh import Mesh

_JUMP = 4.0  # times the speed on the edges beside it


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
