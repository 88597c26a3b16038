"""State preparation: initial amplitudes, or gates with a row of angles for each state."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pennylane as qp

from pl_qtsne.circuits.batch import Batch, Structure, map_wires, offset_parameters
from pl_qtsne.circuits.gates import MATRIX_GATE, Gate, fixed_matrix, operators
from pl_qtsne.circuits.readouts import Word
from pl_qtsne.errors import TooLargeError, require_memory

MAX_WIRES_AS_GATES = 14  # 65,000 gates


class Preparation(NamedTuple):
    """The states of a set that share one sequence of gates.

    The gates act on `amplitudes`, or else on |0…0⟩. The states' qubits are the first wires, and
    any further wires purify a mixed state.
    """

    rows: np.ndarray  # the positions in the set
    n_wires: int
    gates: tuple[Gate, ...]
    angles: np.ndarray  # (rows, parameters)
    amplitudes: np.ndarray | None = None

    @classmethod
    def of_amplitudes(cls, amplitudes: np.ndarray) -> "Preparation":
        n_rows, size = amplitudes.shape
        return cls(np.arange(n_rows), size.bit_length() - 1, (), np.zeros((n_rows, 0)), amplitudes)

    def take(self, members: np.ndarray | slice) -> "Preparation":
        """The preparation of a subset. `members` index this preparation, not the whole set."""
        amplitudes = None if self.amplitudes is None else self.amplitudes[members]
        return Preparation(
            self.rows[members], self.n_wires, self.gates, self.angles[members], amplitudes
        )

    def batch(self, words: tuple[Word, ...] = (), shots: int | None = None) -> Batch:
        """The batch that prepares the states and measures the Pauli words."""
        structure = Structure(self.n_wires, self.gates, words)
        counts = None if shots is None else np.full(len(self.rows), shots)
        return Batch(structure, np.zeros(0), self.angles, self.amplitudes, counts)

    def queue(self) -> None:
        """Apply the preparation as PennyLane operators, broadcast if it has several rows."""
        rows = 0 if len(self.rows) == 1 else slice(None)
        if self.amplitudes is not None:
            qp.StatePrep(self.amplitudes[rows], wires=range(self.n_wires))
        operators(self.gates, self.angles[rows].T)

    def only_on(self, wires: Sequence[int]) -> "Preparation":
        """The gates on `wires`, renumbered from 0. No gate may join them to other wires."""
        number = {wire: k for k, wire in enumerate(wires)}
        kept = map_wires((gate for gate in self.gates if gate.wires[0] in number), number)
        param_indices = [gate.param_index for gate in kept if gate.param_index is not None]
        index_of: dict[int | None, int] = {old: new for new, old in enumerate(param_indices)}
        gates = tuple(gate._replace(param_index=index_of.get(gate.param_index)) for gate in kept)
        return Preparation(self.rows, len(wires), gates, self.angles[:, param_indices])

    def on_wires(self, targets: Sequence[int], n_wires: int) -> "Preparation":
        """The same states with wire k moved to `targets[k]`, and |0⟩ on the wires left over."""
        if self.amplitudes is None or list(targets) == list(range(n_wires)):
            return self._replace(n_wires=n_wires, gates=map_wires(self.gates, targets))
        require_memory(
            16 * len(self.rows) << n_wires, f"Holding states of {n_wires} qubits", "Use fewer."
        )
        amplitudes = np.zeros((len(self.rows), 2**n_wires), dtype=complex)
        amplitudes[:, amplitude_positions(targets, n_wires)] = self.amplitudes
        return self._replace(n_wires=n_wires, amplitudes=amplitudes)

    def then(self, other: "Preparation") -> "Preparation":
        """These gates followed by the other's, row by row."""
        gates = self.gates + offset_parameters(other.gates, self.angles.shape[1])
        return self._replace(gates=gates, angles=np.hstack([self.angles, other.angles]))

    def inverse(self) -> "Preparation":
        """The gates that take each state back to |0…0⟩."""
        forward = self.as_gates()
        gates = tuple(map(_adjoint, reversed(forward.gates)))
        return forward._replace(gates=gates, angles=-forward.angles)

    def as_gates(self) -> "Preparation":
        """The same states up to a global phase, by Möttönen's uniformly controlled rotations.

        Unlike PennyLane's template, this gives all rows the same gates and keeps full precision.
        """
        if self.amplitudes is None:
            return self
        if self.n_wires > MAX_WIRES_AS_GATES:
            raise TooLargeError(
                f"A state vector can be turned into gates on at most {MAX_WIRES_AS_GATES} qubits, "
                f"but these have {self.n_wires}. Use their exact overlaps."
            )
        sizes, phases = np.abs(self.amplitudes), np.angle(self.amplitudes)
        turns = []
        for wire in reversed(range(self.n_wires)):
            turns.append(("RZ", wire, phases[:, 1::2] - phases[:, ::2]))
            turns.append(("RY", wire, 2 * np.arctan2(sizes[:, 1::2], sizes[:, ::2])))
            sizes = np.hypot(sizes[:, ::2], sizes[:, 1::2])
            phases = (phases[:, ::2] + phases[:, 1::2]) / 2
        gates: list[Gate] = []
        columns: list[np.ndarray] = []
        for name, wire, by_control_value in reversed(turns):
            gray = np.arange(2**wire) ^ np.arange(2**wire) >> 1
            first = sum(column.shape[1] for column in columns)
            for step, changed in enumerate((gray ^ np.roll(gray, -1)).tolist()):
                gates.append(Gate(name, (wire,), first + step))
                gates += [Gate("CNOT", (wire - changed.bit_length(), wire))] if wire else []
            columns.append(_walsh_means(by_control_value)[:, gray])
        return Preparation(self.rows, self.n_wires, tuple(gates), np.hstack(columns))


def amplitude_positions(wires: Iterable[int], n_wires: int) -> np.ndarray:
    """The (2**len(wires),) indices of the basis states in which all other wires are 0."""
    positions = np.zeros(1, dtype=np.int64)
    for wire in wires:
        positions = np.add.outer(positions, [0, 1 << (n_wires - 1 - wire)]).ravel()
    return positions


def grouped(
    circuits: Iterable[tuple[tuple[Gate, ...], Sequence[float]]], n_wires: int
) -> list[Preparation]:
    """One preparation for each sequence of gates that occurs among (gates, angles) pairs."""
    found: dict[tuple[Gate, ...], dict[int, Sequence[float]]] = defaultdict(dict)
    for row, (gates, angles) in enumerate(circuits):
        found[gates][row] = angles
    return [
        Preparation(np.array(list(rows)), n_wires, gates, np.array(list(rows.values()), float))
        for gates, rows in found.items()
    ]


def _adjoint(gate: Gate) -> Gate:
    """The inverse of a fixed gate. A rotation stays, and has its angle negated."""
    if gate.param_index is not None:
        return gate
    matrix = fixed_matrix(gate.kind)
    if np.array_equal(matrix, matrix.conj().T):
        return gate
    return Gate(MATRIX_GATE, gate.wires, None, matrix.conj().T.tobytes())


def _walsh_means(values: np.ndarray) -> np.ndarray:
    """The mean over j of (−1)^(j·k) values[:, j], for each k."""
    n_rows, size = values.shape
    for level in range(size.bit_length() - 1):
        low, high = np.moveaxis(values.reshape(n_rows, -1, 2, 2**level), 2, 0)
        values = np.stack([low + high, low - high], axis=2) / 2
    return values.reshape(n_rows, size)
