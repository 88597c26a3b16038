"""The two halves of t-SNE's cost, for affinities that join only some pairs.

With w = 1 / (1 + ‖y_i − y_j‖²), KL = Σ p log p − Σ p log w + log Σ w.
"""

import numpy as np

from pl_qtsne.cpu import lanes
from pl_qtsne.cpu.lanes import kernel, load, spread, store, total
from pl_qtsne.cpu.threads import run_in_threads


def attraction(
    y: np.ndarray, heads: np.ndarray, tails: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """−Σ weight · log w over the listed pairs, and its gradient by y."""
    spacings, gradient = np.empty(len(heads)), np.zeros(y.shape)
    _pulls(np.ascontiguousarray(y), heads, tails, weights, spacings, gradient)
    return float(np.einsum("i,i", weights, np.log(spacings, out=spacings))), gradient


def repulsion(y: np.ndarray, masses: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean of w over all pairs, each weighted by its two masses, and its gradient by y."""
    n_points, n_dimensions = y.shape
    n_vectors = -(-n_points // lanes.WIDTH)
    columns = lanes.empty((n_dimensions + 1, n_vectors))
    numbers = columns.reshape(n_dimensions + 1, -1)
    numbers[:, :n_points], numbers[:, n_points:] = [*y.T, masses], 0
    sums = np.empty((n_dimensions + 1, n_points))

    def sweep(start: int, stop: int) -> None:
        _pushes(columns, numbers, start, stop, lanes.empty((n_vectors,)), sums)

    run_in_threads(sweep, n_points, 12 * n_vectors)
    own = np.square(masses).sum()
    n_pairs = masses.sum() ** 2 - own
    return ((sums[-1] * masses).sum() - own) / n_pairs, (sums[:-1] * masses * (-4 / n_pairs)).T


@kernel
def _pulls(
    y: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
    weights: np.ndarray,
    spacings: np.ndarray,
    gradient: np.ndarray,
) -> None:
    for pair in range(len(heads)):
        i, j, spacing = heads[pair], tails[pair], 1.0
        for axis in range(y.shape[1]):
            spacing += (y[i, axis] - y[j, axis]) ** 2
        spacings[pair], strength = spacing, 2 * weights[pair] / spacing
        for axis in range(y.shape[1]):
            force = strength * (y[i, axis] - y[j, axis])
            gradient[i, axis] += force
            gradient[j, axis] -= force


@kernel
def _pushes(
    columns: np.ndarray,
    numbers: np.ndarray,
    start: int,
    stop: int,
    scratch: np.ndarray,
    sums: np.ndarray,
) -> None:
    """For each point, Σ m·w²·Δy on each axis and then Σ m·w, with the point itself in the sums."""
    n_dimensions, masses, zero = len(columns) - 1, columns[-1], spread(0.0, scratch)
    for i in range(start, stop):
        for axis in range(n_dimensions):
            here, there = numbers[axis, i], columns[axis]
            for v in range(len(scratch)):
                gap = here - load(there, v)
                store(scratch, v, (load(scratch, v) if axis else zero + 1.0) + gap * gap)
        closeness = zero
        for v in range(len(scratch)):
            w = 1.0 / load(scratch, v)
            weighted = w * load(masses, v)
            closeness = closeness + weighted
            store(scratch, v, weighted * w)
        sums[n_dimensions, i] = total(closeness)
        for axis in range(n_dimensions):
            here, there, pushed = numbers[axis, i], columns[axis], zero
            for v in range(len(scratch)):
                pushed = pushed + load(scratch, v) * (here - load(there, v))
            sums[axis, i] = total(pushed)
