"""A table's header, and what each cell holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from pl_qtsne.errors import InputError
from pl_qtsne.files.cells import read_cells
from pl_qtsne.files.numbers import is_missing, parse_numbers


@dataclass(frozen=True, eq=False)
class Table:
    """The data rows as text and as numbers. A cell is missing, a number, or other text."""

    names: list[str]
    text: np.ndarray
    numbers: np.ndarray  # NaN where the cell is no number
    missing: np.ndarray
    notes: list[str] = field(default_factory=list)  # what the user should know of the reading

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "Table":
        """The table of a frame without missing values."""
        numbers = frame.apply(pd.to_numeric, errors="coerce").to_numpy(dtype=float)
        return cls(list(frame), frame.astype(str).to_numpy(), numbers, frame.isna().to_numpy())

    def column(self, name: str) -> int:
        """The position of a column. Letter case counts only where it tells two columns apart."""
        found = self.matches(name)
        if len(found) != 1:
            problem = "several columns are" if found else "no column is"
            raise InputError(
                f"In the table, {problem} named {name!r}. It has {listed(self.names)}."
            )
        return found[0]

    def matches(self, name: str) -> list[int]:
        exact = [k for k, known in enumerate(self.names) if known == name]
        return exact or [k for k, known in enumerate(self.names) if _key(known) == _key(name)]


def listed(items: Sequence[object], most: int = 20) -> str:
    """Names or numbers for a message."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest


def read_table(
    path: Path,
    *,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    expected_names: Sequence[str] = (),
) -> Table:
    """Read a CSV file. A row that holds one of `expected_names` is known to be the header."""
    cells = read_cells(path, separator).to_numpy()
    filled = cells != ""
    n_empty = int((~filled.any(axis=1)).sum())
    cells = cells[np.ix_(filled.any(axis=1), filled.any(axis=0))]
    codes, distinct = pd.factorize(cells.ravel())  # most tables repeat their cells many times
    numbers = parse_numbers(distinct, decimal)[codes].reshape(cells.shape)
    missing = is_missing(distinct)[codes].reshape(cells.shape)
    if np.isnan(numbers).all():
        raise InputError(
            f"{path} has no numbers. If its columns were not split, name the separator with "
            "--separator."
        )

    notes = [f"Skipped {n_empty} empty rows."] if n_empty else []
    row = None if header is False else _header_row(cells, numbers, missing, header, expected_names)
    names = [f"column_{k + 1}" for k in range(cells.shape[1])]
    if row is None:
        notes.append("Found no header, so the columns are named column_1, column_2 and so on.")
    else:
        given = list(cells[row])
        if not given[-1] and not missing[row + 1 :, -1].any() and _is_key(cells[row + 1 :, 0]):
            raise InputError(
                "The header has one name fewer than the rows have cells. If the first column "
                "holds row names, put a separator at the start of the header."
            )
        names = [name or fallback for name, fallback in zip(given, names, strict=True)]
        names[0] = given[0] or "index"
        notes += [f"Skipped {row} rows above the header."] if row else []
    data = slice(0 if row is None else row + 1, None)
    return Table(names, cells[data], numbers[data], missing[data], notes)


def _key(name: str) -> str:
    return name.strip().casefold()


def _is_key(column: np.ndarray) -> bool:
    return len(set(column)) == len(column)


def _header_row(
    cells: np.ndarray,
    numbers: np.ndarray,
    missing: np.ndarray,
    required: bool | None,
    expected_names: Sequence[str],
) -> int | None:
    """The fullest of the rows above the data. Titles and notes have fewer cells than a header."""
    is_number = ~np.isnan(numbers)
    numeric = 2 * is_number[1:].sum(axis=0) >= np.maximum(1, (~missing[1:]).sum(axis=0))
    has_words = (~is_number & ~missing)[:, numeric].any(axis=1)
    has_numbers = is_number[:, numeric].any(axis=1)
    widths = (cells != "").sum(axis=1)
    is_data = has_numbers & (~has_words | (widths >= np.median(widths)))
    first = int(is_data.argmax())

    above = int(widths[:first].argmax()) if first else None
    if above is not None and widths[above] >= cells.shape[1] - 1 and has_words[above]:
        return above
    labels = numbers[first, is_number[first]]
    counts_columns = len(labels) > 1 and np.array_equal(labels, np.arange(len(labels)))
    named = {_key(name) for name in expected_names} & {_key(cell) for cell in cells[first]}
    if required or named or (counts_columns and len(labels) > 2):
        return first
    if has_words[first] or counts_columns:
        raise InputError(
            f"The row {listed(list(cells[first]), 8)} could be a header or data. Say which with "
            "--header or --no-header."
        )
    return above if above is not None and has_words[above] and widths[above] > 1 else None
