"""From a similarity matrix to an order."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import numpy as np

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.errors import require_choice
from pl_qtsne.seriation.matrix import (
    TIE,
    as_similarity,
    canonical_direction,
    connected_groups,
    cost_of,
)
from pl_qtsne.seriation.search import quick_search_order, relaxed_order, search_order
from pl_qtsne.seriation.spectrum import fiedler_order

_SOLVERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "auto": search_order,
    "spectral": fiedler_order,
    "relaxation": relaxed_order,
}
METHODS = tuple(_SOLVERS)
_NEVER_THREADED, _WORTH_THREADS = 60, 1_200  # sites


def best_order(similarity: Any, method: str = "auto") -> np.ndarray:
    """An order of low 2-SUM cost: `order[k]` is the site placed at position k.

    The same matrix always gives the same order, and the given order wins a tie.

    Args:
        similarity: A square, symmetric, finite and non-negative matrix. Its diagonal is ignored.
        method: "spectral" sorts the Fiedler vector, as the paper does. "relaxation" follows the
            doubly stochastic relaxation. "auto" is exact for connected groups of up to 10 sites,
            and for larger ones the lowest cost that a search finds, starting from those two.

    Examples:
        >>> from pl_qtsne.seriation import best_order
        >>> chain = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]  # site 2 is linked to both others
        >>> best_order(chain)
        array([0, 2, 1])
    """
    return order_of(as_similarity(similarity), require_choice("method", method, METHODS))


def order_of(weights: np.ndarray, method: str, known: np.ndarray | None = None) -> np.ndarray:
    """`best_order` of a checked matrix. `known`, the order of a similar matrix, is a warm start."""
    # Nothing is gained by putting a site between two that it has no link to, even through others.
    groups = connected_groups(weights)
    return np.concatenate([_order_group(weights, sites, method, known) for sites in groups])


def _order_group(
    weights: np.ndarray, sites: np.ndarray, method: str, known: np.ndarray | None
) -> np.ndarray:
    if len(sites) < 3:
        return sites
    part = weights[np.ix_(sites, sites)]
    part /= part.max()
    # The search makes many small products. Threads would wait on each other after every one.
    small = _NEVER_THREADED < len(sites) < _WORTH_THREADS
    with one_blas_thread() if small else nullcontext():
        if method == "auto" and known is not None:
            order = quick_search_order(part, known.argsort()[sites].argsort())
        else:
            order = _SOLVERS[method](part)
    if np.isclose(cost_of(part, order), cost_of(part, np.arange(len(part))), rtol=TIE, atol=0):
        return sites
    return sites[canonical_direction(order)]
