"""Checks of the table and the parameters that `find_phases` is given."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from pl_qtsne.errors import InputError, require_memory
from pl_qtsne.mps.conversion import holds_mps
from pl_qtsne.states.base import States, as_numbers

_USE_STATES = "For quantum states or their shots, use one of the States.from_… methods."


def checked_data(data: Any, parameters: Any) -> tuple[Any, Any]:
    """The states or the table, and the parameters, which are taken out of it if they are names."""
    if isinstance(parameters, States):
        raise InputError("parameters holds states. The order is find_phases(states, parameters).")
    names = [parameters] if isinstance(parameters, str) else parameters
    if isinstance(names, list | tuple) and names and all(isinstance(n, str) for n in names):
        if not isinstance(data, pd.DataFrame):
            raise InputError(
                f"parameters is {parameters!r}, but only a DataFrame has columns with names. Pass "
                "the values."
            )
        if missing := [name for name in names if name not in data]:
            raise InputError(f"data has no column {missing[0]!r}. It has {data.columns.tolist()}.")
        data, parameters = data.drop(columns=list(names)), data[list(names)]
    if isinstance(data, States):
        return data, parameters
    table = _checked_table(data)
    if not isinstance(data, pd.DataFrame) and _have_unit_norm(table.to_numpy()):
        raise InputError(
            f"The rows of data have norm 1 and {table.shape[1]:,} entries, like state vectors. "
            "Pass States.from_vectors(data) or, if they are a table, pandas.DataFrame(data)."
        )
    shape: tuple[int, ...] = getattr(parameters, "shape", ())
    if len(shape) == 2 and shape[0] == len(table) and 2 * table.shape[1] < min(shape[1], 5):
        raise InputError(
            f"data has shape {table.shape} and parameters {shape}. Are they swapped? The order is "
            "find_phases(data, parameters)."
        )
    return table, parameters


def _have_unit_norm(rows: np.ndarray) -> bool:
    """Whether most rows are unit vectors of 2**n entries, as the command asks of an array."""
    is_unit = abs(np.linalg.norm(rows, axis=1) - 1) < 5e-3
    return rows.shape[1] > 1 and rows.shape[1].bit_count() == 1 and bool(is_unit.mean() > 0.5)


def _checked_table(data: Any) -> pd.DataFrame:
    """An (N, d) frame of finite numbers. The columns of an array are named by their positions."""
    if holds_mps(data):
        raise InputError("data holds matrix product states. Pass States.from_mps(data).")
    if issparse(data):
        require_memory(24 * data.shape[0] * data.shape[1], "Holding the table", "Take fewer rows.")
        data = data.toarray()
    try:
        return _frame("data", data)
    except InputError as error:
        is_table = isinstance(data, pd.DataFrame | pd.Series)
        raise InputError(str(error) if is_table else f"{error} {_USE_STATES}") from None


def checked_parameters(parameters: Any, n_points: int) -> tuple[np.ndarray, tuple[str, ...]]:
    """The (N, k) values of the parameters, and their k names."""
    if isinstance(parameters, Mapping):
        columns = {name: as_numbers(f"parameters[{name!r}]", x) for name, x in parameters.items()}
        if {column.size for column in columns.values()} != {n_points}:
            raise InputError(f"Each entry of parameters must hold {n_points:,} numbers.")
        _refuse_meshgrids(list(columns.values()), n_points)
        parameters = pd.DataFrame({name: x.ravel() for name, x in columns.items()})
    elif isinstance(parameters, list | tuple | np.ndarray) and np.iterable(parameters):
        _refuse_meshgrids([x for x in parameters if isinstance(x, np.ndarray)], n_points)
    frame = _frame("parameters", parameters)
    if len(frame) != n_points:
        raise InputError(
            f"parameters must have a row for each of the {n_points:,} points, but they have shape "
            f"{frame.shape}." + " Transpose them." * (frame.shape[1] == n_points)
        )
    values = frame.to_numpy(copy=True)
    if not np.ptp(values, axis=0).any():
        raise InputError("parameters are the same for all points. Leave them out.")
    names = [name if isinstance(name, str) else f"parameter {name}" for name in frame.columns]
    return values, ("parameter",) if names == ["parameter 0"] else tuple(names)


def _refuse_meshgrids(arrays: list[np.ndarray], n_points: int) -> None:
    """Only the user knows whether the states run along a grid's rows or its columns."""
    if any(x.size == n_points and x.squeeze().ndim > 1 for x in arrays):
        raise InputError(
            "parameters holds meshgrids. Flatten each in the order in which the states were made, "
            "as in {'g': g.ravel(), 'h': h.ravel()} for states from zip(g.ravel(), h.ravel())."
        )


def _frame(name: str, values: Any) -> pd.DataFrame:
    if isinstance(values, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(values).infer_objects()
        if others := list(frame.select_dtypes(exclude=["number", "bool"]).columns):
            raise InputError(f"The columns {others} of {name} are not numeric. Drop them.")
    else:
        array = as_numbers(name, values)
        if array.ndim not in (1, 2):
            raise InputError(f"{name} must have shape (N,) or (N, k), not {array.shape}.")
        frame = pd.DataFrame(array)
    if frame.empty:
        raise InputError(f"{name} must not be empty, but the shape is {frame.shape}.")
    if any(dtype.kind == "c" for dtype in frame.dtypes):
        raise InputError(f"{name} must be real, not complex.")
    numbers = frame.to_numpy(float, na_value=np.nan)
    if not (is_finite := np.isfinite(numbers)).all():
        row, column = np.argwhere(~is_finite)[0]
        raise InputError(
            f"{name} must be finite, but row {row} has {numbers[row, column]} in the column "
            f"{frame.columns.tolist()[column]!r}."
        )
    return pd.DataFrame(numbers, columns=frame.columns)
