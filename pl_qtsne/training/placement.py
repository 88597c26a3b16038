"""New rows or states on a fitted map: their points and their novelty, from one reading."""

from collections import OrderedDict
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from pl_qtsne.analysis.novelty import Features, warn_of_strangers
from pl_qtsne.errors import InputError
from pl_qtsne.execution.context import ExecutionContext, context_of
from pl_qtsne.nn.circuit_map import CircuitMap
from pl_qtsne.nn.head import cannot_place_new_points
from pl_qtsne.runs.ledger import resumable_until_saved
from pl_qtsne.states.base import States, require_states
from pl_qtsne.states.measured import MeasuredStates
from pl_qtsne.training.config import named_strategy
from pl_qtsne.training.correlator_fit import table_model
from pl_qtsne.training.displacement import signal_correction
from pl_qtsne.training.fit import read_words, signals_of
from pl_qtsne.training.fitted import FittedMap
from pl_qtsne.training.measure_once import new_correlators
from pl_qtsne.training.novelty_fit import correlator_features, row_features, undamped
from pl_qtsne.training.validation import checked_points

_MOST_READINGS = 64


class Placement(NamedTuple):
    """The (N, n_components) points of new data, and their (N,) novelty if the model has one."""

    points: np.ndarray
    novelty: np.ndarray | None


class _Reading(NamedTuple):
    points: np.ndarray | None  # None once `place` has given them out
    novelty: np.ndarray | None
    far: np.ndarray = np.zeros(0, dtype=int)  # what a model without a novelty can tell


# The last readings of states, by fitted layer. They are no part of a model, nor of its copies.
_readings: WeakKeyDictionary[CircuitMap, OrderedDict[str, _Reading]] = WeakKeyDictionary()


def place(model: Any, X: Any, stacklevel: int) -> Placement:
    """Read X, and warn of strangers. Only points that `novelty_of` has read are not read again."""
    fitted: FittedMap = model._fitted()
    key, kept = _kept_reading(model, X)
    with resumable_until_saved():  # the shots are paid for before the novelty is worked out
        points, novelty, far = kept if kept and kept.points is not None else _read(model, X)
    assert points is not None
    _keep(fitted, key, _Reading(None, novelty))
    if fitted.novelty is not None and novelty is not None:
        far, novelty = fitted.novelty.strangers(novelty), novelty.copy()
    noun = "states" if isinstance(X, States) else "rows"
    warn_of_strangers(far, len(points), noun, stacklevel + 1)
    return Placement(points, novelty)


def novelty_of(model: Any, X: Any) -> np.ndarray:
    """The novelty of X, from its last reading on the same device and shots if there is one."""
    fitted: FittedMap = model._fitted()
    if fitted.novelty is None:
        raise InputError(
            "This model was saved by an earlier release, which kept nothing to score novelty with. "
            "Fit it again on its training data, as in model.fit(X), and save that. transform "
            "works as before."
        )
    if fitted.scaler is not None and fitted.correlators is None:
        return fitted.novelty(_row_features(fitted, checked_points(model, X, fitted)))
    key, kept = _kept_reading(model, X)
    with resumable_until_saved():
        _keep(fitted, key, reading := kept or _read(model, X))
    return np.array(reading.novelty)


def layer_on_device(model: Any, packed: bool = False) -> Any:
    """The trained layer, with the `device` and `shots` that are set now."""
    needed = model.shots_needed_
    return model.module_.on(context_of(model), model.shots, default_shots=needed, packed=packed)


def _read(model: Any, X: Any) -> _Reading:
    fitted: FittedMap = model._map
    score, scaler, correlators = fitted.novelty, fitted.scaler, fitted.correlators
    if fitted.module.scale == "per_point":
        raise cannot_place_new_points()
    if correlators is not None and scaler is not None:
        estimates, factors = new_correlators(model, require_states(X), context := context_of(model))
        _note_loading(model, context)
        if not scaler.holds_rows:  # a state beyond the end of a sweep belongs at that end
            scaler = replace(scaler, anchors=None)
        rows = correlators.project(estimates)
        points = _read_out(table_model(model), scaler(rows))[0]
        if score is None:
            far = np.union1d(correlators.far_outside(estimates), scaler.far_outside(rows))
            return _Reading(points, None, far)
        return _Reading(points, score(correlator_features(estimates, factors)))
    given = checked_points(model, X, fitted)
    if scaler is not None:
        points = _read_out(model, scaler(given))[0]
        if score is None:
            return _Reading(points, None, scaler.far_outside(given))
        return _Reading(points, score(_row_features(fitted, given)))
    points, words, layer = _read_out(model, given)
    _note_loading(model, layer.device_spec.context)
    if score is None:
        return _Reading(points, None)
    signals = signals_of(layer, given)
    return _Reading(points, score(words if signals is None else undamped(words, signals)))


def _note_loading(model: Any, context: ExecutionContext) -> None:
    if context.loading is not None:
        model._loading = context.loading


def _read_out(model: Any, inputs: Any) -> tuple[np.ndarray, Features, CircuitMap]:
    layer = layer_on_device(model, named_strategy(model).packed)
    model._map.shot_needs.warn_if_short(None if getattr(inputs, "n_shots", None) else layer.shots)
    correction = partial(signal_correction, model._map, layer, inputs)
    return *read_words(layer, inputs, correction), layer


def _row_features(fitted: FittedMap, rows: np.ndarray) -> Features:
    assert fitted.scaler is not None
    return Features(rows) if fitted.takes_distances else row_features(fitted.scaler, rows)


def _kept_reading(model: Any, X: Any) -> tuple[str | None, _Reading | None]:
    """The key of X on the model's device, or None if no device reads it, and any last reading."""
    if not isinstance(X, States) or isinstance(X, MeasuredStates):
        return None, None
    key = context_of(model).name_of("reading", lambda: [X.identity(), model.shots]).fingerprint
    return key, _readings.get(model.module_, OrderedDict()).get(key)


def _keep(fitted: FittedMap, key: str | None, reading: _Reading) -> None:
    if key is not None:
        kept = _readings.setdefault(fitted.module, OrderedDict())
        kept[key] = reading
        kept.move_to_end(key)
        if len(kept) > _MOST_READINGS:
            kept.popitem(last=False)
