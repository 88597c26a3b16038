"""Labels for states or for the rows of an array, from a file of their own."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from pl_qtsne.errors import InputError
from pl_qtsne.files.array_files import SUFFIXES, ArrayFile
from pl_qtsne.files.cells import read_cells


def read_labels(
    label: str, count: int, beside: ArrayFile | None, files: Sequence[Path] = ()
) -> pd.Series:
    """The labels as text, from an array in the data's own file or from the file `label`.

    A text file has one label in each row. For `files`, a row may start with the file's name.
    """
    path = Path(label)
    if beside is not None and (beside.find(label) or not path.exists()):
        name, values = label, beside[label]
    elif path.suffix.lower() in SUFFIXES:
        own = ArrayFile(path)
        name, values = path.stem, own[own.names[0] if len(own.names) == 1 else "labels"]
    else:
        name, values = _from_text(path, count, files)
    if values.shape not in ((count,), (count, 1)):
        raise InputError(
            f"--label must give one label for each of the {count:,} states or rows, but {label} "
            f"has shape {values.shape}."
        )
    return pd.Series(values.ravel().astype(str), name=name, dtype=object)


def _from_text(path: Path, count: int, files: Sequence[Path]) -> tuple[str, np.ndarray]:
    cells = read_cells(path)
    cells = cells[(cells != "").any(axis=1)]
    has_header = len(cells) == count + 1
    rows = {Path(cell).name.casefold(): k for k, cell in enumerate(cells[:, 0])}
    found = [rows.get(file.name.casefold(), rows.get(file.stem.casefold())) for file in files]
    if cells.shape[1] == 2 and any(row is not None for row in found):
        if None in found:
            raise InputError(f"{path} has no label for {files[found.index(None)].name}.")
        return cells[0, 1] if has_header and 0 not in found else path.stem, cells[found, 1]
    if cells.shape[1] > 1:  # a label may hold spaces or a decimal comma, but no further column
        cells = read_cells(path, "\t")
        cells = cells[(cells != "").any(axis=1)]
    return cells[0, 0] if has_header else path.stem, cells[int(has_header) :]
