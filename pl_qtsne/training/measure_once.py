"""The choice between fidelity tests and one collection of shadows, for states on a device."""

import copy
import math
from typing import Any

import numpy as np

from pl_qtsne.errors import NoSignalError, TooLargeError
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.device_spec import DEFAULT_SHOTS, DeviceSpec
from pl_qtsne.measure.bases import LEAST_SETTINGS
from pl_qtsne.measure.collection import LEAST_SHOTS, Collection
from pl_qtsne.measure.loading import best_circuits, needs_loading, require_held
from pl_qtsne.progress import showing
from pl_qtsne.seeds import even_sample, seed_identity
from pl_qtsne.states.base import Estimates, States
from pl_qtsne.states.measured import MAX_QUBITS, MeasuredStates
from pl_qtsne.states.mps import MAX_DENSE_SITES, MpsStates
from pl_qtsne.states.stand_ins import stand_ins
from pl_qtsne.training.config import Params
from pl_qtsne.training.correlator_fit import fit_correlators, names_a_circuit, require_fit_keywords
from pl_qtsne.training.fit import configure
from pl_qtsne.training.fitted import FittedMap
from pl_qtsne.training.shadow_signal import (
    qubit_signals,
    require_faithful_transform,
    require_signal,
    word_factors,
)
from pl_qtsne.training.validation import checked_data
from pl_qtsne.tsne.metric import resolve_metric

STRATEGY = "shadows"
_MOST_TESTED_QUBITS = 14  # fidelities fall exponentially with the qubits, on any device
_QUBITS_FOR_ONE_SHARE = 36  # from here on, the many correlators make up for the few shots of each
_TRIAL_STATES, _LEAST_VISIBLE = 32, 0.5
_MOST_TRANSPILED, _PLANNED_STRUCTURES = 12, 4
_MOST_PAIRED, _PAIRED_STRUCTURES = 4, 2


def chosen_collection(
    params: Any, X: Any, distances: Any, context: ExecutionContext
) -> Collection | None:
    """The collection of shadows that a fit of X begins with, or None if it has another route."""
    if not isinstance(X, States) or isinstance(X, MeasuredStates):
        return None
    is_forced = params.strategy == STRATEGY or _is_long_and_loaded(params, X, context)
    if not (is_forced or (distances is None and _is_left_open(params, X))):
        return None
    spec = DeviceSpec(context.counting(), params.shots)
    if not (is_forced or spec.shots):
        return None
    require_fit_keywords(params, X, distances)
    # Narrow states get `shots` for each correlator, which is read in a ninth of the settings.
    shares = min(LEAST_SETTINGS, math.ceil(_QUBITS_FOR_ONE_SHARE / X.n_qubits))
    shots, seed = max(shares * (spec.shots or DEFAULT_SHOTS), LEAST_SHOTS), params.random_state
    name = context.name_of("shadows", lambda: ["fit", X.identity(), shots, seed_identity(seed)])
    counted = stand_ins(X, _MOST_TRANSPILED, _PLANNED_STRUCTURES) if context.only_plans else X
    with showing("Counting the circuits"):
        collection = Collection.planned(counted, context, name, shots, True)._replace(states=X)
    if is_forced or context.notes(name) or X.n_qubits > _MOST_TESTED_QUBITS:
        return collection
    return collection if _beats_fidelity_tests(collection, params, context) else None


def fit_shadows(
    params: Any, collection: Collection, distances: Any, context: ExecutionContext
) -> FittedMap:
    """Measure the states once, and train on their correlators."""
    signals = qubit_signals(collection.states, context)
    if not context.notes(collection.name):  # a run that has begun is left to finish
        _require_held(collection.states, context)
        require_signal(signals, context)
    shadows = collection.run(context, params.random_state)
    fitted = fit_correlators(params, shadows, distances)
    assert fitted.correlators is not None
    correlators = fitted.correlators._replace(signals=signals)
    return fitted._replace(usage=shadows.usage, strategy=STRATEGY, correlators=correlators)


def new_correlators(
    model: Any, states: States, context: ExecutionContext
) -> tuple[Estimates, np.ndarray]:
    """The correlators of new states, and the factors that have undone the device's damping.

    The states are collected as in training if the device samples.
    """
    correlators, factors = model._map.correlators, np.ones(1)
    correlators.require_width(states)
    if not isinstance(states, MeasuredStates):
        signals, each = qubit_signals(states, context), max(correlators.shots, LEAST_SETTINGS)
        name = context.name_of("transform", lambda: [STRATEGY, states.identity(), each])
        if not context.notes(name):
            _require_held(states, context)
            require_faithful_transform(model._map, signals, context)
        factors = word_factors(correlators, signals)
        if DeviceSpec(context.counting(), model.shots).shots:
            found = Collection.planned(states, context, name, each, may_shrink=False)
            advice = "Each transform calibrates the chip again, so place new states together."
            found = found._replace(plan=found.plan._replace(advice=advice))
            states = found.run(context, model.module_.rng)
    return correlators.read(states, factors), factors


def _require_held(states: States, context: ExecutionContext) -> None:
    spec = DeviceSpec(context, packed=True)
    require_held(best_circuits(states, spec), spec)


def _is_long_and_loaded(params: Params, states: States, context: ExecutionContext) -> bool:
    """Whether these are MPS on a noisy device, whose circuits are too wide for a warm start."""
    is_long = isinstance(states, MpsStates) and states.n_qubits > MAX_DENSE_SITES
    return (
        is_long
        and params.strategy == "auto"
        and needs_loading(states, DeviceSpec(context.counting()))
    )


def _is_left_open(params: Params, states: States) -> bool:
    """Whether the states would be measured, and no keyword says how."""
    is_auto = params.strategy == params.fidelity_method == "auto"
    has_metric = params.metric not in ("auto", "correlations") or params.metric_observables
    fits = states.needs_device and states.n_qubits <= MAX_QUBITS and params.encoding is None
    return fits and is_auto and not has_metric and not names_a_circuit(params)


def _beats_fidelity_tests(collection: Collection, params: Any, context: ExecutionContext) -> bool:
    """Whether the tests would have no signal, or cost more where correlators tell as much."""
    states, counting = collection.states, context.counting()
    try:
        if context.provider.is_paid:
            config = configure(params, checked_data(copy.copy(params), states, None), context)
            if context.notes(config.name):  # that fit has begun, and is paid for
                return False
        # Each pair of structures would be transpiled.
        metric = resolve_metric(params, stand_ins(states, _MOST_PAIRED, _PAIRED_STRUCTURES), None)
        metric.geometry(DeviceSpec(counting, params.shots, packed=True))
    except (NoSignalError, TooLargeError):
        return True
    if counting.run.usage.qpu_seconds <= collection.plan.total.qpu_seconds:
        return False
    return params.metric == "correlations" or _differ_locally(states, collection.shots)


def _differ_locally(states: States, shots: int) -> bool:
    """Whether most of the variance of the states' correlators would stand out of the shot noise."""
    variances = states[even_sample(len(states), _TRIAL_STATES)].local_expectations().means.var(0)
    noise = LEAST_SETTINGS / shots
    visible = (variances**2 / (variances + noise)).sum()
    return bool(visible > _LEAST_VISIBLE * max(variances.sum(), noise))
