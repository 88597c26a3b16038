"""A run folder's journal: records that are only ever appended, each line with its checksum."""

import json
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock, Timeout

from pl_qtsne.errors import FileFormatError, InputError
from pl_qtsne.storage import naming_failed_write

VERSION = 1
FILE_NAME = "journal.log"

Record = dict[str, Any]


class Journal:
    """Tables of records by id. Each line holds a whole record, and the last one for an id counts.

    So a line that a crash has torn is passed over, and takes no other line with it.
    """

    def __init__(self, folder: Path) -> None:
        self.folder, self._path = folder, folder / FILE_NAME
        self._tables: dict[str, dict[str, Record]] = defaultdict(dict)
        self._n_bytes_read = 0

    def table(self, name: str) -> dict[str, Record]:
        self._catch_up()
        return self._tables[name]

    def put(self, table: str, id: str, **fields: Any) -> Record:
        """Add a record, or change some of its fields. It is on the disk when this returns."""
        record = self.table(table).get(id, {}) | fields
        line = {"version": VERSION, "table": table, "id": id, "record": record}
        text = json.dumps(line, allow_nan=False).encode()
        with naming_failed_write(self._path), self._path.open("ab") as file:
            ends_torn = file.tell() > self._n_bytes_read
            file.write(b"\n" * ends_torn + b"%08x %s\n" % (zlib.crc32(text), text))
            file.flush()
            os.fsync(file.fileno())
        return self.table(table)[id]

    @contextmanager
    def held(self) -> Iterator[None]:
        """Keep other processes out, which could otherwise send the same job or spend twice."""
        try:
            lock = self._lock(".lock").acquire(timeout=0)
        except Timeout:
            raise InputError(
                f"Another run is using {self.folder}. Wait for it, or pass another run_dir."
            ) from None
        with lock:
            yield

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait until no other thread or process has its turn in this folder."""
        with self._lock(".turn"):
            yield

    def _lock(self, name: str) -> BaseFileLock:
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"run_dir must be a folder that can be written, but {self.folder} is not "
                f"({error.strerror})."
            ) from None
        return FileLock(self.folder / name, is_singleton=True)

    def _catch_up(self) -> None:
        size = self._path.stat().st_size if self._path.exists() else 0
        if size < self._n_bytes_read:  # the folder was emptied
            self._tables.clear()
            self._n_bytes_read = 0
        if size == self._n_bytes_read:
            return
        with self._path.open("rb") as file:
            file.seek(self._n_bytes_read)
            for line in file:
                self._take(line.rstrip())
                self._n_bytes_read += len(line) if line.endswith(b"\n") else 0

    def _take(self, line: bytes) -> None:
        checksum, _, text = line.partition(b" ")
        if not text or checksum != b"%08x" % zlib.crc32(text):
            return
        entry = json.loads(text)
        if entry["version"] > VERSION:
            raise FileFormatError(
                f"{self._path} has format version {entry['version']}, and this release reads up "
                f"to version {VERSION}. Upgrade pl_qtsne."
            )
        self._tables[entry["table"]][entry["id"]] = entry["record"]
