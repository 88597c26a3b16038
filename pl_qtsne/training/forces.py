"""The two halves of t-SNE's cost, for affinities that join only some pairs.

With w = 1 / (1 + ‖y_i − y_j‖²), KL = Σ p log p − Σ p log w + log Σ w. A map has up to three
dimensions, and the kernels fill those that it lacks with zeros.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pl_qtsne.cpu.lanes import compiled
from pl_qtsne.cpu.threads import run_in_threads

_MAX_DOUBLES = 500  # points; more are summed in single precision, which is three times as fast
_vectorised: Callable[[Callable[..., None]], Any] = partial(
    compiled, error_model="numpy", fastmath=True
)


def attraction(
    y: np.ndarray, heads: np.ndarray, tails: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """−Σ weight · log w over the listed pairs, and its gradient by y."""
    points, gradient = np.zeros((2, len(y), 3))
    points[:, : y.shape[1]] = y
    spacings = np.empty(len(heads), dtype=_precision(y))
    _pulls(points, heads, tails, weights, spacings, gradient)
    logs = np.log(spacings, out=spacings)
    return float(np.einsum("i,i", weights, logs)), gradient[:, : y.shape[1]]


def repulsion(y: np.ndarray, masses: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean of w over all pairs, each weighted by its two masses, and its gradient by y."""
    (n_points, n_dimensions), masses = y.shape, masses / masses.mean()
    columns, sums = np.zeros((2, 4, n_points), dtype=_precision(y))
    columns[:n_dimensions] = (y - y.mean(axis=0)).T
    one = columns.dtype.type(1)

    def push(start: int, stop: int) -> None:
        _pushes(columns, masses.astype(columns.dtype), one, start, stop, sums)

    run_in_threads(push, n_points, n_points)
    n_pairs = masses.sum() ** 2 - np.square(masses).sum()
    closeness = (sums[3] * masses).sum() / n_pairs
    return closeness, (sums[:n_dimensions] * masses * (-4 / n_pairs)).T


def _precision(y: np.ndarray) -> type[np.floating]:
    return np.float32 if len(y) > _MAX_DOUBLES else np.float64


@_vectorised
def _pulls(
    y: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
    weights: np.ndarray,
    spacings: np.ndarray,
    gradient: np.ndarray,
) -> None:
    for pair in range(len(heads)):
        i, j = np.uint32(heads[pair]), np.uint32(tails[pair])  # unsigned needs no wrap-around
        a, b, c = y[i, 0] - y[j, 0], y[i, 1] - y[j, 1], y[i, 2] - y[j, 2]
        spacings[pair] = spacing = 1 + a * a + b * b + c * c
        strength = 2 * weights[pair] / spacing
        gradient[i, 0] += strength * a
        gradient[i, 1] += strength * b
        gradient[i, 2] += strength * c
        gradient[j, 0] -= strength * a
        gradient[j, 1] -= strength * b
        gradient[j, 2] -= strength * c


@_vectorised
def _pushes(
    columns: np.ndarray, masses: np.ndarray, one: float, start: int, stop: int, sums: np.ndarray
) -> None:
    """Each point's Σ m·w²·Δy on each axis, and Σ m·w. `one` sets the precision.

    A point's own term would round away those of far points, so its mass is 0 meanwhile: each
    thread needs `masses` of its own.
    """
    xs, ys, zs = columns[0], columns[1], columns[2]
    for i in range(start, stop):
        along_x = along_y = along_z = closeness = one - one
        own, masses[i] = masses[i], 0
        for j in range(len(xs)):
            a, b, c = xs[i] - xs[j], ys[i] - ys[j], zs[i] - zs[j]
            w = one / (one + a * a + b * b + c * c)
            weighted = w * masses[j]
            closeness += weighted
            along_x += weighted * w * a
            along_y += weighted * w * b
            along_z += weighted * w * c
        sums[0, i], sums[1, i], sums[2, i], sums[3, i] = along_x, along_y, along_z, closeness
        masses[i] = own
