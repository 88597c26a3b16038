"""How far a chip's errors would move a map's points, predicted from its calibration.

A point's displacement is the distance that it moves, in radii of its neighbourhood: the ball round
it that holds a fifth of the map's points. A map's displacement is the mean over points.
"""

import copy
from dataclasses import asdict, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial.distance import cdist

from pl_qtsne.circuits.light_cone import cones_by_word
from pl_qtsne.errors import NoSignalError
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.loading import TRIAL_POINTS, TRIAL_WIRES, are_held, loaded, require_held
from pl_qtsne.nn.circuit_function import expectations
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.progress import showing
from pl_qtsne.runs.usage import MAX_FIT_DISPLACEMENT, MAX_TRANSFORM_DISPLACEMENT, ChipPlan, Usage
from pl_qtsne.seeds import random_sample
from pl_qtsne.states.base import States
from pl_qtsne.states.mps import MpsStates
from pl_qtsne.training.config import TrainingConfig
from pl_qtsne.training.data import TrainingData
from pl_qtsne.training.distillation import Guidance
from pl_qtsne.training.fit import signals_of, train_map
from pl_qtsne.training.fitted import FittedMap
from pl_qtsne.training.sizing import can_be_simulated
from pl_qtsne.training.strategies import Exact

Points = np.ndarray | States

_NEIGHBOURHOOD = 0.2  # of the map's points
_LEAST_RADIUS = 0.2  # of the map's own: a tight cluster may move further than it is wide
_SAMPLED_POINTS, _SAMPLED_NEIGHBOURS = 64, 2000
LEAST_SIGNAL = 0.01
# A word of value v and signal s, divided by s, is still off by (1/s − 1)·(offset + slope·v), as
# relaxation is not depolarising and Pauli paths are damped unequally. These are the spreads of the
# two over words: one and a half times those on fake_manila, fake_fez and fake_torino.
_OFFSET_ERROR, _SLOPE_ERROR = 0.1, 0.15
_LEFT_BY_A_FIT = 0.1  # the share of that error which a head does not learn on the chip
_MITIGATED_VARIANCE = 1.3  # of a shot, once readout error and the poorer copies are corrected
_SAME_DAMPING = 0.15  # the relative change of ln(signal) within which a chip counts as unchanged
_DRAWS = 32
_USUAL_VALUE = 0.3  # of a word that cannot be simulated
_TRIAL_STEPS = 150
_SAFE_SIGNAL = 0.9  # with so much, a fit is spared the trial
_WEAK_SIGNAL, _FEWEST_SHOTS = 0.5, 64  # where no trial can be simulated

_LESS_DEPTH = "fewer qubits or layers, or shallower circuits for the states"
OVERRIDE = (
    "To run it all the same, set min_signal = 0 under [mitigation] in a copy of the config, "
    "or pass mitigation={'min_signal': 0} to qp.device('qtsne.qiskit', ...)."
)


class Forecast(NamedTuple):
    """The readouts' mean signal, and the displacement, or None where it cannot be simulated."""

    signal: float
    displacement: float | None


class _Reading(NamedTuple):
    """The (points, words) signals on a chip, and whether the model was fitted on its qubits."""

    signals: np.ndarray
    is_as_fitted: bool


def signal_correction(fitted: FittedMap, layer: CircuitMap, points: Points) -> Any:
    """The factors that give each word the signal that the head expects.

    It refuses to place points where the chip would still put them among other points.

    Args:
        layer: A twin of the fitted one, on the device that would place the scaled rows or states.
            If its head is calibrated for another device, it loses that calibration.
    """
    spec, points = layer.device_spec, _as_loaded(layer, points)
    reading = _reading(fitted, layer, points)
    if reading is None:
        return _ideal_correction(fitted, layer, points)
    is_as_safe_as_its_fit = reading.is_as_fitted and reading.signals.mean() >= _SAFE_SIGNAL
    if is_guarded(spec.context) and not is_as_safe_as_its_fit:
        displacement = _transform_displacement(fitted, layer, points, reading)
        if displacement > MAX_TRANSFORM_DISPLACEMENT:
            signal = float(reading.signals.mean())
            raise NoSignalError(
                f"{figures_of(spec.context, signal, displacement, MAX_TRANSFORM_DISPLACEMENT)} Use "
                f"more than {layer.shots:,} shots, fit the model on this device so that its head "
                f"learns the chip's values, or use {_LESS_DEPTH}. {OVERRIDE}"
            )
    if not reading.is_as_fitted and _drop_calibration(layer):
        return 1 / reading.signals
    return 1 if fitted.signals is None else fitted.signals / reading.signals


def require_faithful_fit(
    config: TrainingConfig, data: TrainingData, context: ExecutionContext
) -> None:
    """Refuse a fit whose map would be lost in the shot noise that a weak signal magnifies."""
    if not is_guarded(context):
        return
    module = _untrained(config, context)
    data = replace(data, points=module.as_run(data.points))
    if isinstance(data.points, States):
        require_held(data.points, DeviceSpec(context))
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
            f"{signal_kept(context, signal)}, so {module.shots:,} shots would tell as much as "
            f"{worth:.0f} without errors. A map needs {_FEWEST_SHOTS}, so nothing was run."
        )
    elif displacement > MAX_FIT_DISPLACEMENT:
        figures = figures_of(context, signal, displacement, MAX_FIT_DISPLACEMENT)
    else:
        return
    raise NoSignalError(
        f"{figures} Use more than {module.shots:,} shots, or {_LESS_DEPTH}. {OVERRIDE}"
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
    layer, placed, given = _untrained(config, context), None, data.points
    data = replace(data, points=_as_loaded(layer, given))
    if signals_of(layer, _sample(data.points)) is None:
        return usage
    if fitted is not None and _can_place(fitted, data):
        points = given if fitted.scaler is None else fitted.scaler(vars(data)["rows"])
        on_chip = fitted.module.on(context.counting(), layer.shots, packed=config.strategy.packed)
        if reading := _reading(fitted, on_chip, points := on_chip.as_run(points)):
            placed = _transform_displacement(fitted, on_chip, points, reading)
    signal, displacement = forecast_fit(config, data, layer)
    return ChipPlan(
        **asdict(usage),
        signal=signal,
        displacement=displacement,
        transform_displacement=placed,
        holds_states=are_held(data.points) or not context.provider.checks_signal,
    )


def forecast_fit(config: TrainingConfig, data: TrainingData, layer: Any) -> Forecast:
    """The scatter that the chip adds to a trial fit, which is short and on the exact simulator.

    A head that trains on the chip's values makes up for their damping, but magnifies their shot
    noise.

    Args:
        layer: The untrained one, on the chip.
    """
    if _widest(layer, sample := _sample(data.points)) > TRIAL_WIRES:
        return Forecast(float(np.mean(signals_of(layer, sample))), None)
    trial, points = _trial_fit(config, data, layer)
    on_chip = trial.module.on(layer.device_spec.context, packed=config.strategy.packed)
    signals = signals_of(on_chip, points).clip(LEAST_SIGNAL)
    values, bias = _exact_values(trial.module, points), 0.0
    if config.strategy.n_warm_steps and layer.head_kind != "network":  # which is calibrated
        # A few steps undo only the damping that all readouts share.
        bias = (signals / signals.mean() - 1) * (values - values.mean(axis=0))
    missed = _LEFT_BY_A_FIT * np.abs(1 / signals - 1)
    before, after, blur = _drawn_maps(trial.module, values, signals, missed, layer.shots, bias)
    return Forecast(float(signals.mean()), displacement_of(before, after, trial.embedding, blur))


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


def systematic_errors(
    values: np.ndarray, missed: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(draws, points, words) errors of values after correction. `missed` is 1/s − 1 of a word."""
    offsets, slopes = rng.standard_normal((2, _DRAWS, 1, values.shape[1]))
    return missed * (_OFFSET_ERROR * offsets + _SLOPE_ERROR * slopes * values)


def _untrained(config: TrainingConfig, context: ExecutionContext) -> Any:
    """The fit's first layer, on a device that only counts."""
    layer = config.layer.build(context.counting())
    if config.wire_order:
        layer.reorder(config.wire_order.sites)
    return layer


def _as_loaded(layer: CircuitMap, points: Points) -> Points:
    if isinstance(points, States):
        return loaded(points, layer.device_spec, layer.wire_order)
    return points


def _ideal_correction(fitted: FittedMap, layer: CircuitMap, points: Points) -> Any:
    """`signal_correction` on a device without a calibration, which is taken to have no errors."""
    was_damped = fitted.signals is not None and (fitted.signals != 1).any()
    if (was_damped or layer.device_spec.capabilities.is_native) and _drop_calibration(layer):
        return 1
    if was_damped and len(points):
        reading = _Reading(np.ones((len(points), len(layer.readouts.words))), False)
        displacement = _transform_displacement(fitted, layer, points, reading)
        if displacement > MAX_TRANSFORM_DISPLACEMENT:
            raise NoSignalError(
                "This model has learnt the errors of the chip that it was fitted on. Without them, "
                f"{_displaced(displacement, MAX_TRANSFORM_DISPLACEMENT)} Place the points on that "
                "chip, or fit on the simulator or with the default head and strategy='warm'."
            )
    return 1 if fitted.signals is None else fitted.signals


@torch.no_grad()
def _reading(fitted: FittedMap, layer: CircuitMap, points: Points) -> _Reading | None:
    """None if the layer's device has no calibration."""
    spec = layer.device_spec
    if not spec.capabilities.is_chip:
        return None
    runner = DeviceSpec(spec.context.counting(), packed=spec.packed).runner(1)
    if (signals := signals_of(layer, points, runner)) is None:
        return None
    signals = signals.clip(LEAST_SIGNAL)
    width = layer.circuits(points[:1])[0].structure.n_wires
    is_as_fitted = fitted.layout == runner.layout(width)
    if is_as_fitted and fitted.signals is not None:  # small chips share their qubits' numbers
        then, now = np.log(fitted.signals.clip(LEAST_SIGNAL)), np.log(signals.mean(axis=0))
        is_as_fitted = np.abs(now - then).sum() <= _SAME_DAMPING * np.abs(then).sum()
    return _Reading(signals, bool(is_as_fitted))


def _drop_calibration(twin: CircuitMap) -> bool:
    """Make a calibrated network head take exact values. False if the head is of another kind."""
    if twin.head_kind != "network" or (twin.network.scale == 1).all():
        return False
    network = copy.deepcopy(twin.network)
    network.scale.fill_(1)
    network.offset.zero_()
    twin._modules = twin._modules | {"hidden": network}  # twins share this dictionary
    return True


@torch.no_grad()
def _transform_displacement(
    fitted: FittedMap, layer: CircuitMap, points: Points, reading: _Reading
) -> float:
    """That by the errors which `signal_correction` leaves, and by the noise that it magnifies."""
    rows, twin = _sample(np.arange(len(points))), copy.copy(layer)
    signals, sample = reading.signals[rows], points[rows]
    trained = signals if fitted.signals is None else fitted.signals.clip(LEAST_SIGNAL)
    expected = 1 if _drop_calibration(twin) else trained
    has_gates = layer.device_spec.capabilities.is_chip or not isinstance(points, MpsStates)
    if is_simulated := (
        has_gates and not getattr(points, "n_shots", None) and can_be_simulated(layer, sample)
    ):
        values = _exact_values(layer, sample)
    else:
        values = np.random.default_rng(0).normal(0, _USUAL_VALUE, signals.shape).clip(-1, 1)
    missed, bias = np.abs(1 / signals - 1), 0.0
    if reading.is_as_fitted:
        missed = np.abs(1 / signals - 1 / trained)
    elif fitted.signals is None:  # an older file, from a chip whose signals are not known
        bias = (np.sqrt(signals) - 1) * values
    elif expected is trained:  # the head has learnt the other chip's errors
        missed = np.hypot(missed, 1 / trained - 1)
    before, after, blur = _drawn_maps(twin, values, signals, missed, layer.shots, bias, expected)
    if not is_simulated:  # only the shifts mean something, so they start from the map's own points
        starts = np.resize(_sample(fitted.embedding), before.shape)
        before, after = starts, starts + after - before
    return displacement_of(before, after, fitted.embedding, blur)


def _drawn_maps(
    layer: CircuitMap,
    values: np.ndarray,
    signals: np.ndarray,
    missed: np.ndarray,
    shots: int | None,
    bias: Any = 0.0,
    expected: Any = 1.0,
) -> tuple[np.ndarray, np.ndarray, float]:
    """The exact map and the chip's for many draws of its errors, and an ideal sampler's scatter.

    Args:
        values, signals: The exact values and their signals, as (points, words).
        missed: The size of the systematic errors, which is 1/s − 1 on a chip new to the head.
        bias: A known error of the values.
        expected: The signals at which the head takes the values.
    """
    rng, shape = np.random.default_rng(0), (_DRAWS, *values.shape)

    def placed(drawn: np.ndarray) -> np.ndarray:
        return _head(layer, np.broadcast_to(expected * drawn, shape).reshape(-1, shape[2]).copy())

    errors = systematic_errors(values, missed, rng) + bias
    noise = rng.standard_normal(shape) / np.sqrt(shots or np.inf)
    errors += noise * np.sqrt((_MITIGATED_VARIANCE / signals**2 - 1).clip(0))
    before, sampled = placed(values), placed(values + noise * np.sqrt((1 - values**2).clip(0)))
    return before, placed(values + errors), float(np.linalg.norm(sampled - before, axis=1).mean())


@showing("Forecasting the errors")
def _trial_fit(
    config: TrainingConfig, data: TrainingData, layer: CircuitMap
) -> tuple[FittedMap, Points]:
    """The same model, trained briefly on some of the points, and those points."""
    rows, full = _sample(np.arange(len(data.points)), TRIAL_POINTS), config.strategy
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


def is_guarded(context: ExecutionContext) -> bool:
    """A run that has begun to spend is left to finish, whatever the calibration is now."""
    return context.provider.checks_signal and not context.run.usage.jobs


def signal_kept(context: ExecutionContext, signal: float) -> str:
    name = context.provider.name
    return f"By the calibration of {name}, this model's readouts keep {signal:.0%} of their signal"


def figures_of(context: ExecutionContext, signal: float, displacement: float, limit: float) -> str:
    return f"{signal_kept(context, signal)}, and {_displaced(displacement, limit)}"


def _displaced(displacement: float, limit: float) -> str:
    return (
        f"its points would be displaced by {displacement:.2f} times the radius of their "
        f"neighbourhoods. Beyond {limit} a map may mislead, so nothing was run."
    )
