"""The relaxation of the order to a doubly stochastic matrix."""

import numpy as np

from pl_qtsne.seriation.matrix import laplacian_of
from pl_qtsne.seriation.spectrum import eigenpairs

_STAGES = 40
_STEPS_PER_STAGE = 25
_SETTLED = 1e-4


def relaxed_order(weights: np.ndarray) -> np.ndarray:
    """min (Πg)ᵀ(L − μI)(Πg) over doubly stochastic Π, where g holds the centred positions.

    On permutations the term in μ is a constant. Up to μ = λ₁ the problem is convex, as in Fogel et
    al., and there the Fiedler vector solves it. μ then rises to the largest eigenvalue, where the
    problem is concave and its minima are permutations. Frank–Wolfe steps follow the minimum. They
    need only Πg, and their assignment problem has rank one, so a sort solves it.
    """
    matrix = laplacian_of(weights)
    values, vectors = eigenpairs(weights, 1)
    places = np.arange(len(weights)) - (len(weights) - 1) / 2
    relaxed = vectors[:, 0] / 2  # Πg for a Π near the matrix of equal entries
    corner = np.empty_like(places)
    pull = matrix @ relaxed
    best, lowest = np.argsort(relaxed, kind="stable"), np.inf
    for mu in np.geomspace(max(values[1], 1e-12 * values[-1]), values[-1], _STAGES):
        for _ in range(_STEPS_PER_STAGE):
            slope = pull - mu * relaxed
            order = np.argsort(-slope, kind="stable")
            corner[order] = places
            corner_pull = matrix @ corner
            if (cost := corner @ corner_pull) < lowest:
                best, lowest = order, cost
            step, step_pull = corner - relaxed, corner_pull - pull
            fall, curvature = -slope @ step, step @ (step_pull - mu * step)
            if fall <= _SETTLED * (relaxed @ pull):
                break
            share = fall / max(curvature, fall)
            relaxed, pull = relaxed + share * step, pull + share * step_pull
    return best
