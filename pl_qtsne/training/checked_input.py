"""From what a user hands to the estimator to checked rows, states and distances."""

from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from pl_qtsne.errors import InputError
from pl_qtsne.nn.affinity import with_finite_distances
from pl_qtsne.nn.tensors import USE_STATES, require_finite
from pl_qtsne.states.base import States, require_states
from pl_qtsne.training.distance_input import checked_distances, not_negative
from pl_qtsne.training.fit import Data
from pl_qtsne.training.fitted import FittedMap


def checked_data(model: Any, X: Any, distances: Any, fitted: FittedMap | None = None) -> Data:
    """The training data of a new fit, or of the one that is `fitted`."""
    is_matrix = model.metric == "precomputed" and distances is None
    is_matrix = is_matrix if fitted is None else fitted.takes_distances
    if is_matrix and not isinstance(X, States):
        distances = checked_distances("With metric='precomputed', X", X)
        finite = with_finite_distances(distances)
        X = pd.DataFrame(finite, columns=X.columns) if isinstance(X, pd.DataFrame) else finite
    points = checked_points(model, X, fitted)
    if distances is not None and not is_matrix:
        distances = checked_distances("distances", distances, len(points))
    return Data(points, distances, column_names(model), is_matrix)


def checked_points(model: BaseEstimator, X: Any, fitted: FittedMap | None) -> Any:
    """States as they are, and anything else as finite rows. A new fit takes note of their width."""
    if fitted is None and isinstance(X, States):
        model.n_features_in_ = X.n_qubits
        vars(model).pop("feature_names_in_", None)
        return X
    if fitted is not None and fitted.scaler is None:
        return require_states(X)
    if isinstance(X, States):
        raise InputError("This model was fitted on a table, so it cannot place States.")
    _require_real_numbers(X)
    rows = validate_data(model, X, reset=fitted is None, dtype=np.float64, ensure_all_finite=False)
    if fitted is not None and fitted.takes_distances and fitted.scaler is not None:
        rows = np.where(not_negative("X", rows) == np.inf, fitted.scaler.highest, rows)
    require_finite("X", rows, column_names(model))
    return np.ascontiguousarray(rows)


def column_names(model: BaseEstimator) -> list[str] | None:
    return list(model.feature_names_in_) if hasattr(model, "feature_names_in_") else None


def _require_real_numbers(X: Any) -> None:
    if isinstance(X, pd.DataFrame):
        others = list(X.infer_objects().select_dtypes(exclude=["number", "bool"]).columns)
        if others:
            raise InputError(f"The columns {others} are not numeric. Drop or encode them.")
    first = X[0] if isinstance(X, list | tuple) and len(X) else X
    if type(first).__module__.startswith("qiskit."):
        raise InputError("X holds Qiskit's objects. Pass States.from_qiskit(X).")
    if X.is_complex() if torch.is_tensor(X) else np.asarray(X).dtype.kind == "c":
        # scikit-learn's checks expect its own first words.
        raise InputError(f"Complex data not supported in a table. {USE_STATES}")
