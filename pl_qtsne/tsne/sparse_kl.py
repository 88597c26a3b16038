"""The attractive and the repulsive term of KL(P ‖ Q), for a sparse P.

With w = 1 / (1 + ‖y_i − y_j‖²), KL = Σ p log p − Σ p log w + log Σ w. A map has up to three
dimensions, and the kernels fill those that it lacks with zeros. Sums are taken share by share, so
that they do not depend on the thread count.
"""

from functools import partial
from typing import Any

import numpy as np

from pl_qtsne._kernels import simd
from pl_qtsne._kernels.simd import WIDTH, kernel, load, spread, store, total
from pl_qtsne._kernels.threads import run_in_threads, share_of, shares_for
from pl_qtsne._kernels.vector_math import log

_MAX_DOUBLES = 500  # points; more repel in single precision, which is twice as fast
_STRIP = 32  # points, which the compiler's widest loop takes at a turn
_PAIRS_AT_ONCE = 256


def attraction(
    y: np.ndarray, heads: np.ndarray, tails: np.ndarray, weights: np.ndarray
) -> tuple[float, np.ndarray]:
    """−Σ weight · log w over the listed pairs, and its gradient by y."""
    (n_points, n_dimensions), work = y.shape, 16 * len(heads)
    n_shares = shares_for(work)
    vectors = simd.registers((1 + n_shares, n_points), 2 if n_dimensions <= 2 else 4)
    numbers, logs = vectors["simd"], np.empty(n_shares)
    numbers[...] = 0
    numbers[0, :, :n_dimensions] = y

    def pull(start: int, stop: int) -> None:
        scratch = np.ones((2, _PAIRS_AT_ONCE // WIDTH, WIDTH))
        for k in range(start, stop):
            some = share_of(len(heads), k, n_shares)
            pairs = heads[some], tails[some], weights[some]
            logs[k] = _pulls(vectors[0], *pairs, scratch, vectors[1 + k])

    run_in_threads(pull, n_shares, work // n_shares)
    return float(logs.sum()), 2 * numbers[1:].sum(axis=0)[:, :n_dimensions]


def repulsion(y: np.ndarray, masses: np.ndarray) -> tuple[float, np.ndarray]:
    """The mean of w over all pairs, each weighted by its two masses, and its gradient by y."""
    (n_points, n_dimensions), masses = y.shape, masses / masses.mean()
    size, work = -(-n_points // _STRIP) * _STRIP, n_points**2
    n_shares, precision = shares_for(work), np.float32 if n_points > _MAX_DOUBLES else np.float64
    points, sums = np.zeros((3, size), precision), np.zeros((n_shares, 5, size), precision)
    by_axis = np.ascontiguousarray(y.T)
    points[:n_dimensions, :n_points] = by_axis - by_axis.mean(axis=1, keepdims=True)
    sums[:, 4, :n_points] = masses
    axes = points[0], points[1], points[2] if n_dimensions > 2 else None
    run_in_threads(partial(_pushes, *axes, precision(1), sums), n_shares, work // n_shares)
    totals = sums[:, :4, :n_points].sum(axis=0, dtype=float)
    n_pairs = masses.sum() ** 2 - np.square(masses).sum()
    return 2 * totals[3].sum() / n_pairs, (totals[:n_dimensions] * (-4 / n_pairs)).T


@kernel
def _pulls(
    y: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
    weights: np.ndarray,
    scratch: np.ndarray,
    forces: np.ndarray,
) -> float:
    """Add Σ weight·w·Δy to `forces`, and return −Σ weight · log w. A point is one vector."""
    numbers, logs = scratch.reshape(2, -1), spread(0.0, scratch[0])
    head, here, pulled = 0, load(y, 0), spread(0.0, y)
    for first in range(0, len(heads), _PAIRS_AT_ONCE):
        count = min(_PAIRS_AT_ONCE, len(heads) - first)
        for k in range(np.uint64(count)):  # unsigned needs no wrap-around
            pair = np.uint64(first) + k
            if heads[pair] != head:  # pairs mostly come sorted, so a head's sum can wait
                store(forces, head, load(forces, head) + pulled)
                head = heads[pair]
                here, pulled = load(y, head), spread(0.0, y)
            tail, weight = tails[pair], weights[pair]
            gap = here - load(y, tail)
            spacing = 1.0 + total(gap * gap)
            force = gap * (weight / spacing)
            pulled = pulled + force
            store(forces, tail, load(forces, tail) - force)
            numbers[0, k], numbers[1, k] = spacing, weight
        for unused in range(count, _PAIRS_AT_ONCE):
            numbers[1, unused] = 0.0
        for v in range(_PAIRS_AT_ONCE // WIDTH):
            logs = logs + load(scratch[1], v) * log(load(scratch[0], v))
    store(forces, head, load(forces, head) + pulled)
    return total(logs)


@partial(kernel, fastmath={"reassoc", "contract", "nsz"})
def _pushes(
    xs: np.ndarray, ys: np.ndarray, zs: Any, one: float, sums: np.ndarray, start: int, stop: int
) -> None:
    """Each point's Σ m·m'·w²·Δy on each axis, and Σ m·m'·w with the later points.

    A share's last row of `sums` holds the masses. A point's mass is cleared when its turn comes,
    so each pair counts once though every loop takes whole strips. `one` sets the precision.
    """
    for share in range(start, stop):
        on_x, on_y, on_z = sums[share, 0], sums[share, 1], sums[share, 2]
        masses = sums[share, 4]
        for top in range(share * _STRIP, len(xs), len(sums) * _STRIP):
            for i in range(top, top + _STRIP):
                along_x = along_y = along_z = closeness = c = one - one
                x, y, mass = xs[i], ys[i], masses[i]
                z = c if zs is None else zs[i]
                masses[i] = 0
                for j in range(np.uint64(top), np.uint64(len(xs))):
                    a, b = x - xs[j], y - ys[j]
                    spacing = one + a * a + b * b
                    if zs is not None:
                        c = z - zs[j]
                        spacing += c * c
                    w = one / spacing
                    weighted = w * masses[j] * mass
                    strength = weighted * w
                    closeness += weighted
                    along_x += strength * a
                    along_y += strength * b
                    on_x[j] -= strength * a
                    on_y[j] -= strength * b
                    if zs is not None:
                        along_z += strength * c
                        on_z[j] -= strength * c
                on_x[i] += along_x
                on_y[i] += along_y
                on_z[i] += along_z
                sums[share, 3, i] = closeness
