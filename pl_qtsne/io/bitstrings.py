"""Measured bits, from a table of bitstrings or from Qiskit's counts as JSON."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pl_qtsne import storage
from pl_qtsne.errors import InputError
from pl_qtsne.io.cells import read_text
from pl_qtsne.io.dataset import Dataset
from pl_qtsne.io.strings import key_of
from pl_qtsne.io.tables import INDEX, Table

_BITS = re.compile(r"[01]+(?: [01]+)*")  # with spaces between registers
_COUNTS = {"count", "counts", "shots", "frequency", "freq", "n", "occurrences"}


def bitstrings_in(
    table: Table, path: Path, label: str | None, exclude: Sequence[str]
) -> Dataset | None:
    """A column for each bit from the left, or None if the table is more than bits and counts."""
    left_out = table.columns([*exclude, *([label] if label else [])])
    columns = [k for k, name in enumerate(table.names) if k not in left_out and name != INDEX]
    if not columns or not _holds_bits(table, columns[0]):
        return None
    last = columns[-1]
    is_count = key_of(table.names[last]) in _COUNTS or table.names == ["column_1", "column_2"]
    has_counts = len(columns) > 1 and is_count and not _holds_bits(table, last, with_zero=True)
    text = table.text[:, columns[: -1 if has_counts else None]]
    if not all(_holds_bits(table, k) for k in columns[1 : text.shape[1]]):
        return None
    # Among several columns, only a leading zero tells 10 and 11 from numbers.
    pattern = "0[01 ]" if len(columns) > 1 else "[01][01 ]"
    if not any(re.match(pattern, cell) for cell in pd.unique(text.ravel())):
        return None
    strings = ["".join(row) for row in text]
    counts = table.numbers[:, last] if has_counts else np.ones(len(strings))
    bits = _samples(path, strings, counts)
    labels = None
    if label is not None:
        column = table.column(label)
        labels = pd.Series(table.text[:, column].repeat(counts.astype(int)), name=label)
    return _dataset(bits, labels, table.notes, "the leftmost is site 0")


def read_counts(path: Path) -> Dataset:
    """The shots of `result.get_counts()`, with a column for each of Qiskit's bits."""
    expected = 'Qiskit\'s counts, such as {"011": 40, "101": 24}'
    try:
        counts = json.loads(read_text(path, "a JSON file").content)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not JSON ({error}). Expected are {expected}.") from None
    if isinstance(counts, list) and len(counts) == 1:
        counts = counts[0]
    if isinstance(counts, dict):
        counts = counts.get("counts", counts)
    if not (isinstance(counts, dict) and counts):
        raise InputError(f"{path} must hold one set of {expected}.")
    strings = list(counts)
    if all(re.fullmatch("0x[0-9a-fA-F]+", key) for key in strings):  # as in Result.to_dict()
        width = max(int(key, 16) for key in strings).bit_length()
        storage.require_sample_size(path, len(strings), width)
        strings = [f"{int(key, 16):0{width}b}" for key in strings]
    for string, (key, count) in zip(strings, counts.items(), strict=True):
        if not _BITS.fullmatch(string) or type(count) not in (int, float) or count > 1e18:
            raise InputError(f"{path} has the entry {key[:40]!r}, but must hold {expected}.")
    bits = _samples(path, strings, np.array(list(counts.values()), dtype=float))
    return _dataset(bits[:, ::-1], None, [], "as in Qiskit, the rightmost is qubit 0")


def _holds_bits(table: Table, column: int, with_zero: bool = False) -> bool:
    """`with_zero` asks for a cell that starts with 0, as no count does."""
    cells = table.text[:, column]
    if not all(map(_BITS.fullmatch, cells[:100])) or not all(map(_BITS.fullmatch, set(cells))):
        return False
    return not with_zero or any(cell.startswith("0") for cell in cells)


def _samples(path: Path, strings: list[str], counts: np.ndarray) -> np.ndarray:
    """A row of bits for each shot."""
    strings = [string.replace(" ", "") for string in strings]
    width = len(strings[0])
    if other := next((string for string in strings if len(string) != width), None):
        raise InputError(
            f"The bitstrings in {path} differ in length, as {strings[0][:70]} and {other[:70]} do. "
            "A spreadsheet drops leading zeros unless the column is text. If these are numbers, "
            "pass --holds table."
        )
    if (faulty := ~((counts >= 0) & (np.floor(counts) == counts) & np.isfinite(counts))).any():
        raise InputError(
            f"The counts in {path} must be whole numbers of shots, but one is "
            f"{counts[faulty][0]:g}. Multiply probabilities by the number of shots, and round."
        )
    n_shots = int(counts.sum())
    storage.require_sample_size(path, n_shots, width)
    bits = np.frombuffer("".join(strings).encode(), np.uint8).reshape(-1, width) - ord("0")
    return bits.repeat(counts.astype(int), axis=0)


def _dataset(bits: np.ndarray, labels: pd.Series | None, notes: list[str], order: str) -> Dataset:
    note = f"Read {len(bits):,} bitstrings of {bits.shape[1]} bits: {order}."
    return Dataset.of(pd.DataFrame(bits).rename(columns=str), labels, [*notes, note])
