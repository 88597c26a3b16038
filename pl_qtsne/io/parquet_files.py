"""A Parquet file as a grid of strings and of numbers, with its names as the first row."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pl_qtsne import storage
from pl_qtsne.errors import InputError
from pl_qtsne.io.strings import parse_numbers

SUFFIXES = (".parquet", ".pq")


def read_parquet(
    path: Path, decimal: str | None, for_transposing: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The cells, and their values or NaN. A column of lists becomes a column for each place.

    `for_transposing` makes the first column a header: the index, or else a first column of text.
    """
    frame = _frame(path)
    needs_names = for_transposing and all(dtype.kind in "iuf" for dtype in frame.dtypes[:1])
    if not isinstance(frame.index, pd.RangeIndex) or frame.index.name or needs_names:
        names = [name or "" for name in frame.index.names]
        frame = frame.reset_index(names=names, allow_duplicates=True)
    columns = []
    for name, column in frame.items():
        if len(column) and all(isinstance(cell, np.ndarray) for cell in column):
            columns += [own for _, own in pd.DataFrame(list(column)).add_prefix(f"{name}_").items()]
        else:
            columns.append(column)
    cells = np.empty((1 + len(frame), len(columns)), dtype=object)
    numbers = np.full(cells.shape, np.nan)
    for k, column in enumerate(columns):
        cells[:, k] = [str(column.name), *(str(cell).strip() for cell in column.to_numpy())]
        cells[1:, k][column.isna().to_numpy()] = ""
        is_stored = column.dtype.kind in "iuf"
        numbers[1:, k] = column.astype(float) if is_stored else parse_numbers(cells[1:, k], decimal)
    if for_transposing:
        cells[:1, :1] = ""
    numbers[0] = parse_numbers(cells[0], ".")
    return cells, numbers


def _frame(path: Path) -> Any:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise InputError("Parquet files need pyarrow: pip install 'pl-qtsne[parquet]'.") from None

    storage.require_size(path, storage.MAX_TABLE_BYTES, "a Parquet file")
    with storage.reporting_damage(path, "Parquet file"), path.open("rb") as file:
        about = pyarrow.parquet.read_metadata(file)
        groups = [about.row_group(k) for k in range(about.num_row_groups)]
        n_cells = sum(g.column(k).num_values for g in groups for k in range(g.num_columns))
        storage.require_table_size(path, about.num_rows, n_cells)
        size = sum(group.total_byte_size for group in groups)
        storage.require_unpacked_size(path, size, storage.MAX_TABLE_BYTES, "a Parquet file")
        # As dictionaries, texts that repeat are held once.
        texts = [
            field.name
            for field in about.schema.to_arrow_schema()
            if "string" in str(field.type)[:12]
        ]
        return pyarrow.parquet.ParquetFile(file, read_dictionary=texts).read().to_pandas()
