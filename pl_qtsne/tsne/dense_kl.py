"""KL(P ‖ Q) for a dense P (Eq. 3), and its gradient (Eq. 4), in one pass over the pairs."""

import math
from typing import Any

import numpy as np

from pl_qtsne._kernels import simd
from pl_qtsne._kernels.bridge import require_finite
from pl_qtsne._kernels.simd import WIDTH, any_below, inlined, kernel, load, spread, store, total
from pl_qtsne._kernels.threads import run_in_threads, shares_for
from pl_qtsne._kernels.vector_math import reduced_for_log, twice_artanh
from pl_qtsne.errors import InputError

_FAR_AWAY = 1e40  # where a point stands while it is not to count: the padding, and earlier rows
# The scratch holds a row of P, three working rows, a strip of P's columns, and the points.
_COLUMNS, _COORDINATES = 4, 4 + WIDTH


def divergence(
    y: np.ndarray, affinities: np.ndarray, exaggeration: float = 1.0
) -> tuple[float, np.ndarray]:
    """KL(P ‖ Q) for a C-contiguous P of doubles, and its gradient with exaggerated attraction."""
    require_finite("y", y)
    n_points, n_dimensions = y.shape
    n_vectors = -(-n_points // WIDTH)
    work = 40 * n_points * n_vectors
    n_shares = shares_for(work)  # so that the sums do not depend on the thread count
    points, axes = np.array(y, order="C", dtype=float), tuple(range(n_dimensions))
    sums = np.zeros((n_shares, 4))
    forces = np.zeros((n_shares, 2, n_dimensions, n_vectors, WIDTH))

    def sweep(start: int, stop: int) -> None:
        scratch = simd.empty((_COORDINATES + n_dimensions, n_vectors))
        _pair_sums(points, axes, affinities, start, stop, scratch, sums, forces)

    run_in_threads(sweep, n_shares, work // n_shares)
    gradient = np.empty((n_points, n_dimensions))
    loss, is_sound = _add_shares(sums, forces, exaggeration, gradient)
    if not is_sound:
        raise InputError("affinities must be finite, not negative, and not all zero.")
    return loss, gradient


@kernel
def _add_shares(
    sums: np.ndarray, forces: np.ndarray, exaggeration: float, gradient: np.ndarray
) -> tuple[float, bool]:
    """Fill in the gradient. Return the divergence, and whether the affinities allow one."""
    weighted_logs = mass = half_normaliser = negatives = 0.0
    for share in range(len(sums)):
        weighted_logs, mass = weighted_logs + sums[share, 0], mass + sums[share, 1]
        half_normaliser, negatives = half_normaliser + sums[share, 2], negatives + sums[share, 3]
    for i in range(len(gradient)):
        for axis in range(gradient.shape[1]):
            pull = push = 0.0
            for share in range(len(sums)):
                pull += forces[share, 0, axis, i // WIDTH, i % WIDTH]
                push += forces[share, 1, axis, i // WIDTH, i % WIDTH]
            gradient[i, axis] = 2 * (exaggeration * pull - mass / half_normaliser * push)
    loss = weighted_logs + mass * np.log(2 * half_normaliser)
    return loss, 0 < mass < math.inf and not negatives


# The loops over pairs are short, so that the processor can work on several turns at once.
@inlined
def _weighted_logs(affinities: Any, spacings: Any, ratios: Any, start: int, stop: int) -> float:
    logs = spread(0.0, spacings)
    for v in range(start, stop):
        p = load(affinities, v)
        whole, ratio = reduced_for_log(p * load(spacings, v) + 1e-300)
        store(ratios, v, ratio)
        logs = logs + p * whole
    for v in range(start, stop):
        logs = logs + load(affinities, v) * twice_artanh(load(ratios, v))
    return total(logs)


@inlined
def _row_sums(
    point: np.ndarray, axes: Any, i: int, column: Any, scratch: Any, sums: Any, forces: Any
) -> None:
    """Add the pairs of i with all later points, given p_ij in `scratch` and p_ji in `column`."""
    row, spacings, pulls, pushes = scratch[0], scratch[1], scratch[2], scratch[3]
    others, start, stop = scratch[_COORDINATES:], (i + 1) // WIDTH, scratch.shape[1]
    mass = normaliser = unlike = zero = spread(0.0, row)
    for v in range(start, stop):
        spacing = spread(1.0, row)
        for axis in range(len(axes)):
            gap = point[axis] - load(others[axis], v)
            spacing = spacing + gap * gap
        store(spacings, v, spacing)
        store(pushes, v, 1.0 / spacing)
    for v in range(start, stop):
        p, q, w = load(row, v), load(column, v), load(pushes, v)
        mass, normaliser, unlike = mass + (p + q), normaliser + w, unlike + (p - q) * (p - q)
        if any_below(p, 0.0) | any_below(q, 0.0):
            sums[3] = 1.0
        store(pulls, v, (p + q) * w)
        store(pushes, v, w * w)
    for axis in range(len(axes)):
        here, there, pulled, pushed = point[axis], others[axis], zero, zero
        of_pulls, of_pushes = forces[0, axis], forces[1, axis]
        for v in range(start, stop):
            gap = here - load(there, v)
            pull, push = load(pulls, v) * gap, load(pushes, v) * gap
            pulled, pushed = pulled + pull, pushed + push
            store(of_pulls, v, load(of_pulls, v) - pull)
            store(of_pushes, v, load(of_pushes, v) - push)
        of_pulls[i // WIDTH, i % WIDTH] += total(pulled)
        of_pushes[i // WIDTH, i % WIDTH] += total(pushed)
    logs = _weighted_logs(row, spacings, pulls, start, stop)
    sums[0] += logs + (
        _weighted_logs(column, spacings, pulls, start, stop) if total(unlike) else logs
    )
    sums[1] += total(mass)
    sums[2] += total(normaliser)


@kernel
def _pair_sums(
    points: np.ndarray,
    axes: tuple[int, ...],
    affinities: np.ndarray,
    start: int,
    stop: int,
    scratch: np.ndarray,
    sums: np.ndarray,
    forces: np.ndarray,
) -> None:
    """With w = 1 / (1 + d²): Σ p log(p / w), Σ p, Σ w / 2, and the forces Σ p·w·Δy and Σ w²·Δy.

    Each pair is visited once, with both p_ij and p_ji, so P need not be symmetric. Strips of rows
    are dealt to the shares in turn. `axes` is a tuple, so that the compiler knows its length.
    """
    n_points, plain = len(points), scratch.reshape(len(scratch), -1)
    row, columns, others = plain[0], plain[_COLUMNS:], plain[_COORDINATES:]
    for share in range(start, stop):
        for j in range(plain.shape[1]):
            for k in range(_COORDINATES):
                plain[k, j] = 0.0
            for axis in range(len(axes)):
                others[axis, j] = points[j, axis] if j < n_points else _FAR_AWAY
        for top in range(share * WIDTH, n_points, len(sums) * WIDTH):
            # Unsigned indices need no check, and a fixed count of them is unrolled.
            for j in range(np.uint64(top), np.uint64(n_points)):
                for k in range(WIDTH):
                    columns[k, j] = affinities[j, np.uint64(min(top + k, n_points - 1))]
            for i in range(top, min(top + WIDTH, n_points)):
                for j in range(np.uint64(i), np.uint64(n_points)):
                    row[j] = affinities[np.uint64(i), j]
                for j in range(top, i + 1):
                    row[j] = columns[i - top, j] = 0.0
                for axis in range(len(axes)):
                    others[axis, i] = _FAR_AWAY
                column = scratch[_COLUMNS + i - top]
                _row_sums(points[i], axes, i, column, scratch, sums[share], forces[share])
