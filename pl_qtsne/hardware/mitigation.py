"""Undoing readout error, and extrapolating gate errors to zero."""

from collections.abc import Sequence

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit.library import U3Gate

from pl_qtsne.errors import NoSignalError
from pl_qtsne.hardware.work import REGISTER, Executor, Pub

_OWN_INVERSES = ("x", "h", "cz", "cx", "ecr")
_LEAST_CONTRAST = 0.1  # below this, undoing the error would multiply shot noise by over ten


def readout_inverses(
    executor: Executor, qubits: Sequence[int], shots: int
) -> dict[int, np.ndarray]:
    """For each qubit, the inverse of A[read, prepared], measured once for the whole run.

    The calibration that a backend reports is hours old, and gives only the mean of the two errors.
    """

    def measure() -> list[list[float]]:
        pubs = [_calibration(executor, qubits, prepared, shots) for prepared in (0, 1)]
        return [
            [float(counts.mean(bits != prepared, 1)[0]) for bits in counts.bits(len(qubits)).T]
            for prepared, counts in enumerate(executor.run(pubs))
        ]

    flips = executor.remember("readout/" + "-".join(map(str, qubits)), measure)
    inverses = {}
    for qubit, up, down in zip(qubits, *flips, strict=True):
        if abs(1 - up - down) < _LEAST_CONTRAST:
            raise NoSignalError(
                f"Qubit {qubit} of {executor.backend.name} reads 0 as 1 in {up:.0%} of shots and 1 "
                f"as 0 in {down:.0%}, so it tells nothing. Give a layout without it."
            )
        inverses[qubit] = np.linalg.inv([[1 - up, down], [up, 1 - down]])
    return inverses


def _calibration(executor: Executor, qubits: Sequence[int], prepared: int, shots: int) -> Pub:
    bits = ClassicalRegister(len(qubits), REGISTER)
    has_couplers = executor.backend.coupling_map is not None
    width = executor.backend.num_qubits if has_couplers else max(qubits) + 1
    circuit = QuantumCircuit(QuantumRegister(width, "q"), bits)
    if prepared and "x" in executor.backend.target:
        circuit.x(qubits)
    elif prepared and "sx" in executor.backend.target:
        circuit.sx([*qubits, *qubits])
    elif prepared:
        circuit.append(U3Gate(np.pi, 0, np.pi), [qubits])
    circuit.measure(qubits, bits)
    return Pub(circuit, np.zeros((1, 0)), shots)


def folded(circuit: QuantumCircuit, scale: int) -> QuantumCircuit:
    """The circuit with each noisy gate G as G (G† G)^k, for `scale` = 2k + 1 times its error."""
    if scale == 1:
        return circuit
    result = circuit.copy_empty_like()
    for step in circuit.data:
        result.append(step)
        if step.name != "sx" and step.name not in _OWN_INVERSES:
            continue
        for _ in range(scale - 1):
            result.barrier(step.qubits)
            if step.name == "sx":  # Z·SX·Z is SX†, and Z costs nothing
                result.rz(np.pi, step.qubits)
            result.append(step)
    return result


def extrapolation_weights(scales: Sequence[int], fit: str) -> np.ndarray:
    """w such that Σ w_k·y(scales[k]) is the value at 0 of a line, or of the full polynomial."""
    n_terms = min(2, len(scales)) if fit == "linear" else len(scales)
    return np.linalg.pinv(np.vander(np.asarray(scales, float), n_terms, increasing=True))[0]
