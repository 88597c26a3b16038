"""How far a chip's errors would move a map's points, predicted from its calibration.

A point's displacement is the distance that it moves, in radii of its neighbourhood: the ball round
it that holds a fifth of the map's points. A map's displacement is the mean over points.
"""

import warnings
from dataclasses import asdict
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.spatial.distance import cdist

from pl_qtsne.circuits.batch import Batch
from pl_qtsne.circuits.layered import Angles
from pl_qtsne.circuits.light_cone import cones_by_word
from pl_qtsne.errors import MapWarning, NoSignalError
from pl_qtsne.execution.context import Venue
from pl_qtsne.execution.device_spec import Connection
from pl_qtsne.nn.circuit_function import expectations
from pl_qtsne.nn.state_embedding import StateEmbedding
from pl_qtsne.runs.usage import (
    MAX_FIT_DISPLACEMENT,
    MAX_TRANSFORM_DISPLACEMENT,
    ChipPlan,
    Usage,
)
from pl_qtsne.states.base import States
from pl_qtsne.states.shadows import Shadows
from pl_qtsne.training.fit import Data, checked_fit
from pl_qtsne.training.fitted import FittedMap
from pl_qtsne.training.planned import Fit
from pl_qtsne.training.recipe import EXACT, Recipe, can_be_simulated, shaped

Points = np.ndarray | States

_NEIGHBOURHOOD = 0.2  # of the map's points
_LEAST_RADIUS = 0.2  # of the map's own: a tight cluster may move further than it is wide
_SAMPLED_POINTS, _SAMPLED_NEIGHBOURS = 64, 2000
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


def require_faithful_transform(
    fitted: FittedMap, points: Points, venue: Venue, packs: bool
) -> None:
    """Refuse to place scaled rows or states where the chip would put them among other points."""
    if not _is_guarded(venue, points):
        return
    signal, displacement = forecast_transform(fitted, points, venue, packs)
    if displacement is not None and displacement > MAX_TRANSFORM_DISPLACEMENT:
        figures = _figures(venue, signal, displacement, MAX_TRANSFORM_DISPLACEMENT)
        is_for_shots = fitted.module.train_shots or fitted.embedding_std is not None
        sturdier = "" if is_for_shots else "or with train_shots=1024, which makes it sturdier, "
        raise NoSignalError(
            f"{figures} Fit the model on this device, so that its head learns the chip's values, "
            f"{sturdier}or use {_LESS_DEPTH}. {_OVERRIDE}"
        )


def require_faithful_fit(fit: Fit, data: Data, venue: Venue, recipe: Recipe) -> None:
    """Refuse a fit whose map would be lost in the shot noise that a weak signal magnifies."""
    if not _is_guarded(venue, fit.points):
        return
    module = _untrained(fit, venue, recipe)
    if _signals(module, _sample(fit.points), venue, recipe.saves_shots).mean() >= _SAFE_SIGNAL:
        return
    signal, displacement = forecast_fit(fit, data, venue, recipe)
    if displacement is None:
        worth = module.shots * signal**2
        if signal >= _WEAK_SIGNAL or worth >= _FEWEST_SHOTS:
            return
        figures = (
            f"{_signal_kept(venue, signal)}, so {module.shots:,} shots would tell as much as "
            f"{worth:.0f} without errors. A map needs {_FEWEST_SHOTS}, so nothing was run."
        )
    elif displacement > MAX_FIT_DISPLACEMENT:
        figures = _figures(venue, signal, displacement, MAX_FIT_DISPLACEMENT)
    else:
        return
    raise NoSignalError(
        f"{figures} Use more than {module.shots:,} shots, or {_LESS_DEPTH}. {_OVERRIDE}"
    )


def with_forecast(
    usage: Usage, fit: Fit, data: Data, venue: Venue, recipe: Recipe, fitted: FittedMap | None
) -> Usage:
    """A plan with its displacements, if the device is a chip.

    Args:
        fitted: An earlier fit, whose `transform` of the same data is predicted too.
    """
    if not _is_on_chip(venue, fit.points):
        return usage
    placed = None
    if fitted is not None and _can_place(fitted, data.points):
        points = data.points if fitted.scaler is None else fitted.scaler(np.asarray(data.points))
        placed = forecast_transform(fitted, points, venue, recipe.saves_shots).displacement
    signal, displacement = forecast_fit(fit, data, venue, recipe)
    return ChipPlan(
        **asdict(usage), signal=signal, displacement=displacement, transform_displacement=placed
    )


@torch.no_grad()
def forecast_transform(fitted: FittedMap, points: Points, venue: Venue, packs: bool) -> Forecast:
    """The shift of points whose readouts are damped otherwise than those that the head learnt."""
    module, sample = fitted.module, _sample(points)
    signals = _signals(module, sample, venue, packs)
    learnt = _learnt_signals(fitted, sample, venue, signals)
    if can_be_simulated(module, sample):
        values = _exact_values(module, sample)
        before, after = (_head(module, share * values) for share in (learnt, signals))
    else:  # the map shrinks towards the point at which every readout is 0
        origin, before = _head(module, 0 * signals[:1]), _sample(fitted.embedding)
        after = origin + (before - origin) * signals.mean() / learnt.mean()
    return Forecast(float(signals.mean()), displacement_of(before, after, fitted.embedding))


def forecast_fit(fit: Fit, data: Data, venue: Venue, recipe: Recipe) -> Forecast:
    """The scatter that the chip adds to a trial fit, which is short and on the exact simulator.

    A head that trains on the chip's values makes up for their damping, but magnifies their shot
    noise: with signal s, a word's variance in one shot grows by 1/s² − 1.
    """
    module, packs = _untrained(fit, venue, recipe), recipe.saves_shots
    if _widest(module, _sample(fit.points)) > _TRIAL_WIRES:
        return Forecast(float(_signals(module, _sample(fit.points), venue, packs).mean()), None)
    trial, points = _trial_fit(fit, data, recipe, module.shots)
    signals = _signals(trial.module, _sample(points), venue, packs)
    shares = signals.mean(axis=0).clip(1e-6, 1)
    values = _exact_values(trial.module, points)
    noise = np.random.default_rng(0).standard_normal(values.shape)
    read = values + noise * np.sqrt((shares**-2 - 1) / module.shots)
    if recipe.n_rehearsed:  # a few steps undo only the damping that all readouts share
        read += (shares / shares.mean() - 1) * (values - values.mean(axis=0))
    before, after = _head(trial.module, values), _head(trial.module, read)
    blur = trial.shot_needs.scatter / np.sqrt(module.shots)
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


class _SignalRunner:
    """Answers a batch with its words' signals in place of their values."""

    def __init__(self, venue: Venue, packs: bool) -> None:
        self._device, self._packs = _dry_device(venue), packs

    def run(self, batch: Batch) -> np.ndarray:
        from pl_qtsne.execution.qiskit_runner import predicted_signals

        return np.tile(predicted_signals(self._device, batch, self._packs), (len(batch), 1))


@torch.no_grad()
def _signals(module: Any, points: Points, venue: Venue, packs: bool) -> np.ndarray:
    """The (points, words) signals on a Qiskit backend."""
    runner: Any = _SignalRunner(venue, packs)
    return expectations(_circuits(module, points), runner, 1).numpy()


def _learnt_signals(fitted: FittedMap, points: Points, venue: Venue, now: np.ndarray) -> np.ndarray:
    """The signals with which a model was trained, where those of the current device are `now`."""
    module, layout, trained_on = fitted.module, fitted.layout, fitted.module.connection.venue
    if layout is not None and trained_on.choice.is_qiskit and not trained_on.is_paid:
        return _signals(module, points, trained_on, fitted.strategy != "textbook")
    # A model file keeps no calibration, so a chip of the fit is taken to be like this one. The
    # layout tells a chip from Aer, which has wire k on qubit k.
    is_exact = layout is None or (
        layout == list(range(len(layout))) != _dry_device(venue).layout(len(layout))
    )
    return np.ones_like(now) if is_exact else now


def _trial_fit(fit: Fit, data: Data, recipe: Recipe, shots: int) -> tuple[FittedMap, Points]:
    """The same model, trained briefly on some of the points, and those points as it takes them."""
    rows = _sample(np.arange(len(data.points)), _TRIAL_POINTS)
    distances = None if data.distances is None else data.distances[np.ix_(rows, rows)]
    settings = shaped(fit.settings, recipe.strategy, fit.points) | {
        **{"device": Venue("qtsne.qubit"), "shots": None, "train_shots": shots, "random_state": 0},
        **{"callbacks": None, "verbose": False, "optimizer": "adam", "fidelity_method": "auto"},
        **({"perplexity": "auto"} if len(rows) < len(data.points) else {}),
    }
    trial = checked_fit(data._replace(points=data.points[rows], distances=distances), settings)
    n_steps = min(_TRIAL_STEPS, recipe.n_rehearsed + recipe.n_steps)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", MapWarning)  # they would be about a map that nobody gets
        fitted = trial.train(settings, Recipe(EXACT, n_steps, exaggerates=recipe.exaggerates))
    return fitted, trial.points


def _untrained(fit: Fit, venue: Venue, recipe: Recipe) -> Any:
    settings = shaped(fit.settings, recipe.strategy, fit.points)
    return fit.new_module(settings | {"device": venue.dry(), "random_state": 0})


def _circuits(module: Any, points: Points) -> list[Angles]:
    weights, words = module.weights.double(), module.readouts.words
    if isinstance(module, StateEmbedding) and isinstance(points, States):
        return module.circuit.after(module.placed(points), weights, words)
    return module.circuit.angles(module.inputs(module.checked(points)), weights, words)


@torch.no_grad()
def _exact_values(module: Any, points: Points) -> np.ndarray:
    batches = _circuits(module, points)
    return expectations(batches, Connection().runner(batches[0].structure.n_wires), None).numpy()


@torch.no_grad()
def _head(module: Any, values: np.ndarray) -> np.ndarray:
    return module._through_head(torch.from_numpy(values)).numpy()


@torch.no_grad()
def _widest(module: Any, points: Points) -> int:
    """The most wires that a trial would simulate together. Fidelities take whole states."""
    structure = _circuits(module, points)[0].structure
    if isinstance(points, States):
        return structure.n_wires
    return max(wires.bit_count() for wires in cones_by_word(structure).wires)


def _sample(points: Any, most: int = _SAMPLED_POINTS) -> Any:
    """At random, since a stride could fall in step with the order of the points."""
    return points[np.sort(np.random.default_rng(0).permutation(len(points))[:most])]


def _can_place(fitted: FittedMap, points: Points) -> bool:
    width = points.n_qubits if isinstance(points, States) else points.shape[1]
    is_same_kind = isinstance(points, States) == (fitted.scaler is None)
    return is_same_kind and width == fitted.module.n_features and fitted.module.scale != "per_point"


def _dry_device(venue: Venue) -> Any:
    return venue.dry().runner(1, np.random.default_rng(0)).device


def _is_on_chip(venue: Venue, points: Points) -> bool:
    """Whether the points' circuits run on a backend that reports its errors."""
    if not venue.choice.is_qiskit or isinstance(points, Shadows) or not len(points):
        return False
    return any(_dry_device(venue).pipeline.transpiler.chip.errors.values())


def _is_guarded(venue: Venue, points: Points) -> bool:
    """A run that has begun to spend is left to finish, whatever the calibration is now."""
    is_new = not venue.is_dry and not venue.run.usage.jobs
    return (
        is_new
        and _is_on_chip(venue, points)
        and venue.choice.device.config.mitigation.min_signal > 0
    )


def _signal_kept(venue: Venue, signal: float) -> str:
    name = venue.choice.device.config.backend
    return f"By the calibration of {name}, this model's readouts keep {signal:.0%} of their signal"


def _figures(venue: Venue, signal: float, displacement: float, limit: float) -> str:
    return (
        f"{_signal_kept(venue, signal)}, and its points would be displaced by {displacement:.2f} "
        f"times the radius of their neighbourhoods. Beyond {limit} a map misleads, so "
        "nothing was run."
    )
