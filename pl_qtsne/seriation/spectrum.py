"""The Laplacian's eigenvectors, and the paper's order by the Fiedler vector."""

import numpy as np
import scipy.linalg

from pl_qtsne.seriation.matrix import connected_groups, laplacian_of, single_precision

DEGENERATE = 1e-11  # of the largest eigenvalue: eigenvalues that are closer count as equal
_SAME_ENTRY = 1e-10  # of a unit vector


def eigenvalues(weights: np.ndarray) -> np.ndarray:
    """λ₀ ≤ λ₁ ≤ … of L, with an exact 0 for each connected group."""
    values = np.linalg.eigvalsh(laplacian_of(weights)).clip(0)
    values[: len(connected_groups(weights))] = 0
    return values


def eigenpairs(
    weights: np.ndarray, n_vectors: int, normalized: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """All eigenvalues λ₀ ≤ λ₁ ≤ … of L, and as columns the eigenvectors x₁ … x_{n_vectors}.

    Signs, and the basis of a degenerate eigenvalue, depend on the solver. So each vector is
    replaced by the projection of a fixed vector: the ramp 0, 1, 2, … first, and then random ones.
    `normalized` solves Lx = λDx instead, for sites that all have a link.
    """
    n_sites, scale = len(weights), weights.max() or 1.0
    matrix = laplacian_of(weights / scale)
    roots = np.sqrt(matrix.diagonal()) if normalized else np.ones(n_sites)
    matrix = matrix / roots / roots[:, None]
    # Moves the constant vector below the rest, so that it cannot mix with x₁ where λ₁ is 0.
    values, vectors = np.linalg.eigh(matrix - np.outer(roots, roots / (roots @ roots)))
    values, vectors = values[1:].clip(0), vectors[:, 1:]
    tolerance = DEGENERATE * values.max(initial=0)
    starts = np.flatnonzero(np.diff(values, prepend=-np.inf) > tolerance)
    guides = np.random.default_rng(0).standard_normal((n_vectors, n_sites)).T
    guides[:, :1] = np.linspace(-1, 1, n_sites)[:, None] + 1e-4 * guides[:, :1]
    chosen = np.empty((n_sites, n_vectors))
    for start, stop in zip(starts[starts < n_vectors], [*starts[1:], len(values)], strict=False):
        space = vectors[:, start:stop]
        basis, triangle = np.linalg.qr(space.T @ guides[:, : min(stop, n_vectors) - start])
        chosen[:, start:stop] = space @ (basis * np.copysign(1, triangle.diagonal()))
    if normalized:
        chosen /= roots[:, None]
        return np.append(0.0, values), chosen / np.linalg.norm(chosen, axis=0)
    return np.append(0.0, values * scale), chosen


def rough_eigenpairs(weights: np.ndarray, n_vectors: int) -> tuple[np.ndarray, np.ndarray]:
    """λ₀ … λ_{n_vectors}, an estimate of the largest, and x₁ … x_{n_vectors}, in single precision.

    For many sites that is several times faster than `eigenpairs`, and enough to start a search.
    """
    matrix = laplacian_of(single_precision(weights))
    largest = matrix.diagonal().max() + weights.max()
    values, vectors = scipy.linalg.eigh(matrix, subset_by_index=(0, n_vectors), overwrite_a=True)
    return np.append(values, largest), vectors[:, 1:]


def fiedler_order(weights: np.ndarray) -> np.ndarray:
    """The sites sorted by their entries in x₁, one connected group after another.

    Sites that x₁ does not tell apart are ordered in the same way among themselves, as in Atkins,
    Boman and Hendrickson. That makes the order exact for every shuffled Robinson matrix.
    """
    order = np.arange(len(weights))
    pending, runs = [(0, len(order))], []
    while pending:
        start, stop = pending.pop()
        sites = order[start:stop].copy()
        for part in _split(weights[np.ix_(sites, sites)]):
            order[start : start + len(part)] = sites[part]
            if len(part) > 1:
                runs.append((start, start + len(part)))
            if 2 < len(part) < len(sites):
                pending.append(runs[-1])
            start += len(part)
    for start, stop in runs:
        _turn_if_cheaper(weights, order, start, stop)
    return order


def _split(weights: np.ndarray) -> list[np.ndarray]:
    groups = connected_groups(weights)
    if len(groups) > 1 or len(weights) < 3:
        return groups
    fiedler = eigenpairs(weights, 1)[1][:, 0]
    order = np.argsort(fiedler, kind="stable")
    cuts = np.flatnonzero(np.diff(fiedler[order]) > _SAME_ENTRY) + 1
    return [np.sort(part) for part in np.split(order, cuts)]


def _turn_if_cheaper(weights: np.ndarray, order: np.ndarray, start: int, stop: int) -> None:
    """Reversing a run about its centre c adds 4 Σ W[i, j] (p_i − c)(p_j − c), i in it, j not."""
    offsets = np.arange(len(order)) - (start + stop - 1) / 2
    outside = np.r_[:start, stop : len(order)]
    links = weights[np.ix_(order[start:stop], order[outside])]
    if offsets[start:stop] @ links @ offsets[outside] < -1e-9 * links.sum():
        order[start:stop] = order[start:stop][::-1].copy()
