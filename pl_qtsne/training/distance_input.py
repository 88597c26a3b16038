"""Checking a user's matrix of distances."""

from typing import Any

import numpy as np

from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.errors import InputError
from pl_qtsne.states.base import as_numbers

_ROUNDING = 1e-3  # of the largest entry: √(1 − F) in single precision is off by that much
_NOISE = 0.25  # of the largest entry: as far as a measured entry may lie from its mirror image


def checked_distances(name: str, values: Any, n_points: int | None = None) -> np.ndarray:
    """A square matrix of unsquared distances. Infinite entries are allowed."""
    matrix = as_numbers(name, values)
    size = len(np.atleast_1d(matrix)) if n_points is None else n_points
    if matrix.shape != (size, size) or matrix.dtype.kind == "c":
        raise InputError(
            f"{name} must be a real matrix of distances with a row and a column for each of the "
            f"{size:,} points, but it has shape {matrix.shape} and type {matrix.dtype}."
        )
    matrix = not_negative(name, np.require(matrix, float, ["C", "W"]))
    largest = matrix.max(where=np.isfinite(matrix), initial=0)
    if matrix.diagonal().max() > _NOISE * largest:
        k = int(matrix.diagonal().argmax())
        raise InputError(
            f"{name} must hold distances, but entry ({k}, {k}) is {matrix[k, k]:.4g} and not 0. "
            "For fidelities F, pass np.sqrt(1 - F)."
        )
    for rows in row_chunks(size, size):
        if not (alike := np.isclose(matrix[rows], matrix[:, rows].T, 0, _NOISE * largest)).all():
            i, j = np.argwhere(~alike)[0] + (rows.start, 0)
            raise InputError(
                f"{name} must be symmetric, but entry ({i}, {j}) is {matrix[i, j]:.4g} and entry "
                f"({j}, {i}) is {matrix[j, i]:.4g}."
            )
    return matrix


def not_negative(name: str, matrix: np.ndarray) -> np.ndarray:
    """The matrix with its rounding errors below 0 removed. Refuses NaN and negative distances."""
    usable = matrix >= -_ROUNDING * matrix.max(where=np.isfinite(matrix), initial=1e-6)
    if not usable.all():
        i, j = np.argwhere(~usable)[0]
        raise InputError(
            f"{name} must hold distances of 0 or more, but entry ({i}, {j}) is {matrix[i, j]:.4g}."
        )
    return matrix.clip(0) if matrix.min() < 0 else matrix
