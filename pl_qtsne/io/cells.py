"""A delimited text file as a grid of strings."""

import csv
import gzip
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
_BYTES_AT_ONCE = 2**24
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_ENCODING_NOTES = {
    "utf_16": "UTF-16.",
    "cp1252": "Windows-1252, since it is not UTF-8. If letters look wrong, save it as UTF-8.",
}
_COMMENT_MARK = re.compile(r"# +|#(?![0-9a-fA-F]{6}\b)(?=[A-Za-z]\w)|#*\s*$")  # not of a colour


class Cells(NamedTuple):
    text: np.ndarray  # (rows, columns), stripped, with "" for an empty cell
    lines: np.ndarray  # the line on which each row starts, counted from 1
    separator: str
    notes: list[str]


class Text(NamedTuple):
    content: str
    notes: list[str]  # on the encoding, unless it is UTF-8


def suffix_of(path: Path) -> str:
    """The suffix that tells a file's format, which is the one before any .gz."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_text(path: Path, kind: str, advice: str = "") -> Text:
    """A text file's content, in whichever common encoding it was saved."""
    storage.require_size(path, storage.MAX_TABLE_BYTES, "a text file")
    raw = _unpacked(path) if path.suffix.lower() == ".gz" else path.read_bytes()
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
    note = _ENCODING_NOTES.get(text.encoding)
    return Text(content, [f"Read {path.name} as {note}"] if note else [])


def _unpacked(path: Path) -> bytes:
    """A gzip file's content. Its trailer's size cannot be trusted, so it is measured first."""
    with storage.reporting_damage(path, "gzip file"), gzip.open(path) as file:
        while file.read(_BYTES_AT_ONCE):
            limit, kind = storage.MAX_TABLE_BYTES, "a text file"
            storage.require_unpacked_size(path, file.tell(), limit, kind, "unpacks to at least")
        file.seek(0)
        return file.read()


def read_cells(path: Path, separator: str | None = None, skip_rows: int = 0) -> Cells:
    """Split every non-blank line into cells. The header, if any, is a row like the others."""
    content, notes = read_text(path, "a text table", " Save it as CSV in UTF-8.")
    lines = _lines(path, content, skip_rows)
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
    return Cells(cells, np.array(starts), separator, notes)


def _lines(path: Path, content: str, skip_rows: int) -> list[str]:
    storage.require_table_size(path, max(content.count("\n"), content.count("\r")), 0)
    given = io.TextIOWrapper(io.BytesIO(content.encode()), "utf-8")
    lines = [line.rstrip(" \n") + "\n" for line in islice(given, skip_rows, None)]
    if all(map(str.isspace, lines)):
        raise InputError(f"{path} is empty{' below --skip-rows' * bool(skip_rows)}.")
    if _cells_start_with_hash(lines):
        return lines
    for k, line in enumerate(lines):  # a header in a comment, as numpy.savetxt writes it
        if not (mark := _COMMENT_MARK.match(line)):
            break
        lines[k] = line[mark.end() :]
    return lines


def _cells_start_with_hash(lines: list[str]) -> bool:
    """Whether # starts every line, or the first line's own first cell recurs among the data."""
    written = [line for line in lines if not line.isspace()]
    plain = next((k for k, line in enumerate(written) if line[0] != "#"), None)
    if plain is None or plain == 0:
        return plain is None
    # A header that is repeated whole, as in concatenated files, has several cells.
    first = re.split(r"[\t;|,\n]", written[0])[0]
    is_one_cell = written[0] == first + "\n" and " " not in first
    return any(
        line.startswith(first) and (is_one_cell or line != written[0]) for line in written[plain:]
    ) and bool(re.match(r"#\w", first))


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
