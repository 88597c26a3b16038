"""What a chip's gate errors do to a map of states that are measured once."""

import numpy as np

from pl_qtsne.circuits.readouts import Word
from pl_qtsne.errors import NoSignalError
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.measure.bases import LEAST_SETTINGS
from pl_qtsne.measure.loading import best_circuits
from pl_qtsne.nn.correlator_input import CorrelatorInput
from pl_qtsne.runs.usage import MAX_TRANSFORM_DISPLACEMENT
from pl_qtsne.states.base import States
from pl_qtsne.training.displacement import (
    LEAST_SIGNAL,
    OVERRIDE,
    displacement_of,
    figures_of,
    is_guarded,
    signal_kept,
    systematic_errors,
)
from pl_qtsne.training.fitted import FittedMap

_LEAST_SIGNAL_OF_A_FIT = 0.7  # of one qubit
_SHARED_SLOPE_ERROR = 0.7  # of all words at once, since only the signals of Z are predicted


def qubit_signals(states: States, context: ExecutionContext) -> np.ndarray:
    """The (qubits,) signals after the deepest preparation. They are 1 without a calibration."""
    spec, sites = DeviceSpec(context.counting(), packed=True), range(states.n_qubits)
    if not spec.capabilities.is_chip:
        return np.ones(len(sites))
    deepest = max(best_circuits(states, spec).preparations(), key=lambda part: len(part.gates))
    batch = deepest.as_gates().batch(tuple(((site, "Z"),) for site in sites), 1)
    found = spec.runner(deepest.n_wires).signals(batch)
    return np.ones(len(sites)) if found is None else found.clip(LEAST_SIGNAL)


def require_signal(signals: np.ndarray, context: ExecutionContext) -> None:
    """Refuse a fit whose correlators would be mostly the chip's errors."""
    if is_guarded(context) and signals.mean() < _LEAST_SIGNAL_OF_A_FIT:
        raise NoSignalError(
            f"{signal_kept(context, signals.mean())}. A map of correlators needs "
            f"{_LEAST_SIGNAL_OF_A_FIT:.0%}, so nothing was run. Use shallower circuits. {OVERRIDE}"
        )


def word_factors(correlators: CorrelatorInput, signals: np.ndarray) -> np.ndarray:
    """The (words,) factors that give correlators of these `signals` the damping of the fit."""
    return _of_words(correlators.signals / signals, correlators.words)


def require_faithful_transform(
    fitted: FittedMap, signals: np.ndarray, context: ExecutionContext
) -> None:
    """Refuse to place states where the errors that `word_factors` leave would mislead."""
    correlators, scaler, layer = fitted.correlators, fitted.scaler, fitted.module
    assert correlators is not None and scaler is not None
    now, then = (_of_words(own, correlators.words) for own in (signals, correlators.signals))
    if (now == then).all() or ((signals < 1).any() and not is_guarded(context)):
        return
    # The group means of the training rows stand in for the new states, which are not yet measured.
    rows = scaler.centre[None] if scaler.anchors is None else scaler.anchors
    values = (correlators.centre + rows @ np.linalg.pinv(correlators.projection)) / then
    rng = np.random.default_rng(0)
    errors = systematic_errors(values, missed := np.abs(1 / now - 1 / then), rng)
    errors += _SHARED_SLOPE_ERROR * rng.standard_normal((len(errors), 1, 1)) * missed * values
    variances = (1 / now**2 - 1 / then**2).clip(0) * LEAST_SETTINGS / correlators.shots
    errors += rng.standard_normal(errors.shape) * np.sqrt(variances)
    moved = rows + (then * errors) @ correlators.projection
    before, after = (
        layer(layer.prepare(scaler.inputs(x.reshape(-1, rows.shape[1]))))
        for x in (np.broadcast_to(rows, moved.shape), moved)
    )
    found = displacement_of(before.numpy(force=True), after.numpy(force=True), fitted.embedding)
    if found > MAX_TRANSFORM_DISPLACEMENT:
        override = f" {OVERRIDE}" if is_guarded(context) else ""
        raise NoSignalError(
            f"{figures_of(context, signals.mean(), found, MAX_TRANSFORM_DISPLACEMENT)} In the fit "
            f"they kept {correlators.signals.mean():.0%}. Fit the model on this device.{override}"
        )


def _of_words(signals: np.ndarray, words: tuple[Word, ...]) -> np.ndarray:
    """Each word's signal, with the errors of its qubits taken as independent."""
    return np.array([np.prod([signals[site] for site, _ in word]) for word in words])
