"""Maps of measured states: the table model, with their correlators as its rows. No device."""

import copy
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import torch
from scipy.spatial.distance import pdist, squareform

from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.nn.correlator_input import CorrelatorInput
from pl_qtsne.plugins.qubit import NAME
from pl_qtsne.runs.usage import Usage
from pl_qtsne.states.base import States
from pl_qtsne.states.measured import MeasuredStates
from pl_qtsne.training.config import Params
from pl_qtsne.training.data import TableData
from pl_qtsne.training.fit import configure, train_map
from pl_qtsne.training.fitted import FittedMap
from pl_qtsne.training.novelty_fit import correlator_novelty
from pl_qtsne.training.validation import checked_data, checked_distances
from pl_qtsne.tsne.affinities import require_dense_size
from pl_qtsne.tsne.metric import StateMetric, resolve_metric

_RESAMPLES = 8  # of the shots, for the errors of the rows and of the points
_RESAMPLES_FOR_NOVELTY = 4
_AS_TABLE = {"metric": "auto", "metric_observables": None, "scale_columns": False}
_OFFLINE = {"device": NAME, "shots": None, "strategy": "auto", "budget": None, "max_shots": None}


@dataclass(frozen=True, eq=False)
class CorrelatorData(TableData):
    """Rows of correlators, with each column's standard `errors` and its `noise_shares`."""

    errors: np.ndarray
    noise_shares: np.ndarray

    has_noisy_rows = True

    def synthetic_rows(self, members: np.ndarray, count: int, rng: np.random.Generator) -> Any:
        return _NoisyRows(self, super().synthetic_rows(members, count, rng), rng)


class _NoisyRows:
    """`SyntheticRows` whose real rows are drawn anew in each step, as fresh shots would give them.

    A map can otherwise tell a hundred states apart by their noise alone.
    """

    def __init__(self, data: CorrelatorData, rows: Any, rng: np.random.Generator) -> None:
        self._data, self._rows, self._rng, self.targets = data, rows, rng, rows.targets

    def __getitem__(self, indices: np.ndarray) -> torch.Tensor:
        data, rng, inputs = self._data, self._rng, self._rows[indices]
        real = data.rows[indices[indices < len(data.rows)]]
        real *= 1 - rng.uniform(0, 2, (len(real), 1)) * data.noise_shares
        inputs.numpy()[: len(real)] = data.scaler.inputs(rng.normal(real, data.errors))
        return inputs


def takes_correlators(params: Params, X: Any) -> bool:
    """Whether X is mapped by its correlators. On random shadows, a circuit can act instead."""
    return isinstance(X, MeasuredStates) and not (names_a_circuit(params) and X.has_random_bases)


def names_a_circuit(params: Params) -> bool:
    """Whether the keywords describe a circuit that is to act on the states' own qubits."""
    given = params.ansatz, params.observables, params.scale, params.train_shots
    is_ordered = not (
        isinstance(params.seriation, str | bool) and params.seriation in ("auto", False)
    )
    is_sized = params.n_layers != "auto" or params.n_qubits != "auto"
    return is_sized or is_ordered or any(part is not None for part in given)


def fit_correlators(params: Any, states: MeasuredStates, distances: Any) -> FittedMap:
    """Train on `qtsne.qubit`, whatever device the estimator `params` names."""
    correlators = CorrelatorInput.of(states)
    rows, distances = as_table(params, correlators, states, distances)
    table = _table_params(params)
    rng, plain = np.random.default_rng(0), checked_data(table, rows, distances)
    estimates, draws, resamples = correlators.read(states), [], list[np.ndarray]()
    for _ in range(_RESAMPLES):
        draws.append(correlators.project(resample := correlators.read(states.resampled(rng))))
        resamples += [resample.means][: _RESAMPLES_FOR_NOVELTY - len(resamples)]
    data = CorrelatorData(
        **{field.name: getattr(plain, field.name) for field in fields(plain)},
        errors=np.sqrt(np.square(draws - rows).mean(axis=(0, 1))),
        noise_shares=correlators.noise_shares(states),
    )
    context = ExecutionContext(run_dir=table.run_dir, verbose=table.verbose)
    config = configure(table, data, context)
    with context.start_run(config.name, None):
        fitted = train_map(config, data, context)
    with torch.no_grad():
        points = [fitted.module(torch.from_numpy(data.scaler.inputs(own))) for own in draws]
    std = np.std(points, axis=0, ddof=1)
    novelty = correlator_novelty(estimates, resamples)
    return fitted._replace(
        correlators=correlators, usage=Usage(), embedding_std=std, novelty=novelty
    )


def require_fit_keywords(params: Any, states: States, distances: Any) -> None:
    """Refuse the keywords that `fit_correlators` would, before anything is measured."""
    if distances is not None:
        distances = checked_distances("distances", distances, len(states))
    resolve_metric(params, states, distances)
    table, rows = _table_params(params), np.random.default_rng(0).random((len(states), 2))
    configure(table, checked_data(table, rows, None), ExecutionContext())


def as_table(
    params: Any, correlators: CorrelatorInput, states: States, distances: Any
) -> tuple[np.ndarray, np.ndarray | None]:
    """The states' rows, and the (N, N) distances if they are not those between the rows."""
    if distances is not None:
        distances = checked_distances("distances", distances, len(states))
    metric = resolve_metric(params, states, distances)
    is_own = params.metric in ("auto", "correlations") and params.metric_observables is None
    if isinstance(metric, StateMetric) and not is_own:
        require_dense_size(len(states))
        values, are_distances = metric.geometry(DeviceSpec())
        distances = values if are_distances else squareform(pdist(values))
    return correlators.rows(states), distances


def table_model(model: Any) -> Any:
    """A fitted map of correlators, as an estimator that takes their rows."""
    table = _table_params(model)
    table._map, table.run_dir = model._map._replace(correlators=None), None
    table.n_features_in_ = table._map.n_features
    return table


def _table_params(params: Any) -> Any:
    table = copy.copy(params)
    vars(table).update(_AS_TABLE | _OFFLINE)
    vars(table).pop("_ledger", None)
    return table
