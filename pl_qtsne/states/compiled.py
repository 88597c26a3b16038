"""States as the circuits that `compile_states` has found for them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from pl_qtsne.circuits.gates import QISKIT_NAMES
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.states.circuits import CircuitStates
from pl_qtsne.states.tiles import TiledMatrix

if TYPE_CHECKING:
    from qiskit import QuantumCircuit


class _Fidelities(np.ndarray):
    """An array that can also be called, since the method `States.fidelities` has the same name."""

    method: Callable[[], TiledMatrix]

    def __call__(self) -> TiledMatrix:
        return self.method()

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if return_scalar else array

    def __repr__(self) -> str:
        return repr(np.asarray(self))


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
        self._reached, self.wire_order = fidelities, wire_order
        self.n_two_qubit_gates = sum(len(gate.wires) == 2 for gate in part.gates)

    @property
    def fidelities(self) -> _Fidelities:
        reached = self._reached.view(_Fidelities)
        reached.method = self.overlaps
        return reached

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
        return CompiledStates(part, self._reached[rows], self.wire_order)
