"""A delimited text file as a grid of strings."""

import csv
import io
import re
from pathlib import Path

import charset_normalizer
import numpy as np

from pl_qtsne.errors import InputError, TooLargeError

MAX_FILE_BYTES = 200 * 2**20
MAX_CELLS = 30_000_000
_SEPARATORS = "\t;|, "  # a comma or a space may just as well be part of a cell, so they come last
_SAMPLE_LINES = 40


def read_text(path: Path, kind: str, advice: str = "") -> str:
    """A text file's content, in whichever common encoding it was saved."""
    if (size := path.stat().st_size) > MAX_FILE_BYTES:
        raise _too_large(f"{path} has {size / 2**20:,.0f} MiB", f"{MAX_FILE_BYTES // 2**20} MiB")
    raw = path.read_bytes()
    text = charset_normalizer.from_bytes(raw, cp_isolation=["utf_8", "utf_16", "cp1252"]).best()
    if text is None or "\0" in (content := str(text)):
        raise InputError(f"{path} is not {kind}.{advice}")
    return content


def read_cells(path: Path, separator: str | None = None) -> np.ndarray:
    """Every cell, stripped, with "" for an empty one. Nothing is taken for a header."""
    content = read_text(path, "a text table", " Save it as CSV.")
    lines = [line.rstrip(" \n") + "\n" for line in io.StringIO(content, newline=None)]
    if not content.strip():
        raise InputError(f"{path} is empty.")
    lines[0] = lines[0].removeprefix("# ")  # as numpy.savetxt writes a header
    separator = "\t" if separator in ("tab", r"\t") else separator or _sniff(lines)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"--separator must be one character or 'tab', but it is {separator!r}.")
    most_cells = len(lines) * (1 + max(line.count(separator) for line in lines))
    if most_cells > MAX_CELLS:
        raise _too_large(f"{path} has about {most_cells:,} cells", f"{MAX_CELLS:,}")

    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    try:
        rows.extend([cell.strip() for cell in row] for row in reader if row)
    except csv.Error as error:
        raise InputError(
            f"{path} cannot be split into cells ({error}). Look for a stray quotation mark in row "
            f"{len(rows) + 1}."
        ) from None
    cells = np.full((len(rows), max(map(len, rows))), "", dtype=object)
    for k, row in enumerate(rows):
        cells[k, : len(row)] = row
    return cells


def _sniff(lines: list[str]) -> str:
    """The separator of the file's last lines, since titles and notes stand in its first."""
    written = [line for line in lines if line.strip()]
    body = written[max(len(written) // 2, len(written) - _SAMPLE_LINES) :]
    # The sniffer wants as many separators in every line, and none that hide in quotes.
    bare = (re.sub(r'"[^"]*"', "q", re.sub(" +", " ", line.strip(" \n"))) for line in body)
    sample = "\n".join(re.sub(r"[^\t;|, ]+", "x", line) for line in bare)
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    try:
        return sniffer.sniff(sample, _SEPARATORS).delimiter
    except csv.Error:
        return ","


def _too_large(fact: str, limit: str) -> TooLargeError:
    return TooLargeError(
        f"{fact}, and the limit for a text file is {limit}. Split it, or pass an array to "
        "QuantumTSNE in Python."
    )
