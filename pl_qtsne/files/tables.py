"""A table's header, and what each cell holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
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
        alike = self._positions.get(_key(name), [])
        return [k for k in alike if self.names[k] == name] or alike

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for k, name in enumerate(self.names):
            positions.setdefault(_key(name), []).append(k)
        return positions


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
    cells = read_cells(path, separator)
    filled = cells != ""
    n_empty = int((~filled.any(axis=1)).sum())
    cells = cells[np.ix_(filled.any(axis=1), filled.any(axis=0))]
    codes, distinct = pd.factorize(cells.ravel())  # most tables repeat their cells many times
    numbers = parse_numbers(distinct, decimal)[codes].reshape(cells.shape)
    missing = is_missing(distinct)[codes].reshape(cells.shape)
    if np.isnan(numbers).all():
        raise InputError(
            f"{path} has no row of numbers. If its columns were not split, name the separator with "
            "--separator."
        )

    notes = [f"Skipped {n_empty} empty rows."] if n_empty else []
    row, start = _top(cells, numbers, missing, header, expected_names)
    if skipped := start if row is None else row:
        notes.append(f"Skipped {skipped} rows above the table.")
    names = [f"column_{k + 1}" for k in range(cells.shape[1])]
    if row is None:
        notes.append("Found no header, so the columns are named column_1, column_2 and so on.")
    else:
        given = list(cells[row])
        n_named = max(k + 1 for k, name in enumerate(given) if name)
        if len(longer := np.flatnonzero((cells[start:, n_named:] != "").any(axis=1))):
            raise InputError(
                f"Data row {longer[0] + 1} has more cells than the header's {n_named} names. Name "
                "every column, and put quotation marks round a cell that holds the separator."
            )
        names[0] = "index"  # what pandas and R leave unnamed there
        names = [name or fallback for name, fallback in zip(given, names, strict=True)]
    return Table(names, cells[start:], numbers[start:], missing[start:], notes)


def _key(name: str) -> str:
    return name.strip().casefold()


def _top(
    cells: np.ndarray,
    numbers: np.ndarray,
    missing: np.ndarray,
    has_header: bool | None,
    expected_names: Sequence[str],
) -> tuple[int | None, int]:
    """The header's row, if there is one, and the row where the data starts.

    The header is the fullest row above the numbers, since titles and notes have fewer cells.
    """
    is_number = ~np.isnan(numbers)
    numeric = 2 * is_number[1:].sum(axis=0) >= np.maximum(1, (~missing[1:]).sum(axis=0))
    has_words = (~is_number & ~missing)[:, numeric].any(axis=1)
    widths = (cells != "").sum(axis=1)
    is_full = widths >= np.median(widths) - 1
    first = int((is_number[:, numeric].any(axis=1) & is_full).argmax())
    fullest = int(widths[: max(1, first)].argmax())
    after_titles = int((is_full | ~has_words).argmax())

    if has_header is False:
        return None, after_titles
    if first and has_words[fullest] and is_full[fullest]:
        return fullest, fullest + 1
    values = numbers[first, is_number[first]]
    named = {_key(name) for name in expected_names} & {_key(cell) for cell in cells[first]}
    counts_columns = len(values) > 1 and np.array_equal(values, np.arange(len(values)))
    below = pd.DataFrame(numbers[first + 1 :, is_number[first]])
    # 0, 1, 2, … is the header that pandas gives an array, unless it could pass for a row of it.
    unlike_the_rest = len(values) > 5 or (len(values) > 2 and (below % 1 > 0).any(axis=None))
    if has_header or named or (counts_columns and unlike_the_rest):
        return first, first + 1
    if has_words[first] or counts_columns or _looks_like_a_scale(values, below):
        raise InputError(
            f"The row {listed(list(cells[first]), 8)} could be a header or data. Say which with "
            "--header or --no-header."
        )
    return None, after_titles


def _looks_like_a_scale(values: np.ndarray, below: pd.DataFrame) -> bool:
    """Whether a row could name years or wavelengths: in order, and unlike the rest of the table."""
    steps = np.diff(values)
    if len(values) < 3 or not ((steps > 0).all() or (steps < 0).all()):
        return False
    return bool(((values < below.min()) | (values > below.max())).mean() > 0.5)
