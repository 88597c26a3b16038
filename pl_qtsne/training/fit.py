"""The stages of a fit that follow its plan, and the readout of a trained layer."""

import copy
from collections.abc import Callable
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
import torch

from pl_qtsne.analysis.landscape import Trajectory
from pl_qtsne.analysis.shot_needs import ShotNeeds
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.plugins.qubit import NAME
from pl_qtsne.training.checkpoints import Checkpoints
from pl_qtsne.training.config import (
    STRATEGY_NOTE,
    Params,
    TrainingConfig,
    resolve_config,
    with_wire_order,
)
from pl_qtsne.training.data import TrainingData
from pl_qtsne.training.fitted import FittedMap
from pl_qtsne.training.identity import readout_identity
from pl_qtsne.training.loop import train
from pl_qtsne.tsne.loss import MiniBatchKL, SparseKL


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
    if checkpoints.exists and data.n_shots:
        layer.train()(x)  # the denoising of shadows is worked out once, from the first weights
    batches = None
    if strategy.batch_rows and isinstance(loss, SparseKL):
        batches = MiniBatchKL(loss, strategy.batch_rows, layer.rng)
    simulator = _warm_start_layer(layer, data) if strategy.n_warm_steps else None
    with data.training(layer, x):
        strategy.initialize(layer)
        history = train(
            layer,
            x,
            batches or loss,
            strategy.schedule,
            strategy.optimizer(config.optimizer, layer, config.learning_rate),
            gradient=gradient,
            simulator=simulator,
            checkpoints=checkpoints,
            callbacks=(trajectory, *config.callbacks),
            all_points=partial(_exact_map, layer, x) if batches and config.callbacks else None,
            verbose=config.verbose,
        )

    y, variance = (part.numpy() for part in layer.settle(x))
    needs = ShotNeeds.estimate(
        y, variance, loss.quick_kl, layer.shots or layer.train_shots, layer.rng
    )
    shots = data.n_shots or layer.shots
    width = 0 if data.n_shots else _n_wires(layer, data)
    return FittedMap(
        layer,
        data.fitted_scaler(layer),
        data.are_distances,
        y,
        loss.kl(y),
        history,
        needs,
        trajectory.plane(),
        layout=spec.runner(width).layout(width) if width else None,
        seed=int(seed) if isinstance(seed, Integral) else None,
        strategy=strategy.name,
        embedding_std=None if shots is None else np.sqrt(variance / shots),
        similarity=order and order.similarity,
    )


def read_out(layer: CircuitMap, points: Any, check: Callable[[], None] | None = None) -> np.ndarray:
    """The outputs of a trained layer for scaled rows or for states, as one run on its device.

    Args:
        check: Is called once the run has started, before any circuit, and may refuse it.
    """
    context, packed = layer.device_spec.context, layer.device_spec.packed
    identity = partial(readout_identity, layer, points)
    name = context.name_of("transform", identity)
    if packed and layer.device_spec.capabilities.is_chip:
        name = context.name_of("transform", lambda: [identity(), "packed"])
        context.refuse_if_renamed(name, identity)  # release 0.2.0 packed nothing

    @torch.no_grad()
    def read(where: ExecutionContext) -> np.ndarray:
        own = layer if where is context else layer.on(where, layer.shots, packed=packed)
        return own(own.prepare(points)).numpy()

    return context.execute(name, read, check)


def _warm_start_layer(layer: CircuitMap, data: TrainingData) -> CircuitMap:
    """The same weights on the simulator, with the noise of the device's shots."""
    simulator = layer.on(NAME).train()
    simulator.train_shots = layer.train_shots or layer.shots
    simulator.device_spec.runner(_n_wires(layer, data))  # it draws a seed: before any checkpoint
    return simulator


@torch.no_grad()
def _n_wires(layer: CircuitMap, data: TrainingData) -> int:
    """The width of the circuits, with any qubits that purify mixed states."""
    return layer.circuits(data.points[:1])[0].structure.n_wires


@torch.no_grad()
def _exact_map(layer: CircuitMap, x: Any) -> np.ndarray:
    twin = copy.copy(layer)
    twin.train_shots, twin.rng = None, np.random.default_rng(0)  # the fit's stream is left alone
    return twin.on(NAME)(x).numpy()
