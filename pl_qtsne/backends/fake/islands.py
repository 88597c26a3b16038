"""Exact simulation of a transpiled circuit, one island (connected group of qubits) at a time."""

from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple

import networkx as nx
import numpy as np
from qiskit import QuantumCircuit
from scipy.sparse import csr_array

from pl_qtsne.backends.compile.translation import IndexedInstruction, bits_read, gates_of
from pl_qtsne.backends.estimation import on_each_bit
from pl_qtsne.backends.fake.noise import Noise
from pl_qtsne.backends.fake.noisy import AXES, NoisyProgram
from pl_qtsne.circuits.batch import Batch, Hashed, Structure
from pl_qtsne.circuits.gates import MATRIX_GATE, PENNYLANE_NAMES, Gate
from pl_qtsne.simulator.simulation import Simulation

MAX_NOISY_QUBITS = 10  # eight rows of 4^10 numbers are 64 MiB
MAX_IDEAL_QUBITS = 16


class Angles(NamedTuple):
    """The angles of a circuit's rotations as an affine map of its bindings."""

    rates: csr_array  # (angles, columns of the bindings)
    offsets: np.ndarray

    def of(self, values: np.ndarray) -> np.ndarray:
        """The (angles, rows) of (rows, columns) bindings."""
        return self.rates @ values.T + self.offsets[:, None]


def linear_angles(steps: Sequence[IndexedInstruction], columns: dict[Any, int]) -> Angles | None:
    """The map to the angles of the parameterized gates, or None if one is not affine."""
    rates, places, starts, offsets = [], [], [0], []
    for expression in (step.params[0] for step, _ in steps if step.is_parameterized()):
        zero = dict.fromkeys(expression.parameters, 0.0)
        for parameter in sorted(zero, key=columns.__getitem__):
            rate = expression.gradient(parameter)
            if getattr(rate, "parameters", None):
                return None
            rates.append(complex(rate).real)
            places.append(columns[parameter])
        starts.append(len(rates))
        offsets.append(float(expression.bind(zero)))
    matrix = csr_array((rates, places, starts), (len(offsets), len(columns)), float)
    return Angles(matrix, np.array(offsets))


class IdealProgram:
    """Gates without noise, on the simulator of `qtsne.qubit`, and then readout error.

    The first `n_read` of the `qubits` are read.
    """

    def __init__(
        self, steps: Sequence[IndexedInstruction], qubits: list[int], n_read: int, noise: Noise
    ) -> None:
        rotations = [step for step, _ in steps if step.params and step.name in PENNYLANE_NAMES]
        self._constants = np.array(
            [float(*r.params) for r in rotations if not r.is_parameterized()]
        )
        shared, varying, gates = count(), count(len(self._constants)), []
        for step, physical in steps:
            wires = tuple(map(qubits[::-1].index, physical))  # wire 0 is an outcome's top bit
            if step.name in PENNYLANE_NAMES:
                indices = varying if step.is_parameterized() else shared
                param_index = next(indices) if step.params else None
                gates.append(Gate(PENNYLANE_NAMES[step.name], wires, param_index))
            else:
                gates.append(Gate(MATRIX_GATE, wires[::-1], None, step.matrix.tobytes()))
        self._structure = Structure(len(qubits), Hashed(gates))
        self._readouts = [noise.readout(qubit) for qubit in reversed(qubits[:n_read])]
        self.work, self.numbers_per_row = (1 + len(gates)) << len(qubits), 4 << len(qubits)

    def probabilities(self, angles: np.ndarray) -> np.ndarray:
        """The (rows, outcomes) for (angles, rows), where qubit k counts 2**k in an outcome."""
        batch = Batch(self._structure, self._constants, np.ascontiguousarray(angles.T))
        found = Simulation(batch).probabilities.reshape(len(batch), -1, 2 ** len(self._readouts))
        return on_each_bit(self._readouts, found.sum(axis=1))


class Island(NamedTuple):
    """A connected group of qubits, whose first qubits are read into the classical `bits`."""

    bits: list[int]
    angles: Angles
    program: IdealProgram | NoisyProgram

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """(rows, outcomes) with readout error, where `bits[k]` counts 2**k in an outcome."""
        found = self.program.probabilities(self.angles.of(values)).clip(0)
        return found / found.sum(axis=1, keepdims=True)


def islands_of(circuit: QuantumCircuit, noise: Noise) -> list[Island] | None:
    """The islands that are read, or None if one is too large or has gates that only Aer knows."""
    steps, read, graph = gates_of(circuit), bits_read(circuit), nx.Graph()
    if not are_simple(steps):
        return None
    graph.add_nodes_from(read)
    graph.add_edges_from(qubits for _, qubits in steps if len(qubits) == 2)
    columns = {parameter: k for k, parameter in enumerate(circuit.parameters)}
    islands = []
    for members in nx.connected_components(graph):
        own = [(step, qubits) for step, qubits in steps if qubits[0] in members]
        bits = [bit for bit, qubit in enumerate(read) if qubit in members]
        if not bits:
            continue
        is_noisy = any(noise.transfer(step.name, qubits) is not None for step, qubits in own)
        if len(members) > (MAX_NOISY_QUBITS if is_noisy else MAX_IDEAL_QUBITS):
            return None
        if (angles := linear_angles(own, columns)) is None:
            return None
        qubits = [read[bit] for bit in bits]
        kind = NoisyProgram if is_noisy else IdealProgram
        program = kind(own, qubits + sorted(members - set(qubits)), len(bits), noise)
        islands.append(Island(bits, angles, program))
    return islands


def are_simple(steps: Sequence[IndexedInstruction]) -> bool:
    """Whether all are standard gates on one or two qubits, with parameters only in rotations."""
    return all(
        step.is_standard_gate()
        and len(qubits) <= 2
        and (step.name in AXES or not step.is_parameterized())
        for step, qubits in steps
    )
