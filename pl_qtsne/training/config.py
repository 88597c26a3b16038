"""The estimator's keywords, and the frozen config of a fit, in which every "auto" is resolved."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from pennylane.devices import Device
from pennylane.operation import Operator

from pl_qtsne.circuits.blocks import QuantumFunction
from pl_qtsne.errors import InputError, require_choice, require_count, require_positive
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.nn.embedding import QuantumEmbedding
from pl_qtsne.runs.ledger import RunDir, RunName
from pl_qtsne.simulator.simulation import require_room_to_train
from pl_qtsne.training.checkpoints import NOTHING_SPENT
from pl_qtsne.training.data import Keywords, TrainingData
from pl_qtsne.training.identity import fit_identity, former_identities
from pl_qtsne.training.loop import Callback
from pl_qtsne.training.strategies import (
    STRATEGIES,
    Exact,
    FromShadows,
    Scratch,
    Strategy,
    Textbook,
    Warm,
    can_be_simulated,
)
from pl_qtsne.training.wire_order import MAX_AUTO_SITES, WireOrder, best_links, seriation_method
from pl_qtsne.tsne.metric import Metric, resolve_metric

STRATEGY_NOTE = "recipe"  # the key under which a journal keeps a fit's size
ORDER_NOTE = "wire_order"  # a run without it was begun by a release up to 0.4.0


@dataclass(eq=False, repr=False)
class Params:
    """The keywords of `QuantumTSNE`, which describes them."""

    n_components: int = 2
    _: KW_ONLY
    perplexity: float | str = "auto"
    metric: str = "auto"
    metric_observables: Sequence[Operator] | None = None
    fidelity_method: str = "auto"
    seriation: str | bool | Sequence[int] | Sequence[str] | None = "auto"
    n_qubits: int | str = "auto"
    n_layers: int | str = "auto"
    encoding: QuantumFunction | None = None
    ansatz: QuantumFunction | None = None
    weight_shape: int | Sequence[int] | None = None
    observables: Sequence[Operator] | None = None
    reupload: bool = True
    train_inputs: bool = True
    train_circuit: bool = True
    scale: float | str | None = None
    head: str = "auto"
    scale_columns: bool = True
    keep_rows: bool = False
    decoder: bool = False
    optimizer: str = "adam"
    learning_rate: float | str = "auto"
    max_iter: int | str = "auto"
    device: str | os.PathLike[str] | Device = "qtsne.qubit"
    shots: int | None = None
    strategy: str = "auto"
    train_shots: int | None = None
    assume_local: bool = False
    budget: float | None = None
    max_shots: int | None = None
    run_dir: RunDir = None
    executor: Executor | None = None
    callbacks: Callback | Sequence[Callback] | None = None
    verbose: bool | str = "auto"
    random_state: Any = None


@dataclass(frozen=True)
class LayerConfig:
    """A layer's class and its arguments, apart from the device and the seed."""

    layer_class: type[CircuitMap]
    n_sites: int
    keywords: Keywords

    def build(self, context: ExecutionContext | str, seed: Any = 0) -> Any:
        return self.layer_class(self.n_sites, **self.keywords, device=context, random_state=seed)


@dataclass(frozen=True)
class TrainingConfig:
    """All that is decided about a fit before it runs.

    Attributes:
        name: What its run is known by.
        named_shots: The user's `train_shots`.
        is_resumed: Whether an earlier try has fixed the strategy's size.
        seriation: The method that orders the wires, or None to keep the layer's order.
        wire_order: The result of that, once it is known.
        orders_as_begun: Whether the fit carries on one of a release up to 0.4.0, whose weights and
            paid jobs are for the order that those found.
        learning_rate: The user's own, or None for the strategy's.
        keeps_steps: Whether the user has set their number.
    """

    layer: LayerConfig
    metric: Metric
    strategy: Strategy
    name: RunName
    optimizer: str
    learning_rate: float | None
    keeps_steps: bool
    callbacks: tuple[Callback, ...]
    verbose: bool | str
    random_state: Any
    named_shots: int | None = None
    is_resumed: bool = False
    seriation: str | None = None
    wire_order: WireOrder | None = None
    orders_as_begun: bool = False


def resolve_config(params: Params, data: TrainingData, context: ExecutionContext) -> TrainingConfig:
    """Check every keyword, and resolve each "auto". Nothing is run on the device."""
    require_count("n_components", params.n_components, highest=3)
    options, metric = (
        loop_options(params),
        resolve_metric(params, data.metric_points, data.distances),
    )
    counting = context.counting()
    kind = _strategy_class(params, data, counting)
    layer = _layer_config(params, data, kind)
    probe = layer.build(counting)
    if kind is Warm and params.strategy == "auto" and not can_be_simulated(probe, data.points):
        kind, layer = Scratch, _layer_config(params, data, Scratch)
        probe = layer.build(counting)
    metric.is_dense(probe.device_spec, kind.all_pairs)
    if probe.device_spec.capabilities.is_native and isinstance(probe, QuantumEmbedding):
        require_room_to_train(probe.sample_circuits(data.points)[0].structure)

    name = _run_name(params, data, context, kind, probe)
    strategy, notes = kind.at_full_size(params, data, probe), context.notes(name)
    if is_resumed := STRATEGY_NOTE in notes and not notes.get(NOTHING_SPENT):
        strategy = strategy.restored(notes[STRATEGY_NOTE])
    return TrainingConfig(
        layer,
        metric,
        strategy,
        name,
        **options,
        named_shots=params.train_shots,
        is_resumed=is_resumed,
        **_order_options(params, data, probe, notes),
    )


def _order_options(
    params: Params, data: TrainingData, probe: CircuitMap, notes: dict[str, Any]
) -> dict[str, Any]:
    """The fields of a `TrainingConfig` for the wire order. A resumed fit keeps the one it had."""
    if data.are_distances:
        return {}
    if notes and ORDER_NOTE not in notes:
        method = seriation_method(params, probe, MAX_AUTO_SITES)
        is_kept = method == "gain" and data.is_chain(probe.device_spec)
        return {"seriation": None if is_kept else method, "orders_as_begun": True}
    if (method := seriation_method(params, probe, data.max_seriated_sites)) is None:
        return {}
    order = data.wire_order(method)
    sites = np.array(notes.get(ORDER_NOTE, order.sites))
    return {"seriation": method, "wire_order": order._replace(sites=sites)}


def loop_options(params: Any) -> dict[str, Any]:
    """The checked fields of a `TrainingConfig` that every estimator has keywords for."""
    rate, steps, given = params.learning_rate, params.max_iter, params.callbacks
    callbacks = [given] if callable(given) else given or []
    if not (isinstance(callbacks, Sequence) and all(map(callable, callbacks))):
        raise InputError(f"callbacks must be a function or a list of them, not {given!r}.")
    return {
        "optimizer": require_choice("optimizer", params.optimizer, ("adam", "sam")),
        "learning_rate": None if rate == "auto" else require_positive("learning_rate", rate),
        "keeps_steps": steps != "auto" and require_count("max_iter", steps, 0) >= 0,
        "callbacks": tuple(callbacks),
        "verbose": params.verbose,
        "random_state": params.random_state,
    }


def with_wire_order(config: TrainingConfig, data: TrainingData, spec: DeviceSpec) -> TrainingConfig:
    """The config with its wire order, which is noted in the journal of the spec's run."""
    if config.wire_order is not None:
        if not config.orders_as_begun:
            spec.context.run.note(ORDER_NOTE, config.wire_order.sites.tolist())
        return config
    if config.seriation is None:
        return config
    similarity = data.similarity(spec)  # as that release did, so that its paid jobs are read again
    order = WireOrder(best_links(similarity, config.seriation), similarity)
    return replace(config, wire_order=order)


def named_strategy(params: Params) -> type[Strategy]:
    """The strategy for shots that the keyword names. "auto" starts from a warm start."""
    return STRATEGIES.get(require_choice("strategy", params.strategy, ("auto", *STRATEGIES)), Warm)


def _strategy_class(
    params: Params, data: TrainingData, counting: ExecutionContext
) -> type[Strategy]:
    on_shots = named_strategy(params)
    if data.n_shots:
        return FromShadows
    return on_shots if DeviceSpec(counting, params.shots).shots else Exact


def _layer_config(params: Params, data: TrainingData, kind: type[Strategy]) -> LayerConfig:
    keywords = data.layer_keywords(params, kind.for_shots) | kind.layer_keywords
    is_network = keywords["head"] in ("auto", "network") and params.scale is None
    if is_network and not kind.for_shots and params.train_shots is None:
        keywords["train_shots"] = data.default_shots
    return LayerConfig(data.layer_class, data.n_sites, keywords | {"packed": kind.packed})


def _run_name(
    params: Params, data: TrainingData, context: ExecutionContext, kind: Any, probe: CircuitMap
) -> RunName:
    """The name of the fit. One that an earlier release began with another model is refused."""
    mixes = isinstance(probe, QuantumEmbedding) and probe.inputs.mixes  # their prior has changed
    label = None if kind is Textbook else kind.name
    name = context.name_of(
        "fit", lambda: fit_identity(params, f"{label} mix" if mixes else label, data, probe)
    )
    if context.provider.is_paid and not data.n_shots:
        for former in former_identities(params, data, kind, context.counting()):
            context.refuse_if_renamed(name, former)
    return name
