"""A transpiled circuit as islands of qubits that no gate joins, each simulated by itself."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import networkx as nx
import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterExpression
from qiskit.quantum_info import PTM, Operator

from pl_qtsne.cpu.threads import run_in_threads
from pl_qtsne.hardware import kernel
from pl_qtsne.hardware.noise import Noise
from pl_qtsne.hardware.readings import on_each_bit
from pl_qtsne.hardware.transpiling import bits_read, steps_of

MAX_NOISY_QUBITS = 10  # eight rows of 4^10 numbers are 64 MiB
MAX_IDEAL_QUBITS = 16
_ROTATIONS = ("rx", "ry", "rz")
_PAULIS_TO_OUTCOMES = np.array([[0.5, 0.5], [0.5, -0.5]])  # from <I> and <Z>

_Step = tuple[Any, tuple[int, ...]]


def islands_of(circuit: QuantumCircuit, noise: Noise) -> "list[Island] | None":
    """The islands that are read, or None if one is too large or has gates that only Aer knows."""
    steps = [(step, qubits) for step, qubits in steps_of(circuit) if step.name != "measure"]
    read, graph = bits_read(circuit), nx.Graph()
    if not all(_is_simple(step, qubits) for step, qubits in steps):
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
        qubits = [read[bit] for bit in bits]
        island = Island(bits, qubits + sorted(members - set(qubits)), noise, is_noisy)
        if not island.compile(own, columns):
            return None
        islands.append(island)
    return islands


def _is_simple(step: Any, qubits: tuple[int, ...]) -> bool:
    is_gate = step.is_standard_gate() and len(qubits) <= 2
    return is_gate and (step.name in _ROTATIONS or not step.is_parameterized())


class Island:
    """Some qubits, of which the first are read into `bits`."""

    def __init__(self, bits: list[int], qubits: list[int], noise: Noise, is_noisy: bool) -> None:
        self.bits, self._qubits, self._noise, self._is_noisy = bits, qubits, noise, is_noisy
        self._size = 4 if is_noisy else 2
        self._code: list[tuple[int, int, int, int]] = []
        self._matrices: tuple[list[np.ndarray], list[np.ndarray]] = [], []
        self._numbers: dict[Any, int] = {}
        self._terms: list[tuple[int, int, float]] = []  # angle, column of the bindings, rate
        self._offsets: list[float] = []

    def compile(self, steps: Sequence[_Step], columns: dict[Any, int]) -> bool:
        """Write the kernel's code. False if an angle is not linear in the bindings."""
        place = {qubit: k for k, qubit in enumerate(self._qubits)}
        waiting: set[int] = set()
        for step, qubits in steps:
            own, matrix = [place[qubit] for qubit in qubits], self._number_of(step, qubits)
            if len(qubits) == 2:
                self._code += [(kernel.APPLY, k, 0, 0) for k in own if k in waiting]
                self._code.append((kernel.PAIR, own[0], matrix, own[1]))
                waiting -= set(own)
                continue
            angle = len(self._offsets) if step.is_parameterized() else -1
            if angle >= 0 and not self._add_angle(step.params[0], columns):
                return False
            self._code.append((kernel.GATHER, own[0], matrix, angle))
            waiting.add(own[0])
        self._code += [(kernel.APPLY, k, 0, 0) for k in range(len(place))]
        return True

    def probabilities(self, values: np.ndarray) -> np.ndarray:
        """(rows, outcomes) with readout error, where `bits[k]` counts 2**k in an outcome."""
        d, n_qubits, n_read = self._size, len(self._qubits), len(self.bits)
        kind = float if self._is_noisy else complex
        code = np.array(self._code)
        singles = np.array(self._matrices[0], kind).reshape(-1, 3, d, d)
        pairs = np.array(self._matrices[1], kind).reshape(-1, d * d, d * d)
        start = reduce(np.kron, [np.array([1, 0, 0, 1][:d], kind)] * n_qubits)
        picks = np.flatnonzero(start)[: 2**n_read] if self._is_noisy else np.arange(len(start))
        angles, out = self._angles(values), np.empty((len(values), len(picks)), kind)

        def sweep(first: int, last: int) -> None:
            rows = slice(first * kernel.LANES, last * kernel.LANES)
            kernel.evolve(code, singles, pairs, start, angles[rows], picks, out[rows])

        run_in_threads(sweep, -(-len(values) // kernel.LANES), len(code) * len(start))
        matrices = [self._noise.readout(qubit) for qubit in reversed(self._qubits[:n_read])]
        if self._is_noisy:
            found = on_each_bit([matrix @ _PAULIS_TO_OUTCOMES for matrix in matrices], out)
        else:
            squares = (out.real**2 + out.imag**2).reshape(len(out), -1, 2**n_read)
            found = on_each_bit(matrices, squares.sum(axis=1))
        found = found.clip(0)
        return found / found.sum(axis=1, keepdims=True)

    @property
    def numbers_per_row(self) -> int:
        """The size of the working arrays."""
        return len(self._offsets) + (4 << len(self._qubits))

    def _angles(self, values: np.ndarray) -> np.ndarray:
        angles = np.repeat(np.array(self._offsets)[:, None], len(values), axis=1)
        for angle, column, rate in self._terms:
            angles[angle] += rate * values[:, column]
        return np.ascontiguousarray(angles.T) * (1 if self._is_noisy else 0.5)

    def _add_angle(self, expression: ParameterExpression, columns: dict[Any, int]) -> bool:
        zero = dict.fromkeys(expression.parameters, 0.0)
        for parameter in sorted(zero, key=columns.__getitem__):
            rate = expression.gradient(parameter)
            if getattr(rate, "parameters", None):
                return False
            self._terms.append((len(self._offsets), columns[parameter], complex(rate).real))
        self._offsets.append(float(expression.bind(zero)))
        return True

    def _number_of(self, step: Any, qubits: tuple[int, ...]) -> int:
        """Where the gate's matrix is, with its noise. A rotation has three, as the kernel says."""
        turns = step.is_parameterized()
        key = step.name, qubits, None if turns else tuple(step.params)
        if key not in self._numbers:
            kind = step.operation.base_class
            if turns and self._is_noisy:
                none, quarter, half = (self._matrix(kind(k * np.pi / 2), qubits) for k in range(3))
                terms = [(none + half) / 2, (none - half) / 2, quarter - (none + half) / 2]
            elif turns:  # of half the angle
                terms = [np.zeros((2, 2)), np.eye(2), self._matrix(kind(np.pi), qubits)]
            else:
                matrix = self._matrix(step.operation, qubits)
                terms = [matrix, 0 * matrix, 0 * matrix]
            known = self._matrices[len(qubits) - 1]
            self._numbers[key] = len(known)
            known.append(np.array(terms) if len(qubits) == 1 else terms[0])
        return self._numbers[key]

    def _matrix(self, gate: Any, qubits: tuple[int, ...]) -> np.ndarray:
        matrix = gate.to_matrix()
        if self._is_noisy:
            matrix = PTM(Operator(matrix)).data.real
            if (error := self._noise.transfer(gate.name, qubits)) is not None:
                matrix = error @ matrix
        return np.where(np.abs(matrix) < 1e-14, 0, matrix)
