"""The t-SNE cost (Eq. 3) and its gradient (Eq. 4), in one pass over the pairs."""

from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from pl_qtsne.cpu import lanes
from pl_qtsne.cpu.lanes import kernel, load, log, spread, store, total
from pl_qtsne.cpu.threads import run_in_threads
from pl_qtsne.errors import InputError
from pl_qtsne.nn.tensors import as_matrix, require_finite

_FAR_AWAY = 1e40  # where a point stands while it is not to count: the padding, and i in row i
_ROWS_PER_BLOCK = 128  # sums are taken block by block, so they do not depend on the thread count


class KLLoss(torch.nn.Module):
    """KL(P ‖ Q) = Σ_{i≠j} p_ij log(p_ij / q_ij), with q_ij ∝ 1 / (1 + ‖y_i − y_j‖²).

    Call it as `loss(y, affinities)`. It makes no N × N array of its own, and differentiates by
    `y` only.
    """

    def forward(self, y: Any, affinities: Any) -> torch.Tensor:
        """The divergence of the (N, d) map `y` from the (N, N) affinities."""
        points, targets = as_matrix("y", y), as_matrix("affinities", affinities)
        if len(points) < 2 or targets.shape != (len(points), len(points)):
            raise InputError(
                "KLLoss takes (y, affinities) of shapes (N, d) and (N, N) with N of at least 2, "
                f"but they are {tuple(points.shape)} and {tuple(targets.shape)}."
            )
        loss = _Divergence.apply(points, targets.detach().contiguous().numpy())
        return loss.to(y) if torch.is_tensor(y) and y.is_floating_point() else loss


class _Divergence(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, y: torch.Tensor, affinities: np.ndarray) -> Any:
        loss, ctx.gradient = divergence(y.detach().numpy(), affinities)
        return torch.from_numpy(np.array(loss))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        return torch.from_numpy(ctx.gradient * upstream.item()), None


def divergence(y: np.ndarray, affinities: np.ndarray) -> tuple[float, np.ndarray]:
    """KL(P ‖ Q) and its gradient by y, for a C-contiguous P of doubles."""
    require_finite("y", y)
    n_points, n_dimensions = y.shape
    n_vectors, n_blocks = -(-n_points // lanes.WIDTH), -(-n_points // _ROWS_PER_BLOCK)
    coordinates = np.full((n_dimensions, n_vectors * lanes.WIDTH), _FAR_AWAY)
    coordinates[:, :n_points] = y.T
    sums = np.zeros((n_blocks, 4))
    pulls = np.zeros((n_blocks, n_dimensions, n_vectors, lanes.WIDTH))
    pushes = np.zeros((n_dimensions, n_points))

    def sweep(start: int, stop: int) -> None:
        scratch = lanes.empty((3 + n_dimensions, n_vectors))
        _pair_sums(coordinates, affinities, start, stop, scratch, sums, pulls, pushes)

    run_in_threads(sweep, n_blocks, 60 * _ROWS_PER_BLOCK * n_vectors)
    weighted_logs, mass, normaliser, negative_mass = sums.sum(axis=0)
    if not (0 < mass < np.inf and negative_mass == 0):
        raise InputError("affinities must be finite, not negative, and not all zero.")
    attraction = pulls.sum(axis=0).reshape(n_dimensions, -1)[:, :n_points]
    gradient = 2 * attraction - 4 * mass / normaliser * pushes
    return float(weighted_logs + mass * np.log(normaliser)), gradient.T


@kernel
def _pair_sums(
    coordinates: np.ndarray,
    affinities: np.ndarray,
    start: int,
    stop: int,
    scratch: np.ndarray,
    sums: np.ndarray,
    pulls: np.ndarray,
    pushes: np.ndarray,
) -> None:
    """With w = 1 / (1 + d²): Σ p log(p / w), Σ p, Σ w, and the forces Σ p·w·Δy and Σ w²·Δy.

    A pull is credited to both of its ends, so P need not be symmetric.
    """
    n_points, n_dimensions, n_vectors = len(affinities), len(coordinates), scratch.shape[1]
    row, pull, push, others = scratch[0], scratch[1], scratch[2], scratch[3:]
    row_numbers, other_numbers = row.reshape(-1), others.reshape(n_dimensions, -1)
    for j in range(len(row_numbers)):
        row_numbers[j] = 0.0
        for axis in range(n_dimensions):
            other_numbers[axis, j] = coordinates[axis, j]
    zero = spread(0.0, row)
    for i in range(start * _ROWS_PER_BLOCK, min(stop * _ROWS_PER_BLOCK, n_points)):
        block = i // _ROWS_PER_BLOCK
        lowest = 0
        for j in range(n_points):
            row_numbers[j] = affinities[i, j]
            lowest += affinities[i, j] < 0.0
        row_numbers[i] = 0.0
        for axis in range(n_dimensions):
            other_numbers[axis, i] = _FAR_AWAY
            here, there = coordinates[axis, i], others[axis]
            for v in range(n_vectors):
                gap = here - load(there, v)
                store(push, v, (load(push, v) if axis else zero + 1.0) + gap * gap)

        weighted_logs = mass = normaliser = zero
        for v in range(n_vectors):
            p, spacing = load(row, v), load(push, v)
            w = 1.0 / spacing
            weighted_logs = weighted_logs + p * log(p * spacing + 1e-300)
            mass, normaliser = mass + p, normaliser + w
            store(pull, v, p * w)
            store(push, v, w * w)
        sums[block, 0] += total(weighted_logs)
        sums[block, 1] += total(mass)
        sums[block, 2] += total(normaliser)
        sums[block, 3] += lowest

        for axis in range(n_dimensions):
            here, there, reactions = coordinates[axis, i], others[axis], pulls[block, axis]
            pulled = pushed = zero
            for v in range(n_vectors):
                gap = here - load(there, v)
                force = load(pull, v) * gap
                pulled, pushed = pulled + force, pushed + load(push, v) * gap
                store(reactions, v, load(reactions, v) - force)
            reactions[i // lanes.WIDTH, i % lanes.WIDTH] += total(pulled)
            pushes[axis, i] = total(pushed)
            other_numbers[axis, i] = here
