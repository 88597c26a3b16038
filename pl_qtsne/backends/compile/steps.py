"""Reading a transpiled circuit: its steps, its measured qubits, and the signal that it keeps."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from qiskit import QuantumCircuit

IndexedInstruction = tuple[Any, tuple[int, ...]]  # an instruction, and the numbers of its qubits


def instructions_of(circuit: QuantumCircuit) -> Iterator[IndexedInstruction]:
    """Each instruction but the barriers."""
    number: Callable[[Any], int] = {q: k for k, q in enumerate(circuit.qubits)}.__getitem__
    for step in circuit.data:
        if step.name != "barrier":
            yield step, tuple(map(number, step.qubits))


def bits_read(circuit: QuantumCircuit) -> list[int]:
    """The qubit that is measured into each classical bit."""
    steps = (pair for pair in instructions_of(circuit) if pair[0].name == "measure")
    read = {circuit.find_bit(step.clbits[0]).index: qubits[0] for step, qubits in steps}
    return [read[bit] for bit in range(circuit.num_clbits)]


def signal(
    losses: Sequence[tuple[tuple[int, ...], float]], read: Sequence[int], needs_all_bits: bool
) -> float:
    """Π(1 − error) over the gates that can reach the best of the bits, or any of them."""
    shares = []
    for reached in [set(read)] if needs_all_bits else [{qubit} for qubit in read]:
        total = 0.0
        for qubits, value in reversed(losses):
            if not reached.isdisjoint(qubits):
                reached.update(qubits)
                total += value
        shares.append(math.exp(-total))
    return max(shares)
