"""Which columns of a table are measurements, and which are ids, dates or text."""

import re

import numpy as np
import pandas as pd

from pl_qtsne.errors import InputError
from pl_qtsne.io.strings import key_of
from pl_qtsne.io.tables import INDEX, Table

IDS = "row numbers or ids (name them in --columns to use them)"
_DATES = "dates (name them in --columns to use them)"
_ID_NAME = re.compile(
    r"(.* )?id|id .*|idx|index|#|no|nr|rowid|rownames?|unnamed: 0( \d)?"
    r"|(row|sample|record|case|subject|patient|specimen|serial) ?(id|no|nr|num|number|#)?"
)
_DATE_NAME = re.compile(r"(.* )?(date|datum|datetime|timestamp)( .*)?")
_DIGITS = r"\d+(?:[.,]\d{3})*(?:[.,]\d+)?(?:[eE][-+]?\d+)?"
_UNIT = r"\s?[%°℃$€£]\w?|\s[^\W\d][\w/]{0,7}|(?!st|nd|rd|th)[a-zµμ]{1,3}"
# A number with a unit, a sign such as <, or the other decimal mark.
_MARKED_NUMBER = re.compile(rf"[<>~]?\s?[-+−]?[$€£]?\s?{_DIGITS}(?:{_UNIT})?")
_SEVERAL_NUMBERS = re.compile(r"[-+]?[\d.,]+(?:[\t;| ]+[-+]?[\d.,]+)+")
_SAMPLE = 200  # cells
_MANY_ROWS = 20


def reason_to_leave_out(table: Table, column: int) -> str | None:
    """Why a column is not a feature, or None. Raises `InputError` for misformatted numbers."""
    present = ~table.missing[:, column]
    values, name = table.numbers[present, column], table.names[column]
    if not len(values):
        return "empty"
    if (is_word := np.isnan(values)).mean() > 0.5:
        words = pd.unique(table.text[present, column][is_word])
        _refuse_misspelt_numbers(name, words[:_SAMPLE])
        if len(words) >= len(pd.unique(values[~is_word])):
            return "text"
    values, key = values[np.isfinite(values)], key_of(name)
    if not len(values):
        return None
    if _DATE_NAME.fullmatch(key) and values.min() > 10_000:  # Excel's days, or Unix seconds
        return _DATES
    if name == INDEX or key.startswith("unnamed: 0"):
        return IDS
    if (values % 1).any():
        return None
    if is_id_name(name) or _counts_rows(values, leads=name == "column_1"):
        return IDS
    cells = table.text[present, column][:_SAMPLE]
    if all(re.fullmatch(r"(19|20)\d\d(0[1-9]|1[012])[0-3]\d", cell) for cell in cells):
        return _DATES
    return IDS if any(re.fullmatch(r"0\d{2,}", cell) for cell in cells) else None


def is_id_name(name: str) -> bool:
    """Whether a column's name is one for row numbers or ids."""
    return bool(_ID_NAME.fullmatch(key_of(re.sub(r"(?<=[a-z])I[Dd]$", " id", name))))


def require_numbers(table: Table, column: int) -> None:
    """Refuse a column with a word or an infinity in it."""
    faulty = np.flatnonzero(~table.missing[:, column] & ~np.isfinite(table.numbers[:, column]))
    if len(faulty):
        title = " If that row is a title, pass --skip-rows." if faulty[0] < 5 else ""
        raise InputError(
            f"The column {table.names[column]!r} holds {table.text[faulty[0], column]!r} in data "
            f"row {faulty[0] + 1}, which is not a finite number. Correct or empty the cell, or "
            f"leave the column out with --exclude.{title}"
        )


def _refuse_misspelt_numbers(name: str, words: np.ndarray) -> None:
    if 2 * len(list(filter(_SEVERAL_NUMBERS.fullmatch, words))) > len(words):
        raise InputError(
            f"The column {name!r} holds several numbers in a cell, such as {words[-1]!r}. Name the "
            "separator with --separator, or leave the column out with --exclude."
        )
    if 2 * len(marked := list(filter(_MARKED_NUMBER.fullmatch, words))) > len(words):
        raise InputError(
            f"The column {name!r} holds numbers with a unit or another decimal mark, such as "
            f"{marked[0]!r}. Make them plain numbers, name the mark with --decimal, or leave the "
            "column out with --exclude."
        )


def _counts_rows(values: np.ndarray, leads: bool) -> bool:
    """Whether whole numbers count the rows, even after rows were dropped, shuffled or stacked.

    A column that `leads` a table without a header may count a small share of the rows.
    """
    if len(values) < _MANY_ROWS:
        return len(values) > 4 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())
    steps = np.diff(values)
    rises = leads and (steps > 0).mean() > 0.95 and np.median(steps) <= 10
    if rises or (steps == 1).mean() > 0.95:
        return True
    gaps = np.diff(np.sort(values))
    return bool(gaps.all() and (gaps == 1).mean() > 0.5)
