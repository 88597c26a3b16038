"""Three circuits whose mean outcome is the overlap Tr(ρσ) of two states."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pennylane as qp
from pennylane.operation import Operator

from pl_qtsne.circuits.gates import Gate, as_gate
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.circuits.readouts import Factor

METHODS = ("swap", "bell", "inversion")


class OverlapObservable(NamedTuple):
    """The diagonal observable of an overlap test. Its eigenvalues are 1 and `low`.

    Attributes:
        groups: Disjoint groups of wires. A shot's value is the product over them.
        values: A group's value for each of its outcomes, with its first wire as the top bit.
        barrier: The number of gates before a barrier, which keeps a transpiler from cancelling
            a state against its inverse; or 0 for none.
    """

    groups: tuple[tuple[int, ...], ...]
    values: tuple[float, ...]
    barrier: int = 0

    @property
    def low(self) -> float:
        return min(self.values)

    @property
    def of_noise(self) -> float:
        """The mean on uniformly random bits, towards which noise pulls every result."""
        return float(np.mean(self.values)) ** len(self.groups)

    @property
    def wires(self) -> list[int]:
        return [wire for group in self.groups for wire in group]

    @property
    def factors(self) -> list[Factor]:
        return [(group, self.values) for group in self.groups]

    def operator(self) -> Operator:
        return qp.prod(*(qp.Hermitian(np.diag(self.values), group) for group in self.groups))


def swap_test(first: Sequence[int], second: Sequence[int], ancilla: int) -> OverlapObservable:
    """Swaps the two registers under the control of an ancilla in |+⟩, whose <X> is Tr(ρσ)."""
    qp.Hadamard(ancilla)
    for pair in zip(first, second, strict=True):
        qp.CSWAP([ancilla, *pair])
    qp.Hadamard(ancilla)
    return OverlapObservable(((ancilla,),), (1, -1))


def bell_test(first: Sequence[int], second: Sequence[int]) -> OverlapObservable:
    """Measures each pair of qubits in the Bell basis. Each singlet flips the sign of the swap."""
    pairs = tuple(zip(first, second, strict=True))
    for pair in pairs:
        qp.CNOT(pair)
        qp.Hadamard(pair[0])
    return OverlapObservable(pairs, (1, 1, 1, -1))


def n_wires_of_test(method: str, n_wires: int) -> int:
    """The number of wires in a test of states that take `n_wires` to prepare."""
    return n_wires if method == "inversion" else 2 * n_wires + (method == "swap")


def overlap_circuit(
    method: str, first: Preparation, second: Preparation, n_qubits: int
) -> tuple[Preparation, OverlapObservable]:
    """The circuit and observable that test row k of `first` against row k of `second`."""
    own, width = first.n_wires, n_wires_of_test(method, first.n_wires)
    if method == "inversion":
        all_zero = OverlapObservable(
            tuple((wire,) for wire in range(own)), (1, 0), len(first.gates)
        )
        return first.then(second.inverse()), all_zero
    if first.amplitudes is None or second.amplitudes is None:
        both = first.on_wires(range(own), width).then(second.on_wires(range(own, 2 * own), width))
    else:
        products = first.amplitudes[:, :, None] * second.amplitudes[:, None]
        both = Preparation.of_amplitudes(products.reshape(len(products), -1))
        both = both.on_wires(range(2 * own), width)
    registers = range(n_qubits), range(own, own + n_qubits)
    with qp.queuing.AnnotatedQueue() as queue:
        observable = swap_test(*registers, 2 * own) if method == "swap" else bell_test(*registers)
    gates: tuple[Gate, ...] = tuple(as_gate(operator, None) for operator in queue.queue)
    return both._replace(gates=both.gates + gates), observable
