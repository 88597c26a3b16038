"""An order that makes neighbours of the most strongly linked sites."""

import numpy as np

from pl_qtsne.seriation.matrix import canonical_direction


def strongest_path(weights: np.ndarray) -> np.ndarray:
    """A path through all sites, from the strongest links that leave it a path.

    It is the maximum spanning tree if that is a chain. Equal links go by the given order.
    """
    n_sites = len(weights)
    first, second = np.triu_indices(n_sites, 1)
    levels = (weights[first, second] / (weights.max() or 1)).round(9)
    ranking = np.lexsort((second - first, -levels))
    paths = {site: [site] for site in range(n_sites)}  # under both of their ends
    path = [0]
    for i, j in zip(first[ranking].tolist(), second[ranking].tolist(), strict=True):
        if i in paths and j in paths and paths[i] is not paths[j]:
            left, right = paths.pop(i), paths.pop(j)
            path = left[:: 1 if left[-1] == i else -1] + right[:: 1 if right[0] == j else -1]
            paths[path[0]] = paths[path[-1]] = path
            if len(path) == n_sites:
                break
    return canonical_direction(np.array(path))
