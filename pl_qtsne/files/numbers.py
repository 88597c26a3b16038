"""Which cells of a table are numbers, under a decimal point or a decimal comma."""

import re

import numpy as np
import pandas as pd

from pl_qtsne.errors import InputError

_MISSING = ["", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "?", "-", "–", "—", "."]
_SPACES = " '’\u00a0\u202f"


def is_missing(cells: np.ndarray) -> np.ndarray:
    """Whether each string is one of the usual ways to leave a cell empty."""
    return pd.Series(cells.ravel()).str.lower().isin(_MISSING).to_numpy().reshape(cells.shape)


def parse_numbers(cells: np.ndarray, decimal: str | None) -> np.ndarray:
    """The value of each string, or NaN. By default, the decimal mark that reads more is used."""
    if decimal is not None:
        if decimal not in (".", ","):
            raise InputError(f"--decimal must be '.' or ',', but it is {decimal!r}.")
        return _values(cells, decimal)
    with_point = _values(cells, ".")
    has_comma = np.array(["," in cell for cell in cells], dtype=bool)
    if not has_comma.any():
        return with_point
    with_comma = _values(cells, ",")
    lead = np.isnan(with_comma).sum() - np.isnan(with_point).sum()
    unclear = has_comma & ~np.isnan(with_point + with_comma)
    if lead == 0 and unclear.any():
        raise InputError(
            f"The number {cells[unclear][0]} could have a decimal comma or a thousands separator. "
            "Say which with --decimal , or --decimal ."
        )
    return with_comma if lead < 0 else with_point


def _values(cells: np.ndarray, decimal: str) -> np.ndarray:
    grouping = _SPACES + ("," if decimal == "." else ".")
    whole = rf"(?:[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+|\d+)"
    mark = re.escape(decimal)
    number = re.compile(
        rf"[-+−]?(?:(?:{whole}(?:{mark}\d*)?|{mark}\d+)(?:e[-+]?\d+)?|inf|infinity)",
        re.IGNORECASE | re.ASCII,
    )
    plain = str.maketrans(f"−{decimal}", "-.", grouping)
    return np.array(
        [float(cell.translate(plain)) if number.fullmatch(cell) else np.nan for cell in cells]
    )
