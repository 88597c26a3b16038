"""The relaxation of the order to a doubly stochastic matrix."""

import numpy as np

from pl_qtsne.seriation.matrix import centred_places, laplacian_of, ranked, single_precision
from pl_qtsne.seriation.spectrum import eigenpairs, rough_eigenpairs

_N_STEPS = 36
_STEPS_PER_STAGE = 2
_N_MODES = 8  # eigenvectors that the starts mix
_START_SIZE = 0.3  # the weight of a start's permutation beside the matrix of equal entries


def relaxed_orders(weights: np.ndarray, n_starts: int, rough: bool = False) -> np.ndarray:
    """Minima of (Πg)ᵀ(L − μI)(Πg) over doubly stochastic Π, as rows of orders, cheapest first.

    g holds the centred positions, so on permutations the term in μ is a constant. Up to μ = λ₁ the
    problem is convex, like that of Fogel et al. μ then rises to the largest eigenvalue, where the
    problem is concave and its minima are permutations. Frank–Wolfe steps follow the minimum. They
    need only Πg, and their assignment problem has rank one, so a sort solves it.

    The first start is the Fiedler order. The others mix the low eigenvectors, as a small gap would.
    `rough` works in single precision, for weights of at most 1.
    """
    matrix = laplacian_of(single_precision(weights) if rough else weights)
    places = centred_places(len(weights)).astype(matrix.dtype)
    n_modes = min(_N_MODES, len(weights) - 1)
    values, vectors = (rough_eigenpairs if rough else eigenpairs)(weights, n_modes)
    values = values[1:].clip(1e-6 * values[-1])
    mixes = np.random.default_rng(0).standard_normal((n_starts, n_modes)) / values[:n_modes] ** 0.5
    mixes[0] = np.eye(n_modes)[0]
    starts = (mixes @ vectors.T).argsort(axis=1, kind="stable")

    relaxed = _START_SIZE * places[starts.argsort(axis=1)]  # Πg, a row for each start
    pull, corner = relaxed @ matrix, np.empty_like(relaxed)
    row_starts = len(weights) * np.arange(n_starts)[:, None]
    stages = np.geomspace(values[0], values[-1], _N_STEPS // _STEPS_PER_STAGE)
    for mu in stages.repeat(_STEPS_PER_STAGE).astype(matrix.dtype):
        downhill = mu * relaxed - pull
        corner.ravel()[row_starts + downhill.argsort(axis=1)] = places
        step = corner - relaxed
        step_pull = step @ matrix
        fall, curvature = np.vecdot(downhill, step).clip(0), np.vecdot(step, step_pull - mu * step)
        share = (fall / np.maximum(curvature, fall + np.finfo(matrix.dtype).tiny))[:, None]
        relaxed += share * step
        pull += share * step_pull
    return ranked(weights, np.vstack([starts[:1], relaxed.argsort(axis=1, kind="stable")]))
