"""A small subspace that nearly holds a set of state vectors, as that of a smooth family does."""

import numpy as np
from scipy.linalg import get_blas_funcs, get_lapack_funcs, qr

from pl_qtsne.seeds import random_sample

_SAMPLE = 512  # states that choose the subspace
_MARGIN = 0.1  # of the tolerance, so that states outside the sample keep within it


def span_of(vectors: np.ndarray, lost: float, most: int) -> np.ndarray | None:
    """Up to `most` orthonormal rows outside which no vector has a weight above `lost`, or None."""
    vectors = vectors if vectors.imag.any() else np.ascontiguousarray(vectors.real)
    sample = vectors[random_sample(len(vectors), _SAMPLE)]
    gram = get_blas_funcs("herk" if np.iscomplexobj(sample) else "syrk", [sample])(
        1.0, sample.T, trans=2
    )
    _, pivots, rank, _ = get_lapack_funcs("pstrf", [gram])(gram, tol=_MARGIN * lost)
    if rank > 2 * most:
        return None
    rows = qr(sample[pivots[:rank] - 1].T, mode="economic")[0].T
    coordinates = vectors @ rows.conj().T
    axes = np.linalg.svd(coordinates, full_matrices=False)[2]
    held = np.cumsum(np.abs(coordinates @ axes.conj().T) ** 2, axis=1)
    is_enough = (np.vecdot(vectors, vectors).real[:, None] - held).max(axis=0)[:most] <= lost
    return axes[: is_enough.argmax() + 1] @ rows if is_enough.any() else None
