"""A local backend's noise channels, looked up by gate, so that idle qubits cost nothing."""

from functools import lru_cache, reduce
from types import SimpleNamespace
from typing import Any

import numpy as np
from qiskit.circuit import Delay
from qiskit.providers import BackendV2
from qiskit.quantum_info import PTM
from qiskit_aer import AerSimulator
from qiskit_aer.noise import NoiseModel, QuantumError
from qiskit_aer.noise.device import (
    basic_device_gate_errors,
    gate_param_values,
    readout_error_values,
    thermal_relaxation_values,
)

_KEPT_MATRICES = 4096
_TRANSFER_MATRICES: dict[str, np.ndarray] = {}


class Noise:
    """The noise of a backend. This base class has none."""

    def gate(self, name: str, qubits: tuple[int, ...]) -> QuantumError | None:
        """The channel that follows a gate."""
        return None

    def transfer(self, name: str, qubits: tuple[int, ...]) -> np.ndarray | None:
        """The (4^n, 4^n) Pauli transfer matrix of the channel that follows a gate."""
        error = self.gate(name, qubits)
        return None if error is None else _transfer_matrix(error)

    def readout(self, qubit: int) -> np.ndarray:
        """The (2, 2) probabilities A[read, prepared]."""
        return np.eye(2)


class StoredNoise(Noise):
    """The noise that a fake backend's `run` derives from its stored calibration.

    `AerSimulator.from_backend` differs from that: it makes the readout error symmetric.
    """

    def __init__(self, properties: Any) -> None:
        self._qubits, self._flips = properties.qubits, readout_error_values(properties)
        self._gates = {(gate.gate, tuple(gate.qubits)): gate for gate in properties.gates}
        self._errors: dict[tuple[str, tuple[int, ...]], QuantumError | None] = {}
        self._times = thermal_relaxation_values(properties)
        self._figures = {(n, tuple(q)): rest for n, q, *rest in gate_param_values(properties)}

    def gate(self, name: str, qubits: tuple[int, ...]) -> QuantumError | None:
        key = name, qubits
        if key in self._gates and key not in self._errors:
            only_this = SimpleNamespace(gates=[self._gates[key]], qubits=self._qubits)
            found = basic_device_gate_errors(only_this)
            self._errors[key] = found[0][2] if found else None
        return self._errors.get(key)

    def transfer(self, name: str, qubits: tuple[int, ...]) -> np.ndarray | None:
        """Aer's model in closed form, as its own takes 20 s for a chip full of copies.

        The qubits depolarise by as much of the gate's error as their relaxation does not explain.
        """
        length, error = self._figures.get((name, qubits), (None, None))
        if not length and not error:
            return None
        each = [_relaxation(length or 0, *self._times[qubit][:2]) for qubit in reversed(qubits)]
        matrix, size = reduce(np.kron, each), 2 ** len(qubits)
        fidelity = (np.trace(matrix) / size + 1) / (size + 1)
        if error is not None and error > 1 - fidelity:
            rest = min(error, size / (size + 1)) - 1 + fidelity
            matrix[:, 1:] *= 1 - min(size * rest / (size * fidelity - 1), size**2 / (size**2 - 1))
        return matrix

    def readout(self, qubit: int) -> np.ndarray:
        up, down = self._flips[qubit] or (0, 0)
        return np.array([[1 - up, down], [up, 1 - down]])


class ModelNoise(Noise):
    """The noise model of a user's AerSimulator. Aer has no public way to look one error up."""

    def __init__(self, model: NoiseModel) -> None:
        self._model = model

    @staticmethod
    def can_read(model: NoiseModel) -> bool:
        """Whether the model has only errors after gates, and readout errors of single qubits."""
        return (
            all(getattr(extra, "_ops", None) == (Delay,) for extra in model._custom_noise_passes)
            and all(len(qubits) == 1 for qubits in model._local_readout_errors)
            and "measure" not in {*model._local_quantum_errors, *model._default_quantum_errors}
        )

    def gate(self, name: str, qubits: tuple[int, ...]) -> QuantumError | None:
        default = self._model._default_quantum_errors.get(name)
        return self._model._local_quantum_errors.get(name, {}).get(qubits, default)

    def readout(self, qubit: int) -> np.ndarray:
        error = self._model._local_readout_errors.get((qubit,), self._model._default_readout_error)
        return np.eye(2) if error is None else np.asarray(error.probabilities).T


def _relaxation(length: float, t1: float | None, t2: float | None) -> np.ndarray:
    t1 = t1 or np.inf
    along, across = np.exp(-length / t1), np.exp(-length / min(t2 or np.inf, 2 * t1))
    return np.diag([1, across, across, along]) + (1 - along) * np.eye(4, k=-3)


def _transfer_matrix(error: QuantumError) -> np.ndarray:
    """A channel in the Pauli basis. Qiskit is slow to find it, and many circuits share it."""
    if (matrix := _TRANSFER_MATRICES.get(error.id)) is None:
        if len(_TRANSFER_MATRICES) >= _KEPT_MATRICES:
            _TRANSFER_MATRICES.clear()
        matrix = _TRANSFER_MATRICES[error.id] = PTM(error.to_quantumchannel()).data.real
    return matrix


def noise_of(backend: BackendV2) -> Noise | None:
    """The backend's noise, or None if only its own `run` knows it."""
    if isinstance(backend, AerSimulator):
        model = backend.options.noise_model
        if model is None:
            return Noise()
        return ModelNoise(model) if ModelNoise.can_read(model) else None
    if type(backend).__module__.startswith("qiskit_ibm_runtime.fake_provider."):
        return _stored_noise(backend)
    return None


@lru_cache(maxsize=8)
def _stored_noise(backend: Any) -> StoredNoise | None:
    properties = backend.properties()
    return None if properties is None else StoredNoise(properties)
