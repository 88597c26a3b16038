"""States as the circuits that `compile_states` has found for them."""

from typing import TYPE_CHECKING

import numpy as np

from pl_qtsne.circuits.gates import QISKIT_NAMES
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.states.circuits import CircuitStates

if TYPE_CHECKING:
    from qiskit import QuantumCircuit


class CompiledStates(CircuitStates):
    """Circuits of RY, RZ and CZ gates with one structure, and a row of angles for each state.

    Attributes:
        fidelities: The (N,) fidelity |⟨ψ|circuit⟩|² of each circuit with the state it was made for.
        wire_order: The (n,) qubits along the chain. Each CZ joins two neighbours in it.
        n_two_qubit_gates: The CZs in each circuit.
    """

    kind = "compiled circuits"

    def __init__(self, part: Preparation, fidelities: np.ndarray, wire_order: np.ndarray) -> None:
        super().__init__([part])
        self.fidelities, self.wire_order = fidelities, wire_order
        self.n_two_qubit_gates = sum(len(gate.wires) == 2 for gate in part.gates)

    def to_qiskit(self) -> "list[QuantumCircuit]":
        """A circuit without measurements for each state. Qubit k is Qiskit's qubit k."""
        from qiskit import QuantumCircuit

        (part,) = self.preparations()
        circuits = [QuantumCircuit(self.n_qubits) for _ in part.rows]
        for circuit, angles in zip(circuits, part.angles.tolist(), strict=True):
            for gate in part.gates:
                angle = () if gate.param_index is None else (angles[gate.param_index],)
                getattr(circuit, QISKIT_NAMES[gate.name])(*angle, *gate.wires)
        return circuits

    def _take(self, rows: np.ndarray) -> "CompiledStates":
        (part,) = super()._take(rows).preparations()
        return CompiledStates(part, self.fidelities[rows], self.wire_order)
