"""Undoing the layout and the routing of a transpiled Qiskit circuit."""

from collections.abc import Sequence

import numpy as np
from qiskit.circuit import CircuitInstruction, QuantumCircuit
from qiskit.circuit.library import UGate
from qiskit.quantum_info import Operator
from qiskit.synthesis import OneQubitEulerDecomposer

from pl_qtsne.errors import CircuitError

_SEPARABLE = 1e-4  # a second singular value that costs 1e-8 of fidelity, as synthesis may
_ZERO = np.array([1, 0], dtype=complex)

_Gate = tuple[object, tuple[int, ...]]  # an operation and its qubits


def without_layout(circuit: QuantumCircuit, gates: Sequence[CircuitInstruction]) -> QuantumCircuit:
    """A circuit on the source's qubits, in their order, that prepares the same state.

    Args:
        circuit: The result of `transpile`, with a layout.
        gates: Its instructions that have an effect. All are unitary.
    """
    # Qiskit's OpenQASM 3 importer makes up a layout, and only this field tells it from a real one.
    if getattr(circuit.layout, "_input_qubit_count", 0) is None:
        raise CircuitError(
            "it is written on physical qubits such as $0, and OpenQASM does not record which of "
            "them holds which qubit of the state. Export the circuit before transpiling it, or "
            "pass the result of transpile itself to States.from_qiskit."
        )
    final = circuit.layout.final_index_layout()
    index = {qubit: k for k, qubit in enumerate(circuit.qubits)}
    physical = [(gate.operation, tuple(index[qubit] for qubit in gate.qubits)) for gate in gates]
    if {qubit for _, qubits in physical for qubit in qubits} <= set(final):
        return _circuit_on(final, physical, circuit.name)
    tracker = _AncillaTracker()
    for block in _blocks(physical):
        tracker.apply(block)
    wires = [tracker.wire(qubit) for qubit in final]
    if ancillas := sorted(set(tracker.wires) - set(final)):
        raise CircuitError(
            f"its gates entangle the ancilla {ancillas[0]}, which is no qubit of the circuit that "
            "was transpiled. Pass that circuit, or transpile it with optimization_level=0."
        )
    return _circuit_on(wires, tracker.gates, circuit.name)


class _AncillaTracker:
    """Rewrites gates so that only entangled qubits take a wire.

    Routing swaps qubits through ancillas, which stay in a product state. Such a swap, in whatever
    native gates, becomes a one-qubit gate and a change of the qubit that a wire stands for.
    """

    def __init__(self) -> None:
        self.gates: list[_Gate] = []  # on wires
        self.wires: dict[int, int] = {}  # of the physical qubits that have one
        self._states: dict[int, np.ndarray] = {}  # of the others, if not |0⟩

    def wire(self, qubit: int) -> int:
        """The qubit's wire. A new one is first brought to the qubit's state."""
        if qubit not in self.wires:
            self.wires[qubit] = len(self.wires)
            a, b = self._states.pop(qubit, _ZERO)
            self._add_unitary(np.array([[a, -b.conjugate()], [b, a.conjugate()]]), qubit)
        return self.wires[qubit]

    def apply(self, block: list[_Gate]) -> None:
        """Add a block whose first gate acts on all of its qubits."""
        qubits = block[0][1]
        is_absorbed = len(qubits) <= 2 and set(qubits) - set(self.wires) and self._absorb(block)
        if not is_absorbed:
            for operation, on in block:
                wires = tuple(map(self.wire, on))
                self.gates.append((operation, wires))

    def _absorb(self, block: list[_Gate]) -> bool:
        """Apply the block to its qubits' product states, unless that entangles one of them."""
        qubits = block[0][1]
        inputs = [
            np.eye(2) if qubit in self.wires else self._states.get(qubit, _ZERO)[:, None]
            for qubit in qubits
        ]
        matrix = Operator(_circuit_on(qubits[::-1], block)).data
        if len(qubits) == 1:
            self._states[qubits[0]] = (matrix @ inputs[0])[:, 0]
            return True
        outputs = (matrix @ np.kron(*inputs)).reshape(2, 2, -1)
        for axis, (free, other) in enumerate([qubits, qubits[::-1]]):
            left, values, right = np.linalg.svd(outputs.swapaxes(0, axis).reshape(2, -1))
            if values[1] > _SEPARABLE:
                continue
            self._states[free] = left[:, 0]
            if outputs.shape[2] == 1:
                self._states[other] = right[0]
                return True
            if free in self.wires:
                self.wires[other] = self.wires.pop(free)
                self._states.pop(other, None)
            u, _, v = np.linalg.svd(right[0].reshape(2, 2))
            self._add_unitary(u @ v, other)
            return True
        return False

    def _add_unitary(self, matrix: np.ndarray, qubit: int) -> None:
        angles = OneQubitEulerDecomposer("U").angles(matrix)
        self.gates.append((UGate(*angles), (self.wires[qubit],)))


def _blocks(gates: list[_Gate]) -> list[list[_Gate]]:
    """The gates in runs that stay on the qubits of their first gate, in a valid order."""
    blocks: list[list[_Gate]] = []
    last: dict[int, int] = {}
    for gate in gates:
        earlier = {last.get(qubit) for qubit in gate[1]}
        if len(earlier) == 1 and (block := earlier.pop()) is not None:
            blocks[block].append(gate)
        else:
            last |= dict.fromkeys(gate[1], len(blocks))
            blocks.append([gate])
    return blocks


def _circuit_on(qubits: Sequence[int], gates: list[_Gate], name: str = "block") -> QuantumCircuit:
    """The gates with `qubits[k]` as qubit k."""
    circuit, position = QuantumCircuit(len(qubits), name=name), {q: k for k, q in enumerate(qubits)}
    for operation, on in gates:
        circuit.append(operation, [position[qubit] for qubit in on], copy=False)
    return circuit
