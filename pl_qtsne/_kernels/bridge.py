"""Low-overhead conversions between torch and NumPy, and checks for finite values."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.autograd import function

from pl_qtsne.errors import InputError

USE_STATES = "For quantum states, pass States.from_vectors(x) or States.from_density_matrices(x)."


def numbers(tensor: torch.Tensor) -> np.ndarray:
    """A real tensor as a NumPy array. Faster than `tensor.numpy(force=True)` on the CPU."""
    if tensor.is_cpu and not tensor.is_neg():
        return (tensor.detach() if tensor.requires_grad else tensor).numpy()
    return tensor.numpy(force=True)


def as_doubles(tensor: torch.Tensor) -> torch.Tensor:
    """`tensor.cpu().double()`."""
    return tensor if tensor.is_cpu and tensor.dtype is torch.float64 else tensor.cpu().double()


def all_finite(array: np.ndarray) -> bool:
    return np.count_nonzero(np.isfinite(array)) == array.size


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """torch's `once_differentiable`, skipped unless a graph of the gradient is being built."""
    guarded = function.once_differentiable(backward)
    return lambda *given: (guarded if torch.is_grad_enabled() else backward)(*given)


@torch.enable_grad()
def backpropagate(output: torch.Tensor, gradient: np.ndarray) -> None:
    """`output.backward(gradient)`, which takes a second to import SymPy at its first call."""
    (output * torch.from_numpy(gradient).to(output)).sum().backward()


def as_matrix(name: str, values: Any) -> torch.Tensor:
    """A two-dimensional tensor of doubles on the CPU, still attached to its graph."""
    tensor = values if torch.is_tensor(values) else torch.tensor(np.ascontiguousarray(values))
    if tensor.is_complex():
        raise InputError(f"{name} must be real, but it holds complex numbers. {USE_STATES}")
    if tensor.ndim != 2:
        raise InputError(f"{name} must have rows and columns, but has shape {tuple(tensor.shape)}.")
    return as_doubles(tensor)


def require_finite(name: str, matrix: np.ndarray, columns: Any = None) -> None:
    """Raise `InputError` at a matrix's first NaN or infinity. `columns` are the column names."""
    if not all_finite(matrix):
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        where = column if columns is None else repr(columns[column])
        raise InputError(
            f"{name} must hold no NaN or infinity, but row {row}, column {where} is "
            f"{matrix[row, column]}. Drop or fill such rows first."
        )
