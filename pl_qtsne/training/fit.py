"""A whole fit, from checked data and the estimator's keywords to a trained map."""

from dataclasses import fields
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import torch

from pl_qtsne.analysis.landscape import Landscape, landscape
from pl_qtsne.errors import InputError, require_choice, require_count, require_flag
from pl_qtsne.execution.device_spec import Connection
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.nn.embedding import QuantumEmbedding
from pl_qtsne.nn.scaling import ColumnScaler
from pl_qtsne.nn.shadow_input import ShadowInput, settings_for_shadows
from pl_qtsne.nn.state_embedding import DeviceInput, StateEmbedding
from pl_qtsne.simulator.simulation import require_room_to_train
from pl_qtsne.states.base import States
from pl_qtsne.states.shadows import Shadows
from pl_qtsne.training.course import train_by
from pl_qtsne.training.fitted import FittedMap
from pl_qtsne.training.loop import Trainer
from pl_qtsne.training.planned import Fit
from pl_qtsne.training.recipe import STRATEGIES, Recipe
from pl_qtsne.training.shot_needs import ShotNeeds
from pl_qtsne.training.wire_order import given_order, seriated, seriation_method, similarity_of
from pl_qtsne.tsne.targets import Target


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
    require_choice("strategy", settings["strategy"], STRATEGIES)
    target, _ = from_keywords(Target, settings), from_keywords(Trainer, settings)
    target.metric_for(data.points, data.distances is not None)
    points, scaler = data.points, None
    if not isinstance(points, States):
        each_column = require_flag("scale_columns", settings["scale_columns"])
        scaler = ColumnScaler.of(points, each_column and not data.are_distances)
        points = scaler(points)
    new_module, train = partial(_new_module, points, data), partial(_fit_map, points, scaler, data)
    return Fit(settings, points, data.distances, new_module, train)


def _fit_map(
    points: np.ndarray | States,
    scaler: ColumnScaler | None,
    data: Data,
    settings: dict[str, Any],
    recipe: Recipe,
) -> FittedMap:
    if settings["learning_rate"] == "auto":
        settings = settings | {"learning_rate": recipe.highest_rate}
    target, trainer = from_keywords(Target, settings), from_keywords(Trainer, settings)
    module, similarity = _new_module(points, data, settings), None
    module.connection.packs = recipe.saves_shots
    if module.connection.is_native and not isinstance(points, States):
        require_room_to_train(module.sample_circuits(points)[0].structure)
    if not data.are_distances and (method := seriation_method(settings, module)):
        similarity = similarity_of(points, module.connection)
        module.reorder(seriated(similarity, method))
    objective = target.objective(points, data.distances, module.connection, recipe.strategy)
    x = _input_of(module, points)
    history, trajectory = train_by(recipe, trainer, module, x, objective)

    y, variance = (part.numpy() for part in module.settle(x))
    trained_for = module.shots or module.train_shots
    needs = ShotNeeds.estimate(y, variance, objective.quick_kl, trained_for, module.rng)
    shots = x.n_shots if isinstance(x, ShadowInput) else module.shots
    mixes = isinstance(module, QuantumEmbedding) and module.inputs.mixes
    if scaler is not None and mixes and recipe.strategy != "textbook":
        scaler = scaler.rebuilding_from(np.asarray(data.points))
    return FittedMap(
        module,
        scaler,
        data.are_distances,
        y,
        objective.kl(y),
        history,
        needs,
        trajectory.plane(),
        layout=_layout(module, x),
        seed=int(given) if isinstance(given := settings["random_state"], Integral) else None,
        strategy=recipe.strategy,
        embedding_std=None if shots is None else np.sqrt(variance / shots),
        similarity=similarity,
    )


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
    objective = target.objective(points, data.distances, Connection(), fitted.strategy)
    return landscape(module, _input_of(module, points), objective, fitted.plane, resolution)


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
