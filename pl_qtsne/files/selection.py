"""Choosing the features and the label from a table."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pl_qtsne.errors import InputError
from pl_qtsne.files.tables import Table, listed

_FEW_VALUES = 4
_ROW_NAMES = {"id", "index", "row", "rowid", "unnamed: 0"}


class Selection(NamedTuple):
    """The rows that can be mapped, and the way back to all rows."""

    features: Any  # a frame of the complete rows, or states
    complete: np.ndarray  # for each row of the table
    labels: pd.Series | None  # as written, for each row of the table
    colours: pd.Series | None  # the complete rows' labels, as numbers if all of them are
    notes: list[str]


def select(
    table: Table, label: str | None, columns: Sequence[str] = (), exclude: Sequence[str] = ()
) -> Selection:
    """Take `columns`, or else every numeric column that is no row number, less `exclude`."""
    notes = list(table.notes)
    label_column = None if label is None else table.column(label)
    excluded = set(_positions(table, exclude))
    chosen = [k for k in _positions(table, columns) if k not in excluded]
    if not columns:
        candidates = [k for k in range(len(table.names)) if k not in excluded and k != label_column]
        reasons = {k: _reason_to_leave_out(table, k) for k in candidates}
        chosen = [k for k in candidates if reasons[k] is None]
        for reason in dict.fromkeys(filter(None, reasons.values())):
            names = [table.names[k] for k in candidates if reasons[k] == reason]
            notes.append(f"Columns left out as {reason}: {listed(names)}.")
    if not chosen:
        raise InputError(f"No numeric column is left to map. The table has {listed(table.names)}.")
    for k in chosen:
        _require_numbers(table, k)
    names = [table.names[k] for k in chosen]
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Several columns are named {twice!r}. Give each its own name.")
    notes.append(f"Columns used ({len(names)}): {listed(names, 100)}.")

    complete = table.missing[:, chosen].sum(axis=1) == 0
    if not complete.any():
        raise InputError(
            "No row has a value in every column. The emptiest column is "
            f"{names[table.missing[:, chosen].sum(axis=0).argmax()]!r}: drop it with --exclude."
        )
    if not complete.all():
        rows = (np.flatnonzero(~complete) + 1).tolist()
        notes.append(
            f"Rows left out for missing values ({len(rows)} of {len(complete)}, counting data rows "
            f"from 1): {listed(rows, 100)}."
        )
    features = pd.DataFrame(table.numbers[:, chosen][complete], columns=names)
    coarse = list(features.columns[features.nunique().between(2, _FEW_VALUES)])
    if coarse and not columns and 2 * len(coarse) < len(names) <= len(features) / _FEW_VALUES:
        notes.append(
            f"Columns with very few values can split the map: {listed(coarse)}. Pass them to "
            "--exclude if they are not measurements."
        )
    if label_column is None:
        return Selection(features, complete, None, None, notes)
    labels = pd.Series(table.text[:, label_column], name=table.names[label_column])
    values = pd.Series(table.numbers[:, label_column], name=labels.name)
    all_numbers = (np.isfinite(values) | table.missing[:, label_column]).all()
    colours = values if all_numbers else labels.mask(labels == "")
    return Selection(features, complete, labels, colours[complete], notes)


def _positions(table: Table, names: Sequence[str]) -> list[int]:
    """Each item is one column's name, or several with commas between them."""
    parts = (
        part for name in names for part in ([name] if table.matches(name) else name.split(","))
    )
    return list(dict.fromkeys(table.column(part) for part in parts if part.strip()))


def _reason_to_leave_out(table: Table, column: int) -> str | None:
    values = table.numbers[~table.missing[:, column], column]
    if not len(values):
        return "empty"
    if np.isnan(values).mean() > 0.5:
        return "text"
    counts_rows = len(values) > 4 and values[0] in (0, 1) and (np.diff(values) == 1).all()
    name = table.names[column].casefold()
    if counts_rows or name in _ROW_NAMES or name.endswith(("_id", " id")):
        return "row numbers or ids (name them in --columns to use them)"
    return None


def _require_numbers(table: Table, column: int) -> None:
    faulty = np.flatnonzero(~table.missing[:, column] & ~np.isfinite(table.numbers[:, column]))
    if len(faulty):
        raise InputError(
            f"The column {table.names[column]!r} holds {table.text[faulty[0], column]!r} in data "
            f"row {faulty[0] + 1}, which is not a finite number. Correct or empty the cell, or "
            "leave the column out with --exclude."
        )
