"""Pairwise mutual information of the columns of a table."""

from typing import Any

import numpy as np

from pl_qtsne.seriation.columns import Columns, read_columns


def mutual_information(samples: Any, discrete: Any = "auto") -> np.ndarray:
    """I(X_i; X_j) in nats for every pair of columns, with a zero diagonal."""
    return information_of(read_columns(samples, discrete))


def information_of(columns: Columns, rows: Any = slice(None)) -> np.ndarray:
    codes = columns.codes[rows].astype(int)
    levels = np.where(columns.discrete, columns.levels, 4)
    codes = codes * levels // columns.levels
    starts = np.cumsum(levels) - levels
    hot = np.zeros((len(codes), levels.sum()), np.float32)
    np.put_along_axis(hot, codes + starts, 1, axis=1)
    joint = (hot.T @ hot).astype(float)
    single = joint.diagonal().clip(1)
    terms = joint * np.log(joint.clip(1) * len(codes) / np.outer(single, single))
    result = np.add.reduceat(np.add.reduceat(terms, starts, 0), starts, 1).clip(0) / len(codes)
    np.fill_diagonal(result, 0)
    return (result + result.T) / 2
