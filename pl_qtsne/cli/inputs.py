"""From the command's INPUT to a table or to states, saying what is taken from it."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import typer

from pl_qtsne import datasets
from pl_qtsne.errors import InputError
from pl_qtsne.files import array_files, qasm_files
from pl_qtsne.files.labels import colours_of, read_labels
from pl_qtsne.files.selection import Selection, select
from pl_qtsne.files.tables import Table, read_table
from pl_qtsne.states import States

BUILT_IN_STATES = ("annealing", "ising", "xxz")


class Reading(NamedTuple):
    """The options that say how INPUT is read."""

    label: str | None = None
    columns: Sequence[str] | None = None
    exclude: Sequence[str] | None = None
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    array: str | None = None
    holds: str | None = None


def title_of(sources: Sequence[str]) -> str:
    return Path(sources[0]).resolve().name if len(sources) == 1 else f"{len(sources)} circuits"


def read_input(
    sources: Sequence[str],
    reading: Reading,
    expected_columns: Sequence[str] = (),
    split_bitstrings: bool = False,
) -> Selection:
    """Read files, a folder or a built-in data set. A table's columns default to those expected."""
    paths = list(map(Path, sources))
    name = sources[0].lower()
    is_built_in = not paths[0].is_file() and name in (*datasets.LABELS, *BUILT_IN_STATES)
    if paths[0].is_dir() and not (is_built_in and not any(paths[0].glob("*.qasm"))):
        paths, is_built_in = [*qasm_files.qasm_files_in(paths[0]), *paths[1:]], False
    if not (is_built_in or paths[0].is_file()):
        raise InputError(
            f"{sources[0]} is neither a file nor a built-in data set "
            f"({', '.join([*datasets.LABELS, *BUILT_IN_STATES])})."
        )
    suffixes = {path.suffix.lower() for path in paths}
    if suffixes <= set(qasm_files.SUFFIXES):
        data = _from_qasm(paths, reading)
    elif len(paths) > 1:
        raise InputError("Only OpenQASM files can be given several at a time, one for each state.")
    elif is_built_in and name in BUILT_IN_STATES:
        data = _whole(*_built_in_states(name), "from a built-in data set", reading)
    elif suffixes <= set(array_files.SUFFIXES):
        data = _from_arrays(paths[0], reading)
    else:
        if reading.array or reading.holds not in (None, "table"):
            raise InputError("--array and --holds are for .npy and .npz files.")
        reading = reading._replace(columns=reading.columns or expected_columns)
        if is_built_in:
            data = _built_in_table(name, reading)
        else:
            data = _from_text(paths[0], reading, split_bitstrings)
    for note in data.notes:
        typer.echo(note)
    return data


def _from_text(path: Path, reading: Reading, split_bitstrings: bool) -> Selection:
    columns, exclude = reading.columns or [], reading.exclude or []
    named = [reading.label or "", *columns, *exclude]
    table = read_table(
        path,
        expected_names=[part for item in named for part in (item, *item.split(",")) if part],
        separator=reading.separator,
        decimal=reading.decimal,
        header=reading.header,
    )
    if split_bitstrings and len(table.names) == 1:
        return _whole(list(table.text[:, 0]), None, "of bitstrings", reading)
    return select(table, reading.label, columns, exclude)


def _built_in_table(name: str, reading: Reading) -> Selection:
    table, own_label = Table.of(pd.concat(datasets.load(name), axis=1)), datasets.LABELS[name]
    exclude = [*(reading.exclude or []), own_label]
    return select(table, reading.label or own_label, reading.columns or [], exclude)


def _built_in_states(name: str) -> tuple[States, pd.Series]:
    if name == "annealing":
        snapshots, labels, _ = datasets.annealing()
        return snapshots[max(snapshots)], labels
    states, values = datasets.ising_chain() if name == "ising" else datasets.xxz_chain()
    return states, values.map("{:.6g}".format)


def _from_arrays(path: Path, reading: Reading) -> Selection:
    file = array_files.ArrayFile(path)
    data, note = file.content(reading.array, reading.holds, reading.label)
    label = reading.label or file.find("labels") or file.find("label")
    return _whole(data, read_labels(label, len(data), file) if label else None, note, reading)


def _from_qasm(paths: list[Path], reading: Reading) -> Selection:
    states = qasm_files.read_qasm(paths)
    note = f"from {paths[0].name} to {paths[-1].name}"
    if reading.label:
        return _whole(states, read_labels(reading.label, len(paths), None, paths), note, reading)
    names = pd.Series([path.name for path in paths], name="file")
    return _whole(states, None, note, reading)._replace(labels=names)


def _whole(
    data: States | pd.DataFrame | list[str], labels: pd.Series | None, note: str, reading: Reading
) -> Selection:
    if reading.columns or reading.exclude:
        raise InputError("--columns and --exclude are for the columns of a text table.")
    what = f"{data.kind} of {data.n_qubits} qubits" if isinstance(data, States) else "rows"
    colours = None if labels is None else colours_of(labels)
    notes = [f"Read {len(data):,} {what} {note}."]
    return Selection(data, np.ones(len(data), dtype=bool), labels, colours, notes)
