"""Matching the rows of a label file with the data, by ids or by file names."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath
from typing import NamedTuple

import numpy as np
import pandas as pd

from pl_qtsne.errors import InputError
from pl_qtsne.io.columns import is_id_name
from pl_qtsne.io.strings import counts_up, key_of, listed
from pl_qtsne.io.tables import INDEX, Table


class Join(NamedTuple):
    key: int  # the label file's column of ids
    rows: np.ndarray  # the label file's row for each row of the data
    how: str


def id_columns(table: Table, features: Sequence[str]) -> list[pd.Series]:
    """The table's columns that may name its rows: those that are full, and are no features."""
    return [
        pd.Series(table.text[:, k], name=name, dtype=object)
        for k, name in enumerate(table.names)
        if name not in features and not table.missing[:, k].any()
    ]


def by_id(path: Path, cells: np.ndarray, ids: Sequence[pd.Series]) -> Join | None:
    """The join on a column of `cells` that holds the data's `ids`, or None to go by lines."""
    if cells.shape[1] < 2:
        return None
    theirs = [list(map(_plain, column)) for column in cells.T]
    for own in sorted(ids, key=lambda own: (own.name == INDEX, counts_up(own))):
        wanted, name = list(map(_plain, own)), str(own.name)
        for key, given in enumerate(theirs):
            has_same_name = name != INDEX and key_of(cells[0, key]) == key_of(name)
            are_distinct = len(set(wanted)) == len(wanted) and len(set(given)) > len(given) / 2
            if not (are_distinct or (has_same_name and is_id_name(name))):
                continue
            if wanted in (given, given[1:]):
                if counts_up(wanted) or not are_distinct:
                    continue
                return Join(key, np.arange(len(given))[-len(wanted) :], "by their ids")
            if join := _join(path, cells, key, given, own, has_same_name):
                return join
    return None


def _join(
    path: Path, cells: np.ndarray, key: int, given: list[str], own: pd.Series, has_same_name: bool
) -> Join | None:
    row_of = {cell: row for row, cell in enumerate(given)}
    rows = [row_of.get(_plain(cell)) for cell in own]
    are_row_numbers = not has_same_name and (counts_up(given) or counts_up(given[1:]))
    is_unnamed = not (has_same_name or (is_id_name(cells[0, key]) and own.name != INDEX))
    are_numbers = all(_plain(cell).isdecimal() for cell in own)
    if are_numbers and is_unnamed and key == cells.shape[1] - 1:
        return None  # labels that happen to be numbers
    if None in rows:
        is_related = 2 * rows.count(None) < len(rows) if are_numbers else any(rows)
        if has_same_name or (is_related and not are_row_numbers and not counts_up(own)):
            raise InputError(f"{path} has no label for the id {own.iloc[rows.index(None)]!r}.")
        return None
    if are_numbers and is_unnamed and counts_up(own):
        return None  # the data's row numbers say nothing of which row is which
    if are_row_numbers and is_unnamed and len(given) <= len(own) + 1:
        raise InputError(
            f"The data's row numbers are out of order ({listed(list(own), 4)}), so the labels in "
            f"{path} could go by them or by their lines. Name that column 'id' in both files, or "
            "drop it from the label file."
        )
    return Join(key, np.array(rows), "by their ids")


def _plain(cell: str) -> str:
    """An id without what a spreadsheet changes in a whole number: 007 and 7.0 are 7."""
    return whole[1] if (whole := re.fullmatch(r"0*(\d+)(?:[.,]0+)?", cell)) else cell


def by_file_name(path: Path, cells: np.ndarray, files: Sequence[Path]) -> Join | None:
    """The join on a column of `cells` that holds the names or the paths of `files`."""
    for key in range(cells.shape[1] if files and cells.shape[1] > 1 else 0):
        given = [PureWindowsPath(cell.casefold()).parts for cell in cells[:, key]]
        tails = [{parts[k:] for k in range(len(parts))} for parts in given]
        counts = Counter(tail for own in tails for tail in own)
        row_of = {tail: row for row, own in enumerate(tails) for tail in own if counts[tail] == 1}
        row_of |= {parts: row for row, parts in enumerate(given)}
        found = [next((row_of[t] for t in _tails(file) if t in row_of), None) for file in files]
        is_index = cells[0, key] == "" and counts_up(cells[1:, key])
        # Files may be named by numbers, which a few row numbers or labels then match by chance.
        is_chance = None in found and all(file.stem.isdecimal() for file in files)
        if (
            is_index
            or all(row is None for row in found)
            or (is_chance and (key or counts_up(cells[:, 0])))
        ):
            continue
        if None in found:
            raise InputError(f"{path} has no label for {files[found.index(None)].name}.")
        return Join(key, np.array(found), "by the files' names")
    return None


def _tails(file: Path) -> list[tuple[str, ...]]:
    """The endings of a file's path, longest first, with and without its suffix."""
    *folders, name = (part.casefold() for part in file.absolute().parts)
    names = name, file.stem.casefold()
    return [(*folders[k:], last) for k in range(len(folders) + 1) for last in names]
