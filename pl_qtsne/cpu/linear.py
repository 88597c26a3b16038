"""A matrix product for torch's graph that leaves the other cores to our kernels.

After even a tiny product of its own, torch keeps its OpenMP threads spinning for milliseconds,
which halves the speed of the kernel that runs next on two cores.
"""

from typing import Any

import torch


def linear(x: torch.Tensor, matrix: torch.Tensor, offsets: torch.Tensor | None = None) -> Any:
    """x @ matrix + offsets, for two-dimensional tensors of doubles on the CPU."""
    if not (torch.is_grad_enabled() and (x.requires_grad or matrix.requires_grad)):
        product = _product(x, matrix)
    else:
        product = _Product.apply(x, matrix)
    return product if offsets is None else product + offsets


def _product(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(left.numpy(force=True) @ right.numpy(force=True))


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, matrix: torch.Tensor) -> torch.Tensor:
        ctx.save_for_backward(x, matrix)
        return _product(x, matrix)

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        (x, matrix), (for_x, for_matrix) = ctx.saved_tensors, ctx.needs_input_grad
        return (
            linear(upstream, matrix.T) if for_x else None,
            linear(x.T, upstream) if for_matrix else None,
        )
