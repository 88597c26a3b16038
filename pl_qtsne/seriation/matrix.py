"""A similarity matrix: its checks, its Laplacian, its connected groups and the cost of an order."""

from typing import Any

import numpy as np

from pl_qtsne.errors import InputError, TooLargeError, require_memory

MAX_SITES = 5_000
TIE = 1e-12  # costs that differ by a smaller share count as equal
NEGLIGIBLE = 1e-15  # of the largest entry
_ROUNDING = 1e-6  # of the largest entry: what rounding in single precision leaves
_CANCELLATION = 1e-12  # what is left of a difference such as S(i) + S(j) − S(ij) that should be 0


def require_sites(n_sites: int, name: str) -> None:
    """Raise `TooLargeError` above `MAX_SITES`, or if memory is short."""
    if n_sites > MAX_SITES:
        raise TooLargeError(
            f"{name} has {n_sites:,} columns, and seriation takes at most {MAX_SITES:,}. Each site "
            "is one column: transpose the data if its sites are rows."
        )
    require_memory(96 * n_sites**2, f"Ordering {n_sites:,} sites", "Choose fewer columns.")


def as_similarity(similarity: Any) -> np.ndarray:
    """A symmetric copy in double precision with a zero diagonal, or an error naming the entry."""
    matrix = _square_array(similarity)
    _refuse_entry(matrix, ~np.isfinite(matrix), "finite")
    _refuse_entry(matrix, matrix < -_rounding_error(matrix), "non-negative")
    np.fill_diagonal(matrix, 0)
    if matrix.min() < 0:  # if no entry stands out from the rounding, the positive ones are 0 too
        matrix = matrix.clip(0) * (matrix.max() > _CANCELLATION)
    if matrix.max() > np.finfo(float).max / len(matrix) ** 4:
        _refuse_entry(matrix, matrix == matrix.max(), "small enough for its cost to be finite")
    lopsided = np.abs(matrix - matrix.T) > _rounding_error(matrix)
    if lopsided.any():
        i, j = np.unravel_index(lopsided.argmax(), matrix.shape)
        raise InputError(
            f"similarity must be symmetric, but entry [{i}, {j}] is {matrix[i, j]:.9g} and entry "
            f"[{j}, {i}] is {matrix[j, i]:.9g}."
        )
    return (matrix + matrix.T) / 2


def _rounding_error(matrix: np.ndarray) -> float:
    """How far an entry may lie from its true value."""
    return max(_CANCELLATION, _ROUNDING * float(matrix.max()))


def _square_array(similarity: Any) -> np.ndarray:
    sparse = hasattr(similarity, "toarray")
    try:
        matrix = similarity if sparse else np.asarray(similarity)
    except ValueError as error:
        raise InputError("similarity must be square, but its rows differ in length.") from error
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or matrix.shape[0] == 0:
        raise InputError(
            f"similarity must be a square matrix of at least one site, but its shape is "
            f"{matrix.shape}."
        )
    require_sites(matrix.shape[0], "similarity")
    matrix = similarity.toarray() if sparse else matrix
    if matrix.dtype.kind == "c":
        _refuse_entry(matrix, ~(np.abs(matrix.imag) <= _rounding_error(matrix.real)), "real")
        matrix = matrix.real
    try:
        return np.array(matrix, dtype=float, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"similarity must hold numbers, but it does not: {error}.") from error


def _refuse_entry(matrix: np.ndarray, at_fault: np.ndarray, rule: str) -> None:
    if at_fault.any():
        i, j = np.unravel_index(at_fault.argmax(), matrix.shape)
        raise InputError(f"similarity must be {rule}, but entry [{i}, {j}] is {matrix[i, j]:g}.")


def laplacian(similarity: Any) -> np.ndarray:
    """The (n, n) matrix L = D − W, where the diagonal matrix D holds the sums of W's rows.

    Examples:
        >>> from pl_qtsne.seriation import laplacian
        >>> laplacian([[0, 2], [2, 0]]).tolist()
        [[2.0, -2.0], [-2.0, 2.0]]
    """
    return laplacian_of(as_similarity(similarity))


def two_sum(similarity: Any, order: Any = None) -> float:
    """Σ_{i<j} W[i, j] · (position_i − position_j)², with site `order[k]` at position k (Eq. 5).

    Examples:
        >>> from pl_qtsne.seriation import two_sum
        >>> chain = [[0, 0, 1], [0, 0, 1], [1, 1, 0]]  # site 2 is linked to both others
        >>> two_sum(chain), two_sum(chain, [0, 2, 1])
        (5.0, 2.0)
    """
    weights = as_similarity(similarity)
    sites = np.arange(len(weights))
    given = sites if order is None else np.asarray(order)
    if given.ndim != 1 or given.dtype.kind not in "iu" or not np.array_equal(np.sort(given), sites):
        raise InputError(
            f"order must hold each of 0 to {len(sites) - 1} once, but it is "
            f"{np.array2string(given, threshold=20)}."
        )
    return cost_of(weights, given)


def laplacian_of(weights: np.ndarray) -> np.ndarray:
    """`laplacian` of a matrix that has been checked."""
    return np.diag(weights.sum(axis=1)) - weights


def cost_of(weights: np.ndarray, order: np.ndarray) -> float:
    """`two_sum` of a matrix that has been checked."""
    position = np.argsort(order).astype(float)
    return float(np.vdot(weights, np.subtract.outer(position, position) ** 2)) / 2


def single_precision(weights: np.ndarray) -> np.ndarray:
    """Weights ≤ 1 as float32, with tiny entries set to 0, since subnormals slow a product."""
    return np.where(weights > NEGLIGIBLE, weights, 0).astype(np.float32)


def centred_positions(n_sites: int) -> np.ndarray:
    """The positions 0 to `n_sites` − 1, less their mean."""
    return np.arange(n_sites) - (n_sites - 1) / 2


def ranked(weights: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """The rows of `orders` by rising cost. Of rows that cost the same, the first is kept."""
    position = centred_positions(len(weights))[orders.argsort(axis=1)]
    costs = np.vecdot(position * weights.sum(axis=1) - position @ weights, position)
    ranking = costs.argsort(kind="stable")
    firsts = np.flatnonzero(np.diff(costs[ranking], prepend=-np.inf) > TIE * costs[ranking])
    return orders[np.minimum.reduceat(ranking, firsts)]


def connected_groups(weights: np.ndarray) -> list[np.ndarray]:
    """The sites of each connected part of the graph, in the order of their first sites."""
    linked, unseen, groups = weights > 0, np.ones(len(weights), bool), []
    while unseen.any():
        group = frontier = np.arange(len(weights)) == unseen.argmax()
        while frontier.any():
            frontier = linked[frontier].any(axis=0) & ~group
            group = group | frontier
        groups.append(np.flatnonzero(group))
        unseen &= ~group
    return groups


def canonical_direction(order: np.ndarray) -> np.ndarray:
    """An order or its reverse: the one nearer to ascending, then the one that starts lower."""
    lean = (order - order[::-1]) @ np.arange(len(order))
    return order if (lean, order[-1]) >= (0, order[0]) else order[::-1]
