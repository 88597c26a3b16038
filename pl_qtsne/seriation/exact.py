"""The order of lowest cost, by trying them all.

The cost is pᵀLp for the positions p. Split the sites into those of the left and of the right half:
it is then a term of each half and a bilinear term, so one matrix product prices every arrangement
of the left half against every arrangement of the right.
"""

from functools import cache
from itertools import combinations, permutations

import numpy as np

from pl_qtsne.seriation.matrix import TIE, centred_places, laplacian_of

MAX_EXACT_SITES = 10


def exact_order(weights: np.ndarray) -> np.ndarray:
    """argmin of the 2-SUM cost. Among ties, the order nearest to the given one."""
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
    places = centred_places(n_sites)
    arrangements = list(permutations(places[:half])), list(permutations(places[half:]))
    return tuple(np.array(table) for table in (left, right, *arrangements))
