"""`Table`: column names, and each cell as text and as a number."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from pl_qtsne.errors import InputError, require_count
from pl_qtsne.io import parquet_files, workbooks
from pl_qtsne.io.cells import read_cells
from pl_qtsne.io.grid import Grid
from pl_qtsne.io.strings import (
    complex_values,
    has_complex,
    is_missing,
    key_of,
    listed,
    numbered_names,
    parse_numbers,
)

INDEX = "index"  # the name for a first column that pandas or R left unnamed


@dataclass(frozen=True, eq=False)
class Table:
    """The data rows as text and as numbers. A cell is missing, a number, or other text."""

    names: list[str]
    text: np.ndarray
    numbers: np.ndarray  # NaN where the cell is no number
    missing: np.ndarray
    lines: pd.Series  # where each row is in its file, as in `Grid`
    notes: list[str] = field(default_factory=list)  # what the user should know of the reading
    is_complex: bool = False  # whether some `numbers` are the magnitudes of complex cells

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Table":
        """The table of a frame without missing values."""
        numbers = frame.apply(pd.to_numeric, errors="coerce").to_numpy(dtype=float)
        text, positions = frame.astype(str).to_numpy(), pd.Series(range(len(frame)), name=INDEX)
        return cls(list(frame), text, numbers, frame.isna().to_numpy(), positions)

    def column(self, name: str, advice: str = "") -> int:
        """The index of a column. Case and punctuation matter only if the name is ambiguous."""
        found = self.matches(name)
        if len(found) != 1:
            problem = "several columns are" if found else "no column is"
            raise InputError(
                f"In the table, {problem} named {name!r}. It has {listed(self.names)}.{advice}"
            )
        return found[0]

    def columns(self, names: Sequence[str]) -> list[int]:
        """The positions of columns. Each item is one name, or several with commas between them."""
        parts = (p for name in names for p in ([name] if self.matches(name) else name.split(",")))
        return list(dict.fromkeys(self.column(part) for part in parts if part.strip()))

    def matches(self, name: str) -> list[int]:
        alike = self._positions.get(key_of(name), [])
        return [k for k in alike if self.names[k] == name] or alike

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for k, name in enumerate(self.names):
            positions.setdefault(key_of(name), []).append(k)
        return positions


def read_grid(
    path: Path,
    separator: str | None,
    decimal: str | None,
    sheet: str | None,
    skip_rows: int,
    transpose: bool,
) -> Grid:
    """The cells of a text table, a Parquet file or a workbook's sheet."""
    skip_rows, notes = require_count("--skip-rows", skip_rows, 0), []
    unit = "row"
    if path.suffix.lower() in workbooks.SUFFIXES:
        _, position, lines, cells, numbers = workbooks.read_sheet(path, sheet, decimal, skip_rows)
        notes.append(f"Read sheet {position} of the workbook.")
    elif sheet is not None:
        raise InputError(f"--sheet is for Excel workbooks, and {path} is none.")
    elif path.suffix.lower() in parquet_files.SUFFIXES:
        cells, numbers = parquet_files.read_parquet(path, decimal, transpose)
        lines = np.arange(len(cells))
    else:
        cells, lines, _, notes = read_cells(path, separator, skip_rows)
        numbers, unit = parse_numbers(cells, decimal), "line"
    if transpose:
        cells, numbers, lines = cells.T, numbers.T, 1 + np.arange(cells.shape[1])
        unit = "column"
        notes.append("Transposed the table, so its columns count as lines and rows.")
    if is_complex := has_complex(cells[np.isnan(numbers)]):
        numbers = np.where(np.isnan(numbers), abs(complex_values(cells, numbers)), numbers)
    if (no_number := np.isnan(numbers)).all():
        raise InputError(
            f"{path} has no row of numbers. If its columns were not split, name the separator with "
            "--separator."
        )
    missing, empty = no_number.copy(), no_number.copy()
    missing[no_number], empty[no_number] = is_missing(cells[no_number]), cells[no_number] == ""
    if n_empty := int(empty.all(axis=1).sum()):
        notes.append(f"Skipped {n_empty} empty rows.")
    kept = np.ix_(~empty.all(axis=1), ~empty.all(axis=0))
    places = pd.Series(lines[~empty.all(axis=1)], name=unit)
    return Grid(cells[kept], numbers[kept], missing[kept], places, notes, is_complex)


def table_in(grid: Grid, path: Path, header: bool | None, expected_names: Sequence[str]) -> Table:
    """The grid's data rows. A row with one of `expected_names` is their header."""
    row, data, skipped = grid.parts(header, expected_names)
    if not len(data):
        raise InputError(f"{path} has no row of numbers below its header.")
    if row is None:
        skipped.append("Found no header, so the columns are named column_1, column_2 and so on.")
    # Cells of a title may stand beside the table, in columns that are none of its own.
    own = np.flatnonzero(grid.filled[data].any(axis=0) | (row is not None and grid.filled[row]))
    body = np.ix_(data, own)
    names = _names(None if row is None else list(grid.cells[row, own]), grid.filled[body])
    cells = grid.cells[body], grid.numbers[body], grid.missing[body]
    return Table(names, *cells, grid.lines.iloc[data], grid.notes + skipped, grid.is_complex)


def _names(given: list[str] | None, filled: np.ndarray) -> list[str]:
    """The column names. Raises `InputError` if a row has more cells than there are columns."""
    names = numbered_names(filled.shape[1])
    if given is None:
        usual = np.flatnonzero(filled.mean(axis=0) > 0.1)
        width = usual.max(initial=0) + 1
        limit, remedy = "the others", "Add a header that names every column. "
    else:
        width = max(k + 1 for k, name in enumerate(given) if name)
        limit = f"the header's {width} names"
        remedy = "Name every column, or pass --no-header if that is a title. "
        names = [name or other for name, other in zip(given, [INDEX, *names[1:]], strict=True)]
    if len(longer := np.flatnonzero(filled[:, width:].any(axis=1))):
        raise InputError(
            f"Data row {longer[0] + 1} has more cells than {limit}. {remedy}Put quotation marks "
            "round a cell that holds the separator, or name another with --separator."
        )
    return names
