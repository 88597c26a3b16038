"""Checking bitstrings, and merging those that repeat."""

from typing import Any

import numpy as np

from pl_qtsne.errors import InputError


def as_bits(samples: Any, n_sites: int | None = None) -> np.ndarray:
    """`samples` as a (rows, n_sites) uint8 array. Raises `InputError` unless all are 0 or 1."""
    rows = _as_numbers("samples", samples)
    if rows.ndim != 2 or not rows.size:
        raise InputError(
            f"samples must be a matrix with a bitstring in each row, but its shape is {rows.shape}."
        )
    if n_sites not in (None, rows.shape[1]):
        raise InputError(
            f"samples must have {n_sites} columns, one for each site, but it has {rows.shape[1]}."
        )
    if (wrong := (rows != 0) & (rows != 1)).any():
        row, column = np.unravel_index(wrong.argmax(), wrong.shape)
        advice = " For spins of ±1, pass samples < 0." if (np.abs(rows) == 1).all() else ""
        raise InputError(
            f"samples must hold only 0 and 1, but samples[{row}, {column}] is "
            f"{rows[row, column]:g}.{advice}"
        )
    return np.ascontiguousarray(rows, dtype=np.uint8)


def distribution(bits: np.ndarray, sample_weight: Any = None) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows that have any weight, in ascending order, and their frequencies."""
    packed = np.ascontiguousarray(np.packbits(bits, axis=1))
    keys = packed.view(f"V{packed.shape[1]}").ravel()
    _, first, groups = np.unique(keys, return_index=True, return_inverse=True)
    totals = np.bincount(groups, None if sample_weight is None else _weights(sample_weight, bits))
    frequencies = totals / totals.sum()
    return bits[first[frequencies > 0]], frequencies[frequencies > 0]


def entropy(frequencies: np.ndarray) -> float:
    """−Σ p log p, which is the least negative log-likelihood that a model can reach."""
    return float(-frequencies @ np.log(frequencies))


def _weights(sample_weight: Any, bits: np.ndarray) -> np.ndarray:
    weights = _as_numbers("sample_weight", sample_weight).astype(float)
    if weights.shape != (len(bits),):
        raise InputError(
            f"sample_weight must have one entry for each of the {len(bits):,} samples, but its "
            f"shape is {weights.shape}."
        )
    if not (weights.min() >= 0 and 0 < weights.max() < np.inf):
        raise InputError(
            "sample_weight must be finite, at least 0 and not all 0, but it runs from "
            f"{weights.min():g} to {weights.max():g}."
        )
    return weights / weights.max()


def _as_numbers(name: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values)
        if array.dtype == object:  # a table whose columns differ in type
            array = array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers, but it is not ({error}).") from error
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must hold real numbers, but its type is {array.dtype}.")
    return array
