"""Measured bits, from a table of bitstrings or of their counts."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pl_qtsne import storage
from pl_qtsne.errors import InputError, require_memory
from pl_qtsne.io.dataset import Dataset
from pl_qtsne.io.strings import key_of
from pl_qtsne.io.tables import INDEX, Table

BITS = re.compile(r"[01]+(?: [01]+)*")  # with spaces between registers
QISKIT_ORDER = "as in Qiskit, the rightmost is qubit 0"
_COUNTS = {"count", "counts", "shots", "frequency", "freq", "n", "occurrences"}


def bitstrings_in(
    table: Table, path: Path, labels: Sequence[str], exclude: Sequence[str]
) -> Dataset | None:
    """A column for each bit from the left, or None if the table is more than bits and counts."""
    left_out = table.columns([*exclude, *labels])
    columns = [k for k, name in enumerate(table.names) if k not in left_out and name != INDEX]
    if not columns or not _holds_bits(table, columns[0]):
        return None
    last = columns[-1]
    is_count = key_of(table.names[last]) in _COUNTS or table.names == ["column_1", "column_2"]
    has_counts = len(columns) > 1 and is_count and not _holds_bits(table, last, with_zero=True)
    text = table.text[:, columns[: -1 if has_counts else None]]
    if not all(_holds_bits(table, k) for k in columns[1 : text.shape[1]]):
        return None
    # Among several columns, only a leading zero or their length tells 10 and 11 from numbers.
    is_alone = text.shape[1] == 1 and (not has_counts or table.names[last] != "column_2")
    pattern = "[01][01 ]" if is_alone else "0[01 ]|[01]{7}"
    if not any(re.match(pattern, cell) for cell in pd.unique(text.ravel())):
        return None
    strings = ["".join(row) for row in text]
    counts = table.numbers[:, last] if has_counts else np.ones(len(strings))
    bits = repeated_bits(path, strings, counts)
    rows = np.arange(len(strings)).repeat(counts.astype(int))
    own = [pd.Series(table.text[rows, k], name=table.names[k]) for k in table.columns(labels)]
    data = shots_table(bits, own, table.notes, "the leftmost is site 0")
    return data._replace(point_names=table.lines.iloc[rows].to_frame())


def _holds_bits(table: Table, column: int, with_zero: bool = False) -> bool:
    """`with_zero` asks for a cell that starts with 0, as no count does."""
    cells = table.text[:, column]
    if not all(map(BITS.fullmatch, cells[:100])) or not all(map(BITS.fullmatch, set(cells))):
        return False
    return not with_zero or any(cell.startswith("0") for cell in cells)


def repeated_bits(
    path: Path, strings: list[str], counts: np.ndarray, n_earlier: int = 0
) -> np.ndarray:
    """A row of bits for each shot. The file's `n_earlier` shots count towards its limits."""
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
    storage.require_sample_size(path, n_earlier + n_shots, width)
    require_memory(3 * n_shots * width, f"Reading {path}", "Take fewer shots.")
    bits = np.frombuffer("".join(strings).encode(), np.uint8).reshape(-1, width) - ord("0")
    return bits.repeat(counts.astype(int), axis=0)


def shots_table(
    bits: np.ndarray, labels: Sequence[pd.Series], notes: list[str], order: str
) -> Dataset:
    """A table with a row for each shot and a column for each site."""
    note = f"Read {len(bits):,} bitstrings of {bits.shape[1]} bits: {order}."
    return Dataset.of(pd.DataFrame(bits).rename(columns=str), labels, [*notes, note])
