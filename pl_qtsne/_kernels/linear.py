"""Differentiable matrix products that do not start torch's or OpenBLAS's thread pools.

After a product, or any operation on a long array, torch and OpenBLAS keep their threads spinning
for milliseconds, which halves the speed of the kernel that runs next. So the layers do their work
on whole batches here, in NumPy and on the kernels' own threads.
"""

from typing import Any

import numpy as np
import torch

from pl_qtsne._kernels.bridge import numbers, once_differentiable
from pl_qtsne._kernels.threads import one_blas_thread, run_in_threads, share_of, shares_for

_NEVER_THREADED = 2**18  # multiplications
_WORTH_THREADS = 2**28
_TORCH_GRAIN = 2**15  # it spreads an operation on more numbers than this over its threads


def linear(x: torch.Tensor, matrix: torch.Tensor, offsets: np.ndarray | None = None) -> Any:
    """x @ matrix + offsets, for two-dimensional tensors on the CPU and constant offsets."""
    if (x.requires_grad or matrix.requires_grad) and torch.is_grad_enabled():
        return _Product.apply(x, matrix, offsets)
    return _product(numbers(x), numbers(matrix), offsets)


def scaled(x: torch.Tensor, factor: float) -> Any:
    """x * factor, for a tensor on the CPU."""
    if factor == 1:
        return x
    return x * factor if x.numel() <= _TORCH_GRAIN else _Scaled.apply(x, factor)


def _product(left: np.ndarray, right: np.ndarray, offsets: np.ndarray | None = None) -> Any:
    size = left.size * right.shape[1]
    product = (
        _threaded_product(left, right, size)
        if _NEVER_THREADED < size < _WORTH_THREADS
        else left @ right
    )
    if offsets is not None and offsets.any():
        product += offsets
    return torch.from_numpy(product)


@one_blas_thread()
def _threaded_product(left: np.ndarray, right: np.ndarray, size: int) -> np.ndarray:
    """The rows are split by size alone, so the result does not depend on the thread count."""
    product = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    n_shares = shares_for(size // 2)

    def multiply(start: int, stop: int) -> None:
        for k in range(start, stop):
            rows = share_of(len(left), k, n_shares)
            np.matmul(left[rows], right, out=product[rows])

    run_in_threads(multiply, n_shares, size // 2 // n_shares)
    return product


class _Scaled(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, factor: float) -> torch.Tensor:
        ctx.factor = factor
        return torch.from_numpy(x.numpy() * factor)

    @staticmethod
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        return scaled(upstream, ctx.factor), None


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, matrix: torch.Tensor, offsets: Any) -> torch.Tensor:
        ctx.save_for_backward(x, matrix)
        return _product(x.numpy(), matrix.numpy(), offsets)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, upstream: torch.Tensor) -> Any:
        x, matrix, gradients = (tensor.numpy() for tensor in (*ctx.saved_tensors, upstream))
        for_x, for_matrix, _ = ctx.needs_input_grad
        return (
            _product(gradients, matrix.T) if for_x else None,
            _product(x.T, gradients) if for_matrix else None,
            None,
        )
