"""Ordinary t-SNE, in which each point moves freely. A parametric map starts from its result."""

import numpy as np
from scipy.sparse import diags_array

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.tsne.loss import SparseKL

_MOST_STEPS, _STEPS_PER_POINT = 400, 8
_EXAGGERATION, _EXAGGERATED_SHARE = 12.0, 0.3
_MOMENTUM, _FIRST_SPREAD = 0.8, 0.01
_DIFFUSION_STEPS = 100
_DENSE_SHARE = 0.25  # of the pairs, above which dense products are faster


def free_map(loss: SparseKL, n_components: int, rng: np.random.Generator) -> np.ndarray:
    """The (N, n_components) points, by gradient descent with early exaggeration and gains."""
    y = _FIRST_SPREAD * _spectral_start(loss, n_components, rng)
    velocity, gains = np.zeros_like(y), np.ones_like(y)
    n_steps = min(_MOST_STEPS, _STEPS_PER_POINT * len(y))
    for step in range(n_steps):
        exaggeration = max(1.0, _EXAGGERATION * (1 - step / (_EXAGGERATED_SHARE * n_steps)))
        gradient = loss.gradient(y, exaggeration)[1]
        gains = np.where(gradient * velocity < 0, gains + 0.2, np.maximum(0.8 * gains, 0.01))
        velocity = _MOMENTUM * velocity - len(y) / (4 * exaggeration) * gains * gradient
        y = y + velocity
    return y - y.mean(axis=0)


@one_blas_thread()
def _spectral_start(loss: SparseKL, n_components: int, rng: np.random.Generator) -> np.ndarray:
    """The slow modes of a random walk by P, by power iteration. They need no coordinates."""
    walk = (loss.transition_matrix().T + diags_array(np.ones(loss.n_points))).tocsr()
    walk = walk.toarray() if walk.nnz > _DENSE_SHARE * loss.n_points**2 else walk
    y = rng.standard_normal((loss.n_points, n_components))
    for _ in range(_DIFFUSION_STEPS // 10):
        for _ in range(10):
            y = walk @ y
        y = np.linalg.qr(y - y.mean(axis=0))[0]
    return np.sqrt(len(y)) * y + 0.01 * rng.standard_normal(y.shape)
