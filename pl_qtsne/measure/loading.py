"""Vectors and MPS on a noisy device, as circuits of the depth that keeps the most fidelity."""

import math
from collections.abc import Iterator
from functools import partial
from weakref import WeakKeyDictionary

import numpy as np

from pl_qtsne.errors import NoSignalError
from pl_qtsne.execution.device_spec import DeviceSpec
from pl_qtsne.execution.provider import CountingProvider
from pl_qtsne.loading.compilation import (
    chosen_compilation,
    estimated_compilation,
    is_quick_to_compile,
)
from pl_qtsne.loading.order import chain_order
from pl_qtsne.progress import showing
from pl_qtsne.runs.usage import Loading
from pl_qtsne.states.arrays import VectorStates
from pl_qtsne.states.base import States
from pl_qtsne.states.compiled import CompiledStates
from pl_qtsne.states.mps import MpsStates

# Fidelities fall exponentially with a chain's length, so both limits are for this many qubits.
_QUBITS = 8
_LEAST_FIDELITY = 0.8  # of each state's circuit, without errors
_LEAST_LEFT_BY_NOISE = 0.7  # no deeper circuit is tried
_SHALLOW = 4  # two-qubit gates for each qubit, within which a circuit must hold its state
_NOISE_WEIGHT = 0.5  # most noise is damping, which a map allows for
# A plan's forecast trains on so many states, if they are so narrow, and needs their own circuits.
TRIAL_POINTS, TRIAL_WIRES = 100, 10

_chosen: WeakKeyDictionary[States, dict[tuple, CompiledStates]] = WeakKeyDictionary()


def needs_loading(states: object, spec: DeviceSpec) -> bool:
    """Whether these are vectors or MPS, and the device's gates have errors."""
    return isinstance(states, VectorStates | MpsStates) and spec.capabilities.is_noisy


def loaded(states: States, spec: DeviceSpec, order: np.ndarray | None = None) -> States:
    """`best_circuits`, reported to the context, or refused if they do not hold the states."""
    circuits = best_circuits(states, spec, order)
    if circuits is not states and isinstance(circuits, CompiledStates):
        require_held(circuits, spec)
        n_gates, fidelities = circuits.n_two_qubit_gates, circuits.fidelities
        noise = math.exp(-_gate_error(states, spec) * n_gates)
        spec.context.report(
            Loading(n_gates, float(fidelities.mean()), float(fidelities.min()), noise)
        )
    return circuits


def best_circuits(states: States, spec: DeviceSpec, order: np.ndarray | None = None) -> States:
    """The circuits that prepare vectors or MPS on a noisy device. Other states stay as they are.

    The depth is that of the highest mean of ln(fidelity) − error · gates / 2, among the depths
    that hold every state. A run keeps its first calibration, and so its depth.

    Args:
        order: The qubit on each site of the chain. By default it is found from the states.
    """
    if not needs_loading(states, spec):
        return states
    known, error = _chosen.setdefault(states, {}), _gate_error(states, spec)
    estimates = spec.context.only_plans and not is_quick_to_compile(states)
    if (key := (error, None if order is None else tuple(order), estimates)) not in known:
        choose, least = partial(_best, states, error), _least(_LEAST_FIDELITY, states)
        n_fitted = TRIAL_POINTS if states.n_qubits <= TRIAL_WIRES else 0
        with showing("Compiling the states"):
            if estimates:
                known[key] = estimated_compilation(states, order, choose, least, n_fitted)
            else:
                order = chain_order(states) if order is None else order
                known[key] = chosen_compilation(states, order, choose, least)
    return known[key]


def are_held(states: object) -> bool:
    """False for compiled circuits that are too far from their states to run on a chip."""
    return not (isinstance(states, CompiledStates) and len(_lost(states)))


def require_held(states: States, spec: DeviceSpec) -> None:
    """Refuse compiled circuits that are far from their states, if a noisy device would run them."""
    provider, device = spec.context.provider, spec.capabilities
    is_waived = isinstance(provider, CountingProvider) or device.is_chip > provider.checks_signal
    if is_waived or not (device.is_noisy and isinstance(states, CompiledStates)):
        return
    if len(lost := _lost(states)):
        worst, needed = lost[states.fidelities[lost].argmin()], _least(_LEAST_FIDELITY, states)
        raise NoSignalError(
            f"With {states.n_two_qubit_gates:,} two-qubit gates, the circuit of state {worst} has "
            f"a fidelity of {states.fidelities[worst]:.2f}, and {len(lost):,} of {len(states):,} "
            f"states stay below the {needed:.2f} that {states.n_qubits} qubits need. A chip would "
            "measure other states than these, so nothing was run. Use device='qtsne.qubit', or "
            "give shallow circuits that prepare the states."
        )


def _gate_error(states: States, spec: DeviceSpec) -> float:
    return spec.runner(states.n_qubits).gate_error(states.n_qubits)


def _best(states: States, error: float, options: Iterator[CompiledStates]) -> CompiledStates:
    """The best depth that holds every state, or else the deepest that was tried."""
    best, highest, most = None, -math.inf, -math.log(_least(_LEAST_LEFT_BY_NOISE, states))
    for circuits in options:
        noise = error * circuits.n_two_qubit_gates
        if noise > most or -_NOISE_WEIGHT * noise < highest:  # even an exact circuit would be worse
            break
        score = np.log(circuits.fidelities.clip(1e-300)).mean() - _NOISE_WEIGHT * noise
        if len(_lost(circuits)):
            best = circuits if highest == -math.inf else best
            if circuits.n_two_qubit_gates >= _SHALLOW * states.n_qubits:
                break
        elif score > highest:
            best, highest = circuits, score
    assert best is not None
    return best


def _lost(circuits: CompiledStates) -> np.ndarray:
    return np.flatnonzero(circuits.fidelities < _least(_LEAST_FIDELITY, circuits))


def _least(fidelity: float, states: States) -> float:
    return fidelity ** max(1, states.n_qubits / _QUBITS)
