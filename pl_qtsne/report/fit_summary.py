"""What the report says of a fit: its data, its device, its quality and its resolved settings."""

import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pl_qtsne.analysis.trustworthiness import Trust, trust_in
from pl_qtsne.errors import TooLargeError
from pl_qtsne.execution.context import context_of
from pl_qtsne.execution.provider import Provider
from pl_qtsne.measure.distances import OF_FIDELITIES
from pl_qtsne.measure.fidelity import overlap_method
from pl_qtsne.plugins.qubit import NAME
from pl_qtsne.report.yardstick import Yardstick, yardstick
from pl_qtsne.states.base import States, require_states
from pl_qtsne.training.correlator_fit import as_table, table_model
from pl_qtsne.training.data import TrainingData
from pl_qtsne.training.strategies import STRATEGIES, Exact, FromShadows, Scratch, Strategy
from pl_qtsne.training.validation import checked_data
from pl_qtsne.tsne.affinities import perplexity_for
from pl_qtsne.tsne.metric import Metric, StateMetric, resolve_metric

if TYPE_CHECKING:
    from pl_qtsne.estimator import QuantumTSNE


class FitSummary(NamedTuple):
    """The facts about a fit that its model has no attribute for.

    Attributes:
        what: The data, such as "rows of 4 columns".
        provider: That of the fit's device, or None if the model does not tell.
        n_copies: Of the circuit on the chip, or None if it may be several but is not known.
        n_warm_steps: The first steps, which ran on the simulator, or None from an older file.
        keywords: The estimator's, as they repeat the fit.
        resolved: The values that the fit chose. None is one that it had no use for, or without X
            one that cannot be worked out.
    """

    what: str
    by_correlators: bool
    provider: Provider | None
    n_copies: int | None
    n_warm_steps: int | None
    trust: Trust | None
    yardstick: Yardstick | None
    keywords: dict[str, Any]
    resolved: dict[str, Any]


def summary_of(model: "QuantumTSNE", X: Any, distances: Any) -> FitSummary:
    """X is the training data, or None. Nothing runs on the model's device."""
    points = model.embedding_
    strategy = metric = trust = free = None
    if X is not None and (training := _training_data(model, X, distances)):
        table, data = training
        metric = resolve_metric(table, data.metric_points, data.distances)
        strategy, trust = _strategy(table, data), trust_in(points, metric)
        free = trust and yardstick(points, metric, trust.n_ranked)
    return FitSummary(
        _what(model, X),
        model._map.correlators is not None,
        _provider(model),
        _n_copies(model),
        model._map.n_warm_steps,
        trust,
        free,
        _keywords(model),
        _resolved(model, strategy) | _resolved_metric(model, metric, distances is not None),
    )


def _training_data(model: Any, X: Any, distances: Any) -> tuple[Any, TrainingData] | None:
    """The model that took the data, which for correlators is a table's, and the checked data."""
    if (correlators := model._map.correlators) is not None:
        try:
            X, distances = as_table(model, correlators, require_states(X), distances)
        except TooLargeError:
            return None
        model = table_model(model)
    return model, checked_data(model, X, distances, model._map)


def _strategy(model: "QuantumTSNE", data: TrainingData) -> Strategy:
    """The fit's strategy, as it is without a budget."""
    kind = FromShadows if data.n_shots else STRATEGIES.get(model.strategy_, Exact)
    layer = model.module_
    if kind.for_shots and layer.shots is None:  # a loaded model
        layer = layer.on(NAME, model.shots_needed_)
    return kind.at_full_size(model, data, layer)


def _what(model: "QuantumTSNE", X: Any) -> str:
    fitted, width = model._map, model.n_features_in_
    if fitted.takes_distances:
        return "points, given by their distances"
    if fitted.scaler is not None and fitted.correlators is None:
        return f"rows of {width:,} column{'s' * (width > 1)}"
    kind, shots = (X.kind, X.n_shots) if isinstance(X, States) else ("states", None)
    return f"{kind} of {width:,} qubit{'s' * (width > 1)}" + ", as measured" * bool(shots)


def _provider(model: "QuantumTSNE") -> Provider | None:
    spec = model.module_.device_spec
    if spec.shots or model.strategy_ == Exact.name:
        return spec.context.provider
    # The layer of a loaded model, or of states that were measured once, is on the simulator. A
    # model file also has the simulator's name in place of any device that is not a local one.
    provider = context_of(copy.copy(model)).provider
    return None if provider.name == NAME else provider


def _n_copies(model: "QuantumTSNE") -> int | None:
    spec, layout = model.module_.device_spec, model.layout_
    if layout is None or not STRATEGIES.get(model.strategy_, Exact).packed:
        return 1
    if not spec.capabilities.is_chip:
        return None
    return len(spec.runner(len(layout)).copies(len(layout))) or 1


def _keywords(model: "QuantumTSNE") -> dict[str, Any]:
    keywords, spec = model.get_params(deep=False), model.module_.device_spec
    if model.seed_ is not None:
        keywords["random_state"] = model.seed_
    if model.strategy_ == Exact.name and spec.context.provider.name == NAME:
        keywords |= {"device": NAME, "shots": None}  # any others were set later, for `transform`
    return keywords


def _resolved(model: "QuantumTSNE", strategy: Strategy | None) -> dict[str, Any]:
    layer, order = model.module_, model.wire_order_
    rate = strategy and strategy.learning_rate
    if isinstance(strategy, Scratch):
        rate = round(replace(strategy, n_steps=model.n_iter_)._highest_rate(), 4)
    is_kept = np.array_equal(order, range(len(order)))
    resolved = {
        "perplexity": round(perplexity_for(model.perplexity, len(model.embedding_)), 2),
        "seriation": False if is_kept else order,
        "n_qubits": layer.n_qubits,
        "n_layers": layer.circuit.n_layers,
        "head": layer.head_kind,
        "learning_rate": rate,
        "max_iter": model.n_iter_,
        "strategy": model.strategy_,
    }
    shots = {"shots": layer.shots, "train_shots": layer.train_shots}
    return resolved | {name: value for name, value in shots.items() if value}


def _resolved_metric(
    model: "QuantumTSNE", metric: Metric | None, has_distances: bool
) -> dict[str, Any]:
    name = method = None
    if model._map.correlators is not None and not has_distances:
        name = "correlations" if model.metric_observables is None else "observables"
    elif isinstance(metric, StateMetric):
        name = metric.name
        if name in OF_FIDELITIES:
            method = overlap_method(metric.points, "auto", model.module_.device_spec)
    elif has_distances or model._map.takes_distances:
        name = "precomputed"
    elif metric is not None:
        name = "euclidean"
    return {"metric": name, "fidelity_method": method}
