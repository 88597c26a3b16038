"""Encoding a table of samples: each value becomes its rank among its column's distinct values."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pl_qtsne.errors import InputError, require_memory
from pl_qtsne.seriation.matrix import require_sites

CELLS_AT_ONCE = 2**22
FULL_CELL = 5  # rows in a cell of a pair's table; from here on, chance follows the χ² law
_ALWAYS_FEW_LEVELS = 12
_NEVER_FEW_LEVELS = 32


@dataclass(frozen=True)
class Columns:
    """`codes[row, column]` runs from 0 to `levels[column] − 1`. `ordered` marks quantities."""

    codes: np.ndarray
    levels: np.ndarray
    ordered: np.ndarray
    discrete: np.ndarray
    names: list[Any] | None


def read_columns(samples: Any, discrete: Any) -> Columns:
    """Check and encode an array, a DataFrame, or a list of rows or of bitstrings."""
    table = samples if isinstance(samples, pd.DataFrame) else _as_array(samples)
    if table.ndim != 2 or table.shape[0] < 2 or table.shape[1] < 1:
        raise InputError(
            "samples must be a table of at least 2 rows, with a column for each site, but its "
            f"shape is {table.shape}."
        )
    n_rows, n_sites = table.shape
    require_sites(n_sites, "samples")
    names = list(table.columns) if isinstance(table, pd.DataFrame) else None
    if isinstance(table, pd.DataFrame) and table.dtypes.nunique() == 1:
        table = table.to_numpy() if isinstance(table.dtypes.iloc[0], np.dtype) else table
    codes, levels, kinds = _two_valued(table) or _factorised(table, names or range(n_sites))
    ordered = np.isin(kinds, list("biufmM"))
    flags = _which_discrete(discrete, levels, kinds == "f", n_rows) | ~ordered
    return Columns(codes, levels, ordered, flags, names)


def _as_array(samples: Any) -> np.ndarray:
    if hasattr(samples, "toarray"):
        require_memory(
            8 * np.prod(samples.shape, dtype=object), "A dense table", "Take fewer rows."
        )
        return samples.toarray()
    try:
        table = np.asarray(samples)
    except ValueError as error:
        raise InputError("samples must be a table, but its rows differ in length.") from error
    if table.ndim == 1 and len(table) and all(isinstance(row, str) for row in table):
        return _split_strings(table)
    if table.dtype.kind == "U" and not isinstance(samples, np.ndarray):
        return np.array(samples, dtype=object)  # numbers beside text stay numbers
    return table


def _split_strings(strings: np.ndarray) -> np.ndarray:
    """One column for each character, from the left. Spaces, as between registers, are dropped."""
    strings = np.strings.replace(strings.astype(str), " ", "")
    lengths = np.strings.str_len(strings)
    if (row := (lengths != lengths[0]).argmax()) > 0:
        raise InputError(
            f"The bitstrings in samples must be equally long, but the first has {lengths[0]} "
            f"characters and that in row {row} has {lengths[row]}."
        )
    return strings.view(np.uint32).reshape(len(strings), -1)[:, : lengths[0]]


def _two_valued(table: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """A vectorised fast path for columns of at most two values. None if it does not apply."""
    if not isinstance(table, np.ndarray) or table.dtype.kind not in "biuf":
        return None
    low, high = table.min(axis=0), table.max(axis=0)
    if not np.isfinite([low, high]).all():
        return None
    require_memory(table.size, "Encoding the samples", "Take fewer rows.")
    codes = np.empty(table.shape, bool)
    step = max(1, CELLS_AT_ONCE // table.shape[1])
    for start in range(0, len(table), step):
        rows, raised = table[start : start + step], codes[start : start + step]
        np.not_equal(rows, low, out=raised)
        if (raised & (rows != high)).any():
            return None
    return codes.view(np.uint8), 1 + (high != low), np.full(len(low), table.dtype.kind)


def _factorised(table: Any, names: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    n_rows, n_sites = table.shape
    dtype = np.min_scalar_type(n_rows)
    require_memory(table.size * dtype.itemsize, "Encoding the samples", "Take fewer rows.")
    codes = np.empty((n_sites, n_rows), dtype)
    levels, kinds = np.empty(n_sites, int), np.empty(n_sites, "U1")
    for k, name in enumerate(names):
        column = table.iloc[:, k] if isinstance(table, pd.DataFrame) else table[:, k]
        codes[k], levels[k], kinds[k] = _factorise(column, name)
    return codes.T, levels, kinds


def _factorise(column: Any, name: Any) -> tuple[np.ndarray, int, str]:
    """A column's codes, its number of values, and numpy's letter for their kind."""
    if column.dtype == object:
        column = pd.Series(column).infer_objects()
    if column.dtype.kind == "c":
        raise InputError(
            f"samples must be real, but column {name!r} is complex. Wrap state vectors in "
            "States.from_vectors."
        )
    try:
        codes, values = pd.factorize(column, sort=True)
    except TypeError as error:
        raise InputError(
            f"samples must hold numbers or text, but column {name!r} does not: {error}."
        ) from error
    unusable = codes < 0
    if column.dtype.kind == "f" and not unusable.any():
        unusable = np.isinf(np.asarray(values, dtype=float))[codes]
    if unusable.any():
        row = unusable.argmax()
        raise InputError(
            f"samples must be complete and finite, but row {row} of column {name!r} is "
            f"{np.asarray(column)[row]}. Drop or fill such rows."
        )
    return codes, len(values), column.dtype.kind


def _which_discrete(
    discrete: Any, levels: np.ndarray, floating: np.ndarray, n_rows: int
) -> np.ndarray:
    if isinstance(discrete, str) and discrete == "auto":
        # Few values leave some rows to each cell of a pair's table. Their size does not matter,
        # so that scaling a column changes nothing. In a tiny table any measurement has few.
        few = np.clip(np.sqrt(n_rows / FULL_CELL), _ALWAYS_FEW_LEVELS, _NEVER_FEW_LEVELS)
        return levels <= np.where(floating, np.clip(n_rows / 2, 2, few), few)
    flags = np.asarray(discrete, dtype=object)
    if flags.shape not in ((), levels.shape) or not all(
        isinstance(flag, bool | np.bool_) for flag in flags.flat
    ):
        raise InputError(
            f"discrete must be 'auto', True, False, or one such flag for each of the "
            f"{len(levels)} columns, but it is {discrete!r}."
        )
    return flags.astype(bool)
