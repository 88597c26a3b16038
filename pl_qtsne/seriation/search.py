"""The search for the lowest cost, on a connected graph with weights of at most 1.

The relaxation finds the coarse shape of an order, annealing rearranges it, and a descent finishes
it. The effort depends on the number of sites alone, never on the clock, so results repeat.
"""

from functools import cache
from itertools import combinations, permutations

import numpy as np

from pl_qtsne.seriation.annealing import Annealer
from pl_qtsne.seriation.descent import descend
from pl_qtsne.seriation.matrix import (
    TIE,
    centred_positions,
    cost_of,
    laplacian_of,
    ranked,
    single_precision,
)
from pl_qtsne.seriation.spectrum import eigenpairs, fiedler_order, rough_eigenpairs

_HEATS = 0.5, 1.0, 0.65  # each cooling starts from the best orders so far
_MAX_DESCENT_SITES = 2_000  # its tables take some 150 bytes for each pair of sites
_DESCENT_ENTRIES = 2 * 10**7  # of those tables, over all rounds
_RUNNER_UP = 0.01  # an order that costs this much more than the best is not worth a descent
_STRONGEST_LINKS = 3
MAX_EXACT_SITES = 10
_N_STEPS = 36
_STEPS_PER_STAGE = 2
_N_MODES = 8  # eigenvectors that the starts mix
_START_SIZE = 0.3  # the weight of a start's permutation beside the matrix of equal entries


def search_order(weights: np.ndarray) -> np.ndarray:
    """The best (n,) order found. It is optimal for up to 10 sites and for a Robinson matrix."""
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
    """The relaxation alone, from the same starts as in `search_order`."""
    return relaxed_orders(weights, _population(len(weights)))[0]


def quick_search_order(weights: np.ndarray, known: np.ndarray) -> np.ndarray:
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
    """The graph of each site's strongest links. Weak, noisy links can fold a long chain's x₁."""
    cutoff = np.partition(weights, -_STRONGEST_LINKS, axis=1)[:, -_STRONGEST_LINKS]
    return np.where(weights >= np.minimum.outer(cutoff, cutoff), weights, 0) ** 2


def exact_order(weights: np.ndarray) -> np.ndarray:
    """The order of lowest 2-SUM cost, by exhaustive search. Ties go to the nearest to the identity.

    The cost is pᵀLp for the positions p. With the sites split into a left and a right half, it is a
    term of each half plus a bilinear term, so one matrix product gives the cost of every
    arrangement of the left half with every arrangement of the right.
    """
    n_sites = len(weights)
    left, right, left_places, right_places = _halves(n_sites)
    matrix = laplacian_of(weights)

    def block(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return matrix[rows[:, :, None], columns[:, None, :]]

    costs = (2 * left_places @ block(left, right)) @ right_places.T
    costs += ((left_places @ block(left, left)) * left_places).sum(axis=2)[:, :, None]
    costs += ((right_places @ block(right, right)) * right_places).sum(axis=2)[:, None, :]
    tied = costs <= costs.min() * (1 + TIE)
    splits = np.flatnonzero(tied.any(axis=(1, 2)))
    agreement = (left[splits] @ left_places.T)[:, :, None] + (right[splits] @ right_places.T)[
        :, None, :
    ]
    agreement[~tied[splits]] = -np.inf
    split, i, j = np.unravel_index(agreement.argmax(), agreement.shape)
    sites = np.concatenate([left[splits[split]], right[splits[split]]])
    return sites[np.argsort(np.concatenate([left_places[i], right_places[j]]))]


@cache
def _halves(n_sites: int) -> tuple[np.ndarray, ...]:
    """Every split of the sites in two, and every arrangement of each half's centred positions."""
    half, sites = n_sites // 2, range(n_sites)
    left = list(combinations(sites, half))
    right = [[site for site in sites if site not in chosen] for chosen in left]
    places = centred_positions(n_sites)
    arrangements = list(permutations(places[:half])), list(permutations(places[half:]))
    return tuple(np.array(table) for table in (left, right, *arrangements))


def relaxed_orders(weights: np.ndarray, n_starts: int, rough: bool = False) -> np.ndarray:
    """Minima of (Πg)ᵀ(L − μI)(Πg) over doubly stochastic Π, as rows of orders, cheapest first.

    g holds the centred positions, so on permutations the term in μ is a constant. Up to μ = λ₁ the
    problem is convex, like that of Fogel et al. μ then rises to the largest eigenvalue, where the
    problem is concave and its minima are permutations. Frank–Wolfe steps follow the minimum. They
    need only Πg, and their assignment problem has rank one, so a sort solves it.

    The first start is the Fiedler order. The others mix the low eigenvectors, as a small gap would.
    `rough` works in single precision, for weights of at most 1.
    """
    matrix = laplacian_of(single_precision(weights) if rough else weights)
    places = centred_positions(len(weights)).astype(matrix.dtype)
    n_modes = min(_N_MODES, len(weights) - 1)
    values, vectors = (rough_eigenpairs if rough else eigenpairs)(weights, n_modes)
    values = values[1:].clip(1e-6 * values[-1])
    mixes = np.random.default_rng(0).standard_normal((n_starts, n_modes)) / values[:n_modes] ** 0.5
    mixes[0] = np.eye(n_modes)[0]
    starts = (mixes @ vectors.T).argsort(axis=1, kind="stable")

    relaxed = _START_SIZE * places[starts.argsort(axis=1)]  # Πg, a row for each start
    pull, corner = relaxed @ matrix, np.empty_like(relaxed)
    row_starts = len(weights) * np.arange(n_starts)[:, None]
    stages = np.geomspace(values[0], values[-1], _N_STEPS // _STEPS_PER_STAGE)
    for mu in stages.repeat(_STEPS_PER_STAGE).astype(matrix.dtype):
        downhill = mu * relaxed - pull
        corner.ravel()[row_starts + downhill.argsort(axis=1)] = places
        step = corner - relaxed
        step_pull = step @ matrix
        fall, curvature = np.vecdot(downhill, step).clip(0), np.vecdot(step, step_pull - mu * step)
        share = (fall / np.maximum(curvature, fall + np.finfo(matrix.dtype).tiny))[:, None]
        relaxed += share * step
        pull += share * step_pull
    return ranked(weights, np.vstack([starts[:1], relaxed.argsort(axis=1, kind="stable")]))
