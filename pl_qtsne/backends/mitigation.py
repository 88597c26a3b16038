"""Readout mitigation and zero-noise extrapolation."""

from collections.abc import Iterable, Sequence

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit.library import U3Gate, UnitaryGate
from qiskit.providers import BackendV2

from pl_qtsne.backends.fake.backends import noise_model_of
from pl_qtsne.backends.pubs import REGISTER, Counts, Pub, PubRunner
from pl_qtsne.errors import NoSignalError

_OWN_INVERSES = ("x", "h", "cz", "cx", "ecr")
_LEAST_CONTRAST = 0.1  # below this, undoing the error would multiply shot noise by over ten

Inverses = dict[int, np.ndarray]  # for each qubit, the inverse of A[read, prepared]


def readout_inverses(pub_runner: PubRunner, qubits: Sequence[int], shots: int) -> Inverses:
    """Each qubit's inverse readout matrix, from a calibration job that runs once in a run.

    The calibration that a backend reports is hours old, and gives only the mean of the two errors.
    """
    flips = readout_flips(pub_runner, qubits, shots)
    require_contrast(pub_runner.backend, qubits, flips)
    return inverses_of(qubits, flips)


def readout_flips(pub_runner: PubRunner, qubits: Sequence[int], shots: int) -> np.ndarray:
    """The (2, qubits) `flip_rates`, measured once in a run."""

    def measure() -> list[list[float]]:
        results = pub_runner.run(readout_pubs(pub_runner.backend, qubits, shots))
        return flip_rates(results, len(qubits)).tolist()

    return np.array(pub_runner.remember("readout/" + "-".join(map(str, qubits)), measure))


def readout_pubs(backend: BackendV2, qubits: Sequence[int], shots: int) -> list[Pub]:
    """Two Pubs that read the qubits in |0…0⟩ and in |1…1⟩."""
    return [_calibration(backend, qubits, prepared, shots) for prepared in (0, 1)]


def flip_rates(results: Sequence[Counts], n_qubits: int) -> np.ndarray:
    """The (2, n_qubits) rates of 0 read as 1 and 1 as 0, from repeats of `readout_pubs`."""
    rates = []
    for prepared in (0, 1):
        counts = Counts.joined(results[prepared::2])
        wrong = counts.tallies @ (counts.bits(n_qubits) != prepared)
        rates.append(wrong / max(counts.tallies.sum(), 1))
    return np.array(rates)


def require_contrast(backend: BackendV2, qubits: Iterable[int], flips: np.ndarray) -> None:
    """Refuse a qubit whose readout hardly depends on its state."""
    for qubit, up, down in zip(qubits, *flips, strict=True):
        if abs(1 - up - down) < _LEAST_CONTRAST:
            raise NoSignalError(
                f"Qubit {qubit} of {backend.name} reads 0 as 1 in {up:.0%} of shots and 1 as 0 in "
                f"{down:.0%}, so it tells nothing. Give a layout without it."
            )


def inverses_of(qubits: Sequence[int], flips: np.ndarray) -> Inverses:
    """The inverse readout matrices for (2, qubits) flip rates; pseudo-inverses if singular."""
    up, down = flips
    matrices = np.array([[1 - up, down], [up, 1 - down]]).transpose(2, 0, 1)
    return dict(zip(qubits, np.linalg.pinv(matrices), strict=True))


def _calibration(backend: BackendV2, qubits: Sequence[int], prepared: int, shots: int) -> Pub:
    bits = ClassicalRegister(len(qubits), REGISTER)
    has_couplers = backend.coupling_map is not None
    width = backend.num_qubits if has_couplers else max(qubits) + 1
    circuit = QuantumCircuit(QuantumRegister(width, "q"), bits)
    if prepared and noise_model_of(backend) is not None:
        # A gate that the model does not know, or the noise of X would pass for readout error.
        circuit.append(UnitaryGate([[0, 1], [1, 0]], label="ideal_x"), [qubits])
    elif prepared and "x" in backend.target:
        circuit.x(qubits)
    elif prepared and "sx" in backend.target:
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
