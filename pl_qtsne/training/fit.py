"""The stages of a fit that follow its plan, and the readout of a trained layer."""

import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import torch

from pl_qtsne.analysis.landscape import Trajectory
from pl_qtsne.analysis.novelty import Features
from pl_qtsne.analysis.shot_needs import ShotNeeds
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.loading import needs_loading
from pl_qtsne.nn.circuit_function import as_batch, expectations
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.nn.mps_input import MpsInput
from pl_qtsne.nn.shadow_input import ShadowInput
from pl_qtsne.plugins.qubit import NAME
from pl_qtsne.seeds import random_sample
from pl_qtsne.training.checkpoints import Checkpoints
from pl_qtsne.training.config import (
    STRATEGY_NOTE,
    Params,
    TrainingConfig,
    resolve_config,
    with_wire_order,
)
from pl_qtsne.training.data import TableData, TrainingData
from pl_qtsne.training.distillation import FreeMap, GuidedKL
from pl_qtsne.training.fitted import FittedMap
from pl_qtsne.training.identity import readout_identity
from pl_qtsne.training.loop import take_rows, train
from pl_qtsne.training.novelty_fit import (
    measured_features,
    readout_novelty,
    recording,
    table_novelty,
    word_features,
)
from pl_qtsne.training.pacing import Pacer
from pl_qtsne.training.strategies import can_be_simulated
from pl_qtsne.tsne.free_map import free_map
from pl_qtsne.tsne.loss import DenseKL, Loss, MiniBatchKL, SparseKL

_MOST_FREE_POINTS, _MOST_SYNTHETIC = 3000, 60_000
_POINTS_FOR_KL, _POINTS_FOR_ERROR_BARS, _DRAWS_FOR_ERROR_BARS = 1000, 50_000, (16, 500)
_MOST_USEFUL_SHOTS = 1024  # a head that trusts finer differences is misled by a chip's errors
_SAMPLED_POINTS, _SAMPLED_CIRCUITS = 16, 8  # which give the signals


def configure(params: Params, data: TrainingData, context: ExecutionContext) -> TrainingConfig:
    """The config of a fit, with its wire order if that needs no device."""
    config = resolve_config(params, data, context)
    return config if data.needs_device else with_wire_order(config, data, DeviceSpec())


def train_map(config: TrainingConfig, data: TrainingData, context: ExecutionContext) -> FittedMap:
    """Find the wire order and the affinities, train a layer, and read its map."""
    strategy, n_points = config.strategy, len(data.points)
    context.run.note(STRATEGY_NOTE, strategy.record())
    seed = context.run.seed if config.random_state is None else config.random_state
    layer = config.layer.build(context, seed)
    spec = layer.device_spec
    if order := with_wire_order(config, data, spec).wire_order:
        layer.reorder(order.sites)
    loss = config.metric.loss(spec, strategy.all_pairs)
    x = layer.prepare(data.points)

    trajectory, gradient = Trajectory(layer), strategy.gradient(layer, n_points, loss)
    checkpoints = Checkpoints(context, layer, layer.rng, gradient, trajectory)
    pacer = Pacer(context.run, gradient)
    if checkpoints.exists and data.n_shots:
        layer.train()(x)  # the denoising of shadows is worked out once, from the first weights
    objective: Loss = loss
    if strategy.batch_rows and isinstance(loss, SparseKL):
        objective = MiniBatchKL(loss, strategy.batch_rows, layer.rng)
    simulator = _warm_start_layer(layer, data) if strategy.n_warm_steps else None
    inputs, all_points = x, partial(_exact_map, layer, x)
    with data.training(layer, x):
        strategy.initialize(layer)
        if layer.head_kind == "network":
            start = _free_map(config, layer, loss)
            targets = None
            if count := min(
                strategy.guidance.n_synthetic * strategy.n_exact_steps // 4, _MOST_SYNTHETIC
            ):
                inputs = data.synthetic_rows(start.members, count, layer.rng)
                targets = inputs.targets(start.y)
            _normalize(
                layer, x, start, strategy.n_exact_steps > 0 and can_be_simulated(layer, data.points)
            )
            objective = GuidedKL(
                objective,
                loss,
                strategy.guidance._replace(n_synthetic=strategy.guidance.n_synthetic * bool(count)),
                start,
                all_points,
                layer.rng,
                targets,
                strategy.n_exact_steps,
            )
            gradient = strategy.with_head_work(gradient, layer, loss, start)
        sees_some = strategy.batch_rows or inputs is not x
        history = train(
            layer,
            inputs,
            objective,
            strategy.schedule,
            strategy.optimizer(config.optimizer, layer, config.learning_rate),
            gradient=gradient,
            simulator=simulator,
            checkpoints=checkpoints,
            pacer=pacer,
            callbacks=(trajectory, *config.callbacks),
            all_points=all_points if sees_some and config.callbacks else None,
            verbose=config.verbose,
        )

    with recording(layer) as readings:
        y, redraw = layer.settle(x, strategy.final_readout(layer))
    shots, kl = data.n_shots or layer.shots, loss.kl(y)
    if config.named_shots and not shots:
        kl = _kl_from_shots(layer, x, config.named_shots, loss)
    needs = ShotNeeds.estimate(y, redraw, loss.quick_kl)
    needs = replace(needs, shots=config.named_shots or max(needs.shots, layer.shots or 0))
    n_draws = int(np.clip(_POINTS_FOR_ERROR_BARS / n_points, *_DRAWS_FOR_ERROR_BARS))
    width = 0 if data.n_shots else _n_wires(layer, data)
    signals = signals_of(layer, layer.as_run(data.points)[:_SAMPLED_POINTS])
    if isinstance(data, TableData):
        novelty = table_novelty(data)
    elif data.n_shots or (layer.shots and (spec.capabilities.is_native or simulator is not None)):
        # Exact values are free here, and hold for every device that reads new states.
        twin = _exact_twin(layer)
        exact = twin.prepare(data.points) if needs_loading(data.points, spec) else x
        novelty = readout_novelty(layer.readouts.words, word_features(twin, exact))
    else:
        read = measured_features(readings[-1], layer, signals)
        novelty = readout_novelty(layer.readouts.words, read)
    return FittedMap(
        layer,
        data.fitted_scaler(layer),
        data.are_distances,
        y,
        kl,
        history,
        needs,
        trajectory.plane(),
        layout=spec.runner(width).layout(width) if width else None,
        seed=int(seed) if isinstance(seed, Integral) else None,
        strategy=strategy.name,
        embedding_std=np.sqrt(np.square(redraw(shots, n_draws) - y).mean(axis=0))
        if shots
        else None,
        similarity=order and order.similarity,
        signals=np.ones(len(layer.readouts.words)) if signals is None else signals.mean(axis=0),
        outliers=tuple(map(int, getattr(data, "outliers", ()))),
        novelty=novelty,
        n_warm_steps=strategy.n_warm_steps,
    )


def read_out(
    layer: CircuitMap, points: Any, correction: Callable[[], Any] = lambda: 1
) -> np.ndarray:
    """The outputs of a trained layer for scaled rows or for states, as one run on its device."""
    return read_words(layer, points, correction)[0]


def read_words(
    layer: CircuitMap, points: Any, correction: Callable[[], Any]
) -> tuple[np.ndarray, Features]:
    """`read_out`, and the words' values that it came from, before their correction.

    Args:
        correction: Gives a factor for the (points, words) values. It is called once the run has
            started, before any circuit, and may refuse it.
    """
    context, packed = layer.device_spec.context, layer.device_spec.packed
    identity = partial(readout_identity, layer, points)
    name = context.name_of("transform", identity)
    if packed and layer.device_spec.capabilities.is_chip:
        name = context.name_of("transform", lambda: [identity(), "packed"])
        context.refuse_if_renamed(name, identity)  # release 0.2.0 packed nothing

    @torch.no_grad()
    def read(where: ExecutionContext) -> Any:
        if where is not context:
            counted = layer.on(where, layer.shots, packed=packed)
            return counted(counted.prepare(points))
        factor, words = correction(), word_features(layer, x := layer.prepare(points))
        if isinstance(x, ShadowInput | MpsInput):  # no device has read these
            factor = 1
        return layer.apply_head(torch.from_numpy(factor * words.values)).numpy(), words

    return context.execute(name, read)


@torch.no_grad()
def signals_of(layer: CircuitMap, points: Any, runner: Any = None) -> Any:
    """The (points, words) signals on the layer's device, or None if that has no calibration.

    Of many different circuits only a few are transpiled. The others get their signals from a
    regression of ln(signal) on the number of entangling gates.

    Args:
        runner: One that only counts, if the caller wants to ask it for the layout afterwards.
    """
    spec = layer.device_spec
    if not spec.capabilities.is_chip or getattr(points, "n_shots", None) or not len(points):
        return None
    # A counting context, so that the run's own layouts are not fixed before it starts.
    runner = runner or DeviceSpec(spec.context.counting(), packed=spec.packed).runner(1)
    batches = layer.circuits(points)
    sizes = np.array([sum(len(g.wires) > 1 for g in b.structure.gates) for b in batches])
    ranks = np.linspace(0, len(batches) - 1, min(len(batches), _SAMPLED_CIRCUITS)).round()
    chosen = np.argsort(sizes, kind="stable")[ranks.astype(int)]
    found = [runner.signals(as_batch(batches[k], 1)) for k in chosen]
    if found[0] is None:
        return None
    design = np.column_stack([np.ones(len(sizes)), sizes - sizes[chosen].mean()])
    by_batch = np.exp(
        design @ np.linalg.lstsq(design[chosen], np.log(np.clip(found, 1e-6, None)))[0]
    )
    by_batch[chosen] = found
    signals = np.empty((len(points), len(layer.readouts.words)))
    for angles, own in zip(batches, by_batch, strict=True):
        signals[slice(None) if angles.rows is None else angles.rows] = own
    return signals


def _free_map(config: TrainingConfig, layer: CircuitMap, loss: DenseKL | SparseKL) -> FreeMap:
    """That of all the points, or of a sample of many if its affinities cost no shots."""
    members = np.sort(random_sample(loss.n_points, _MOST_FREE_POINTS))
    if len(members) < loss.n_points:
        if (
            config.metric.uses_device(layer.device_spec)
            and not layer.device_spec.is_exact_simulator
        ):
            members = np.arange(loss.n_points)
        else:
            loss = config.metric.subset(members).exact().loss(DeviceSpec())
    return FreeMap(members, free_map(loss.sparse(), layer.n_components, layer.rng))


@torch.no_grad()
def _normalize(layer: CircuitMap, x: Any, start: FreeMap, simulates: bool) -> None:
    """Scale the head for the free map, and for the first readouts if the simulator gives them."""
    layer.network.gain.fill_(start.y.std())
    if simulates:
        _exact_twin(layer)(take_rows(x, start.members), partial(_normalizing, layer, start.y.std()))


def _normalizing(layer: CircuitMap, gain: float, *job: Any) -> torch.Tensor:
    layer.normalize(values := expectations(*job), gain)
    return values


@torch.no_grad()
def _kl_from_shots(layer: CircuitMap, x: Any, shots: int, loss: DenseKL | SparseKL) -> float:
    """The mean KL of fresh readouts on the simulator."""
    sampled, count = layer.on(NAME, shots), min(-(-_POINTS_FOR_KL // loss.n_points), 8)
    return float(np.mean([loss.kl(sampled(x).numpy()) for _ in range(count)]))


def _warm_start_layer(layer: CircuitMap, data: TrainingData) -> CircuitMap:
    """The same weights on the simulator, with the noise of the device's shots."""
    simulator = layer.on(NAME).train()
    shots = layer.shots
    if shots and layer.head_kind == "network" and layer.device_spec.capabilities.is_noisy:
        shots = min(shots, _MOST_USEFUL_SHOTS)
    simulator.train_shots = layer.train_shots or shots
    simulator.device_spec.runner(_n_wires(layer, data))  # it draws a seed: before any checkpoint
    return simulator


@torch.no_grad()
def _n_wires(layer: CircuitMap, data: TrainingData) -> int:
    """The width of the circuits, with any qubits that purify mixed states."""
    return layer.circuits(data.points[:1])[0].structure.n_wires


def _exact_twin(layer: CircuitMap) -> CircuitMap:
    twin = copy.copy(layer)
    twin.train_shots, twin.rng = None, np.random.default_rng(0)  # the fit's stream is left alone
    return twin.on(NAME)


@torch.no_grad()
def _exact_map(layer: CircuitMap, x: Any) -> np.ndarray:
    return _exact_twin(layer)(x).numpy()
