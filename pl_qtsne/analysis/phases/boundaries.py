"""Where the phases meet: the top of the peak of the susceptibility, and the peak's half width."""

import numpy as np
from scipy.spatial import KDTree

from pl_qtsne.analysis.phases.mesh import Mesh
from pl_qtsne.analysis.phases.susceptibility import Speed

_TOP = 0.05  # of a peak's height, whose centre is taken


def peak_on_line(speed: Speed, edge: int) -> float:
    """The centre, in the layout, of as much of the peak at an edge as noise leaves in doubt."""
    height = speed.values[edge]
    excess = speed.values - (height - np.clip(3 * speed.errors[edge], _TOP * height, height / 3))
    stretches = np.cumsum(excess < 0)
    weights = np.where(stretches == stretches[edge], excess, 0).clip(0)
    if not weights.any() or speed.values[weights > 0].max() > height * (1 + _TOP):
        return edge + 0.5  # no peak, where the user asked for more phases than there are peaks
    return float(weights @ speed.places[:, 0] / weights.sum())


def boundaries_of(labels: np.ndarray, mesh: Mesh, speed: Speed) -> tuple[np.ndarray, np.ndarray]:
    """The (points, k) boundary points between the (M,) `labels` of nodes, and their errors.

    The error reaches to where the susceptibility has fallen to half, and at least half a step.
    """
    crossing = np.flatnonzero(np.ptp(labels[mesh.edges], axis=1))
    starts, ends = mesh.layout[mesh.edges[crossing].T]
    tree = KDTree(speed.places)
    if mesh.is_line:
        peaks = np.array([peak_on_line(speed, edge) for edge in crossing.tolist()])
        places = peaks[:, None].clip(starts, ends)
    else:
        shares = np.linspace(0.1, 0.9, 9)
        along = speed.values[tree.query(starts + shares[:, None, None] * (ends - starts))[1]]
        weights = (along - (1 - _TOP) * along.max(axis=0)).clip(0) + 1e-300
        places = starts + (shares @ weights / weights.sum(axis=0))[:, None] * (ends - starts)
    points = mesh.parameters_at(places)
    errors = np.abs(mesh.parameters_at(ends) - mesh.parameters_at(starts)) / 2
    for k, nearest in enumerate(tree.query(places)[1]):
        slow = speed.places[speed.values + 2 * speed.errors <= speed.values[nearest] / np.sqrt(2)]
        if not len(slow):
            errors[k] = np.ptp(mesh.parameters, axis=0) / 2
            continue
        reach = slow[np.linalg.norm(slow - places[k], axis=1).argmin()] - places[k]
        if mesh.is_line:  # half is passed somewhere in the last step
            reach -= np.sign(reach) / 2
        errors[k] = np.maximum(
            errors[k], np.abs(mesh.parameters_at(places[[k]] + reach) - points[k])
        )
    return points, errors
