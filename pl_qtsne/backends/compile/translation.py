"""Translation of our gates to Qiskit circuits, and inspection of transpiled circuits."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pennylane as qp
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.circuit import ParameterVector, library
from qiskit.quantum_info import PTM, Operator

from pl_qtsne.backends.pubs import REGISTER
from pl_qtsne.circuits.gates import QISKIT_NAMES, Gate, as_gate, fixed_matrix

STANDARD_GATES = library.get_standard_gate_name_mapping()
T = TypeVar("T")
IndexedInstruction = tuple[Any, tuple[int, ...]]  # with the indices of its qubits


class CircuitSpec(NamedTuple):
    """Gates on wires 0 to n_wires − 1, and then Z on each of `measured`.

    Attributes:
        couplings: The pairs of wires that the whole circuit joins, before any gates were pruned.
            Circuits with equal couplings share a layout.
        barrier: How many gates come before a barrier, or 0 for none.
    """

    n_wires: int
    gates: tuple[Gate, ...]
    measured: tuple[int, ...]
    couplings: tuple[tuple[int, int], ...]
    barrier: int = 0

    @property
    def n_params(self) -> int:
        return 1 + max(
            (gate.param_index for gate in self.gates if gate.param_index is not None), default=-1
        )

    def side_by_side(self, n_copies: int) -> "CircuitSpec":
        """One circuit of `n_copies`, each with its own wires, parameters and classical bits."""
        n_wires, n_params = self.n_wires, self.n_params
        gates = tuple(
            gate._replace(
                wires=tuple(copy * n_wires + wire for wire in gate.wires),
                param_index=None
                if gate.param_index is None
                else copy * n_params + gate.param_index,
            )
            for gate in self.gates
            for copy in range(n_copies)
        )
        measured = (copy * n_wires + wire for copy in range(n_copies) for wire in self.measured)
        barrier = n_copies * self.barrier
        return CircuitSpec(n_copies * n_wires, gates, tuple(measured), couplings_of(gates), barrier)


def couplings_of(gates: tuple[Gate, ...]) -> tuple[tuple[int, int], ...]:
    """The pairs of wires that share a gate."""
    pairs = {(a, b) for gate in gates for a in gate.wires for b in gate.wires if a < b}
    return tuple(sorted(pairs))


def to_qiskit(spec: CircuitSpec) -> QuantumCircuit:
    """The Qiskit circuit, with wire k on qubit k and `measured[k]` read into classical bit k."""
    angles = ParameterVector("angle", spec.n_params)  # plain ones would sort as a1, a10, a2
    bits = ClassicalRegister(len(spec.measured), REGISTER)
    circuit = QuantumCircuit(QuantumRegister(spec.n_wires, "q"), bits)
    for position, gate in enumerate(spec.gates):
        if position and position == spec.barrier:
            circuit.barrier()
        angle = None if gate.param_index is None else angles[gate.param_index]
        for operation, wires in _operations(gate, angle):
            circuit.append(operation, wires, copy=False)
    circuit.measure(spec.measured, bits)
    return circuit


def _operations(gate: Gate, angle: Any) -> Iterator[tuple[Any, tuple[int, ...]]]:
    if gate.name == "ControlledPhaseShift":
        # Qiskit would sum a symbolic global phase, which takes seconds for 60 such gates.
        yield library.RZGate(angle / 2), gate.wires[:1]
        yield library.CRZGate(angle), gate.wires
    elif gate.name in QISKIT_NAMES:
        # PhaseShift is RZ up to a global phase, and every backend has RZ.
        name = "rz" if gate.name == "PhaseShift" else QISKIT_NAMES[gate.name]
        yield STANDARD_GATES[name].base_class(*(() if angle is None else (angle,))), gate.wires
    elif angle is None:
        # Qiskit's first qubit is the lowest bit of a matrix's index, and PennyLane's the highest.
        yield library.UnitaryGate(_nearest_unitary(gate.kind)), gate.wires[::-1]
    elif gate.name != "GlobalPhase":
        for part, rate in _parts(gate.kind):
            moved = part._replace(wires=tuple(gate.wires[wire] for wire in part.wires))
            yield from _operations(moved, None if part.param_index is None else rate * angle)


def _nearest_unitary(kind: Gate) -> np.ndarray:
    """Qiskit refuses a matrix that is unitary only to single precision."""
    left, _, right = np.linalg.svd(fixed_matrix(kind))
    return left @ right


@lru_cache(maxsize=64)
@qp.QueuingManager.stop_recording()
def _parts(kind: Gate) -> tuple[tuple[Gate, float], ...]:
    """PennyLane's decomposition of a rotation, whose angles are all multiples of its own."""
    parts = kind.operator(1.0).decomposition()
    return tuple((as_gate(part, 0), float(part.data[0]) if part.data else 0.0) for part in parts)


def instructions_of(circuit: QuantumCircuit) -> Iterator[IndexedInstruction]:
    """Each instruction except barriers, with the indices of its qubits."""
    number: Callable[[Any], int] = {q: k for k, q in enumerate(circuit.qubits)}.__getitem__
    for step in circuit.data:
        if step.name != "barrier":
            yield step, tuple(map(number, step.qubits))


def gates_of(circuit: QuantumCircuit) -> list[IndexedInstruction]:
    """`instructions_of`, without the measurements."""
    return [pair for pair in instructions_of(circuit) if pair[0].name != "measure"]


def bits_read(circuit: QuantumCircuit) -> list[int]:
    """The qubit that is measured into each classical bit."""
    steps = (pair for pair in instructions_of(circuit) if pair[0].name == "measure")
    read = {circuit.find_bit(step.clbits[0]).index: qubits[0] for step, qubits in steps}
    return [read[bit] for bit in range(circuit.num_clbits)]


def backward_cone(
    gates: Sequence[tuple[T, tuple[int, ...]]], read: Iterable[int]
) -> tuple[set[int], list[tuple[T, tuple[int, ...]]]]:
    """The qubits and the (gate, qubits) pairs that can affect `read`, if no gates commute."""
    reached, inside = set(read), []
    for pair in reversed(gates):
        if not reached.isdisjoint(pair[1]):
            reached.update(pair[1])
            inside.append(pair)
    return reached, inside[::-1]


@lru_cache(maxsize=4096)
def transfer_matrix(name: str, angles: tuple[float, ...]) -> np.ndarray:
    """The (4^n, 4^n) Pauli transfer matrix of one of Qiskit's standard gates."""
    return PTM(Operator(STANDARD_GATES[name].base_class(*angles))).data.real
