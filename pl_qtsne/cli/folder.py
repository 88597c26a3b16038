"""Where a command's results go."""

import os
from collections.abc import Sequence
from pathlib import Path

from pl_qtsne.errors import InputError

CSV, PICTURE, MODEL, LANDSCAPE = "embedding.csv", "map.png", "model.npz", "landscape.png"
LAYOUT, REPORT = "layout.png", "report.html"


class Folder:
    """A folder and the files that will be written to it, checked before any work is done."""

    def __init__(self, path: Path, overwrite: bool, names: Sequence[str]) -> None:
        self.path, self.files = path, [path / name for name in names]
        base = next(folder for folder in (path, *path.absolute().parents) if folder.exists())
        if not (base.is_dir() and os.access(base, os.W_OK)):
            raise InputError(f"--out must be a folder that you can write to, but {base} is not.")
        for file in self.files:
            if file.is_dir():
                raise InputError(f"{file} is a folder. Move it, or choose another --out.")
        if (earlier := [file.name for file in self.files if file.exists()]) and not overwrite:
            raise InputError(
                f"{path} already holds {', '.join(earlier)}. Choose another --out, or pass "
                "--overwrite."
            )

    def __truediv__(self, name: str) -> Path:
        """The path of a file, once the folder exists."""
        self.path.mkdir(parents=True, exist_ok=True)
        return self.path / name

    def written(self) -> str:
        return f"Wrote {', '.join(map(str, self.files))}."
