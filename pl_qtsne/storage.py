"""Atomic writes, versioned archives, and the size limits of files."""

import glob
import json
import os
import secrets
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from pl_qtsne.errors import FileFormatError, TooLargeError, require_memory

MAX_ARCHIVE_BYTES = 2**30
_HEADER = "header"
MAX_TABLE_BYTES = 2**30  # of a text file, or of a workbook once unpacked
MAX_ARRAY_BYTES = 4 * 2**30
MAX_ROWS = 10_000_000
MAX_CELLS = 60_000_000
MAX_BITS = 2**30
_READERS = {
    "pl_qtsne model": "QuantumTSNE.load",
    "pl_qtsne compressor": "StateCompressor.load",
    "pl_qtsne shadows file": "read_data",
}


class DamagedFileError(FileFormatError):
    """A file does not hold what its format requires."""


@contextmanager
def naming_failed_write(path: str | os.PathLike[str]) -> Iterator[None]:
    """Add `path` to an `OSError` raised in the block. A full disk's error names no file."""
    try:
        yield
    except OSError as error:
        reason = f"Could not be written ({error.strerror or error})"
        raise OSError(error.errno, reason, os.fspath(path)) from error


@contextmanager
def atomic_write(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Yield a temporary binary file, which replaces `path` once it is flushed to disk."""
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    with naming_failed_write(path):
        try:
            with draft.open("xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def remove_drafts(path: Path) -> None:
    """Delete the partial files that `atomic_write(path)` left when its process was killed."""
    for draft in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.part"):
        draft.unlink(missing_ok=True)


def write_archive(
    path: str | os.PathLike[str],
    kind: str,
    version: int,
    header: dict[str, Any],
    arrays: dict[str, Any],
) -> None:
    """Write an .npz of plain arrays, with `header` as a JSON entry."""
    text = json.dumps({"format": kind, "format_version": version, **header}, allow_nan=False)
    entries = {_HEADER: np.array(text), **arrays}
    with atomic_write(path) as file:
        np.savez_compressed(file, allow_pickle=False, **entries)


def read_archive(
    path: str | os.PathLike[str], kind: str, newest_version: int
) -> tuple[int, dict[str, Any], dict[str, np.ndarray]]:
    """The version, the header and the arrays of an archive that this release can read."""
    require_size(path, MAX_ARCHIVE_BYTES, f"a {kind}")
    with Path(path).open("rb") as file, reporting_damage(path, kind):
        archive = np.load(file, allow_pickle=False)
        # A zip's directory has no checksum, and a wrong length in it hides entries in a comment.
        if any(entry.comment for entry in archive.zip.infolist()):
            raise ValueError("its list of contents is broken")
        arrays = dict(archive)
        header = json.loads(arrays.pop(_HEADER).item())
        if (found := header.pop("format")) != kind and found in _READERS:
            raise FileFormatError(f"{path} is a {found}, not a {kind}. Use {_READERS[found]}.")
        if found != kind:
            raise ValueError("it holds something else")
        version = header.pop("format_version")
        if version > newest_version:
            raise FileFormatError(
                f"{path} has format version {version}, and this release reads up to version "
                f"{newest_version}. Upgrade pl_qtsne."
            )
    return version, header, arrays


def read_if_intact(
    path: Path, kind: str, newest_version: int
) -> tuple[dict[str, Any], dict[str, np.ndarray]] | None:
    """The header and arrays of an archive, or None if it is damaged."""
    try:
        return read_archive(path, kind, newest_version)[1:]
    except (DamagedFileError, TooLargeError):  # a flipped bit can claim any size
        return None


def require_size(path: str | os.PathLike[str], limit: int, kind: str) -> None:
    """Refuse a file past `limit` bytes, or past the free memory. A zip file counts unpacked."""
    size, verb = Path(path).stat().st_size, "has"
    if size <= limit and zipfile.is_zipfile(path):
        with reporting_damage(path, "zip archive"), zipfile.ZipFile(path) as archive:
            size, verb = sum(entry.file_size for entry in archive.infolist()), "unpacks to"
    require_unpacked_size(path, size, limit, kind, verb)


def require_unpacked_size(
    path: str | os.PathLike[str], size: int, limit: int, kind: str, verb: str = "unpacks to"
) -> None:
    """Refuse a file whose content of `size` bytes is past `limit`, or past the free memory."""
    if size > limit:
        raise TooLargeError(
            f"{path} {verb} {size / 2**30:,.2f} GiB, and the limit for {kind} is "
            f"{limit / 2**30:g} GiB."
        )
    require_memory(size, f"Reading {path}", "Close other programs, or split it.")


_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RuntimeError, EOFError, OSError)
_DAMAGED_ARCHIVE = (zipfile.BadZipFile, zlib.error, tokenize.TokenError)


@contextmanager
def reporting_damage(
    path: str | os.PathLike[str], kind: str, passing: type[Exception] = FileFormatError
) -> Iterator[None]:
    """Convert parsing errors raised in the block into a `DamagedFileError` that names `path`."""
    try:
        yield
    except (passing, TooLargeError):
        raise
    except (*_DAMAGE, *_DAMAGED_ARCHIVE, MemoryError) as error:
        reason = f"{error} is missing" if isinstance(error, KeyError) else str(error).split("\n")[0]
        raise DamagedFileError(
            f"{path} is damaged, or is not a {kind} ({reason}). Restore it from a copy, or make "
            "it again."
        ) from error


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
