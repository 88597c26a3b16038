"""A new row as a blend of its nearest training rows.

With many columns, a new row lies far from every training row, and mostly in directions that
training never saw. The circuit would place it by that noise.
"""

import numpy as np

from pl_qtsne._kernels.simd import kernel
from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.tsne.neighbours import nearest_anchors

_NEIGHBOURS = 6
_LOCALITY = 4.0  # blends of far rows lie between clusters, where the map is not trained either
_KEPT = 0.15  # of the way from the blend back to the row, so that rows stay distinct
_EXCHANGES = 30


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
