"""Where the phases meet, and how sharply."""

import numpy as np

from pl_qtsne.analysis.phases.mesh import Mesh
from pl_qtsne.analysis.phases.watershed import Relief


def boundaries_of(labels: np.ndarray, mesh: Mesh, relief: Relief) -> tuple[np.ndarray, np.ndarray]:
    """The (points, k) boundary points between the (M,) `labels` of nodes, and their errors."""
    crossing = np.flatnonzero(np.ptp(labels[mesh.edges], axis=1))
    ends = mesh.parameters[mesh.edges[crossing]]
    return ends.mean(axis=1), np.abs(ends[:, 1] - ends[:, 0]) / 2
