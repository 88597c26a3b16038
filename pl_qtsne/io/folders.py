"""The data files in folders of folders, and the labels that their folders give them."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from pl_qtsne.errors import InputError
from pl_qtsne.io import array_files, qasm_files
from pl_qtsne.io.cells import suffix_of
from pl_qtsne.io.strings import natural_key

_SUFFIXES = (*qasm_files.SUFFIXES, ".json", *array_files.SUFFIXES, ".txt", ".dat", ".csv", ".tsv")
_ABOUT_THE_DATA = re.compile(r"readme|licen[sc]e|labels?$|metadata$", re.IGNORECASE)
_OWN_RESULTS = "embedding.csv", ".lock"  # either marks the --out of an earlier command


def data_files(paths: Sequence[Path], label_files: Sequence[Path]) -> tuple[list[Path], list[str]]:
    """The given files, with each folder replaced by its data files, and a note on the others.

    A folder's data files are its OpenQASM files, or else those with its most common suffix.
    """
    files, n_others, taken = [], 0, {file.resolve() for file in label_files}
    for path in paths:
        if not path.is_dir():
            files.append(path)
            continue
        found = [file for file in _walk(path) if file.resolve() not in taken]
        counts = Counter(suffix_of(f) for f in found if not _ABOUT_THE_DATA.match(f.stem))
        if not any(map(counts.get, _SUFFIXES)):
            raise InputError(
                f"The folder {path} holds no file that ends in {', '.join(_SUFFIXES)}."
            )
        has_circuits = any(map(counts.get, qasm_files.SUFFIXES))
        wanted = qasm_files.SUFFIXES if has_circuits else [max(_SUFFIXES, key=counts.__getitem__)]
        own = [f for f in found if suffix_of(f) in wanted and not _ABOUT_THE_DATA.match(f.stem)]
        files, n_others = files + own, n_others + len(found) - len(own)
    return files, [f"Skipped {n_others:,} other files in the folder."] * bool(n_others)


def holds_data(path: Path) -> bool:
    """Whether this is a file, or a folder with data files that no command wrote its results to."""
    if not path.is_dir() or _is_output(path):
        return path.is_file() or any(path.glob("*.qasm"))
    return any(suffix_of(file) in _SUFFIXES for file in _walk(path))


def relative_names(files: Sequence[Path]) -> list[Path]:
    """Each file's path below the folder that holds them all."""
    whole = [Path(os.path.normpath(file.absolute())) for file in files]
    root = os.path.commonpath([file.parent for file in whole])
    return [file.relative_to(root) for file in whole]


def folder_labels(files: Sequence[Path]) -> pd.Series | None:
    """The folder of each file, or None if all are in one.

    Where each file has a folder of its own within its class's, as a task's results do, the outer
    folder is the label.
    """
    folders = [name.parent for name in relative_names(files)]
    if len(set(folders)) == len(set(files)) and all(len(f.parts) > 1 for f in folders):
        folders = [folder.parent for folder in folders]
    if len(set(folders)) == 1:
        return None
    return pd.Series([folder.as_posix() * bool(folder.parts) for folder in folders], name="folder")


def _is_output(folder: Path) -> bool:
    return any((folder / name).exists() for name in _OWN_RESULTS)


def _walk(folder: Path) -> Iterator[Path]:
    """Visible files by name, with state_2 before state_10. Links to folders are not followed."""
    for path in sorted(sorted(folder.iterdir()), key=lambda path: natural_key(path.name)):
        if path.name.startswith((".", "__")):
            continue
        if path.is_file():
            yield path
        elif path.is_dir() and not (path.is_symlink() or _is_output(path)):
            yield from _walk(path)
