"""Gradient estimators that take far fewer shots than a shift of every angle of every row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from pl_qtsne.circuits.layered import Angles
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.execution.runner import Runner
from pl_qtsne.gradients.sampled_shifts import run_with_derivatives
from pl_qtsne.nn.circuit_function import as_batch, expectations

_SMOOTHED = 0.5  # the share of a point's dKL/dy that goes to its neighbours


class SurrogateGradient(torch.nn.Module):
    """The device's values from `shots`, with the exact simulator's gradient."""

    def __init__(self, shots: int) -> None:
        super().__init__()
        self._shots, self._simulator = shots, DeviceSpec()

    def forward(self, batches: list[Angles], runner: Runner, _: int) -> torch.Tensor:
        fixed = [b._replace(shared=b.shared.detach(), varying=b.varying.detach()) for b in batches]
        exact = expectations(batches, self._simulator.runner(batches[0].structure.n_wires), None)
        return expectations(fixed, runner, self._shots) + (exact - exact.detach())


class SampledShiftGradient(torch.nn.Module):
    """The device's values, with parameter-shift on a sample of the rows, in the same batch.

    Rows are drawn by the size of their cotangents in the last steps.

    Args:
        shape: The number of rows and of words.
        shots: For each step, the shots that read a row. The last number serves further steps.
        shift_share: The shots of each shift, as a share of those that read all the rows.
        base_shots: The shots of one shifted row.
        smoothing: An (N, N) matrix that spreads each row's cotangent over its neighbours. Near
            rows have similar derivatives, while the noise in their cotangents cancels.
        few_shots: Values are averaged with the last step's, by half when they have so many shots.

    Attributes:
        n_dropped: How many of the planned steps have been left out so far.
    """

    n_dropped = 0
    importance: torch.Tensor
    last_values: torch.Tensor
    n_steps: torch.Tensor

    def __init__(
        self,
        shape: tuple[int, int],
        shots: Sequence[int],
        shift_share: float,
        base_shots: int,
        smoothing: Any = None,
        few_shots: float = 0.0,
    ) -> None:
        super().__init__()
        self._shots, self._shift_share, self._base_shots = shots, shift_share, base_shots
        self._smoothing, self._few_shots = smoothing, few_shots
        # Buffers, so that a checkpoint holds them.
        self.register_buffer("importance", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("last_values", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("n_steps", torch.tensor(0))

    def forward(self, batches: list[Angles], runner: Runner, _: int) -> torch.Tensor:
        values, changes = torch.zeros((2, *self.importance.shape), dtype=torch.float64)
        n_shots = self._shots[min(int(self.n_steps) + self.n_dropped, len(self._shots) - 1)]
        self.n_steps += 1
        for angles in batches:
            rows = np.arange(len(values)) if angles.rows is None else angles.rows
            batch = as_batch(angles, n_shots)
            shared, varying = batch.shared, batch.varying
            trained = [angles.shared.requires_grad, angles.varying.requires_grad]
            wanted = angles.trainable & np.repeat(trained, [len(shared), varying.shape[1]])
            effort = self._shift_share * n_shots * len(rows), self._base_shots
            read, slopes = run_with_derivatives(
                runner.run, runner.rng, batch, wanted, self.importance.numpy()[rows], *effort
            )
            values[rows] = torch.from_numpy(read)
            # A term that is zero, and whose derivatives are the estimates.
            offsets = np.where(
                slopes.param_indices < len(shared), 0, slopes.rows * varying.shape[1]
            )
            moved = torch.cat([angles.shared, angles.varying.flatten()])[
                slopes.param_indices + offsets
            ]
            terms = (moved - moved.detach())[:, None] * torch.from_numpy(slopes.by_word)
            changes = changes.index_add(0, torch.from_numpy(rows[slopes.rows]), terms)
        if self.last_values.any():
            values = values.lerp(self.last_values, self._few_shots / (self._few_shots + n_shots))
        self.last_values = values.detach()
        if changes.requires_grad:
            changes.register_hook(self._denoised)
        return values + changes

    def _denoised(self, cotangents: torch.Tensor) -> torch.Tensor:
        if self._smoothing is not None:
            shared_out = torch.from_numpy(self._smoothing @ cotangents.numpy())
            cotangents = cotangents.lerp(shared_out, _SMOOTHED)
        self.importance = self.importance / 2 + cotangents.square()
        return cotangents
