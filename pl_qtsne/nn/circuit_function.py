"""The bridge from torch's graph to a runner and back."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from pl_qtsne._kernels.bridge import numbers, once_differentiable
from pl_qtsne.circuits.batch import Batch
from pl_qtsne.circuits.layered import Angles
from pl_qtsne.execution.runner import Runner
from pl_qtsne.measure.mixed_circuits import MixedRunner
from pl_qtsne.measure.mps_circuits import LightConeRunner
from pl_qtsne.measure.shadow_circuits import ShadowRunner

_Runner = Runner | ShadowRunner | LightConeRunner | MixedRunner
# From batches, a runner and shots to (rows, words) expectation values that have a gradient.
GradientEstimator = Callable[[list[Angles], Runner, Any], torch.Tensor]


def expectations(batches: list[Angles], runner: _Runner, shots: int | None) -> torch.Tensor:
    """<word> for each row and word, in the order of the rows, with its gradient."""
    values = [_run(angles, runner, shots) for angles in batches]
    if len(batches) == 1:
        return values[0]
    return torch.cat(values)[np.argsort(np.concatenate([angles.rows for angles in batches]))]


def as_batch(angles: Angles, shots: int | None) -> Batch:
    """The angles as arrays, with these shots for each row."""
    return Batch(
        angles.structure,
        numbers(angles.shared).copy(),  # may be a view of weights that change
        numbers(angles.varying),
        angles.amplitudes,
        shots=None if shots is None else np.full(len(angles.varying), shots),
    )


def _run(angles: Angles, runner: _Runner, shots: int | None) -> torch.Tensor:
    batch = as_batch(angles, shots)
    for_shared, for_varying = angles.shared.requires_grad, angles.varying.requires_grad
    if not ((for_shared or for_varying) and torch.is_grad_enabled()):
        return torch.from_numpy(runner.run(batch))
    wanted = angles.trainable.copy()
    if not for_shared:
        wanted[: len(batch.shared)] = False
    if not for_varying:
        wanted[len(batch.shared) :] = False
    return _Circuit.apply(angles.shared, angles.varying, (runner, batch, wanted))


class _Circuit(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, _: Any, __: Any, job: tuple[Any, Batch, np.ndarray]) -> Any:
        runner, batch, ctx.wanted = job
        values, ctx.pullback = runner.run_with_pullback(batch)
        return torch.from_numpy(values)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        by_shared, by_varying = ctx.pullback(upstream.numpy(), ctx.wanted)
        for_varying = ctx.needs_input_grad[1]
        return (
            torch.from_numpy(by_shared),
            torch.from_numpy(by_varying) if for_varying else None,
            None,
        )
