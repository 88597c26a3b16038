"""embedding.csv: one row for each row of the input."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd

from pl_qtsne.io.strings import parse_numbers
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
        heading, *cells = _as_text(np.array([name, *labels], dtype=object))
        frame[heading] = cells
    with atomic_write(path) as file:
        frame.to_csv(file, index=False, lineterminator="\n", quoting=_quoting(frame))


def _as_text(cells: np.ndarray) -> np.ndarray:
    """Prefix an apostrophe to cells that a spreadsheet would run as formulas."""
    risky = np.flatnonzero([len(cell) > 1 and cell[0] in "=+-@" for cell in cells])
    are_numbers = [np.isfinite(parse_numbers(cells[risky], mark)) for mark in ".,"]
    formulas = risky[~np.logical_or(*are_numbers)]
    cells[formulas] = "'" + cells[formulas]
    return cells


def _quoting(frame: pd.DataFrame) -> int:
    """The quoting mode. A spreadsheet could split at ; or a tab, and expose a formula."""
    text = pd.Series([frame.columns[-1], *frame.iloc[:, -1].drop_duplicates()]).astype(str)
    return csv.QUOTE_NONNUMERIC if text.str.contains("[;\t]").any() else csv.QUOTE_MINIMAL
