"""Conversions and checks of tensors, at the least cost: a small step is mostly such calls."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch.autograd import function

from pl_qtsne.errors import InputError

USE_STATES = "For quantum states, pass States.from_vectors(x) or States.from_density_matrices(x)."


def numbers(tensor: torch.Tensor) -> np.ndarray:
    """`tensor.numpy(force=True)`, which takes four operations, for a real tensor."""
    if tensor.is_cpu and not tensor.is_neg():
        return (tensor.detach() if tensor.requires_grad else tensor).numpy()
    return tensor.numpy(force=True)


def as_doubles(tensor: torch.Tensor) -> torch.Tensor:
    """`tensor.cpu().double()`."""
    return tensor if tensor.is_cpu and tensor.dtype is torch.float64 else tensor.cpu().double()


def all_finite(array: np.ndarray) -> bool:
    return np.count_nonzero(np.isfinite(array)) == array.size


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """torch's decorator, which has nothing to do unless a graph of the gradient is being built."""
    guarded = function.once_differentiable(backward)
    return lambda *given: (guarded if torch.is_grad_enabled() else backward)(*given)


def as_matrix(name: str, values: Any) -> torch.Tensor:
    """A two-dimensional tensor of doubles on the CPU, still attached to its graph."""
    tensor = values if torch.is_tensor(values) else torch.tensor(np.ascontiguousarray(values))
    if tensor.is_complex():
        raise InputError(f"{name} must be real, but it holds complex numbers. {USE_STATES}")
    if tensor.ndim != 2:
        raise InputError(f"{name} must have rows and columns, but has shape {tuple(tensor.shape)}.")
    return as_doubles(tensor)


def require_finite(name: str, matrix: np.ndarray, columns: Any = None) -> None:
    """Refuse NaN and infinity, naming the first place, by its name if `columns` are given."""
    if not all_finite(matrix):
        row, column = np.argwhere(~np.isfinite(matrix))[0]
        where = column if columns is None else repr(columns[column])
        raise InputError(
            f"{name} must hold no NaN or infinity, but row {row}, column {where} is "
            f"{matrix[row, column]}. Drop or fill such rows first."
        )
