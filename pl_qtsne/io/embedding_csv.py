"""embedding.csv: one row for each row of the input."""

import csv
import os

import numpy as np
import pandas as pd

from pl_qtsne.io.strings import parse_numbers
from pl_qtsne.storage import atomic_write

AXES, NOVELTY = ("x", "y", "z"), "novelty"


def write_embedding(
    path: str | os.PathLike[str],
    points: np.ndarray,
    complete: np.ndarray,
    labels: pd.Series | pd.DataFrame | None,
    novelty: np.ndarray | None = None,
) -> None:
    """Write the points of the `complete` rows. The others keep their place, with empty cells.

    Args:
        labels: The text of every row's labels, whose columns follow the coordinates.
        novelty: The points' scores, which are the last column.
    """
    frame = pd.DataFrame(np.nan, range(len(complete)), AXES[: points.shape[1]])
    frame.loc[complete] = points
    quoting: int = csv.QUOTE_MINIMAL
    for name, text in () if labels is None else pd.DataFrame(labels).items():
        heading, *cells = _as_text(np.array([str(name), *text], dtype=object))
        while heading in (*frame, NOVELTY):
            heading += "_label"
        frame[heading] = cells
        # A spreadsheet could split at ; or a tab, and expose a formula.
        if any(";" in cell or "\t" in cell for cell in {heading, *cells}):
            quoting = csv.QUOTE_NONNUMERIC
    if novelty is not None:
        frame.loc[complete, NOVELTY] = novelty
    with atomic_write(path) as file:
        frame.to_csv(file, index=False, lineterminator="\n", quoting=quoting)


def _as_text(cells: np.ndarray) -> np.ndarray:
    """Prefix an apostrophe to cells that a spreadsheet would run as formulas."""
    risky = np.flatnonzero([len(cell) > 1 and cell[0] in "=+-@" for cell in cells])
    are_numbers = [np.isfinite(parse_numbers(cells[risky], mark)) for mark in ".,"]
    formulas = risky[~np.logical_or(*are_numbers)]
    cells[formulas] = "'" + cells[formulas]
    return cells
