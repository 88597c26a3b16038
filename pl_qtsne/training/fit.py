"""A whole fit, from checked data and the estimator's keywords to a trained map."""

from contextlib import nullcontext
from dataclasses import fields
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch

from pl_qtsne.devices.connection import Connection
from pl_qtsne.errors import InputError, require_count, require_flag
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.nn.embedding import QuantumEmbedding
from pl_qtsne.nn.loss import divergence
from pl_qtsne.nn.scaling import ColumnScaler
from pl_qtsne.nn.shadow_input import ShadowInput, settings_for_shadows
from pl_qtsne.nn.state_embedding import DeviceInput, StateEmbedding
from pl_qtsne.states.base import States
from pl_qtsne.states.shadows import Shadows
from pl_qtsne.training.checkpoints import Checkpoints
from pl_qtsne.training.fitted import FittedMap
from pl_qtsne.training.loop import Trainer
from pl_qtsne.training.mixing import regularised_mixing
from pl_qtsne.training.planned import Fit
from pl_qtsne.training.shot_needs import ShotNeeds
from pl_qtsne.training.targets import Target
from pl_qtsne.training.trajectory import Landscape, Trajectory, landscape
from pl_qtsne.training.wire_order import given_order, seriated, seriation_method

_STEPS_FOR_SHADOWS = 300  # their noise, not the optimiser, limits the map


class Data(NamedTuple):
    """What is to be mapped. With metric="precomputed" the rows are those of the distances."""

    points: np.ndarray | States
    distances: np.ndarray | None
    columns: list[str] | None
    are_distances: bool


def from_keywords(kind: Any, settings: dict[str, Any]) -> Any:
    """A dataclass made of those of the settings that are its fields."""
    return kind(
        **{field.name: settings[field.name] for field in fields(kind) if field.name in settings}
    )


def checked_fit(data: Data, settings: dict[str, Any]) -> Fit:
    """Every setting is checked before a circuit runs or the affinities take their memory."""
    require_count("n_components", settings["n_components"], highest=3)
    if isinstance(data.points, Shadows) and settings["max_iter"] == "auto":
        settings = settings | {"max_iter": _STEPS_FOR_SHADOWS}
    target, trainer = from_keywords(Target, settings), from_keywords(Trainer, settings)
    target.metric_for(data.points, data.distances is not None)
    points, scaler = data.points, None
    if not isinstance(points, States):
        each_column = require_flag("scale_columns", settings["scale_columns"])
        scaler = ColumnScaler.of(points, each_column and not data.are_distances)
        points = scaler(points)
    new_module, train = partial(_new_module, points, data), partial(_fit_map, points, scaler, data)
    return Fit(settings, trainer.n_steps, points, data.distances, new_module, train)


def _fit_map(
    points: np.ndarray | States, scaler: ColumnScaler | None, data: Data, settings: dict[str, Any]
) -> FittedMap:
    target, trainer = from_keywords(Target, settings), from_keywords(Trainer, settings)
    module = _new_module(points, data, settings)
    if not data.are_distances and (method := seriation_method(settings, module)):
        module.reorder(seriated(points, method, module.connection))
    x = _input_of(module, points)
    affinities = target.affinities(points, data.distances, module.connection)

    trajectory = Trajectory(module)
    checkpoints = Checkpoints(module.connection.venue, module.rng, trajectory)
    if checkpoints.exists and isinstance(points, Shadows):
        module.train()(x)  # their denoising is worked out once, from the first weights
    inputs = module.inputs if isinstance(module, QuantumEmbedding) else None
    with regularised_mixing(inputs, x) if inputs else nullcontext():
        history = trainer.train(module, x, affinities, trajectory, checkpoints=checkpoints)
    if inputs:
        inputs.limit_to(x)
    y, variance = (part.numpy() for part in module.settle(x))
    kl = divergence(y, affinities.numpy())[0]
    trained_for = module.shots or module.train_shots
    needs = ShotNeeds.estimate(y, variance, affinities.numpy(), kl, trained_for, module.rng)
    fitted = FittedMap(
        module, scaler, data.are_distances, y, kl, history, needs, trajectory.plane()
    )
    seed = int(given) if isinstance(given := settings["random_state"], Integral) else None
    return fitted._replace(layout=_layout(module, x), seed=seed)


def landscape_of(
    fitted: FittedMap, data: Data, settings: dict[str, Any], resolution: int
) -> Landscape:
    """The loss round a fit's path, on the exact simulator whatever the device."""
    if fitted.plane is None:
        raise InputError("This model has no path of three or more training steps. Fit it again.")
    if len(data.points) != len(fitted.embedding):
        raise InputError(
            f"The loss landscape is that of the {len(fitted.embedding):,} training points, but "
            f"{len(data.points):,} were passed."
        )
    points = data.points if fitted.scaler is None else fitted.scaler(np.asarray(data.points))
    module = fitted.module.on("qtsne.qubit")
    target = from_keywords(Target, settings | {"fidelity_method": "auto"})
    affinities = target.affinities(points, data.distances, Connection()).numpy()
    return landscape(module, _input_of(module, points), affinities, fitted.plane, resolution)


def _new_module(points: np.ndarray | States, data: Data, settings: dict[str, Any]) -> CircuitMap:
    chosen = settings | {
        "wire_order": given_order(settings["seriation"], data.columns),
        "n_points": len(points),
    }
    if isinstance(points, Shadows):
        chosen = settings_for_shadows(points, chosen)
    if isinstance(points, States) and settings["encoding"] is not None:
        raise InputError("States are not encoded, so leave encoding at None.")
    kind, n_sites = (
        (StateEmbedding, points.n_qubits)
        if isinstance(points, States)
        else (QuantumEmbedding, points.shape[1])
    )
    return kind.from_settings(n_sites, chosen)


def _layout(module: CircuitMap, x: Any) -> list[int] | None:
    if not module.connection.venue.choice.is_qiskit or isinstance(x, ShadowInput):
        return None
    width = x.parts[0].n_wires if isinstance(x, DeviceInput) else module.n_qubits
    device: Any = module.connection.runner(width).device
    return list(device.layout(width))


def _input_of(module: CircuitMap, points: np.ndarray | States) -> Any:
    return (
        module.prepare(points) if isinstance(module, StateEmbedding) else torch.from_numpy(points)
    )
