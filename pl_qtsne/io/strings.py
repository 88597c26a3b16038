"""Comparing and listing names, and parsing numbers with a decimal point or comma."""

import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np
import pandas as pd

from pl_qtsne.errors import InputError, require_choice

_MISSING = ["", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "?", "-", "–", "—", "."]
_MARKS = (".", ",")
_SPACES = " '’\u00a0\u202f"
_ROWS_AT_ONCE = 256
_SAMPLE = 100_000  # cells that decide the decimal mark
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
_FLOAT = r"(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_COMPLEX = re.compile(
    rf"\(?(?:(?P<real>[-+]?{_FLOAT})(?= ?[-+]))?(?P<sign>[-+ ]{{0,4}})(?P<imag>{_FLOAT})"
    r"\*?(?:im|[ijIJ])\)?"
)


def key_of(name: str) -> str:
    """A name without case and punctuation, so that "Bill length (mm)" matches bill_length_mm."""
    folded = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"[\s_.()\[\]]+", " ", folded).strip()


def natural_key(name: str) -> list[float | str]:
    """A key that sorts state_2 before state_10."""
    parts = re.split(r"(\d+(?:\.\d+)?)", name.casefold())
    return [float(part) if k % 2 else part for k, part in enumerate(parts)]


def numbered_names(count: int) -> list[str]:
    """The names of columns that have no header."""
    return [f"column_{k + 1}" for k in range(count)]


def counts_up(cells: Iterable[str]) -> bool:
    """Whether the cells are 0, 1, 2, … or 1, 2, 3, …"""
    given = list(cells)
    start = int(given[:1] == ["1"])
    return given == [str(start + k) for k in range(len(given))]


def listed(items: Sequence[object], most: int = 20) -> str:
    """The reprs of up to `most` items, joined by commas, for a message."""
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(repr, items[:most])) + rest


def is_missing(cells: np.ndarray) -> np.ndarray:
    """Whether each string is one of the usual ways to leave a cell empty."""
    codes, distinct = pd.factorize(cells.ravel())
    flags = np.array([cell.lower() in _MISSING for cell in distinct], dtype=bool)
    return flags[codes].reshape(cells.shape)


def parse_numbers(cells: np.ndarray, decimal: str | None) -> np.ndarray:
    """The value of each string, or NaN. By default, the decimal mark that reads more is used."""
    mark = _decimal_mark(cells) if decimal is None else require_choice("--decimal", decimal, _MARKS)
    return _values(cells, mark)


def complex_values(cells: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """The cells' real `numbers`, and their complex ones as NumPy, MATLAB or Julia write them."""
    values = numbers.astype(complex)
    for place, cell in np.ndenumerate(cells):
        if parts := _COMPLEX.fullmatch(cell):
            sign = -1 if parts["sign"].count("-") % 2 else 1
            values[place] = complex(float(parts["real"] or 0), sign * float(parts["imag"]))
    return values


def has_complex(cells: np.ndarray) -> bool:
    """Whether cells that are no real numbers are complex, and not only names such as 2i."""
    found = [
        parts for cell in cells[:: 1 + len(cells) // 1000] if (parts := _COMPLEX.fullmatch(cell))
    ]
    return any(
        parts["real"] or not parts["imag"].isdecimal() or ("j" in parts[0] and parts["imag"] == "0")
        for parts in found
    )


def _decimal_mark(cells: np.ndarray) -> str:
    with_comma = _sample([cell for cell in cells.flat if "," in cell])
    by_point, by_comma = (~np.isnan(_values(with_comma, mark)) for mark in _MARKS)
    if not by_comma.any():
        _refuse_thousands_points(cells)
        return "."
    with_point = _sample([cell for cell in cells.flat if "." in cell and "," not in cell])
    only_by_point = np.isnan(_values(with_point, ",")) & ~np.isnan(_values(with_point, "."))
    lead = by_comma.sum() - by_point.sum() - only_by_point.sum()
    if lead == 0 and (by_point & by_comma).any():
        raise _unclear(with_comma[by_point & by_comma][0], "comma")
    return "," if lead > 0 else "."


def _refuse_thousands_points(cells: np.ndarray) -> None:
    """Raise `InputError` if every point could be a thousands separator, as in 950 and 1.250."""
    dotted = (cell for cell in cells.flat if "." in cell and not math.isnan(_float_or_nan(cell)))
    if not (first := next(dotted, "")) or not all(
        map(_THOUSANDS.fullmatch, chain([first], dotted))
    ):
        return
    for column in np.atleast_2d(cells.T):
        grouped = next(filter(_THOUSANDS.fullmatch, column), None)
        if grouped and any(cell.isdecimal() and len(cell) == 3 for cell in column):
            raise _unclear(grouped, "point")


def _unclear(cell: str, mark: str) -> InputError:
    return InputError(
        f"The number {cell} could have a decimal {mark} or a thousands separator. Name the decimal "
        "mark with --decimal , or --decimal ."
    )


def _sample(cells: list[str]) -> np.ndarray:
    return np.array(cells[:: 1 + len(cells) // _SAMPLE], dtype=object)


def _values(cells: np.ndarray, decimal: str) -> np.ndarray:
    grid = cells[:, None] if cells.ndim == 1 else cells
    values = np.empty(grid.shape)
    for start in range(0, len(grid), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        for k, column in enumerate(grid[rows].T):
            values[rows, k] = _plain_values(column.tolist(), decimal)
    codes, others = pd.factorize(grid[(unread := np.isnan(values))])
    grouping = _SPACES + ("," if decimal == "." else ".")
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+|\d+)"
    mark = re.escape(decimal)
    number = re.compile(rf"[-+−]?(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:[eEdD][-+−]\d+)?")
    table = str.maketrans(f"−{decimal}dD", "-.ee", grouping)  # Fortran's exponents have a D
    read = [float(cell.translate(table)) if number.fullmatch(cell) else math.nan for cell in others]
    values[unread] = np.array(read)[codes]
    return values.reshape(cells.shape)


def _plain_values(cells: list[str], decimal: str) -> list[float]:
    """Parse cells with `float`, giving NaN on failure. Underscores, as in 1_2, are rejected."""
    joined = "\0".join(cells)
    if decimal == "," or "_" in joined:
        marks = {"_": "x"} | ({".": "x", ",": "."} if decimal == "," else {})
        cells = joined.translate(str.maketrans(marks)).split("\0")
    try:
        return list(map(float, cells))
    except ValueError:
        return list(map(_float_or_nan, cells))


def _float_or_nan(cell: str) -> float:
    try:
        return float(cell)
    except ValueError:
        return math.nan
