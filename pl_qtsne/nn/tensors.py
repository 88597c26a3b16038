"""The one check that every layer makes of its input."""

from typing import Any

import numpy as np
import torch

from pl_qtsne._kernels.bridge import all_finite, as_doubles
from pl_qtsne.errors import InputError

USE_STATES = "For quantum states, pass States.from_vectors(x) or States.from_density_matrices(x)."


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
