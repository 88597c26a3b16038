"""The output folder of a command."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pl_qtsne.errors import InputError

CSV, PICTURE, MODEL, LANDSCAPE = "embedding.csv", "map.png", "model.npz", "landscape.png"
LAYOUT, REPORT = "layout.png", "report.html"
_UNFINISHED = ".unfinished"  # holds the command that is writing its results, until it is done


class Folder:
    """A folder and the files that will be written to it, checked before any work is done.

    Args:
        command: What defines the results. The same command may replace the files that it left
            when it was cut off.
    """

    def __init__(
        self, path: Path, overwrite: bool, names: Sequence[str], command: str = ""
    ) -> None:
        self.path, self.files = path, [path / name for name in names]
        self._overwrite, self._command = overwrite, os.fsencode(command)
        self._marker = path / _UNFINISHED
        base = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
        if not (base.is_dir() and os.access(base, os.W_OK)):
            raise InputError(f"--out must be a folder that you can write to, but {base} is not.")
        for file in self.files:
            if file.is_dir():
                raise InputError(f"{file} is a folder. Move it, or choose another --out.")
        earlier = ", ".join(file.name for file in self.files if file.exists())
        cut_off = self._marker.read_bytes() if self._marker.exists() else None
        if not earlier or overwrite or cut_off == self._command:
            return
        if cut_off is not None:
            raise InputError(
                f"{path} holds {earlier} from a command that was cut off: "
                f"`{os.fsdecode(cut_off)}`. Give that command again to finish it, or pass "
                "--overwrite."
            )
        raise InputError(
            f"{path} already holds {earlier}. Pass --overwrite to replace that, or choose another "
            "--out for a new run, which reuses none of this folder's jobs."
        )

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    def remove_stale(self, names: Sequence[str]) -> None:
        """With --overwrite, delete the files of an `embed` whose results are being replaced."""
        if self._overwrite and (self / MODEL).exists():
            for name in names:
                (self / name).unlink(missing_ok=True)

    @contextmanager
    def writing(self) -> Iterator[None]:
        """The block in which the files are written. A marker file flags them as unfinished."""
        from pl_qtsne.storage import atomic_write, remove_drafts  # NumPy is slow to import

        self.path.mkdir(parents=True, exist_ok=True)
        for path in (*self.files, self._marker):
            remove_drafts(path)
        with atomic_write(self._marker) as file:
            file.write(self._command)
        yield
        self._marker.unlink(missing_ok=True)

    def written(self) -> str:
        return f"Wrote {', '.join(map(str, self.files))}."
