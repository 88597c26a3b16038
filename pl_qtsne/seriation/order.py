"""From a similarity matrix to an order."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pl_qtsne.errors import InputError
from pl_qtsne.seriation.exact import MAX_EXACT_SITES, exact_order
from pl_qtsne.seriation.matrix import TIE, as_similarity, connected_groups, cost_of, facing_forward
from pl_qtsne.seriation.relaxation import relaxed_order
from pl_qtsne.seriation.spectrum import fiedler_order

METHODS = ("auto", "spectral", "relaxation")


def best_order(similarity: Any, method: str = "auto") -> np.ndarray:
    """An order of low 2-SUM cost: `order[k]` is the site placed at position k.

    Args:
        similarity: A square, symmetric, finite and non-negative matrix. Its diagonal is ignored.
        method: "spectral" sorts the Fiedler vector, as the paper does. "relaxation" follows the
            doubly stochastic relaxation. "auto" is exact for connected groups of up to 10 sites,
            and for larger ones the lowest cost that a search finds, starting from those two.
    """
    return order_of(as_similarity(similarity), require_method(method))


def require_method(method: object) -> str:
    """Return `method` if it is one of `METHODS`, and refuse it otherwise."""
    if isinstance(method, str) and method in METHODS:
        return method
    raise InputError(
        f"method must be one of {', '.join(map(repr, METHODS))}, but it is {method!r}."
    )


def order_of(weights: np.ndarray, method: str, thorough: bool = True) -> np.ndarray:
    """`best_order` of a matrix that has been checked. Without `thorough`, one descent is made."""
    solvers: dict[str, Callable[[np.ndarray], np.ndarray]] = {
        "auto": lambda part: _lowest_found(part, thorough),
        "spectral": fiedler_order,
        "relaxation": relaxed_order,
    }
    # Nothing is gained by putting a site between two that it has no link to, even through others.
    groups = connected_groups(weights)
    return np.concatenate([_order_group(weights, sites, solvers[method]) for sites in groups])


def _order_group(
    weights: np.ndarray, sites: np.ndarray, solve: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    if len(sites) < 3:
        return sites
    part = weights[np.ix_(sites, sites)]
    part /= part.max()
    order = solve(part)
    if np.isclose(cost_of(part, order), cost_of(part, np.arange(len(part))), rtol=TIE, atol=0):
        return sites
    return sites[facing_forward(order)]


def _lowest_found(weights: np.ndarray, thorough: bool) -> np.ndarray:
    if len(weights) <= MAX_EXACT_SITES:
        return exact_order(weights)
    starts = [np.arange(len(weights)), fiedler_order(weights), relaxed_order(weights)]
    return min(starts, key=lambda order: cost_of(weights, order))
