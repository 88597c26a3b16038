"""A matrix product for torch's graph that leaves the other cores to our kernels.

After a product, or any operation on a long array, torch and OpenBLAS keep their threads spinning
for milliseconds, which halves the speed of the kernel that runs next. So the layers do their work
on whole batches here, in NumPy and on one thread.
"""

from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from pl_qtsne.cpu.blas import one_blas_thread

_NEVER_THREADED = 2**18  # multiplications
_WORTH_THREADS = 2**28


def linear(x: torch.Tensor, matrix: torch.Tensor, offsets: np.ndarray | None = None) -> Any:
    """x @ matrix + offsets, for two-dimensional tensors on the CPU and constant offsets."""
    if (x.requires_grad or matrix.requires_grad) and torch.is_grad_enabled():
        return _Product.apply(x, matrix, offsets)
    return _product(x.numpy(force=True), matrix.numpy(force=True), offsets)


def _product(left: np.ndarray, right: np.ndarray, offsets: np.ndarray | None = None) -> Any:
    if _NEVER_THREADED < left.size * right.shape[1] < _WORTH_THREADS:
        with one_blas_thread():
            product = left @ right
    else:
        product = left @ right
    if offsets is not None:
        product += offsets
    return torch.from_numpy(product)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, matrix: torch.Tensor, offsets: Any) -> torch.Tensor:
        ctx.save_for_backward(x, matrix)
        return _product(x.numpy(), matrix.numpy(), offsets)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        x, matrix, slopes = (tensor.numpy() for tensor in (*ctx.saved_tensors, upstream))
        for_x, for_matrix, _ = ctx.needs_input_grad
        return (
            _product(slopes, matrix.T) if for_x else None,
            _product(x.T, slopes) if for_matrix else None,
            None,
        )
