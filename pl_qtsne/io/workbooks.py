"""A sheet of an Excel workbook as a grid of strings and of numbers."""

import re
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from pl_qtsne import storage
from pl_qtsne.errors import InputError
from pl_qtsne.io.strings import key_of, listed, parse_numbers

SUFFIXES = (".xlsx", ".xlsm", ".xls")
_NOTES_SHARE = 0.1  # a sheet with fewer numbers than this share of the fullest one's is no table
_FILLED_CELL = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^<>/]*><')
_BYTES_AT_ONCE = 2**24


class Sheet(NamedTuple):
    name: str
    position: int  # in the workbook, counted from 1
    lines: np.ndarray  # each row's number in the sheet
    cells: np.ndarray
    numbers: np.ndarray  # NaN where the cell is no number


def read_sheet(path: Path, name: str | None, decimal: str | None, skip_rows: int) -> Sheet:
    """The sheet `name`, or else the only visible one that holds a table of numbers."""
    storage.require_size(path, storage.MAX_TABLE_BYTES, "a workbook")
    try:
        _require_small_extent(path)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            sheets = [_sheet(book, each, decimal, skip_rows) for each in _names(book, name, path)]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read as an Excel workbook ({error}). If it is a text table, name it "
            ".csv; if it has a password, save it without."
        ) from None
    counts = np.array([np.isfinite(sheet.numbers).sum() for sheet in sheets])
    if not counts.any():
        raise InputError(f"{path} has no row of numbers{f' in the sheet {name!r}' * bool(name)}.")
    tables = [sheets[k] for k in np.flatnonzero(counts >= _NOTES_SHARE * counts.max())]
    if len(tables) > 1:
        raise InputError(
            f"{path} has tables in the sheets {listed([sheet.name for sheet in tables])}. Choose "
            "one with --sheet."
        )
    return tables[0]


def _names(book: CalamineWorkbook, name: str | None, path: Path) -> list[str]:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if name is None:
        return [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in sheets]
    if not (alike := [own for own in names if key_of(own) == key_of(name)]):
        raise InputError(f"{path} has no sheet {name!r}. It has {listed(names)}.")
    return [name] if name in alike else alike[:1]


def _sheet(book: CalamineWorkbook, name: str, decimal: str | None, skip_rows: int) -> Sheet:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    top, _ = sheet.start or (0, 0)
    values = np.array(sheet.to_python()[max(0, skip_rows - top) :], dtype=object, ndmin=2)
    cells = np.frompyfunc(_as_text, 1, 1)(values)
    # A cell that Excel keeps as a number has no decimal mark to be in doubt about.
    stored = np.frompyfunc(lambda value: type(value) in (int, float), 1, 1)(values).astype(bool)
    numbers = np.empty(values.shape)
    numbers[stored], numbers[~stored] = values[stored], parse_numbers(cells[~stored], decimal)
    lines = max(top, skip_rows) + 1 + np.arange(len(cells))
    return Sheet(name, book.sheet_names.index(name) + 1, lines, cells, numbers)


def _as_text(value: object) -> str:
    return f"{value:.15g}" if isinstance(value, float) else str(value).replace("\0", "").strip()


def _require_small_extent(path: Path) -> None:
    """Check each sheet's bounding rectangle against the limits, since it is loaded densely."""
    if not zipfile.is_zipfile(path):  # an .xls sheet has at most 17 million cells
        return
    n_rows = n_cells = 0
    with zipfile.ZipFile(path) as archive:
        for name in archive.namelist():
            last_row = last_column = 0
            with archive.open(name) as part:
                while "sheet" in name.lower() and (chunk := part.read(_BYTES_AT_ONCE)):
                    if places := _FILLED_CELL.findall(chunk):
                        last_row = max(last_row, int(places[-1][1]))
                        last_column = max(last_column, *map(_column, {a for a, _ in places}))
            n_rows, n_cells = max(n_rows, last_row), n_cells + last_row * last_column
    storage.require_table_size(path, n_rows, n_cells)


def _column(letters: bytes) -> int:
    return sum((letter - ord("@")) * 26**k for k, letter in enumerate(reversed(letters)))
