"""A matrix of distances or similarities in a table file.

Its shape tells whether it has a header and row names. The guesses made for tables would not do,
since a row or a column of distances may well be 0, 1, 2, …
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pl_qtsne.errors import InputError
from pl_qtsne.io.grid import Grid
from pl_qtsne.io.strings import counts_up, key_of, listed, numbered_names
from pl_qtsne.io.tables import Table

_MOST_OTHER_LINES = 60  # rows or columns beside a square matrix


def symmetric_matrix_in(
    grid: Grid, path: Path, header: bool | None, others: Sequence[str]
) -> tuple[pd.DataFrame, Table] | None:
    """The result of `read_matrix` if the grid holds a symmetric matrix, and else None."""
    if abs(np.subtract(*grid.cells.shape)) > _MOST_OTHER_LINES:
        return None
    try:
        matrix, table = read_matrix(grid, path, header, others)
    except InputError:
        return None
    return (matrix, table) if len(matrix) > 2 and _is_symmetric(matrix.to_numpy()) else None


def read_matrix(
    grid: Grid, path: Path, header: bool | None, others: Sequence[str], like: Sequence[str] = ()
) -> tuple[pd.DataFrame, Table]:
    """The matrix, and the table of all columns in its rows.

    Args:
        header: Whether there is one, if the user has said so.
        others: The names of columns that are no part of the matrix.
        like: A model's names for its training points. The matrix then has a column for each, and
            any number of rows. Otherwise it is square.
    """
    table = _table(grid, path, header, like)
    left_out = table.columns(others)
    has_numbers = ~np.isnan(table.numbers).all(axis=0)
    columns = [int(k) for k in np.flatnonzero(has_numbers) if k not in left_out]
    size, is_named = len(like) or len(table.text), table.names != numbered_names(len(table.names))
    # Row names that are numbers. Without a header, they must count the rows.
    if len(columns) == size + 1 and (is_named or counts_up(table.text[:, columns[0]])):
        columns = columns[1:]
    if len(columns) != size:
        wanted = f"have a column for each of the model's {size:,} points" if like else "be square"
        raise InputError(
            f"The matrix in {path} must {wanted}, but it has {len(table.text):,} full rows and "
            f"{len(columns):,} columns of numbers. Write both of its triangles, name a header of "
            "numbers with --header, and leave other columns out with --exclude."
        )
    names = [table.names[k] for k in columns] if is_named else numbered_names(size)
    if like and is_named and list(like) != numbered_names(size):
        columns, names = [table.column(name) for name in like], list(like)
    elif not like and len(set(names)) == size:
        beside = (list(table.text[:, k]) for k in range(len(table.names)) if k not in columns)
        # A pivot table may order its rows and its columns differently.
        if row_names := next((cells for cells in beside if set(cells) == set(names)), None):
            columns, names = [table.column(name) for name in row_names], row_names
    values = table.numbers[:, columns]
    if not like:
        values[np.diag(table.missing[:, columns].diagonal())] = 0
    if np.isnan(values).any():
        row, k = np.argwhere(np.isnan(values))[0]
        raise InputError(
            f"The matrix in {path} needs a number in every cell, but row {row + 1} has "
            f"{table.text[row, columns[k]]!r} in the column {names[k]!r}."
        )
    return pd.DataFrame(values, columns=names), table


def _is_symmetric(values: np.ndarray) -> bool:
    is_square = values.shape[0] == values.shape[1]
    return is_square and np.allclose(values, values.T, rtol=1e-6, atol=1e-12, equal_nan=True)


def _table(grid: Grid, path: Path, has_header: bool | None, like: Sequence[str]) -> Table:
    """The rows from the first to the last record, under the header if there is one."""
    n_numbers = (~np.isnan(grid.numbers)).sum(axis=1)
    records = np.flatnonzero(2 * n_numbers > n_numbers.max())
    start, stop = int(records[0]), int(records[-1]) + 1
    own = np.flatnonzero(grid.filled[start:stop].any(axis=0))
    is_below_names = start > 0 and grid.filled[start - 1, own].sum() >= max(1, len(own) - 1)
    if has_header is False:
        header = None
    elif is_below_names:
        header = start - 1
    elif has_header or _starts_with_header(grid, path, slice(start, stop), own, like):
        header, start = start, start + 1
    else:
        header = None
    if start == stop:
        raise InputError(f"{path} has no row of numbers below its header.")
    names = numbered_names(len(own)) if header is None else list(grid.cells[header, own])
    notes = [
        *grid.skipped(0, start if header is None else header, "above the table"),
        *grid.skipped(stop, len(grid.cells), "below the table"),
    ]
    body = np.ix_(np.arange(start, stop), own)
    cells = grid.cells[body], grid.numbers[body], grid.missing[body]
    return Table(names, *cells, grid.lines.iloc[start:stop], grid.notes + notes)


def _starts_with_header(
    grid: Grid, path: Path, rows: slice, own: np.ndarray, like: Sequence[str]
) -> bool:
    """Whether the first row of numbers names the columns."""
    cells, numbers = grid.cells[rows][:, own], grid.numbers[rows][:, own]
    if min(cells.shape) < 2:
        return False
    is_number = ~np.isnan(numbers)
    numeric = is_number[1:].any(axis=0)
    has_gaps_on_diagonal = not is_number[1, 1] and numeric[1]
    is_word = ~is_number[0] & ~grid.missing[rows][0, own]
    has_empty_corner = cells[0, 0] == "" and not has_gaps_on_diagonal
    if has_empty_corner or (is_word & numeric).any():
        return True
    first = cells[0, numeric]
    if not like:
        return len(set(first)) == len(first) and _is_symmetric(numbers[1:, numeric])
    could_be_names = counts_up(first) or set(map(key_of, first)) == set(map(key_of, like))
    if could_be_names and not (np.nan_to_num(numbers[1:], posinf=0) % 1).any():
        raise InputError(
            f"In {path}, the row {listed(list(first), 8)} could be a header or distances. Say "
            "which with --header or --no-header."
        )
    return could_be_names
