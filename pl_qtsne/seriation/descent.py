"""Local search by swaps, rotations and reversals of segments, until no move lowers the cost.

With positions p the cost is pᵀLp, and shifting the positions by e adds 2 g·e + eᵀLe, where g = Lp.
Running sums give the cost of every move in a few passes over the matrix.
"""

import numpy as np

from pl_qtsne.seriation.matrix import TIE, centred_positions, laplacian_of

SWAP, FIRST_TO_END, LAST_TO_START, REVERSE = range(4)


def descend(weights: np.ndarray, order: np.ndarray, max_rounds: int) -> np.ndarray:
    """Improve an (n,) order. Each round tries the best move from each position, best first."""
    matrix = laplacian_of(weights)
    order = order.copy()
    for _ in range(max_rounds):
        position = np.argsort(order)
        gradient = matrix @ position
        tolerance = TIE * matrix.trace() * len(order)
        changes = move_costs(weights[order][:, order]).reshape(len(order), -1)
        best = changes.argmin(axis=1)
        gains = changes[np.arange(len(order)), best]
        starts = np.argsort(gains, kind="stable")[: np.count_nonzero(gains < -tolerance)]
        if not len(starts):
            break
        moves, ends = np.divmod(best[starts], len(order))
        for move, i, j in zip(moves.tolist(), order[starts], order[ends], strict=True):
            # Earlier moves have shifted the sites, so each move is priced again.
            sources, targets = shifts(move, *sorted((position[i], position[j])))
            sites, step = order[sources], targets - sources
            push = step @ matrix[sites]
            if step @ (2 * gradient[sites] + push[sites]) < -tolerance:
                order[targets], position[sites] = sites, targets
                gradient += push
    return order


def shifts(move: int, a: int, b: int) -> tuple[np.ndarray, np.ndarray]:
    """The source and target positions of a move on the segment a … b."""
    sources = np.array([a, b]) if move == SWAP else np.arange(a, b + 1)
    if move in (SWAP, REVERSE):
        return sources, sources[::-1]
    return sources, a + (sources - a + (1 if move == LAST_TO_START else -1)) % len(sources)


def move_costs(ordered: np.ndarray) -> np.ndarray:
    """The (n, 4, n) change in cost `[a, move, b]` of each move on the segment a … b, for a < b."""
    n_sites = len(ordered)
    b = centred_positions(n_sites)
    a = b[:, None]
    later = b > a
    degree, pull, links = ordered.sum(axis=1), ordered @ b, ordered * later
    gradient, reach = degree * b - pull, b - a

    def from_a(terms: np.ndarray) -> np.ndarray:
        return terms[::-1].cumsum(axis=0)[::-1]

    def over_run(values: np.ndarray) -> np.ndarray:
        total = values.cumsum()
        return total - (total - values)[:, None]

    # Sums over the links from k inside the run to j outside: of W, W·(k + j) and W·k·j.
    to_last, moment = from_a(links), from_a(links * a)
    cut = over_run(degree) - 2 * to_last.cumsum(axis=1)
    cut_sum = over_run(degree * b + pull) - 2 * (moment + b * to_last).cumsum(axis=1)
    cut_product = over_run(b * pull) - 2 * (b * moment).cumsum(axis=1)
    run_gradient, centre = 2 * over_run(gradient), (a + b) / 2

    changes = np.empty((n_sites, 4, n_sites))
    stiffness = degree[:, None] + degree + 2 * ordered
    changes[:, SWAP] = reach * (2 * (gradient[:, None] - gradient) + reach * stiffness)
    first = 2 * (gradient[:, None] + links.cumsum(axis=1)) + (reach - 1) * degree[:, None]
    changes[:, FIRST_TO_END] = (reach + 1) * first + cut - run_gradient
    last = 2 * (to_last - gradient) + (reach - 1) * degree
    changes[:, LAST_TO_START] = (reach + 1) * last + cut + run_gradient
    changes[:, REVERSE] = 4 * (centre * (centre * cut - cut_sum) + cut_product)
    changes *= later[:, None]
    return changes
