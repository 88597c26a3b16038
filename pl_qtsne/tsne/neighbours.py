"""Nearest neighbours: among rows in linear time, and of new rows among a few thousand anchors."""

from typing import NamedTuple

import numpy as np

from pl_qtsne._kernels.simd import kernel
from pl_qtsne._kernels.threads import one_blas_thread, run_in_threads

_CANDIDATES = 20_000  # for each row; with no more rows than this, the search is exact
_ROWS_PER_CELL, _SAMPLES_PER_CELL = 300, 30
_ROWS_AT_ONCE = 128
_CENTRED_ON = 15  # anchors, by their median


class Neighbours(NamedTuple):
    """The (N, k) positions of each point's nearest others, and their squared distances."""

    indices: np.ndarray
    squares: np.ndarray


@one_blas_thread()
def nearest_rows(rows: np.ndarray, k: int) -> Neighbours:
    """Each row's k nearest others, among those in its own k-means cell and the cells near it."""
    from sklearn.neighbors import NearestNeighbors  # slow to import

    rows = rows - rows.mean(axis=0)  # the search expands the squares, which an offset would drown
    rows /= np.abs(rows).max() or 1
    found = Neighbours(np.empty((len(rows), k), dtype=np.int32), np.empty((len(rows), k)))
    n_candidates = max(_CANDIDATES, 10 * k)
    cells = _cells(rows) if len(rows) > n_candidates else [np.arange(len(rows))]
    centres = np.array([rows[cell].mean(axis=0) for cell in cells])
    sizes = np.array(list(map(len, cells)))
    for own, cell in enumerate(cells):
        gaps = np.square(centres - centres[own]).sum(axis=1)
        gaps[own] = -1
        order = np.argsort(gaps)
        near = order[: 1 + np.searchsorted(np.cumsum(sizes[order]), n_candidates)]
        candidates = np.concatenate([cells[other] for other in near])
        search = NearestNeighbors(n_neighbors=k + 1, algorithm="brute").fit(rows[candidates])
        distances, places = search.kneighbors(rows[cell])
        indices = candidates[places]
        others = indices != cell[:, None]
        others[others.all(axis=1), -1] = False  # its duplicates have crowded the row itself out
        found.indices[cell] = indices[others].reshape(-1, k)
        found.squares[cell] = np.square(distances[others]).reshape(-1, k)
    return found


def _cells(rows: np.ndarray) -> list[np.ndarray]:
    from sklearn.cluster import KMeans  # slow to import

    n_cells = len(rows) // _ROWS_PER_CELL
    sample = np.random.default_rng(0).choice(len(rows), n_cells * _SAMPLES_PER_CELL, replace=False)
    distinct = np.unique(rows[sample].astype(np.float32), axis=0)
    means = KMeans(min(n_cells, len(distinct)), init="random", n_init=1, max_iter=8, random_state=0)
    labels = means.fit(distinct).predict(rows.astype(np.float32))
    cells = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    longest = 10 * _ROWS_PER_CELL
    return [cell[at : at + longest] for cell in cells for at in range(0, len(cell), longest)]


@one_blas_thread()
def nearest_anchors(rows: np.ndarray, anchors: np.ndarray, k: int) -> np.ndarray:
    """The positions of each row's k nearest, for values of about [-1, 1].

    scikit-learn's search takes longer to set up than all the rest of a `transform`.
    """
    # An outlier squeezes all others into a corner, where single precision cannot tell them apart.
    some = np.sort(anchors[:: -(-len(anchors) // _CENTRED_ON)], axis=0)
    queries, targets = (
        np.subtract(values, some[len(some) // 2], out=np.empty(values.shape, np.float32))
        for values in (rows, anchors)
    )
    half_squares = np.einsum("ij,ij->i", targets, targets) / 2
    nearest = np.zeros((len(rows), k), dtype=np.int64)

    def search(start: int, stop: int) -> None:
        for first in range(start, stop, _ROWS_AT_ONCE):
            some = slice(first, min(first + _ROWS_AT_ONCE, stop))
            _choose_nearest(queries[some] @ targets.T, half_squares, np.empty(k), nearest[some])

    run_in_threads(search, len(rows), anchors.size // 8)
    return nearest


@kernel
def _choose_nearest(
    products: np.ndarray, half_squares: np.ndarray, best: np.ndarray, nearest: np.ndarray
) -> None:
    for row in range(len(products)):
        for place in range(len(best)):
            best[place] = np.inf
        worst = np.inf
        for anchor in range(len(half_squares)):
            score = half_squares[anchor] - products[row, anchor]
            if score < worst:
                place = len(best) - 1
                while place and best[place - 1] > score:
                    best[place], nearest[row, place] = best[place - 1], nearest[row, place - 1]
                    place -= 1
                best[place], nearest[row, place] = score, anchor
                worst = best[len(best) - 1]
