"""The search for the lowest cost, on a connected graph with weights of at most 1.

The relaxation finds the coarse shape of an order, annealing rearranges it, and a descent finishes
it. The effort depends on the number of sites alone, never on the clock, so results repeat.
"""

import numpy as np

from pl_qtsne.seriation.annealing import Annealer
from pl_qtsne.seriation.descent import descend
from pl_qtsne.seriation.exact import MAX_EXACT_SITES, exact_order
from pl_qtsne.seriation.matrix import cost_of, ranked
from pl_qtsne.seriation.relaxation import relaxed_orders
from pl_qtsne.seriation.spectrum import fiedler_order

_HEATS = 0.5, 1.0, 0.65  # each cooling starts from the best orders so far
_MAX_DESCENT_SITES = 2_000  # its tables take some 150 bytes for each pair of sites
_DESCENT_ENTRIES = 2 * 10**7  # of those tables, over all rounds
_RUNNER_UP = 0.01  # an order that costs this much more than the best is not worth a descent
_STRONGEST_LINKS = 3


def lowest_found(weights: np.ndarray) -> np.ndarray:
    """The optimum for a few sites and for a Robinson matrix, and otherwise the cheapest met."""
    n_sites = len(weights)
    if n_sites <= MAX_EXACT_SITES:
        return exact_order(weights)
    fiedler = fiedler_order(weights)
    if _is_robinson(weights[np.ix_(fiedler, fiedler)]):
        return fiedler
    population = _population(n_sites)
    starts = [np.arange(n_sites), fiedler, fiedler_order(_backbone(weights))]
    orders = ranked(weights, np.vstack([*starts, relaxed_orders(weights, population)]))
    annealer = Annealer(weights, orders[0])
    for heat in _HEATS:
        parents = np.resize(orders, (population, n_sites))
        children = annealer.cool(parents, heat, int(heat * np.clip(2 * n_sites, 30, 500)))
        orders = ranked(weights, np.vstack([orders[:population], children]))
    if n_sites > _MAX_DESCENT_SITES:
        return orders[0]
    n_descents = 1 + population // 24
    n_rounds = _DESCENT_ENTRIES // (n_descents * n_sites**2)
    bound = (1 + _RUNNER_UP) * cost_of(weights, orders[0])
    close = [order for order in orders[:n_descents] if cost_of(weights, order) <= bound]
    finished = [descend(weights, order, n_rounds) for order in close]
    return ranked(weights, np.array(finished))[0]


def relaxed_order(weights: np.ndarray) -> np.ndarray:
    """The relaxation alone, from the same starts as in `lowest_found`."""
    return relaxed_orders(weights, _population(len(weights)))[0]


def quickly_found(weights: np.ndarray, known: np.ndarray) -> np.ndarray:
    """A short search for redrawn data, which also tries the order `known` for the full data."""
    if len(weights) <= MAX_EXACT_SITES:
        return exact_order(weights)
    orders = ranked(weights, np.vstack([relaxed_orders(weights, 7, rough=True), known]))
    children = Annealer(weights, orders[0]).cool(orders, 0.5, 48)
    return ranked(weights, np.vstack([orders, children]))[0]


def _population(n_sites: int) -> int:
    return int(np.clip(16_000 // n_sites, 8, 72))


def _is_robinson(ordered: np.ndarray) -> bool:
    """Whether entries never rise away from the diagonal. No other order is then cheaper."""
    steps = np.diff(ordered, axis=1)
    return not (np.triu(steps > 0, 1).any() or np.tril(steps < 0, -2).any())


def _backbone(weights: np.ndarray) -> np.ndarray:
    """Each site's strongest links. In a long chain, the noise of all the others can fold x₁."""
    cutoff = np.partition(weights, -_STRONGEST_LINKS, axis=1)[:, -_STRONGEST_LINKS]
    return np.where(weights >= np.minimum.outer(cutoff, cutoff), weights, 0) ** 2
