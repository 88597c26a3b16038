"""Measured values with a gradient for far fewer shots than shifting every angle of every row.

A layer whose `reader` is set trains through it. Each sends one batch for each structure.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from pl_qtsne.circuits.batch import Batch
from pl_qtsne.circuits.layered import Angles
from pl_qtsne.execution.device_spec import Connection
from pl_qtsne.execution.runner import Runner
from pl_qtsne.gradients.sampled_shifts import run_with_slopes
from pl_qtsne.nn.circuit_function import expectations

_HANDED_ON = 0.5  # the share of a point's dKL/dy that goes to its neighbours


class SimulatedSlopes(torch.nn.Module):
    """The device's values, with the exact simulator's derivatives."""

    def __init__(self, shots: int) -> None:
        super().__init__()
        self._shots, self._simulator = shots, Connection()

    def forward(self, batches: list[Angles], runner: Runner) -> torch.Tensor:
        fixed = [b._replace(shared=b.shared.detach(), varying=b.varying.detach()) for b in batches]
        exact = expectations(batches, self._simulator.runner(batches[0].structure.n_wires), None)
        return expectations(fixed, runner, self._shots) + (exact - exact.detach())


class SampledSlopes(torch.nn.Module):
    """The device's values, with derivatives from shifts of the rows that mattered in the last step.

    Args:
        shots: That read a row, in each step. The last number serves any further steps.
        shift_share: The part of all those that each shift gets as well.
        base_shots: Of one shifted row.
        handing_on: Shares each row's value out among its neighbours. Near rows have like
            derivatives, while the noise in their dKL/dy cancels, so a part of that is shared out.
        few_shots: With so many, half of a value is the last step's, and with more, less of it.
    """

    importance: torch.Tensor
    last_values: torch.Tensor
    n_steps: torch.Tensor

    def __init__(
        self,
        shape: tuple[int, int],
        shots: Sequence[int],
        shift_share: float,
        base_shots: int,
        handing_on: Any = None,
        few_shots: float = 0.0,
    ) -> None:
        super().__init__()
        self._shots, self._shift_share, self._base_shots = shots, shift_share, base_shots
        self._handing_on, self._few_shots = handing_on, few_shots
        # Buffers, so that a checkpoint holds them.
        self.register_buffer("importance", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("last_values", torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("n_steps", torch.tensor(0))

    def forward(self, batches: list[Angles], runner: Runner) -> torch.Tensor:
        values, changes = torch.zeros((2, *self.importance.shape), dtype=torch.float64)
        n_shots = self._shots[min(int(self.n_steps), len(self._shots) - 1)]
        self.n_steps += 1
        for angles in batches:
            rows = np.arange(len(values)) if angles.rows is None else angles.rows
            shared, varying = angles.shared.numpy(force=True), angles.varying.numpy(force=True)
            shots = np.full(len(rows), n_shots)
            batch = Batch(angles.structure, shared, varying, angles.amplitudes, shots)
            trained = [angles.shared.requires_grad, angles.varying.requires_grad]
            wanted = angles.moves & np.repeat(trained, [len(shared), varying.shape[1]])
            effort = self._shift_share * n_shots * len(rows), self._base_shots
            read, slopes = run_with_slopes(
                runner, batch, wanted, self.importance.numpy()[rows], *effort
            )
            values[rows] = torch.from_numpy(read)
            # A term that is zero, and whose derivatives are the estimates.
            offsets = np.where(slopes.slots < len(shared), 0, slopes.rows * varying.shape[1])
            moved = torch.cat([angles.shared, angles.varying.flatten()])[slopes.slots + offsets]
            terms = (moved - moved.detach())[:, None] * torch.from_numpy(slopes.by_word)
            changes = changes.index_add(0, torch.from_numpy(rows[slopes.rows]), terms)
        if self.last_values.any():
            values = values.lerp(self.last_values, self._few_shots / (self._few_shots + n_shots))
        self.last_values = values.detach()
        if changes.requires_grad:
            changes.register_hook(self._denoised)
        return values + changes

    def _denoised(self, cotangents: torch.Tensor) -> torch.Tensor:
        if self._handing_on is not None:
            shared_out = torch.from_numpy(self._handing_on @ cotangents.numpy())
            cotangents = cotangents.lerp(shared_out, _HANDED_ON)
        self.importance = self.importance / 2 + cotangents.square()
        return cotangents
