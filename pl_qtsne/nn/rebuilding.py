"""A new row as a blend of its nearest training rows.

With many columns, a new row lies far from every training row, and mostly in directions that
training never saw. The circuit would place it by that noise.
"""

import numpy as np

from pl_qtsne._kernels.blas import one_blas_thread
from pl_qtsne._kernels.simd import kernel
from pl_qtsne._kernels.threads import run_in_threads
from pl_qtsne.circuits.batch import row_chunks

_NEIGHBOURS = 6
_LOCALITY = 4.0  # blends of far rows lie between clusters, where the map is not trained either
_KEPT = 0.15  # of the way from the blend back to the row, so that rows stay distinct
_EXCHANGES = 30
_ROWS_AT_ONCE = 128
_CENTRED_ON = 15  # anchors, by their median


def rebuilt(rows: np.ndarray, anchors: np.ndarray) -> np.ndarray:
    """Blends Σ w·a that minimise ‖x − Σ w·a‖² + ρ Σ w‖x − a‖², for w ≥ 0 that sum to 1.

    An anchor itself stays where it is.
    """
    result, k = np.empty(rows.shape), min(_NEIGHBOURS, len(anchors))
    nearest = nearest_anchors(rows, anchors, k)
    for chunk in row_chunks(len(rows), 8 * k * rows.shape[1]):
        offsets, weights = anchors[nearest[chunk]], np.zeros(nearest[chunk].shape)
        offsets -= rows[chunk, None]
        _blend(offsets @ offsets.transpose(0, 2, 1), weights)
        result[chunk] = rows[chunk] + (1 - _KEPT) * (weights[:, None] @ offsets)[:, 0]
    return result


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


@kernel
def _blend(grams: np.ndarray, weights: np.ndarray) -> None:
    """From the nearest anchor alone, move weight from the worst anchor to the best, in turn."""
    for row in range(len(grams)):
        gram, w = grams[row], weights[row]
        w[0] = 1.0
        for _ in range(_EXCHANGES):
            lowest, highest, taker, giver = np.inf, -np.inf, 0, 0
            for i in range(len(w)):
                slope = _LOCALITY / 2 * gram[i, i]
                for j in range(len(w)):
                    slope += gram[i, j] * w[j]
                if slope < lowest:
                    lowest, taker = slope, i
                if slope > highest and w[i] > 0:
                    highest, giver = slope, i
            curvature = gram[taker, taker] + gram[giver, giver] - 2 * gram[taker, giver]
            if highest <= lowest or curvature <= 0:
                break
            amount = min(w[giver], (highest - lowest) / curvature)
            w[taker] += amount
            w[giver] -= amount
