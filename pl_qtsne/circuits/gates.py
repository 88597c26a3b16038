"""The gates that a compiled circuit is made of, and how PennyLane operators become them."""

from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
import pennylane as qp
from pennylane.operation import Operator
from pennylane.tape import QuantumScript

from pl_qtsne.circuits.decomposition import (
    ROTATIONS,
    decomposition,
    has_control_on_zero,
    parameters_of,
    pauli_sentence,
)
from pl_qtsne.errors import CircuitError

# PennyLane's name and Qiskit's, for each gate that both have.
QISKIT_NAMES = {
    **{name: name.lower() for name in ("RX", "RY", "RZ", "CRX", "CRY", "CRZ")},
    **{name: name.lower() for name in ("S", "T", "SX", "CY", "CZ", "SWAP", "CSWAP")},
    **{"PauliX": "x", "PauliY": "y", "PauliZ": "z", "Hadamard": "h", "CNOT": "cx"},
    **{"Toffoli": "ccx", "PhaseShift": "p", "ControlledPhaseShift": "cp"},
    **{"IsingXX": "rxx", "IsingYY": "ryy", "IsingZZ": "rzz"},
}
PENNYLANE_NAMES = {theirs: ours for ours, theirs in QISKIT_NAMES.items()}
NAMED_GATES = ROTATIONS | set(QISKIT_NAMES)
MATRIX_GATE = "QubitUnitary"
_MAX_MATRIX_WIRES = 5  # above this, a gate is cheaper decomposed
_LARGE_ANGLE = 1e5  # adding another angle to a larger one loses digits


class Gate(NamedTuple):
    """A rotation by the angle in column `param_index` of a table, or a fixed gate."""

    name: str
    wires: tuple[int, ...]
    param_index: int | None = None
    entries: bytes | None = None  # the complex128 matrix of a fixed gate that has no name

    def operator(self, angle: Any = 0.0) -> Operator:
        """The PennyLane operator, queued if a circuit is being recorded."""
        if self.entries is not None:
            matrix = np.frombuffer(self.entries, complex).reshape(2 ** len(self.wires), -1)
            return qp.QubitUnitary(matrix, wires=self.wires)
        angles = () if self.param_index is None else (angle,)
        return getattr(qp, self.name)(*angles, wires=self.wires)

    @property
    def kind(self) -> "Gate":
        """The same gate on wires 0, 1, …, as a cache key for its matrix or generator."""
        param_index = None if self.param_index is None else 0
        return Gate(self.name, tuple(range(len(self.wires))), param_index, self.entries)


def operators(gates: Iterable[Gate], angles: Any) -> list[Operator]:
    """The PennyLane operators of gates, each rotation with `angles[param_index]`."""
    return [
        gate.operator(None if gate.param_index is None else angles[gate.param_index])
        for gate in gates
    ]


def wrapped(angles: np.ndarray) -> np.ndarray:
    """The angles, with large ones reduced exactly by 4π, which is a period of every rotation."""
    if np.vdot(angles, angles) <= _LARGE_ANGLE**2:
        return angles
    return np.where(np.abs(angles) > _LARGE_ANGLE, 2 * np.angle(np.exp(0.5j * angles)), angles)


def as_gate(operator: Operator, param_index: int | None) -> Gate:
    """The gate for an operator that `decompose` has left. Only a rotation keeps `param_index`."""
    wires = tuple(operator.wires)
    if operator.name in NAMED_GATES:
        return Gate(operator.name, wires, param_index if operator.name in ROTATIONS else None)
    matrix = operator.matrix() if operator.has_matrix else operator.sparse_matrix().toarray()
    matrix = np.asarray(matrix, dtype=complex)
    # Light cones and the adjoint sweep both rest on unitarity. Single precision must pass.
    if not is_unitary(matrix, tolerance=1e-4):
        raise CircuitError(f"Every gate must be unitary, but {operator.name} on {wires} is not.")
    return Gate(MATRIX_GATE, wires, None, matrix.tobytes())


def is_unitary(matrix: np.ndarray, tolerance: float) -> bool:
    """Whether M M† is the identity, entry by entry."""
    return bool(np.abs(matrix @ matrix.conj().T - np.eye(len(matrix))).max() < tolerance)


def decompose(
    tape: QuantumScript,
    varies: Callable[[Any], bool],
    keep_preparation: bool = False,
    keep: Callable[[Operator], bool] = lambda _: False,
    derivative_order: int = 1,
) -> QuantumScript:
    """Rewrite a tape in named gates and fixed matrices.

    `varies` tells which parameters must end up as angles, and not inside a matrix. `keep` tells
    which operators are left as they are.
    """

    def is_gate(operator: Operator) -> bool:
        if operator.name in NAMED_GATES:
            return True
        if operator.arithmetic_depth and has_control_on_zero(operator):
            return False
        if keep(operator):
            return True
        if not (operator.has_matrix or operator.has_sparse_matrix) or not operator.wires:
            return False
        if operator.batch_size is not None or any(map(varies, parameters_of(operator))):
            return False
        if not operator.has_decomposition:
            return True
        if any(qp.math.ndim(parameter) == 0 for parameter in operator.data):
            return False  # angles, so that the structure stays the same when they change
        return len(operator.wires) <= _MAX_MATRIX_WIRES or operator.name == MATRIX_GATE

    (decomposed,), _ = qp.devices.preprocess.decompose(
        tape,
        is_gate,
        skip_initial_state_prep=keep_preparation,
        decomposer=partial(decomposition, derivative_order=derivative_order),
        name="pl_qtsne",
    )
    return decomposed


@lru_cache(maxsize=256)
@qp.QueuingManager.stop_recording()
def fixed_matrix(kind: Gate) -> np.ndarray:
    """The matrix of a fixed gate."""
    return np.asarray(kind.operator().matrix(), dtype=complex)


@lru_cache(maxsize=256)
@qp.QueuingManager.stop_recording()
def generator_terms(kind: Gate) -> tuple[tuple[dict[int, str], float], ...]:
    """The Pauli words P_k and rates r_k of a rotation exp(−iθ Σ r_k P_k)."""
    terms = pauli_sentence(kind.operator().generator()).items()
    return tuple((dict(word), -float(np.real(rate))) for word, rate in terms)


@lru_cache(maxsize=256)
def commuting_paulis(kind: Gate) -> tuple[str, ...]:
    """For each wire of a gate, those of "XYZ" that commute with the gate there."""
    if kind.param_index is not None:
        words = [word for word, _ in generator_terms(kind)]
        return tuple(
            "".join(pauli for pauli in "XYZ" if all(w.get(wire, pauli) == pauli for w in words))
            for wire in kind.wires
        )
    if kind.entries is not None and len(kind.wires) > _MAX_MATRIX_WIRES:
        return ("",) * len(kind.wires)
    matrix = fixed_matrix(kind)

    def commutes(wire: int, pauli: str) -> bool:
        other = qp.pauli.PauliWord({wire: pauli}).to_mat(wire_order=kind.wires)
        return np.array_equal(matrix @ other, other @ matrix)

    return tuple("".join(p for p in "XYZ" if commutes(wire, p)) for wire in kind.wires)
