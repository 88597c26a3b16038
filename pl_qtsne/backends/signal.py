"""The signal of a Pauli word: the share of its expectation value that a chip's errors leave.

Each gate's reported error is taken to be depolarising. It then damps a word only if the word,
propagated back to that gate, acts on the gate's qubits. It is propagated along random Pauli
paths, each drawn by its squared amplitude, so the cost is linear in the gates at any width.
"""

from collections.abc import Sequence

import numpy as np
from qiskit import QuantumCircuit

from pl_qtsne.backends.compile.chip import Chip
from pl_qtsne.backends.compile.translation import instructions_of, transfer_matrix
from pl_qtsne.backends.pipeline import Pipeline, Request

_PATHS = 128  # for each word
_X, _Y, _Z = 1, 2, 3  # Qiskit's numbers of the Paulis, with 0 for the identity


def word_signals(pipeline: Pipeline, requests: Sequence[Request], packed: bool) -> np.ndarray:
    """The (words,) signals of requests with one row, after mitigation. Nothing is run.

    Args:
        packed: Whether the rows run on many copies of the circuit side by side.
    """
    config, transpiler = pipeline.config, pipeline.transpiler
    layouts = transpiler.copies(requests[0].spec.n_wires) if packed else ()
    if len(layouts) < 2:
        layouts, undoes_readout = (), config.mitigation.readout
    elif undoes_readout := config.packing.calibration_shots > 0:
        layouts = layouts[:1]  # cross-calibration scales each copy to the first
    signals = [np.zeros(len(request.words)) for request in requests]
    for total, request in zip(
        signals, (r._replace(layouts=layouts) for r in requests), strict=True
    ):
        table = np.tile(request.table, (1, request.n_copies, 1))
        for weight, transpiled in pipeline.at_each_scale(request):
            bound = transpiled.circuit.assign_parameters(transpiled.pub(table, 1).values[0])
            words = [[transpiled.read[bit] for bit in part] for part in request.parts]
            found = circuit_signals(bound, words, transpiler.chip, undoes_readout)
            total += weight * found.reshape(request.n_copies, -1).mean(axis=0)
    return np.concatenate(signals)


def circuit_signals(
    circuit: QuantumCircuit, words: Sequence[Sequence[int]], chip: Chip, undoes_readout: bool
) -> np.ndarray:
    """The signal of Z on the qubits of each word, after a circuit of the chip's own gates."""
    rng = np.random.default_rng(0)
    paulis = np.zeros((circuit.num_qubits, len(words), _PATHS), dtype=np.uint8)
    for number, word in enumerate(words):
        paulis[word, number] = _Z
    signals = np.ones(paulis.shape[1:])
    for step, qubits in reversed(list(instructions_of(circuit))):
        pauli = sum(paulis[qubit] << 2 * k for k, qubit in enumerate(qubits))
        error, size = chip.errors.get((step.name, qubits), 0.0), 2 ** len(qubits)
        if error and not (step.name == "measure" and undoes_readout):
            signals *= np.where(pauli, max(0.0, 1 - error * size / (size - 1)), 1.0)
        if step.name != "measure":
            earlier = _propagate_back(step.name, tuple(step.params), np.asarray(pauli), rng)
            for k, qubit in enumerate(qubits):
                paulis[qubit] = earlier >> 2 * k & 3
    return signals.mean(axis=1)


def _propagate_back(
    gate: str, angles: tuple[float, ...], paulis: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """For each Pauli P, one term of G† P G."""
    if not angles:  # a chip's fixed gates are Clifford gates, which give only one
        return np.abs(transfer_matrix(gate, ())).argmax(axis=1)[paulis]
    draws = rng.random(paulis.shape)
    if gate == "rz":  # most of a circuit, and Qiskit is slow to give a transfer matrix
        turns = (draws < np.sin(angles[0]) ** 2) & ((paulis == _X) | (paulis == _Y))
        return np.where(turns, _X + _Y - paulis, paulis)
    chances = transfer_matrix(gate, angles) ** 2  # each row sums to 1
    return (draws[..., None] > chances.cumsum(axis=1)[paulis, :-1]).sum(axis=-1)
