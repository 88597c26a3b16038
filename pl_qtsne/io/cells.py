"""A delimited text file as a grid of strings."""

import csv
import io
import math
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import charset_normalizer
import numpy as np

from pl_qtsne import storage
from pl_qtsne.errors import InputError
from pl_qtsne.io.other_formats import refuse_other_format

_SEPARATORS = "\t;|, "  # a comma or a space may just as well be part of a cell, so they come last
_SAMPLE_LINES = 40
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


class Cells(NamedTuple):
    text: np.ndarray  # (rows, columns), stripped, with "" for an empty cell
    lines: np.ndarray  # the line on which each row starts, counted from 1
    separator: str


def read_text(path: Path, kind: str, advice: str = "") -> str:
    """A text file's content, in whichever common encoding it was saved."""
    storage.require_size(path, storage.MAX_TABLE_BYTES, "a text file")
    raw = path.read_bytes()
    # The first encoding that decodes every byte is meant. Scoring the text would take short words
    # among numbers for noise, and would prefer Windows-1252 to UTF-8 for a lone β or €.
    text = charset_normalizer.from_bytes(
        raw, cp_isolation=_ENCODINGS, threshold=math.inf, steps=1, chunk_size=1
    ).best()
    if text is None or "\0" in (content := str(text)):
        raise InputError(
            f"{path} is not {kind}: it holds bytes that are no text in UTF-8, UTF-16 or "
            f"Windows-1252.{advice}"
        )
    return content


def read_cells(path: Path, separator: str | None = None, skip_rows: int = 0) -> Cells:
    """Split every non-blank line into cells. The header, if any, is a row like the others."""
    lines = _lines(path, skip_rows)
    refuse_other_format(path, lines)
    separator = "\t" if separator in ("tab", r"\t") else separator or _sniff(lines)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"--separator must be one character or 'tab', but it is {separator!r}.")
    width = max(
        len(line.split()) if separator == " " else 1 + line.count(separator) for line in lines
    )
    storage.require_table_size(path, len(lines), len(lines) * width)

    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows: list[list[str]] = []
    starts, start = [], skip_rows + 1
    try:
        for row in reader:
            if row:
                rows.append(list(map(str.strip, row)))
                starts.append(start)
            start = skip_rows + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path} cannot be split into cells ({error}). Look for a stray quotation mark in row "
            f"{start}."
        ) from None
    if _has_row_names(rows):
        rows[0].insert(0, "")
    cells = np.full((len(rows), max(map(len, rows))), "", dtype=object)
    for k, row in enumerate(rows):
        cells[k, : len(row)] = row
    return Cells(cells, np.array(starts), separator)


def _lines(path: Path, skip_rows: int) -> list[str]:
    content = read_text(path, "a text table", " Save it as CSV in UTF-8.")
    storage.require_table_size(path, max(content.count("\n"), content.count("\r")), 0)
    given = io.TextIOWrapper(io.BytesIO(content.encode()), "utf-8")
    lines = [line.rstrip(" \n") + "\n" for line in islice(given, skip_rows, None)]
    if all(map(str.isspace, lines)):
        raise InputError(f"{path} is empty{' below --skip-rows' * bool(skip_rows)}.")
    for k, line in enumerate(lines):  # a header in a comment, as numpy.savetxt writes it
        if not (mark := re.match(r"# +|#(?=[A-Za-z]\w)|#*\s*$", line)):
            break
        lines[k] = line[mark.end() :]
    return lines


def _sniff(lines: list[str]) -> str:
    """Detect the separator from the last lines, since the first may be titles or notes."""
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


def _has_row_names(rows: list[list[str]]) -> bool:
    """Whether each row starts with a name that the header has no cell for, as R writes it."""
    if len(rows) < 3 or any(len(row) != len(rows[0]) + 1 for row in rows[1:]):
        return False
    names = [row[0] for row in rows[1:]]
    are_words = all(name[:1].isalpha() for name in names) and len(set(names)) == len(names)
    count_up = all(map(str.isdecimal, names)) and (np.diff(list(map(float, names))) > 0).all()
    return len(rows[0]) > 1 and any(row[-1] for row in rows[1:]) and bool(are_words or count_up)
