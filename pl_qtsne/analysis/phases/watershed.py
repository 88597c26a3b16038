"""The basins of a function on a graph, which are joined unless a high ridge lies between them.

This is persistence-based clustering (Chazal et al., J. ACM 60, 41, 2013).
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

_FAR_ABOVE = 2.5


class Relief(NamedTuple):
    """A positive function on a graph, with the bounds that noise leaves for it.

    Attributes:
        edges: (E, 2) nodes.
        heights: (E,) the function on the edges.
        lower: (E,) its lower bounds there.
        floors: (M,) the function on the nodes.
        upper: (M,) its upper bounds there.
        margins: If given, (E,) and (M,) margins of error. A pass far above the floor on one side
            need clear the floor on the other only by these, added in quadrature.
    """

    edges: np.ndarray
    heights: np.ndarray
    lower: np.ndarray
    floors: np.ndarray
    upper: np.ndarray
    margins: tuple[np.ndarray, np.ndarray] | None = None


def basins(
    relief: Relief,
    prominence: Callable[[float, float], float],
    count: int | None = None,
    masses: np.ndarray | None = None,
) -> np.ndarray:
    """The (M,) basin of each node.

    Args:
        prominence: From a pass's ratios to the higher and to the lower floor beside it, a number
            that is at least 1 if the pass separates two basins.
        count: Keep this many basins instead, as far as the function has that many minima.
        masses: (M,) the nodes' masses, of which a basin needs 1.
    """
    n_nodes = len(relief.floors)
    lowest = list(range(n_nodes))  # a forest, whose roots are the basins' lowest nodes

    mass = np.ones(n_nodes) if masses is None else masses.copy()

    def root(node: int) -> int:
        while lowest[node] != node:
            lowest[node] = lowest[lowest[node]]
            node = lowest[node]
        return node

    used, scores = [], []
    for edge in np.lexsort([relief.floors[relief.edges].min(axis=1), relief.heights]):
        deep, shallow = sorted(map(root, relief.edges[edge]), key=lambda node: relief.upper[node])
        if deep != shallow:
            lowest[shallow] = deep
            used.append(edge)
            higher, lower = _ratios(relief, edge, shallow, deep)
            if higher > 1 and min(mass[shallow], mass[deep]) >= 1 - 1e-9:
                scores.append(prominence(higher, lower))
            else:
                scores.append(-np.inf)
            mass[deep] += mass[shallow]
    order = np.argsort(scores)[::-1]
    n_cuts = sum(s >= 1 for s in scores) if count is None else count - 1
    kept = relief.edges[np.array(used, int)[order[min(n_cuts, np.isfinite(scores).sum()) :]]]
    forest = coo_array((np.ones(len(kept)), tuple(kept.T)), shape=(n_nodes, n_nodes))
    return connected_components(forest, directed=False)[1]


def _ratios(relief: Relief, edge: int, shallow: int, deep: int) -> tuple[float, float]:
    """The ratios of a pass to the higher and to the lower floor beside it, beyond the noise."""
    higher, lower = relief.lower[edge] / relief.upper[[shallow, deep]]
    if relief.margins is not None and lower > _FAR_ABOVE:
        height, floor = relief.heights[edge], relief.floors[shallow]
        if height - floor > np.hypot(relief.margins[0][edge], relief.margins[1][shallow]):
            higher = max(higher, height / max(floor, relief.upper[deep]))
    return higher, lower
