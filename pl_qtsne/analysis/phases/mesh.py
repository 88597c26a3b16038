"""The distinct points of a sweep over one or two parameters, and which of them are neighbours."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import Delaunay, KDTree

_DECIMALS = 9  # of the range, to which repeated values agree


@dataclass(frozen=True, eq=False)
class Mesh:
    """M nodes in a space of d = 1 or 2 dimensions. On a line they are in rising order.

    Attributes:
        node_of: (N,) each point's node. Repeats share one.
        parameters: (M, k) the nodes, in the user's units.
        positions: (M, d) the nodes, with each axis scaled to [0, 1].
        ranks: (M, d) the same with evenly spaced values, so that a logarithmic grid is a grid.
        edges: (E, 2) the neighbouring nodes.
    """

    node_of: np.ndarray
    parameters: np.ndarray
    positions: np.ndarray
    ranks: np.ndarray
    edges: np.ndarray

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def n_dimensions(self) -> int:
        return self.positions.shape[1]

    @property
    def averages(self) -> csr_array:
        """The (M, N) matrix that averages the repeats at each node."""
        shares = 1 / np.bincount(self.node_of)[self.node_of]
        return csr_array((shares, (self.node_of, np.arange(len(shares)))))

    @property
    def neighbouring_points(self) -> np.ndarray:
        """(pairs, 2) points at the same node or at neighbouring ones."""
        order = np.argsort(self.node_of, kind="stable")
        first = order[np.unique(self.node_of[order], return_index=True)[1]]
        repeats = np.c_[order[:-1], order[1:]][np.diff(self.node_of[order]) == 0]
        return np.vstack([first[self.edges], repeats])


def mesh_of(parameters: np.ndarray) -> Mesh | None:
    """The mesh of (N, k) parameters, or None if more than two of them vary independently."""
    spans = np.ptp(parameters, axis=0)
    scaled = ((parameters - parameters.min(axis=0))[:, spans > 0] / spans[spans > 0]).round(
        _DECIMALS
    )
    axes = _independent_axes(scaled)
    if len(axes) > 2:
        return None
    positions, first, node_of = np.unique(
        scaled[:, axes], axis=0, return_index=True, return_inverse=True
    )
    ranks = np.column_stack([np.unique(axis, return_inverse=True)[1] for axis in positions.T])
    ranks = ranks / ranks.max(axis=0)
    edges = np.c_[: len(ranks) - 1, 1 : len(ranks)] if len(axes) == 1 else _planar_edges(ranks)
    return Mesh(node_of.ravel(), parameters[first], positions, ranks, edges)


def _independent_axes(scaled: np.ndarray) -> list[int]:
    """The columns that are no monotonic function of an earlier one, as 1 − s is of s."""
    orders = [np.unique(column, return_inverse=True)[1] for column in scaled.T]
    axes: list[int] = []
    for axis, order in enumerate(orders):
        if not any(
            np.array_equal(orders[k], same) for k in axes for same in (order, order.max() - order)
        ):
            axes.append(axis)
    return axes


def _planar_edges(points: np.ndarray) -> np.ndarray:
    """The Gabriel graph: the edges that are the diameter of a circle with no other point in it."""
    corners = Delaunay(points, qhull_options="QJ").simplices if len(points) > 3 else [[0, 1, 2]]
    edges = np.unique(np.sort(np.array(corners)[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)), axis=0)
    ends = points[edges]
    radii = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) / 2
    # A grid's diagonals have the other two corners on their circle, and are left out.
    inside = KDTree(points).query_ball_point(
        ends.mean(axis=1), radii * (1 + 1e-6), return_length=True
    )
    return edges[inside <= 2]
