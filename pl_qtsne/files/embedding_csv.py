"""embedding.csv: one row for each row of the input."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd

from pl_qtsne.files.numbers import parse_numbers
from pl_qtsne.storage import atomic_write

AXES = ("x", "y", "z")


def write_embedding(
    path: Path, points: np.ndarray, complete: np.ndarray, labels: pd.Series | None
) -> None:
    """Write the points of the `complete` rows. The others keep their place, with empty cells."""
    frame = pd.DataFrame(np.nan, range(len(complete)), AXES[: points.shape[1]])
    frame.loc[complete] = points
    if labels is not None:
        name = f"{labels.name}_label" if labels.name in frame else str(labels.name)
        frame[_as_text(name)] = labels.map({label: _as_text(label) for label in set(labels)})
    with atomic_write(path) as file:
        frame.to_csv(file, index=False, lineterminator="\n", quoting=_quoting(frame))


def _as_text(cell: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell as a formula."""
    if len(cell) < 2 or not cell.startswith(("=", "+", "-", "@")):
        return cell
    is_number = any(np.isfinite(parse_numbers(np.array([cell]), mark)[0]) for mark in ".,")
    return cell if is_number else f"'{cell}"


def _quoting(frame: pd.DataFrame) -> int:
    """Many spreadsheets split at semicolons or tabs, which would lay bare a formula behind one."""
    text = pd.Series([frame.columns[-1], *frame.iloc[:, -1].drop_duplicates()]).astype(str)
    return csv.QUOTE_NONNUMERIC if text.str.contains("[;\t]").any() else csv.QUOTE_MINIMAL
