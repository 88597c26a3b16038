"""The t-SNE cost (Eq. 3) and its gradient (Eq. 4), in one pass over the pairs."""

import math
from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from pl_qtsne.cpu import lanes
from pl_qtsne.cpu.elementary import log
from pl_qtsne.cpu.lanes import WIDTH, any_below, inlined, kernel, load, spread, store, total
from pl_qtsne.cpu.threads import run_in_threads
from pl_qtsne.errors import InputError
from pl_qtsne.nn.host import HostModule
from pl_qtsne.nn.tensors import as_matrix, require_finite

_FAR_AWAY = 1e40  # where a point stands while it is not to count: the padding, and earlier rows
# Sums are taken share by share, so that they do not depend on the thread count.
_ROWS_PER_SHARE, _MAX_SHARES = 160, 16


class KLLoss(HostModule):
    """KL(P ‖ Q) = Σ_{i≠j} p_ij log(p_ij / q_ij), with q_ij ∝ 1 / (1 + ‖y_i − y_j‖²).

    Call it as `loss(y, affinities)`. It makes no N × N array of its own, and differentiates by
    `y` only.
    """

    def forward(self, y: Any, affinities: Any) -> torch.Tensor:
        """The divergence of the (N, d) map `y` from the (N, N) affinities."""
        points, targets = as_matrix("y", y), as_matrix("affinities", affinities)
        if (n_points := points.shape[0]) < 2 or targets.shape != (n_points, n_points):
            raise InputError(
                "KLLoss takes (y, affinities) of shapes (N, d) and (N, N) with N of at least 2, "
                f"but they are {tuple(points.shape)} and {tuple(targets.shape)}."
            )
        loss = _Divergence.apply(points, np.ascontiguousarray(targets.numpy(force=True)))
        return self._answer(loss, y)


class _Divergence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: torch.Tensor, affinities: np.ndarray) -> Any:
        loss, ctx.gradient = divergence(y.numpy(), affinities)
        return torch.from_numpy(np.array(loss))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        return torch.from_numpy(ctx.gradient * upstream.item()), None


def divergence(y: np.ndarray, affinities: np.ndarray) -> tuple[float, np.ndarray]:
    """KL(P ‖ Q) and its gradient by y, for a C-contiguous P of doubles."""
    require_finite("y", y)
    n_points, n_dimensions = y.shape
    n_vectors = -(-n_points // WIDTH)
    n_shares = min(_MAX_SHARES, 1 << (n_points // _ROWS_PER_SHARE).bit_length())
    points, axes = np.array(y, order="C", dtype=float), tuple(range(n_dimensions))
    sums = np.zeros((n_shares, 4))
    forces = np.zeros((n_shares, 2, n_dimensions, n_vectors, WIDTH))

    def sweep(start: int, stop: int) -> None:
        scratch = lanes.empty((2 + WIDTH + n_dimensions, n_vectors + 2 * n_dimensions))
        _pair_sums(points, axes, affinities, start, stop, scratch, sums, forces)

    run_in_threads(sweep, n_shares, 40 * n_points * n_vectors // n_shares)
    weighted_logs, mass, half_normaliser, n_negative = np.add.reduce(sums).tolist()
    if not 0 < mass < math.inf or n_negative:
        raise InputError("affinities must be finite, not negative, and not all zero.")
    pulls, pushes = np.add.reduce(forces).reshape(2, n_dimensions, -1)[..., :n_points]
    gradient = 2 * pulls - 2 * mass / np.float64(half_normaliser) * pushes
    return weighted_logs + mass * float(np.log(2 * half_normaliser)), gradient.T


@inlined
def _weighted_logs(affinities: np.ndarray, spacings: np.ndarray, start: int, stop: int) -> float:
    logs = spread(0.0, spacings)
    for v in range(start, stop):
        p = load(affinities, v)
        logs = logs + p * log(p * load(spacings, v) + 1e-300)
    return total(logs)


@inlined
def _row_sums(
    point: np.ndarray, axes: Any, i: int, column: Any, scratch: Any, sums: Any, forces: Any
) -> None:
    """Add the pairs of i with all later points, given p_ij in `scratch` and p_ji in `column`."""
    row, spacings, others = scratch[0], scratch[1], scratch[2 + WIDTH :]
    start, stop = (i + 1) // WIDTH, forces.shape[2]
    own = row[stop:]  # the forces on point i, lane by lane
    mass = normaliser = unlike = negative = spread(0.0, row)
    for k in range(2 * len(axes)):
        store(own, k, 0.0)
    for v in range(start, stop):
        spacing = spread(1.0, row)
        for axis in range(len(axes)):
            gap = point[axis] - load(others[axis], v)
            spacing = spacing + gap * gap
        p, q, w = load(row, v), load(column, v), 1.0 / spacing
        store(spacings, v, spacing)
        mass, normaliser, unlike = mass + (p + q), normaliser + w, unlike + (p - q) * (p - q)
        if any_below(p, 0.0) | any_below(q, 0.0):
            negative = spacing
        for kind, strength in enumerate(((p + q) * w, w * w)):
            for axis in range(len(axes)):
                force, item = strength * (point[axis] - load(others[axis], v)), 2 * axis + kind
                store(own, item, load(own, item) + force)
                store(forces[kind, axis], v, load(forces[kind, axis], v) - force)
    for item in range(2 * len(axes)):
        forces[item % 2, item // 2, i // WIDTH, i % WIDTH] += total(load(own, item))
    logs = _weighted_logs(row, spacings, start, stop)
    sums[0] += logs + (_weighted_logs(column, spacings, start, stop) if total(unlike) else logs)
    sums[1] += total(mass)
    sums[2] += total(normaliser)
    sums[3] += total(negative) != 0.0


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
    n_points, numbers = len(points), scratch.reshape(len(scratch), -1)
    row, columns, others = numbers[0], numbers[2 : 2 + WIDTH], numbers[2 + WIDTH :]
    for share in range(start, stop):
        for j in range(numbers.shape[1]):
            for k in range(2 + WIDTH):
                numbers[k, j] = 0.0
            for axis in range(len(axes)):
                others[axis, j] = points[j, axis] if j < n_points else _FAR_AWAY
        for top in range(share * WIDTH, n_points, len(sums) * WIDTH):
            height = min(WIDTH, n_points - top)
            for j in range(np.uint64(top), np.uint64(n_points)):
                for k in range(np.uint64(height)):
                    columns[k, j] = affinities[j, np.uint64(top) + k]
            for i in range(top, top + height):
                for j in range(np.uint64(i), np.uint64(n_points)):
                    row[j] = affinities[i, j]
                for j in range(top, i + 1):
                    row[j] = columns[i - top, j] = 0.0
                for axis in range(len(axes)):
                    others[axis, i] = _FAR_AWAY
                column = scratch[2 + i - top]
                _row_sums(points[i], axes, i, column, scratch, sums[share], forces[share])
