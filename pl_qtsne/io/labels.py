"""Labels for states or for the rows of an array, from a file of their own."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pl_qtsne.errors import InputError
from pl_qtsne.io.array_files import SUFFIXES, ArrayFile
from pl_qtsne.io.cells import Cells, read_cells
from pl_qtsne.io.columns import is_id_name
from pl_qtsne.io.joins import Join, by_file_name, by_id
from pl_qtsne.io.strings import counts_up, is_missing, key_of, listed, parse_numbers

_USUAL_NAMES = ("label", "labels", "class", "phase", "target")
_MOST_IN_ONE_ARRAY = 4  # a wider array is more likely data
_UNNAMED = ("", "0")  # pandas heads a Series without a name with 0


class Labels(NamedTuple):
    text: list[pd.Series]  # one for each kind of label
    notes: list[str]  # on how the labels were matched with the rows


class _Column(NamedTuple):
    name: str
    values: np.ndarray
    how: str = ""


def label_names(given: Sequence[str], is_whole: Callable[[str], Any]) -> list[str]:
    """The items, split at commas unless they name a file or `is_whole`."""
    parts = ([name] if label_file(name) or is_whole(name) else name.split(",") for name in given)
    return list(dict.fromkeys(part for own in parts for part in own if part))


def label_file(label: str) -> Path | None:
    """The file that a label names as FILE or as FILE:COLUMNS, if there is one."""
    return next(map(Path, filter(os.path.isfile, (label, label.rpartition(":")[0]))), None)


def read_labels(
    labels: Sequence[str],
    count: int,
    beside: ArrayFile | None = None,
    files: Sequence[Path] = (),
    ids: Sequence[pd.Series] = (),
) -> Labels:
    """The labels as text. Each item is an array in the data's own file, FILE or FILE:COLUMNS.

    A text file has labels in each row, alone or beside row numbers, the names of `files`, or the
    cells of one of the data's columns of `ids`.
    """
    text, notes = [], []
    for label in labels:
        path = label_file(label) or Path(label)
        wanted = [""] if path == Path(label) else label.rpartition(":")[2].split(",")
        if beside is not None and (beside.find(label) or not path.exists()):
            found = [_Column(label, beside[label])]
        elif path.suffix.lower() in SUFFIXES:
            own = ArrayFile(path)
            usual = own.names[0] if len(own.names) == 1 else "labels"
            found = [_Column(name or path.stem, own[name or usual]) for name in wanted]
        else:
            read = read_cells(path)
            found = [_from_text(path, read, count, files, ids, name) for name in wanted]
            notes += [*read.notes, f"Took the labels in {path.name} {found[0].how or 'in order'}."]
        text += [series for column in found for series in _as_series(label, column, count)]
    return Labels(text, list(dict.fromkeys(notes)))


def labels_in_each(name: str, files: Sequence[Path]) -> Labels:
    """The one value of the array `name` in each of the states' files."""
    values = [ArrayFile(file)[name] for file in files]
    for file, value in zip(files, values, strict=True):
        if value.size != 1:
            raise InputError(f"{name!r} in {file} must be one label, but has shape {value.shape}.")
    text = pd.Series([str(value.item()) for value in values], name=name, dtype=object)
    return Labels([text], [])


def _as_series(label: str, column: _Column, count: int) -> list[pd.Series]:
    """One label, or name_1, name_2 and so on for an array of a few columns."""
    name, values = column.name, column.values
    if values.shape in ((count,), (count, 1), (1, count)):
        return [pd.Series(values.ravel().astype(str), name=name, dtype=object)]
    if values.shape not in [(count, width) for width in range(_MOST_IN_ONE_ARRAY + 1)][2:]:
        raise InputError(
            f"--label must give one label for each of the {count:,} states or rows, but {label} "
            f"has shape {values.shape}."
        )
    return [
        pd.Series(own.astype(str), name=f"{name}_{k}", dtype=object)
        for k, own in enumerate(values.T, 1)
    ]


def _from_text(
    path: Path,
    read: Cells,
    count: int,
    files: Sequence[Path],
    row_ids: Sequence[pd.Series],
    wanted: str,
) -> _Column:
    """The labels, of which there may be another number than `count`.

    Args:
        wanted: The name of their column, or "" if the file has only one that could hold them.
    """
    cells = _without_notes(read)
    if cells.shape == (1, count) and not wanted:
        return _Column(path.stem, cells[0])
    if join := by_file_name(path, cells, files) or by_id(path, cells, row_ids):
        return _joined(path, cells, join, wanted)
    if wanted:
        column = _named_column(path, cells, wanted)
        for k, name in enumerate(cells[0]):
            if is_id_name(name) or (k == 0 and not name):
                _refuse_shuffled(path, cells[1:, k])
        return _Column(cells[0, column], cells[1:, column], "in order, below a header")
    if cells.shape[1] == 1 or _is_one_column(path, cells, read.separator, count):
        return _from_lines(path, count)
    has_header = len(cells) == count + 1 or (cells[0, 0] == "" and all(cells[1:, 0]))
    if has_header and cells[0, 0].isdecimal() and counts_up(cells[:, 0]):
        has_header = False
    elif not _is_number(cells[:1, 0]).any() and (
        _is_number(cells[1:, 0]).all() or is_id_name(cells[0, 0]) or _is_label_name(cells[0, -1])
    ):
        has_header = True
    elif has_header and cells[0, 0]:
        has_header = counts_up(cells[0]) or _could_be_header(cells[:, -1])
    names = list(cells[0]) if has_header else [""] * cells.shape[1]
    body = cells[int(has_header) :]
    if len(body) != count:
        return _Column(path.stem, body[:, 0])
    ids = [k for k in range(len(names) - 1) if _holds_ids(names[k], body[:, k], k, has_header)]
    ids += [k for k, name in enumerate(names) if k not in ids and is_id_name(name)]
    for k in ids:
        _refuse_shuffled(path, body[:, k])
    column = _label_column(path, names, [k for k in range(len(names)) if k not in ids])
    name = path.stem if names[column] in _UNNAMED else names[column]
    return _Column(name, body[:, column], "in order, below a header" * has_header)


def _without_notes(read: Cells) -> np.ndarray:
    """The cells less empty rows and columns, a repeated header, titles and footnotes."""
    cells = read.text[(read.text != "").any(axis=1)]
    if not len(cells):
        return cells[:, :1]
    widths = (cells != "").sum(axis=1)
    width = np.bincount(widths).argmax()
    is_numbered = np.array([cell.isdecimal() or not cell for cell in cells[:, 0]])
    is_record = is_numbered if is_numbered.mean() > 0.5 else widths == width
    first, last = np.flatnonzero(is_record)[[0, -1]]
    first -= bool(first and cells[first, 0] and widths[first - 1] == width)  # the header
    if (
        first
        and read.separator in " ,"
        and widths[first - 1] == 1
        and width == 2
        and cells[first, 0]
    ):
        first -= is_numbered[first]  # a header for only one of the columns
    cells = cells[first : last + 1]
    if not _is_number(cells[:1, 0]).any() and is_numbered.mean() > 0.5:
        cells = cells[np.r_[True, (cells[1:] != cells[0]).any(axis=1)]]
    return cells[:, (cells != "").any(axis=0)]


def _joined(path: Path, cells: np.ndarray, join: Join, wanted: str) -> _Column:
    """The labels in the rows that a join has found."""
    has_header = 0 not in join.rows and _could_be_header(cells[:, -1 if join.key == 0 else 0])
    has_header = has_header or (0 not in join.rows and bool(wanted or _is_label_name(cells[0, -1])))
    names = list(cells[0]) if has_header else [""] * cells.shape[1]
    others = [k for k in range(len(names)) if k != join.key]
    body = cells[int(has_header) :]
    if len(others) > 1:
        others = [k for k in others if not _holds_ids(names[k], body[:, k], k, has_header)]
    column = _named_column(path, cells, wanted) if wanted else _label_column(path, names, others)
    pairs = pd.DataFrame(body[:, [join.key, column]]).drop_duplicates()[0]
    if len(twice := pairs[pairs.duplicated() & pairs.isin(cells[join.rows, join.key])]):
        raise InputError(f"{path} has several labels for {twice.iloc[0]!r}. Keep one.")
    name = path.stem if names[column] in _UNNAMED else names[column]
    return _Column(name, cells[join.rows, column], join.how)


def _is_one_column(path: Path, cells: np.ndarray, separator: str, count: int) -> bool:
    """Whether the separator is part of the labels, as a space or a decimal comma is."""
    body = cells[-count:]
    is_index = cells[0, 0] == "" or (counts_up(body[:, 0]) and len(set(body[:, 1])) > 1)
    if separator == " ":
        has_row_names = len(cells) > count and cells[0, 1] == "" and len(set(body[:, 1])) > 1
        are_ids = all(map(str.isdecimal, body[:, 0])) and len(set(body[:, 0])) == len(body)
        is_named = len(cells) > count and is_id_name(cells[0, 0])
        return not (is_index or is_named or (has_row_names and are_ids))
    if separator != "," or cells.shape[1] != 2 or (len(cells) > count and cells[0, 1]):
        return False
    if not _is_number(np.array([",".join(filter(None, row)) for row in body], dtype=object)).all():
        return False
    if is_index and len(cells) > count:
        raise InputError(
            f"In {path}, {','.join(body[0])} could be a row number and a label, or a label with a "
            "decimal comma. Name both columns in the header, or use a decimal point."
        )
    return not is_index


def _from_lines(path: Path, count: int) -> _Column:
    """The labels of a one-column file, less a header and footnotes."""
    read = read_cells(path, "\t")
    values = np.array([cell.rstrip(",;|") for cell in read.text[:, 0]], dtype=object)
    lines = read.lines
    if (values != "").sum() > count or (values != "").sum() == len(values):
        values, lines = values[values != ""], lines[values != ""]
    is_number = _is_number(values) | is_missing(values)
    is_lone = ~is_number & ~pd.Series(values).duplicated(keep=False).to_numpy()
    start, stop = 0, len(values)
    if not is_lone.all():
        while stop > count and is_lone[stop - 1] and " " in values[stop - 1]:
            stop -= 1
            if not is_number[stop - 1] and lines[stop] == lines[stop - 1] + 1 == count + 1:
                stop += 1  # the last label, below a header
                break
    if stop > count:
        extra = stop - count
        is_header = extra == 1 and values[0] == "0"
        if is_header or (is_lone[:extra].all() and (extra == 1 or not is_lone[extra])):
            start = extra
    elif stop > 1 and is_lone[0] and (is_number[1:].all() or _is_label_name(values[0])):
        start = 1  # a header, above too few labels
    elif stop > 1 and values[0] == "0" and not _is_number(values[1:stop]).any():
        start = 1  # the same, as pandas heads it
    is_named = start and lines[start] == lines[start - 1] + 1 and values[start - 1] not in _UNNAMED
    how = f"in order, from line {lines[start]} on" if start < stop else ""
    if stop > 1 and values[0] == "0" and is_number[1:stop].all():
        guess = "pandas' header, and no label" if start else "a label, and not pandas' header"
        how += f". That is a guess: their number fits if the first 0 is {guess}"
    elif start or (stop > 1 and is_lone[0] and not is_lone[1:stop].any()):
        how += ", with a header above" if start else ", with the first as a label and no header"
    return _Column(values[start - 1] if is_named else path.stem, values[start:stop], how)


def _is_label_name(cell: str) -> bool:
    return key_of(cell) in _USUAL_NAMES


def _could_be_header(cells: np.ndarray) -> bool:
    """Whether a column's first cell is pandas' 0, or a word that is none of the labels below."""
    return cells[0] == "0" or not (_is_number(cells[:1]).any() or cells[0] in cells[1:])


def _holds_ids(name: str, cells: np.ndarray, position: int, has_header: bool) -> bool:
    """Whether a column that is not the last one names or numbers the rows."""
    if is_id_name(name) or (has_header and position == 0 and not name):
        return True
    are_whole = all(map(str.isdecimal, cells))
    is_distinct = len(set(cells)) == len(cells)
    return position == 0 and is_distinct and (are_whole or not _is_number(cells).any())


def _refuse_shuffled(path: Path, ids: np.ndarray) -> None:
    if not counts_up(ids) and counts_up(sorted(ids, key=lambda cell: (len(cell), cell))):
        raise InputError(
            f"The row numbers in {path} are out of order ({listed(list(ids), 4)}), so the labels "
            "could go by them or by their lines. Sort the file by them, or drop that column."
        )


def _named_column(path: Path, cells: np.ndarray, name: str) -> int:
    header = list(cells[0]) if len(cells) else []
    found = [k for k, own in enumerate(header) if own == name]
    found = found or [k for k, own in enumerate(header) if key_of(own) == key_of(name)]
    if len(found) != 1:
        raise InputError(f"{path} must have one column named {name!r}, but has {listed(header)}.")
    return found[0]


def _label_column(path: Path, names: list[str], columns: list[int]) -> int:
    usual = [k for k in columns if _is_label_name(names[k])]
    if len(columns) != 1 and len(usual) != 1:
        which = f" ({listed([names[k] for k in columns])})" * any(names[k] for k in columns)
        raise InputError(
            f"{path} has {len(columns)} columns that could be the labels{which}. Name those to "
            f"use in a header, and pass --label {path}:NAME,NAME."
        )
    return (usual or columns)[0]


def _is_number(cells: np.ndarray) -> np.ndarray:
    return np.isfinite(parse_numbers(cells, ".")) | np.isfinite(parse_numbers(cells, ","))
