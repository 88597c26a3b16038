"""Each row's nearest rows, in a time that is linear in their number."""

import numpy as np
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors

from pl_qtsne._kernels.blas import one_blas_thread
from pl_qtsne.measure.distances import Neighbours

_CANDIDATES = 20_000  # for each row; with no more rows than this, the search is exact
_ROWS_PER_CELL, _SAMPLES_PER_CELL = 300, 30


@one_blas_thread()
def nearest_rows(rows: np.ndarray, k: int) -> Neighbours:
    """The rows are cut into cells by k-means, and each cell's are compared with the near cells'."""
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
    n_cells = len(rows) // _ROWS_PER_CELL
    sample = np.random.default_rng(0).choice(len(rows), n_cells * _SAMPLES_PER_CELL, replace=False)
    distinct = np.unique(rows[sample].astype(np.float32), axis=0)
    means = KMeans(min(n_cells, len(distinct)), init="random", n_init=1, max_iter=8, random_state=0)
    labels = means.fit(distinct).predict(rows.astype(np.float32))
    cells = np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])
    longest = 10 * _ROWS_PER_CELL
    return [cell[at : at + longest] for cell in cells for at in range(0, len(cell), longest)]
