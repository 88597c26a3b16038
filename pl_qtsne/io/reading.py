"""`read_data`: a file, a folder or a built-in data set, as the commands read it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pl_qtsne import datasets
from pl_qtsne.errors import InputError, require_choice
from pl_qtsne.io import array_files, pairwise, qasm_files
from pl_qtsne.io.bitstrings import bitstrings_in, read_counts
from pl_qtsne.io.dataset import Dataset, select, under_names, with_label
from pl_qtsne.io.grid import Grid
from pl_qtsne.io.joins import id_columns
from pl_qtsne.io.labels import Labels, read_labels
from pl_qtsne.io.strings import numbered_names
from pl_qtsne.io.tables import INDEX, Table, read_grid, table_in
from pl_qtsne.states import States

Source = str | os.PathLike[str]

_BUILT_IN_STATES = ("annealing", "ising", "xxz")
_BUILT_IN = (*datasets.LABELS, *_BUILT_IN_STATES)
_NAME_THEM = " If yours have other names, list them in the model's order in --columns."


def read_data(
    source: Source | Sequence[Source],
    *,
    label: str | None = None,
    columns: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    skip_rows: int = 0,
    array: str | None = None,
    holds: str | None = None,
    like: Sequence[str] | None = None,
) -> Dataset:
    """Read a table, states or samples. Where a message names `--header`, the keyword is `header`.

    Args:
        source: A text table, an Excel workbook, bitstrings, Qiskit's counts as .json, an .npy or
            .npz file, OpenQASM files or their folder, or the name of a built-in data set.
        label: The column, the array or the file that holds the labels.
        columns: The columns to use. By default, all that hold measurements.
        exclude: Columns to leave out.
        separator: The cell separator, if not detected.
        decimal: "." or ",", if not detected.
        header: Whether the table has one, if not detected.
        sheet: Which sheet of a workbook to use.
        skip_rows: How many lines to pass over before anything is detected.
        array: Which array of an .npz file to use.
        holds: "table", "vectors", "matrices" (density matrices), "shadows" or "pairwise" (a matrix
            of distances or similarities), if the content misleads.
        like: A model's `feature_names_in_`. Those columns are found in any order and spelling,
            and returned under the model's names.

    Examples:
        >>> from pathlib import Path
        >>> from pl_qtsne import read_data
        >>> _ = Path("birds.csv").write_text("mass;wing;kind\\n3,5;18;a\\n4,1;;b\\n5,2;21;b\\n")
        >>> data = read_data("birds.csv", label="kind")
        >>> data.features.to_numpy().tolist(), data.labels.tolist()
        ([[3.5, 18.0], [5.2, 21.0]], ['a', 'b'])
        >>> data.complete
        array([ True, False,  True])
    """
    columns, exclude = _as_list(columns), _as_list(exclude)
    like = [] if like is None else list(like)
    if holds is not None:
        require_choice("--holds", holds, ("table", "vectors", "matrices", "shadows", "pairwise"))
    paths, built_in = _resolve(source)
    path, suffix = paths[0], paths[0].suffix.lower()
    are_circuits = all(each.suffix.lower() in qasm_files.SUFFIXES for each in paths)
    if len(paths) > 1 and not are_circuits:
        raise InputError("Only OpenQASM files can be given several at a time, one for each state.")
    if suffix not in array_files.SUFFIXES and (array or holds in ("matrices", "shadows")):
        raise InputError("--array and --holds matrices or shadows are for .npy and .npz files.")
    has_no_columns = are_circuits or suffix in (*array_files.SUFFIXES, ".json")
    if (columns or exclude) and (has_no_columns or built_in in _BUILT_IN_STATES):
        raise InputError("--columns and --exclude are for the columns of a table file.")

    if built_in in _BUILT_IN_STATES:
        data = _built_in_states(built_in)
    elif built_in:
        table = Table.of(pd.concat(datasets.load(built_in), axis=1))
        own_label = datasets.LABELS[built_in]
        data = _from_table(table, label or own_label, columns, [*exclude, own_label], like)
    elif are_circuits:
        data = _from_qasm(paths, label)
    elif suffix in array_files.SUFFIXES:
        data = _from_arrays(path, array, "table" if holds == "pairwise" else holds, label)
    elif suffix == ".json":
        data = read_counts(path)
    else:
        grid = read_grid(path, separator, decimal, sheet, skip_rows)
        is_file = label is not None and Path(label).is_file() and label not in grid.cells[:100]
        data, ids = _from_grid(
            grid, path, header, holds, None if is_file else label, columns, exclude, like
        )
        if label is not None and is_file:
            labels, notes = read_labels(label, len(data.complete), ids=ids)
            data = Dataset.of(data.features, labels, data.notes + notes, data.complete)
    if holds == "vectors" and isinstance(data.features, pd.DataFrame):
        data = _as_states(data)
    return under_names(data, like) if like and isinstance(data.features, pd.DataFrame) else data


def _as_list(names: str | Sequence[str] | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(map(str, names))


def _resolve(source: Source | Sequence[Source]) -> tuple[list[Path], str | None]:
    """The files, and the name of the built-in data set if one is meant."""
    paths = list(map(Path, [source] if isinstance(source, str | os.PathLike) else source))
    if not paths:
        raise InputError("source must name a file, but it is empty.")
    first, name = paths[0], str(paths[0]).lower()
    if name in _BUILT_IN and len(paths) == 1 and not (first.is_file() or any(first.glob("*.qasm"))):
        return paths, name
    if first.is_dir():
        return [*qasm_files.qasm_files_in(first), *paths[1:]], None
    if not first.is_file():
        raise InputError(
            f"{first} is neither a file nor a built-in data set ({', '.join(_BUILT_IN)})."
        )
    return paths, None


def _from_grid(
    grid: Grid,
    path: Path,
    header: bool | None,
    holds: str | None,
    label: str | None,
    columns: list[str],
    exclude: list[str],
    like: list[str],
) -> tuple[Dataset, list[pd.Series]]:
    """The cells as a pairwise matrix, bitstrings, state vectors or a table, and the rows' ids."""
    others, found = [*filter(None, [label]), *exclude], None
    if holds == "pairwise" and not columns:
        found = pairwise.read_matrix(grid, path, header, others, like)
    elif not (columns or like):
        found = pairwise.symmetric_matrix_in(grid, path, header, others)
    if found:
        matrix, table = found
        note = f"Read a matrix of {len(matrix):,} rows and {matrix.shape[1]:,} columns."
        data = with_label(matrix, table, label, [*table.notes, note])
        ids = id_columns(table, list(matrix))
        if not like and list(matrix) != numbered_names(len(matrix)):
            ids.append(pd.Series(list(matrix), name=INDEX, dtype=object))
    else:
        named = [part for name in (*others, *columns) for part in (name, *name.split(",")) if part]
        table = table_in(grid, path, header, named + like)
        if bits := None if holds or columns else bitstrings_in(table, path, label, exclude):
            return bits, []
        data = _from_table(table, label, columns, exclude, like)
        # Whole numbers may be ids even where they were taken as a feature.
        ids = id_columns(table, list(data.features.loc[:, (data.features % 1 != 0).any()]))
    return data if holds or like else _table_or_vectors(data), ids


def _table_or_vectors(data: Dataset) -> Dataset:
    if not array_files.are_state_vectors(np.asarray(data.features)):
        return data
    # Measurements have names of their own, and rows of 0 and 1 may be samples of a W state.
    are_numbered = len({re.sub(r"\d+", "", name) for name in data.features}) == 1
    if are_numbered and not np.isin(data.features, (0, 1)).all():
        return _as_states(data, " For a table, pass --holds table.")
    hint = "The rows have norm 1. If they are state vectors, pass --holds vectors."
    return data._replace(notes=[*data.notes, hint])


def _as_states(data: Dataset, hint: str = "") -> Dataset:
    states = States.from_vectors(data.features.to_numpy())
    note = f"Read the rows as {len(states):,} state vectors of {states.n_qubits} qubits.{hint}"
    return data._replace(features=states, notes=[*data.notes, note])


def _from_table(
    table: Table, label: str | None, columns: list[str], exclude: list[str], like: list[str]
) -> Dataset:
    columns = columns or [table.names[table.column(name, _NAME_THEM)] for name in like]
    return select(table, label, columns, exclude)


def _built_in_states(name: str) -> Dataset:
    if name == "annealing":
        snapshots, labels, _ = datasets.annealing()
        states = snapshots[max(snapshots)]
    else:
        states, values = datasets.ising_chain() if name == "ising" else datasets.xxz_chain()
        labels = values.map("{:.6g}".format)
    return _whole(states, Labels(labels, []), "from a built-in data set")


def _from_arrays(path: Path, array: str | None, holds: str | None, label: str | None) -> Dataset:
    file = array_files.ArrayFile(path)
    data, note = file.content(array, holds, label)
    label = label or file.find("labels") or file.find("label")
    return _whole(data, read_labels(label, len(data), file) if label else None, note)


def _from_qasm(paths: list[Path], label: str | None) -> Dataset:
    states, note = qasm_files.read_qasm(paths), f"from {paths[0].name} to {paths[-1].name}"
    if label:
        return _whole(states, read_labels(label, len(paths), None, paths), note)
    names = pd.Series([path.name for path in paths], name="file")
    return _whole(states, None, note)._replace(label_text=names)


def _whole(data: States | pd.DataFrame, labels: Labels | None, note: str) -> Dataset:
    what = f"{data.kind} of {data.n_qubits} qubits" if isinstance(data, States) else "rows"
    text, notes = labels or (None, [])
    return Dataset.of(data, text, [f"Read {len(data):,} {what} {note}.", *notes])
