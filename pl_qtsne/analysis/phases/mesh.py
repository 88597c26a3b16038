"""The distinct points of a sweep over one or two parameters, and which of them are neighbours."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import depth_first_order, minimum_spanning_tree
from scipy.spatial import Delaunay, KDTree
from scipy.spatial.distance import pdist, squareform

_DECIMALS = 9  # of the range, to which repeated values agree
_MIN_SHARE_OF_GRID = 0.6
_MIN_NODES = 4
_MAX_STEP = 0.15  # of the length of a curve


@dataclass(frozen=True, eq=False)
class Mesh:
    """M nodes in a space of d = 1 or 2 dimensions. On a line they are in rising order.

    Attributes:
        node_of: (N,) each point's node. Repeats share one.
        parameters: (M, k) the nodes, in the user's units.
        axis_of: (k,) the axis that each parameter is a function of.
        positions: (M, d) the nodes, with each axis scaled to [0, 1].
        layout: (M, d) the same, stretched so that neighbours are about 1 apart on both axes.
        edges: (E, 2) the neighbouring nodes.
    """

    node_of: np.ndarray
    parameters: np.ndarray
    axis_of: np.ndarray
    positions: np.ndarray
    layout: np.ndarray
    edges: np.ndarray

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def is_line(self) -> bool:
        return self.positions.shape[1] == 1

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

    def parameters_at(self, places: np.ndarray) -> np.ndarray:
        """The (places, k) parameters at (places, d) points of the layout."""
        columns = []
        for values, axis in zip(self.parameters.T, self.axis_of, strict=True):
            order = np.argsort(self.layout[:, axis])
            columns.append(np.interp(places[:, axis], self.layout[order, axis], values[order]))
        return np.column_stack(columns)


def mesh_of(parameters: np.ndarray) -> Mesh | None:
    """The mesh of (N, k) parameters, or None unless they fill a line, a curve or a plane."""
    spans = np.ptp(parameters, axis=0).clip(1e-300)
    scaled = ((parameters - parameters.min(axis=0)) / spans).round(_DECIMALS)
    columns, axis_of = np.unique(_leading_columns(scaled), return_inverse=True)
    positions, first, node_of = np.unique(
        scaled[:, columns], axis=0, return_index=True, return_inverse=True
    )
    if (n_nodes := len(positions)) < _MIN_NODES:
        return None
    nodes = parameters[first]
    if len(columns) > 1 and not _is_grid(positions) and (order := _path(positions)) is not None:
        steps = np.linalg.norm(np.diff(positions[order], axis=0), axis=1)
        if np.linalg.norm(positions[order[0]] - positions[order[-1]]) < 1.5 * steps.max():
            return None  # a loop, whose two ends would count as two phases
        positions, nodes = np.r_[0, steps.cumsum()][:, None] / steps.sum(), nodes[order]
        node_of, axis_of = np.argsort(order)[node_of], 0 * axis_of
    if positions.shape[1] == 1:
        layout, edges = np.arange(float(n_nodes))[:, None], np.c_[: n_nodes - 1, 1:n_nodes]
    elif positions.shape[1] == 2:
        layout = _even_layout(positions, nodes[:, columns])
        edges = _gabriel_edges(layout)
    else:
        return None
    return Mesh(node_of.ravel(), nodes, axis_of, positions, layout, edges)


def _is_grid(positions: np.ndarray) -> bool:
    sizes = [len(np.unique(axis)) for axis in positions.T]
    return len(positions) >= _MIN_SHARE_OF_GRID * math.prod(sizes)


def _path(positions: np.ndarray) -> np.ndarray | None:
    """The order of the nodes along one curve, if they lie on one."""
    tree = minimum_spanning_tree(squareform(pdist(positions)) * 10.0**_DECIMALS)
    degrees = np.bincount(np.concatenate(tree.nonzero()))
    if degrees.max() > 2 or tree.max() > _MAX_STEP * tree.sum():
        return None
    return depth_first_order(tree, degrees.argmin(), directed=False)[0]


def _leading_columns(scaled: np.ndarray) -> list[int]:
    """For each column, the first one of which it is a monotonic function, as 1 − s is of s."""
    ranks = [_ranks(column) for column in scaled.T]
    varying = [k for k, own in enumerate(ranks) if own.any()]

    def follows(own: np.ndarray, k: int) -> bool:
        return not own.any() or any(np.array_equal(ranks[k], r) for r in (own, own.max() - own))

    return [next(k for k in varying if follows(own, k)) for own in ranks]


def _ranks(values: np.ndarray) -> np.ndarray:
    return np.unique(values, return_inverse=True)[1]


def _even_layout(positions: np.ndarray, parameters: np.ndarray) -> np.ndarray:
    """A grid's own steps. Scattered points stay as they lie, or on a more even log axis."""
    ranks = np.column_stack([_ranks(axis) for axis in positions.T]).astype(float)
    sizes = ranks.max(axis=0)
    if _is_grid(positions):
        return ranks
    axes = []
    for own, values, even in zip(positions.T, parameters.T, (ranks / sizes).T, strict=True):
        logs = np.log(values) if values.min() > 0 else own
        options = np.array([own, (logs - logs.min()) / np.ptp(logs)])
        axes.append(options[np.abs(options - even).mean(axis=1).argmin()])
    steps = np.minimum(sizes, np.sqrt(len(ranks)))  # an axis may have only a few values
    steps[steps.argmax()] = len(ranks) / (steps.min() + 1)
    return np.column_stack(axes) * steps


def triangulation(layout: np.ndarray) -> Delaunay:
    """The Delaunay triangles of (M, 2) points."""
    return Delaunay(layout, qhull_options="Qbb Qc Qz Q12")


def _gabriel_edges(points: np.ndarray) -> np.ndarray:
    """The edges that are the diameter of a circle with no other point in it."""
    sides = triangulation(points).simplices[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2)
    edges = np.unique(np.sort(sides), axis=0)
    ends = points[edges]
    # A grid's diagonals have the other two corners on their circle, and are left out.
    radii = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1) / 2 * (1 + 1e-6)
    return edges[KDTree(points).query_ball_point(ends.mean(axis=1), radii, return_length=True) < 3]
