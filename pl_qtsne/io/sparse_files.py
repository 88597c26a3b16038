"""Sparse rows and distances, as Matrix Market and LIBSVM files or as a sparse array."""

import io
from pathlib import Path
from typing import Any

import pandas as pd
import scipy.io
import scipy.sparse

from pl_qtsne import storage
from pl_qtsne.io.cells import read_text, suffix_of
from pl_qtsne.io.strings import numbered_names

SUFFIXES = (".mtx", ".svm", ".libsvm", ".svmlight")


def read_sparse(path: Path, n_columns: int | None) -> tuple[Any, pd.Series | None]:
    """The matrix, and the labels of a LIBSVM file, which does not state its `n_columns`."""
    kind = "Matrix Market file" if suffix_of(path) == ".mtx" else "LIBSVM file"
    raw = read_text(path, f"a {kind}").content.encode()
    with storage.reporting_damage(path, kind):
        if suffix_of(path) == ".mtx":
            n_rows, width, n_entries, *_ = scipy.io.mminfo(io.BytesIO(raw))
            storage.require_table_size(path, n_rows, max(n_rows * width, n_entries), 16)
            return scipy.sparse.coo_array(scipy.io.mmread(io.BytesIO(raw))), None
        from sklearn.datasets import load_svmlight_file  # slow to import

        # Counting from 1 unless there is a 0 would shift a file that happens to lack column 0.
        matrix, labels = load_svmlight_file(io.BytesIO(raw), n_features=n_columns, zero_based=True)
    return matrix, pd.Series([f"{label:.15g}" for label in labels], name="label")


def sparse_table(
    path: Path, matrix: Any, holds: str | None, are_new: bool
) -> tuple[pd.DataFrame, str]:
    """The dense table, and the end of a note on what an entry that is not stored was taken for."""
    n_rows, n_columns = matrix.shape
    storage.require_table_size(path, n_rows, n_rows * n_columns, 16)
    if holds == "pairwise":
        from pl_qtsne.training.sparse_input import dense_distances  # which imports torch

        values, absent = dense_distances(matrix, are_new), "far apart"
    else:
        values, absent = matrix.toarray(), "0"
    return pd.DataFrame(
        values, columns=numbered_names(n_columns)
    ), f", with absent entries {absent}"
