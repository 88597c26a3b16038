"""What a fit or a readout is known by in a journal. A change here orphans stored runs."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from pl_qtsne.circuits.readouts import Readouts
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.nn.scaling import ColumnScaler
from pl_qtsne.seeds import seed_identity
from pl_qtsne.states.base import States
from pl_qtsne.training.data import TableData, TrainingData

# These do not change the result, or are known by the circuits that they give.
_NOT_DEFINING = {"device", "assume_local", "budget", "run_dir", "callbacks", "verbose", "executor"}
_NOT_DEFINING |= {"encoding", "ansatz", "observables", "max_shots", "keep_rows", "decoder"}


def fit_identity(
    estimator: Any, strategy: str | None, data: TrainingData, layer: CircuitMap
) -> list[Any]:
    """The keywords, the data, and the circuits of the untrained `layer` at seed 0."""
    kept = {k: v for k, v in estimator.get_params(deep=False).items() if k not in _NOT_DEFINING}
    kept["random_state"], kept["strategy"] = seed_identity(kept["random_state"]), strategy
    if kept["metric_observables"] is not None:
        kept["metric_observables"] = _terms(Readouts.of(kept["metric_observables"]))
    kept["train_circuit"] = None if kept.get("train_circuit", True) else False
    kept["seriation"] = getattr(kept.get("seriation"), "order", kept.get("seriation"))
    # Without the open ones, a keyword that a later release adds leaves the name as it is.
    kept = {name: value for name, value in kept.items() if not _is_open(value)}
    return [kept, data.distances, readout_identity(layer, data.points)]


def former_identities(
    params: Any, data: TrainingData, strategy: Any, counting: ExecutionContext
) -> list[Callable[[], Any]]:
    """The identities that releases up to 0.3.0 gave this fit, by the textbook and by `strategy`."""
    shaped = data.layer_keywords(params, strategy.for_shots) | strategy.layer_keywords
    is_deep = len(data.points) > 3000 if data.is_table else shaped["n_layers"] != 1
    if isinstance(data, TableData):
        data = replace(
            data, points=ColumnScaler.min_max(data.rows, data.each_column).inputs(data.rows)
        )

    def identity(label: str | None, keywords: dict[str, Any], is_deep: bool) -> list[Any]:
        is_deep = params.head == "network" or (params.head == "auto" and is_deep)
        head = "shallow" if is_deep and params.scale is None else "linear"
        keywords = keywords | {"head": head, "device": counting, "random_state": 0}
        layer = data.layer_class(data.n_sites, **keywords)
        return fit_identity(params, label, data, layer)

    return [
        partial(
            identity, None, data.given_keywords(params), not data.is_table and params.n_layers != 1
        ),
        partial(identity, strategy.name, shaped, is_deep),
    ]


@torch.no_grad()
def readout_identity(layer: CircuitMap, points: Any) -> list[Any]:
    """The points and the layer. A user's functions are known by their gates and angles."""
    circuits = [
        [batch.structure, batch.shared.numpy().round(8), batch.varying.numpy().round(8)]
        for batch in layer.sample_circuits(points)
    ]
    data = points.identity() if isinstance(points, States) else points
    return [data, circuits, _terms(layer.readouts), layer.wire_order, layer.shots]


def _is_open(setting: Any) -> bool:
    return setting is None or (isinstance(setting, str) and setting == "auto")


def _terms(readouts: Readouts) -> list[Any]:
    return [readouts.words, readouts.coefficients, readouts.offsets]
