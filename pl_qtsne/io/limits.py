"""How large an input file may be."""

from pathlib import Path

from pl_qtsne.errors import TooLargeError, require_memory

MAX_TABLE_BYTES = 2**30  # of a text file, or of a workbook once unpacked
MAX_ARRAY_BYTES = 4 * 2**30
MAX_ROWS = 10_000_000
MAX_CELLS = 60_000_000
MAX_BITS = 2**30


def require_table_size(path: Path, n_rows: int, n_cells: int, cell_bytes: int = 120) -> None:
    """Refuse a table past the limits or the free memory. A text cell is a string and a number."""
    _require_at_most(path, n_rows, MAX_ROWS, "rows")
    _require_at_most(path, n_cells, MAX_CELLS, "cells")
    require_memory(cell_bytes * n_cells, f"Reading {path}", "Split it.")


def require_sample_size(path: Path, n_shots: int, n_bits: int) -> None:
    """The same for counts, each of whose shots becomes a row."""
    _require_at_most(path, n_shots, MAX_ROWS, "shots")
    _require_at_most(path, n_shots * n_bits, MAX_BITS, "bits in all")


def _require_at_most(path: Path, count: int, limit: int, what: str) -> None:
    if count > limit:
        raise TooLargeError(
            f"{path} has about {count:,} {what}, and the limit for a file is {limit:,}. Split it, "
            "or pass an array to pl_qtsne in Python."
        )
