"""How far a chip's errors would move a map's points, predicted from its calibration.

A point's displacement is the distance that it moves, in radii of its neighbourhood: the ball round
it that holds a fifth of the map's points. A map's displacement is the mean over points.
"""

from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial.distance import cdist

from pl_qtsne.circuits.light_cone import cones_by_word
from pl_qtsne.errors import NoSignalError
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.nn.circuit_function import expectations
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.runs.usage import MAX_FIT_DISPLACEMENT, MAX_TRANSFORM_DISPLACEMENT, ChipPlan, Usage
from pl_qtsne.seeds import random_sample
from pl_qtsne.states.base import States
from pl_qtsne.training.config import TrainingConfig
from pl_qtsne.training.data import TrainingData
from pl_qtsne.training.distillation import Guidance
from pl_qtsne.training.fit import signals_of, train_map
from pl_qtsne.training.fitted import FittedMap
from pl_qtsne.training.strategies import Exact, can_be_simulated

Points = np.ndarray | States

_NEIGHBOURHOOD = 0.2  # of the map's points
_LEAST_RADIUS = 0.2  # of the map's own: a tight cluster may move further than it is wide
_SAMPLED_POINTS, _SAMPLED_NEIGHBOURS = 64, 2000
_LEAST_SIGNAL = 0.01
_MISSED_SHARE = 0.3  # of a word's damping, by which the calibration is taken to misjudge it
_TRIAL_POINTS, _TRIAL_STEPS, _TRIAL_WIRES = 100, 150, 10
_SAFE_SIGNAL = 0.9  # with so much, a fit is spared the trial
_WEAK_SIGNAL, _FEWEST_SHOTS = 0.5, 64  # where no trial can be simulated

_LESS_DEPTH = (
    "fewer qubits or layers, or states as shallow circuits (a state vector of n qubits takes about "
    "2^(n+1) entangling gates)"
)
_OVERRIDE = (
    "To run it all the same, set min_signal = 0 under [mitigation] in a copy of the config, "
    "or pass mitigation={'min_signal': 0} to qp.device('qtsne.qiskit', ...)."
)


class Forecast(NamedTuple):
    """The readouts' mean signal, and the displacement, or None where it cannot be simulated."""

    signal: float
    displacement: float | None


def signal_correction(fitted: FittedMap, layer: CircuitMap, points: Points) -> Any:
    """The factors that give each word the signal that it had in training.

    It refuses to place points where the chip would still put them among other points.

    Args:
        layer: The fitted one, on the device that would place the scaled rows or states.
    """
    context, signals = layer.device_spec.context, signals_of(layer, points)
    if signals is None or fitted.signals is None:
        return 1 if fitted.signals is None else fitted.signals
    if _is_guarded(context):
        signal, displacement = forecast_transform(fitted, layer, points)
        if displacement is not None and displacement > MAX_TRANSFORM_DISPLACEMENT:
            raise NoSignalError(
                f"{_figures(context, signal, displacement, MAX_TRANSFORM_DISPLACEMENT)} Fit the "
                f"model on this device, so that its head learns the chip's values, or use "
                f"{_LESS_DEPTH}. {_OVERRIDE}"
            )
    return fitted.signals / signals.clip(_LEAST_SIGNAL)


def require_faithful_fit(
    config: TrainingConfig, data: TrainingData, context: ExecutionContext
) -> None:
    """Refuse a fit whose map would be lost in the shot noise that a weak signal magnifies."""
    if not _is_guarded(context):
        return
    module = config.layer.build(context.counting())
    if (
        signals := signals_of(module, _sample(data.points))
    ) is None or signals.mean() >= _SAFE_SIGNAL:
        return
    signal, displacement = forecast_fit(config, data, module)
    if displacement is None:
        worth = module.shots * signal**2
        if signal >= _WEAK_SIGNAL or worth >= _FEWEST_SHOTS:
            return
        figures = (
            f"{_signal_kept(context, signal)}, so {module.shots:,} shots would tell as much as "
            f"{worth:.0f} without errors. A map needs {_FEWEST_SHOTS}, so nothing was run."
        )
    elif displacement > MAX_FIT_DISPLACEMENT:
        figures = _figures(context, signal, displacement, MAX_FIT_DISPLACEMENT)
    else:
        return
    raise NoSignalError(
        f"{figures} Use more than {module.shots:,} shots, or {_LESS_DEPTH}. {_OVERRIDE}"
    )


def with_forecast(
    usage: Usage,
    config: TrainingConfig,
    data: TrainingData,
    context: ExecutionContext,
    fitted: FittedMap | None,
) -> Usage:
    """A plan with its displacements, if the device is a chip.

    Args:
        fitted: An earlier fit, whose `transform` of the same data is predicted too.
    """
    layer, placed = config.layer.build(context.counting()), None
    if signals_of(layer, _sample(data.points)) is None:
        return usage
    if fitted is not None and _can_place(fitted, data):
        points = data.points if fitted.scaler is None else fitted.scaler(vars(data)["rows"])
        on_chip = fitted.module.on(context.counting(), layer.shots, packed=config.strategy.packed)
        placed = forecast_transform(fitted, on_chip, points)
    signal, displacement = forecast_fit(config, data, layer)
    return ChipPlan(
        **asdict(usage),
        signal=signal,
        displacement=displacement,
        transform_displacement=placed.displacement if placed else None,
    )


@torch.no_grad()
def forecast_transform(fitted: FittedMap, layer: Any, points: Points) -> Forecast:
    """The shift of points by the error of `signal_correction` and the noise that it magnifies."""
    signals = signals_of(layer, sample := _sample(points)).clip(_LEAST_SIGNAL)
    learnt = signals if fitted.signals is None else fitted.signals
    error = (signals / learnt) ** _MISSED_SHARE
    if can_be_simulated(layer, sample):
        values = learnt * _exact_values(layer, sample)
        noise = np.random.default_rng(0).standard_normal(values.shape)
        noise *= np.sqrt(((learnt / signals) ** 2 - 1).clip(0) / layer.shots)
        before, after = _head(layer, values), _head(layer, error * values + noise)
    else:  # the map shrinks towards the point at which every readout is 0
        origin, before = _head(layer, 0 * signals[:1]), _sample(fitted.embedding)
        after = origin + (before - origin) * error.mean()
    blur = fitted.shot_needs.scatter_at(layer.shots)
    return Forecast(float(signals.mean()), displacement_of(before, after, fitted.embedding, blur))


def forecast_fit(config: TrainingConfig, data: TrainingData, layer: Any) -> Forecast:
    """The scatter that the chip adds to a trial fit, which is short and on the exact simulator.

    A head that trains on the chip's values makes up for their damping, but magnifies their shot
    noise: with signal s, a word's variance in one shot grows by 1/s² − 1.

    Args:
        layer: The untrained one, on the chip.
    """
    if _widest(layer, sample := _sample(data.points)) > _TRIAL_WIRES:
        return Forecast(float(np.mean(signals_of(layer, sample))), None)
    trial, points = _trial_fit(config, data, layer)
    on_chip = trial.module.on(layer.device_spec.context, packed=config.strategy.packed)
    signals = signals_of(on_chip, _sample(points))
    shares = signals.mean(axis=0).clip(1e-6, 1)
    values = _exact_values(trial.module, points)
    noise = np.random.default_rng(0).standard_normal(values.shape)
    read = values + noise * np.sqrt((shares**-2 - 1) / layer.shots)
    if config.strategy.n_warm_steps and layer.head_kind != "network":  # which is calibrated
        # A few steps undo only the damping that all readouts share.
        read += (shares / shares.mean() - 1) * (values - values.mean(axis=0))
    before, after = _head(trial.module, values), _head(trial.module, read)
    blur = trial.shot_needs.scatter_at(layer.shots)
    return Forecast(float(signals.mean()), displacement_of(before, after, before, blur))


def displacement_of(
    before: np.ndarray, after: np.ndarray, embedding: np.ndarray, blur: float = 0.0
) -> float:
    """The mean of |after − before| / radius, for (points, dimensions) arrays on a map.

    Args:
        blur: The scatter that points have on any device, which widens each neighbourhood.
    """
    others = _sample(embedding, _SAMPLED_NEIGHBOURS)
    radii = np.quantile(cdist(before, others), _NEIGHBOURHOOD, axis=1)
    least = max(_LEAST_RADIUS * np.sqrt(others.var(axis=0).sum()), 1e-12)
    return float(
        np.mean(np.linalg.norm(after - before, axis=1) / np.hypot(radii.clip(least), blur))
    )


def _trial_fit(
    config: TrainingConfig, data: TrainingData, layer: CircuitMap
) -> tuple[FittedMap, Points]:
    """The same model, trained briefly on some of the points, and those points."""
    rows, full = _sample(np.arange(len(data.points)), _TRIAL_POINTS), config.strategy
    exact = {"shots": None, "train_shots": layer.shots, "packed": False, "n_points": len(rows)}
    n_steps = min(_TRIAL_STEPS, full.n_warm_steps + full.n_steps)
    strategy = Exact(n_steps, exaggerates=full.exaggerates)
    if layer.head_kind == "network":
        guidance = Guidance(n_steps // 2, len(rows))
        strategy = Exact(n_steps, learning_rate=data.network_rate, guidance=guidance)
    trial = replace(
        config,
        layer=replace(config.layer, keywords=config.layer.keywords | exact),
        metric=config.metric.subset(rows).exact(),
        strategy=strategy,
        named_shots=None,
        optimizer="adam",
        callbacks=(),
        verbose=False,
        random_state=0,
    )
    sample = replace(data, points=data.points[rows])
    return train_map(trial, sample, ExecutionContext()), sample.points


@torch.no_grad()
def _exact_values(layer: CircuitMap, points: Points) -> np.ndarray:
    batches = layer.circuits(points)
    return expectations(batches, DeviceSpec().runner(batches[0].structure.n_wires), None).numpy()


@torch.no_grad()
def _head(layer: CircuitMap, values: np.ndarray) -> np.ndarray:
    return layer.apply_head(torch.from_numpy(values)).numpy()


@torch.no_grad()
def _widest(layer: CircuitMap, points: Points) -> int:
    """The most wires that a trial would simulate together. Fidelities take whole states."""
    structure = layer.circuits(points)[0].structure
    if isinstance(points, States):
        return structure.n_wires
    return max(wires.bit_count() for wires in cones_by_word(structure).wires)


def _sample(points: Any, most: int = _SAMPLED_POINTS) -> Any:
    return points[np.sort(random_sample(len(points), most))]


def _can_place(fitted: FittedMap, data: TrainingData) -> bool:
    layer = fitted.module
    is_like = isinstance(layer, data.layer_class) and data.n_sites == layer.n_features
    return is_like and layer.scale != "per_point"


def _is_guarded(context: ExecutionContext) -> bool:
    """A run that has begun to spend is left to finish, whatever the calibration is now."""
    return context.provider.checks_signal and not context.run.usage.jobs


def _signal_kept(context: ExecutionContext, signal: float) -> str:
    name = context.provider.name
    return f"By the calibration of {name}, this model's readouts keep {signal:.0%} of their signal"


def _figures(context: ExecutionContext, signal: float, displacement: float, limit: float) -> str:
    return (
        f"{_signal_kept(context, signal)}, and its points would be displaced by {displacement:.2f} "
        f"times the radius of their neighbourhoods. Beyond {limit} a map misleads, so "
        "nothing was run."
    )
