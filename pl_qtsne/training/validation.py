"""Checks of what a user hands to the estimator: rows, states and distances."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from pl_qtsne._kernels.bridge import USE_STATES, require_finite
from pl_qtsne.circuits.batch import row_chunks
from pl_qtsne.errors import InputError, require_flag
from pl_qtsne.mps.conversion import holds_mps
from pl_qtsne.nn.scaling import ColumnScaler, find_outliers
from pl_qtsne.states.base import States, as_numbers, require_states
from pl_qtsne.training.data import TableData, TrainingData, state_data
from pl_qtsne.training.fitted import FittedMap
from pl_qtsne.training.sparse_input import dense_distances, dense_rows
from pl_qtsne.tsne.affinities import with_finite_distances

_ROUNDING = 1e-3  # of the largest entry: √(1 − F) in single precision is off by that much
_NOISE = 0.25  # of the largest entry: as far as a measured entry may lie from its mirror image


def checked_data(
    model: Any, X: Any, distances: Any, fitted: FittedMap | None = None
) -> TrainingData:
    """The training data of a new fit, or of the one that is `fitted`."""
    is_matrix = model.metric == "precomputed" and distances is None
    is_matrix = is_matrix if fitted is None else fitted.takes_distances
    if is_matrix and not isinstance(X, States):
        X = dense_distances(X)
        distances = checked_distances("With metric='precomputed', X", X)
        finite = with_finite_distances(distances)
        X = pd.DataFrame(finite, columns=X.columns) if isinstance(X, pd.DataFrame) else finite
    points = checked_points(model, X, fitted)
    if distances is not None and not is_matrix:
        distances = checked_distances("distances", dense_distances(distances), len(points))
    if isinstance(points, States):
        return state_data(points, distances)
    each_column = require_flag("scale_columns", model.scale_columns) and not is_matrix
    # The paper's model, which has a scale, also has the paper's min-max scaling.
    is_robust = model.scale is None and not is_matrix
    outliers = find_outliers(points) if is_robust else np.zeros(0, dtype=int)
    if fitted is not None and fitted.scaler is not None:
        scaler = fitted.scaler
    else:
        usual = np.delete(points, outliers, axis=0) if len(outliers) else points
        scaler = (ColumnScaler.robust if is_robust else ColumnScaler.min_max)(usual, each_column)
        scaler = scaler.with_group_means(usual)
    return TableData(
        scaler.inputs(points),
        distances,
        points,
        scaler,
        outliers,
        each_column,
        require_flag("keep_rows", model.keep_rows),
        columns=column_names(model),
        are_distances=is_matrix,
    )


def checked_points(model: BaseEstimator, X: Any, fitted: FittedMap | None) -> Any:
    """States as they are, and anything else as finite rows. A new fit takes note of their width."""
    if fitted is None and isinstance(X, States):
        model.n_features_in_ = X.n_qubits
        vars(model).pop("feature_names_in_", None)
        return X
    if holds_mps(X):
        raise InputError("X holds matrix product states. Pass States.from_mps(X).")
    _refuse_shots(X)
    if fitted is not None and fitted.scaler is None:
        return require_states(X)
    if isinstance(X, States):
        raise InputError("This model was fitted on a table, so it cannot place States.")
    X = dense_distances(X, are_new=True) if fitted and fitted.takes_distances else dense_rows(X)
    _require_real_numbers(X)
    rows = validate_data(model, X, reset=fitted is None, dtype=np.float64, ensure_all_finite=False)
    if fitted is not None and fitted.takes_distances and fitted.scaler is not None:
        rows = np.where(not_negative("X", rows) == np.inf, fitted.scaler.highest, rows)
    require_finite("X", rows, column_names(model))
    return np.ascontiguousarray(rows)


def column_names(model: BaseEstimator) -> list[str] | None:
    return list(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None


def checked_distances(name: str, values: Any, n_points: int | None = None) -> np.ndarray:
    """A square matrix of unsquared distances. Infinite entries are allowed."""
    matrix = as_numbers(name, values)
    size = len(np.atleast_1d(matrix)) if n_points is None else n_points
    if matrix.shape != (size, size) or matrix.dtype.kind == "c":
        raise InputError(
            f"{name} must be a real matrix of distances with a row and a column for each of the "
            f"{size:,} points, but it has shape {matrix.shape} and type {matrix.dtype}."
        )
    matrix = not_negative(name, np.require(matrix, float, ["C", "W"]))
    largest = matrix.max(where=np.isfinite(matrix), initial=0)
    if matrix.diagonal().max() > _NOISE * largest:
        k = int(matrix.diagonal().argmax())
        raise InputError(
            f"{name} must hold distances, but entry ({k}, {k}) is {matrix[k, k]:.4g} and not 0. "
            "For fidelities F, pass np.sqrt(1 - F)."
        )
    for rows in row_chunks(size, size):
        if not (alike := np.isclose(matrix[rows], matrix[:, rows].T, 0, _NOISE * largest)).all():
            i, j = np.argwhere(~alike)[0] + (rows.start, 0)
            raise InputError(
                f"{name} must be symmetric, but entry ({i}, {j}) is {matrix[i, j]:.4g} and entry "
                f"({j}, {i}) is {matrix[j, i]:.4g}."
            )
    return matrix


def not_negative(name: str, matrix: np.ndarray) -> np.ndarray:
    """The matrix with its rounding errors below 0 removed. Refuses NaN and negative distances."""
    usable = matrix >= -_ROUNDING * matrix.max(where=np.isfinite(matrix), initial=1e-6)
    if not usable.all():
        i, j = np.argwhere(~usable)[0]
        raise InputError(
            f"{name} must hold distances of 0 or more, but entry ({i}, {j}) is {matrix[i, j]:.4g}."
        )
    return matrix.clip(0) if matrix.min() < 0 else matrix


def _refuse_shots(X: Any) -> None:
    """Name the constructor for counts, and for an array of shots for each state."""
    is_list = isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim > 0)
    first = X[0] if is_list and len(X) else X
    if isinstance(first, Mapping) and not issparse(first) and first:  # a DOK array is a dict
        holds_shots = all(isinstance(key, str) and not key.strip("01 ") for key in first)
    else:
        is_matrix = isinstance(first, np.ndarray) and first.ndim == 2 and first.size > 0
        holds_shots = is_matrix and len(first) != first.shape[1] and set(first.flat) <= {0, 1}
    if holds_shots or hasattr(first, "get_counts"):
        raise InputError(
            "X holds shots or counts. Pass States.from_samples(X), with an entry for each state."
        )


def _require_real_numbers(X: Any) -> None:
    if isinstance(X, pd.DataFrame):
        others = list(X.infer_objects().select_dtypes(exclude=["number", "bool"]).columns)
        if others:
            raise InputError(f"The columns {others} are not numeric. Drop or encode them.")
    first = X[0] if isinstance(X, list | tuple) and len(X) else X
    if type(first).__module__.startswith("qiskit."):
        raise InputError("X holds Qiskit's objects. Pass States.from_qiskit(X).")
    if hasattr(first, "isket"):
        raise InputError(
            "X holds QuTiP's objects. Use States.from_vectors or from_density_matrices."
        )
    if X.is_complex() if torch.is_tensor(X) else np.asarray(X).dtype.kind == "c":
        # scikit-learn's checks expect its own first words.
        raise InputError(f"Complex data not supported in a table. {USE_STATES}")
