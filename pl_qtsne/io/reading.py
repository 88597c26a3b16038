"""`read_data`: a file, a folder or a built-in data set, as the commands read it."""

import math
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pl_qtsne import datasets
from pl_qtsne.errors import InputError, require_choice, require_flag
from pl_qtsne.io import (
    array_content,
    array_files,
    pairwise,
    parquet_files,
    qasm_files,
    sparse_files,
    state_files,
    workbooks,
)
from pl_qtsne.io.array_content import PAIRWISE
from pl_qtsne.io.bitstrings import bitstrings_in, shots_table
from pl_qtsne.io.cells import suffix_of
from pl_qtsne.io.dataset import Dataset, joined, select, under_names, with_labels
from pl_qtsne.io.folders import data_files, folder_labels, holds_data, relative_names
from pl_qtsne.io.grid import Grid
from pl_qtsne.io.job_results import read_results
from pl_qtsne.io.joins import id_columns
from pl_qtsne.io.labels import Labels, label_file, label_names, labels_in_each, read_labels
from pl_qtsne.io.strings import complex_values, has_complex, numbered_names
from pl_qtsne.io.tables import INDEX, Table, read_grid, table_in
from pl_qtsne.states import States

Source = str | os.PathLike[str]

_BUILT_IN_STATES = ("annealing", "ising", "xxz")
_BUILT_IN = (*datasets.LABELS, *_BUILT_IN_STATES)
_STATES = ("vectors", "matrices", "samples", "shadows", "mps")
_BINARY_TABLES = (*workbooks.SUFFIXES, *parquet_files.SUFFIXES)
_NAME_THEM = " If yours have other names, list them in the model's order in --columns."


def read_data(
    source: Source | Sequence[Source],
    *,
    label: str | Sequence[str] | None = None,
    columns: str | Sequence[str] | None = None,
    exclude: str | Sequence[str] | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    skip_rows: int = 0,
    transpose: bool = False,
    array: str | None = None,
    holds: str | None = None,
    like: Sequence[str] | None = None,
) -> Dataset:
    """Read a table, states or samples. Where a message names `--header`, the keyword is `header`.

    Args:
        source: A table, a file of arrays or of a job's results, files that hold a state each,
            their folders, or the name of a built-in data set.
        label: The column, the array or the file that holds the labels, or a list of several.
            "FILE:a,b" takes the columns a and b of a file.
        columns: The columns to use. By default, all that hold measurements.
        exclude: Columns to leave out.
        separator: The cell separator, if not detected.
        decimal: "." or ",", if not detected.
        header: Whether the table has one, if not detected.
        sheet: Which sheet of a workbook to use.
        skip_rows: How many lines to pass over before anything is detected.
        transpose: Whether the file has a column, and not a row, for each point.
        array: Which array of a NumPy, MATLAB or HDF5 file to use.
        holds: "table", "vectors", "matrices" (density matrices), "samples", "shadows", "mps",
            "pairwise" (distances) or "similarities", if the content misleads.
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
    given, defaults = dict(locals()), read_data.__kwdefaults__ or {}
    arguments = {name: value for name, value in given.items() if value is not defaults.get(name)}
    labels, columns, exclude = _as_list(label), _as_list(columns), _as_list(exclude)
    names = label_names(labels, lambda _: False)
    like = [] if like is None else list(like)
    if holds is not None:
        require_choice("--holds", holds, ("table", *_STATES, *PAIRWISE))
    transpose = require_flag("--transpose", transpose)
    paths, built_in, skipped = _resolve(source, list(filter(None, map(label_file, names))))
    path, suffix = paths[0], suffix_of(paths[0])
    is_text = suffix not in (*array_files.SUFFIXES, *_BINARY_TABLES)
    if suffix not in array_files.SUFFIXES and (array or holds == "mps"):
        raise InputError("--array and --holds mps are for NumPy, MATLAB and HDF5 files.")
    if path.suffix.lower() == ".gz" and not is_text:
        raise InputError(f"Only text is read from a .gz file. Unpack {path} first.")
    if header is None and suffix in parquet_files.SUFFIXES:
        header = True

    def grid_of(path: Path) -> Grid:
        return read_grid(path, separator, decimal, sheet, skip_rows, transpose)

    def table_of(path: Path) -> Table:
        return table_in(grid_of(path), path, header, [])

    def refuse_columns() -> None:
        if columns or exclude:
            raise InputError("--columns and --exclude are for the columns of a table file.")

    if built_in and built_in not in _BUILT_IN_STATES:
        table = Table.of(pd.concat(datasets.load(built_in), axis=1))
        own_label = datasets.LABELS[built_in]
        data = _from_table(table, labels or [own_label], columns, [*exclude, own_label], like)
    elif built_in:
        refuse_columns()
        data = _built_in_states(built_in)
    elif suffix in qasm_files.SUFFIXES:
        refuse_columns()
        data = _from_files(qasm_files.read_qasm(paths), names)
    elif suffix == ".json":
        refuse_columns()
        data = _from_results(paths, holds, names)
    elif len(paths) == 1 and suffix in array_files.SUFFIXES:
        refuse_columns()
        data = _from_arrays(path, array, holds, labels, transpose, bool(like))
    elif len(paths) == 1 and suffix in sparse_files.SUFFIXES:
        refuse_columns()
        data = _from_sparse(path, holds, names, transpose, len(like) or None)
    elif (
        len(paths) > 1
        or holds in ("matrices", "samples", "shadows")
        or (is_text and not holds and state_files.shadows_in_text(path))
    ):
        refuse_columns()
        data = _from_files(_states_in(paths, array, holds, names, table_of), names)
    else:
        grid = grid_of(path)
        in_files = [name for name in names if label_file(name) and name not in grid.cells[:100]]
        own = [name for name in names if name not in in_files] if in_files else labels
        data, ids = _from_grid(grid, path, header, holds, own, columns, exclude, like)
        if in_files:
            data = _with_more_labels(data, read_labels(in_files, len(data.complete), ids=ids))
    data = data._replace(notes=skipped + data.notes, arguments=arguments)
    if holds == "vectors" and isinstance(data.features, pd.DataFrame):
        data = _as_states(data)
    return under_names(data, like) if like and isinstance(data.features, pd.DataFrame) else data


def _as_list(names: str | Sequence[str] | None) -> list[str]:
    return [] if names is None else [names] if isinstance(names, str) else list(map(str, names))


def _resolve(
    source: Source | Sequence[Source], label_files: list[Path]
) -> tuple[list[Path], str | None, list[str]]:
    """The files, the name of the built-in data set if one is meant, and notes on other files."""
    paths = list(map(Path, [source] if isinstance(source, str | os.PathLike) else source))
    if not paths:
        raise InputError("source must name a file, but it is empty.")
    if (
        len(paths) == 1
        and (name := str(paths[0]).lower()) in _BUILT_IN
        and not holds_data(paths[0])
    ):
        return paths, name, []
    if absent := next((path for path in paths if not (path.is_file() or path.is_dir())), None):
        raise InputError(
            f"{absent} is neither a file nor a built-in data set ({', '.join(_BUILT_IN)})."
        )
    files, notes = data_files(paths, label_files)
    formats = {suffix_of(file).rstrip("23") for file in files}
    if len(formats) > 1 and formats & {".qasm", ".json"}:
        raise InputError(f"The files must be of one kind, but end in {', '.join(sorted(formats))}.")
    return files, None, notes


def _with_more_labels(data: Dataset, more: Labels) -> Dataset:
    """The data with labels from files after those of its own columns."""
    added = Dataset.of(data.features, more.text, data.notes + more.notes, data.complete)
    return data._replace(
        labels=joined([data.labels, added.labels]),
        label_text=joined([data.label_text, added.label_text]),
        notes=added.notes,
    )


def _from_grid(
    grid: Grid,
    path: Path,
    header: bool | None,
    holds: str | None,
    labels: list[str],
    columns: list[str],
    exclude: list[str],
    like: list[str],
) -> tuple[Dataset, list[pd.Series]]:
    """The cells as a pairwise matrix, bitstrings, state vectors or a table, and the rows' ids."""
    others, found = [*labels, *exclude], None
    if holds in PAIRWISE and not columns:
        found = pairwise.read_matrix(grid, path, header, others, like)
    elif not (columns or like or grid.is_complex):
        found = pairwise.symmetric_matrix_in(grid, path, header, others)
    if grid.is_complex and holds not in (None, "vectors"):
        raise InputError(f"{path} holds complex numbers, which only states can have.")
    if found:
        matrix, table = found
        note = f"Read a matrix of {len(matrix):,} rows and {matrix.shape[1]:,} columns."
        data = with_labels(matrix, table, labels, exclude, [*table.notes, note])
        ids = id_columns(table, list(matrix))
        if not like and list(matrix) != numbered_names(len(matrix)):
            ids.append(pd.Series(list(matrix), name=INDEX, dtype=object))
    else:
        named = [part for name in (*others, *columns) for part in (name, *name.split(",")) if part]
        table = table_in(grid, path, header, named + like)
        if bits := None if holds or columns else bitstrings_in(table, path, labels, exclude):
            return bits, []
        data = _from_table(table, labels, columns, exclude, like)
        if grid.is_complex:
            data = _with_complex_cells(data, table)
        # Whole numbers may be ids even where they were taken as a feature.
        ids = id_columns(table, list(data.features.loc[:, (abs(data.features) % 1 != 0).any()]))
        if np.iscomplexobj(data.features):
            return _as_states(data), ids
    return data if holds or like else _table_or_vectors(data), ids


def _with_complex_cells(data: Dataset, table: Table) -> Dataset:
    features = data.features
    cells = table.text[np.ix_(features.index, [table.names.index(name) for name in features])]
    if not has_complex(cells.ravel()):
        return data
    values = complex_values(cells, features.to_numpy())
    return data._replace(features=pd.DataFrame(values, features.index, features.columns))


def _table_or_vectors(data: Dataset) -> Dataset:
    if not array_content.are_state_vectors(np.asarray(data.features)):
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
    table: Table, labels: list[str], columns: list[str], exclude: list[str], like: list[str]
) -> Dataset:
    columns = columns or [table.names[table.column(name, _NAME_THEM)] for name in like]
    return select(table, labels, columns, exclude)


def _built_in_states(name: str) -> Dataset:
    if name == "annealing":
        snapshots, labels, _ = datasets.annealing()
        states = snapshots[max(snapshots)]
    else:
        states, values = datasets.ising_chain() if name == "ising" else datasets.xxz_chain()
        labels = values.map("{:.6g}".format)
    return _whole(states, Labels([labels], []), "from a built-in data set")


def _from_arrays(
    path: Path,
    array: str | None,
    holds: str | None,
    labels: list[str],
    transpose: bool,
    are_new: bool,
) -> Dataset:
    file = array_files.ArrayFile(path)
    labels = label_names(labels, file.find)
    data, note = array_content.content(file, array, holds, labels, transpose, are_new)
    labels, ids = labels or _as_list(file.find("labels", "label")), file.find("ids", "id", "names")
    has_ids = ids and math.prod(file.header(ids)[0]) == len(data)
    own_ids = [pd.Series(file[ids].ravel().astype(str), name="id")] if ids and has_ids else []
    whole = _whole(data, read_labels(labels, len(data), file, ids=own_ids), note)
    return whole._replace(point_names=pd.concat([whole.point_names, *own_ids], axis=1))


def _from_sparse(
    path: Path, holds: str | None, labels: list[str], transpose: bool, n_columns: int | None
) -> Dataset:
    matrix, own_labels = sparse_files.read_sparse(path, None if transpose else n_columns)
    data, note = sparse_files.sparse_table(
        path, matrix.T if transpose else matrix, holds, bool(n_columns)
    )
    own = Labels([] if own_labels is None or transpose else [own_labels], [])
    return _whole(
        data, read_labels(labels, len(data)) if labels else own, f"from {path.name}{note}"
    )


def _from_results(paths: list[Path], holds: str | None, labels: list[str]) -> Dataset:
    """One set of shots is a table with a row for each shot, and several are states."""
    if len(paths) == 1 and holds != "samples" and len(sets := read_results(paths[0])) == 1:
        return shots_table(sets[0].bits, [], [], sets[0].order)
    return _from_files(state_files.read_result_files(paths), labels)


def _states_in(
    paths: list[Path],
    array: str | None,
    holds: str | None,
    labels: list[str],
    table_of: Callable[[Path], Table],
) -> state_files.StatesInFiles:
    if holds not in (None, *_STATES):
        raise InputError("Several files must hold a state each. Join tables into one file.")
    return state_files.read_state_files(paths, array, holds, labels, table_of)


def _from_files(found: state_files.StatesInFiles, labels: list[str]) -> Dataset:
    """States with the labels that `labels`, their names in a file or their folders give them."""
    states, files, own_names, about = found
    names = pd.Series([name.as_posix() for name in relative_names(files)], name="file")
    note = f"from {' to '.join(dict.fromkeys(names.iloc[[0, -1]]))}{about}"
    ids = [pd.Series(own_names, name=INDEX)] * all(own_names)
    text, notes = Labels([], [])
    for label in labels:
        if files[0].suffix.lower() in array_files.SUFFIXES and not label_file(label):
            own = labels_in_each(label, files)
        else:
            own = read_labels([label], len(files), None, files, ids)
        text, notes = text + own.text, notes + own.notes
    if not labels:
        folders = folder_labels(files)
        text = [own.rename("setting") for own in ids] if folders is None else [folders]
    data, places = _whole(states, Labels(text, notes), note), names.to_frame()
    if names.duplicated().any():
        places[INDEX] = names.groupby(names).cumcount()
    if not text and len(set(files)) > 1:
        data = data._replace(label_text=names)
    return data._replace(point_names=places)


def _whole(data: States | pd.DataFrame, labels: Labels, note: str) -> Dataset:
    what = f"{data.kind} of {data.n_qubits} qubits" if isinstance(data, States) else "rows"
    return Dataset.of(data, labels.text, [f"Read {len(data):,} {what} {note}.", *labels.notes])
