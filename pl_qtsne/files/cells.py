"""A delimited text file as a grid of strings."""

import tempfile
from pathlib import Path

import charset_normalizer
import duckdb
import pandas as pd

from pl_qtsne.errors import InputError, TooLargeError

MAX_FILE_BYTES = 200 * 2**20


def read_cells(path: Path, separator: str | None = None) -> pd.DataFrame:
    """Every cell, stripped, with "" for an empty one. Nothing is taken for a header."""
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise TooLargeError(
            f"{path} has {size / 2**20:,.0f} MiB, and the limit for a table is "
            f"{MAX_FILE_BYTES // 2**20} MiB. Split it, or pass an array to QuantumTSNE in Python."
        )
    raw = path.read_bytes()
    text = charset_normalizer.from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None or "\0" in str(text):
        raise InputError(f"{path} is not a text table. Save it as CSV.")
    # One kind of line end, which the sniffer needs.
    content = str(text).replace("\r\n", "\n").replace("\r", "\n").strip("\n")
    if not content.strip():
        raise InputError(f"{path} is empty.")
    options = {} if separator is None else {"sep": separator}
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as database:
        copy = Path(folder, "table.csv")
        copy.write_bytes(content.encode())
        try:
            cells = database.read_csv(
                str(copy),
                header=False,
                all_varchar=True,
                null_padding=True,
                skiprows=0,
                comment="",
                quotechar='"',
                sample_size=-1,
                parallel=False,
                **options,  # type: ignore[arg-type]
            ).df()
        except duckdb.Error:
            raise InputError(
                f"{path} cannot be split into columns. Look for an unclosed quotation mark, or "
                "name the separator with --separator."
            ) from None
    return cells.fillna("").apply(lambda column: column.str.strip())
