"""States that take a file each, or that share a file of results or of shadows."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pl_qtsne import storage
from pl_qtsne.errors import InputError
from pl_qtsne.io import array_files
from pl_qtsne.io.array_content import Record, record_of, records_in, states_of
from pl_qtsne.io.bitstrings import bitstrings_in
from pl_qtsne.io.cells import read_text, suffix_of
from pl_qtsne.io.columns import is_id_name, require_numbers
from pl_qtsne.io.job_results import read_results, to_one_width
from pl_qtsne.io.strings import complex_values
from pl_qtsne.io.tables import Table
from pl_qtsne.states import States

_SHADOW_START = re.compile(r"\s*(\d+\s*\n\s*)?([XYZ][ \t]+[-+]?1[ \t]*)+(\r|\n|$)")


class StatesInFiles(NamedTuple):
    states: States
    files: list[Path]  # of each state
    names: list[str]  # of each state within its file, or ""
    note: str


def read_result_files(paths: Sequence[Path]) -> StatesInFiles:
    """The sets of shots in JSON files."""
    found = [(path, shots) for path in paths for shots in read_results(path)]
    files, sets = map(list, zip(*found, strict=True))
    with naming_files(files):
        states = States.from_samples(to_one_width(sets))
    orders = "; ".join(dict.fromkeys(shots.order for shots in sets))
    return StatesInFiles(states, files, [shots.name for shots in sets], f": {orders}")


def read_state_files(
    paths: Sequence[Path],
    array: str | None,
    holds: str | None,
    labels: Sequence[str],
    table_of: Callable[[Path], Table],
) -> StatesInFiles:
    """The states in files of arrays or of text. `table_of` reads a text file as a table."""
    files: list[Path] = []
    records: list[Record] = []
    for path in paths:
        if suffix_of(path) in array_files.SUFFIXES:
            own = records_in(array_files.ArrayFile(path), array, holds, labels)
        else:
            own = shadows_in_text(path) or [_record_in_table(path, table_of(path), holds)]
        files, records = files + [path] * len(own), records + own
        if own[0].kind != records[0].kind:
            raise InputError(
                f"{path} holds {own[0].kind}, unlike {files[0]} with {records[0].kind}. If they "
                "are of one kind, name it with --holds."
            )
    with naming_files(files):
        states = states_of(records)
    note = ": the leftmost is site 0" * (records[0].kind == "samples")
    return StatesInFiles(states, files, [""] * len(files), note)


@contextmanager
def naming_files(files: Sequence[Path]) -> Iterator[None]:
    """Add its file to the state that an `InputError` in the block begins with."""
    try:
        yield
    except InputError as error:
        named = re.sub(r"^State (\d+)", lambda m: f"{m[0]} ({files[int(m[1])]})", str(error))
        raise type(error)(named) from error


def shadows_in_text(path: Path) -> list[Record]:
    """The shadows in Huang's layout, or none: a line of n, then `X 1 Z -1 …` for each shot."""
    content = read_text(path, "a text table", " Save it as CSV in UTF-8.").content
    if not _SHADOW_START.match(content):
        return []
    n_qubits = sum(map(content.count, "XYZ"))
    storage.require_table_size(path, content.count("\n"), n_qubits, cell_bytes=40)
    blocks: list[list[str]] = [[]]
    width = None
    for number, line in enumerate(content.splitlines(), 1):
        if len(words := line.split()) == 1 and words[0].isdecimal():
            width = int(words[0])
            blocks.append([])
        elif words:
            width = width or len(words) // 2
            bases, outcomes = set(words[::2]), set(words[1::2])
            if len(words) != 2 * width or bases - set("XYZ") or outcomes - {"1", "+1", "-1"}:
                raise InputError(
                    f"Line {number} of {path} must have X, Y or Z and then 1 or -1 for each of "
                    f"the shadow's {width} qubits."
                )
            blocks[-1].append("".join(words).replace("-1", "0").replace("+", ""))
    codes = [
        np.array(shots, bytes).view(np.uint8).reshape(len(shots), -1)
        for shots in filter(None, blocks)
    ]
    return [Record("shadows", (own[:, 1::2] == ord("0"), own[:, ::2] - ord("X"))) for own in codes]


def _record_in_table(path: Path, table: Table, holds: str | None) -> Record:
    if holds in (None, "samples") and (bits := bitstrings_in(table, path, [], [])):
        return Record("samples", bits.features.to_numpy())
    columns = [k for k, name in enumerate(table.names) if not is_id_name(name)]
    try:
        for column in columns:
            require_numbers(table, column)
    except InputError as error:
        raise InputError(f"{path} holds no state. {error}") from None
    values = table.numbers[:, columns]
    if table.is_complex:
        values = complex_values(table.text[:, columns], values)
    return record_of(values, holds, f"The table in {path}")
