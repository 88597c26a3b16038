"""Cutting a circuit into pieces that can be simulated apart: its copies, or its light cones."""

from collections.abc import Sequence
from typing import NamedTuple

import networkx as nx
import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit

from pl_qtsne.backends.compile.translation import (
    IndexedInstruction,
    backward_cone,
    bits_read,
    instructions_of,
)
from pl_qtsne.backends.pubs import REGISTER, Selection


class Piece(NamedTuple):
    """The gates that some parts of a Pub depend on, and the measurements of only those parts."""

    circuit: QuantumCircuit
    columns: np.ndarray | slice  # of its parameters in the Pub's bindings
    selection: Selection | None  # of its own bits. None for a Pub without parts


def pieces_of(
    circuit: QuantumCircuit, parts: Sequence[tuple[int, ...]], widest: int
) -> list[Piece]:
    """A piece for each group of qubits that gates or parts join.

    A group of over `widest` qubits gives a piece for each part's light cone, if that is less work.
    Each part then has its exact distribution, but its shots are independent of the others'.
    """
    if not parts:
        return [Piece(circuit, slice(None), None)]
    steps = [pair for pair in instructions_of(circuit) if pair[0].name != "measure"]
    read, graph = bits_read(circuit), nx.Graph()
    qubits_of = [[read[bit] for bit in part] for part in parts]
    for qubits in (*qubits_of, *dict.fromkeys(qubits for _, qubits in steps)):
        nx.add_path(graph, qubits)
    columns = {parameter: k for k, parameter in enumerate(circuit.parameters)}

    def piece(numbers: list[int], own: list[IndexedInstruction]) -> Piece:
        bits = sorted({bit for number in numbers for bit in parts[number]})
        cut = QuantumCircuit(*circuit.qregs, ClassicalRegister(len(bits), REGISTER))
        for step, _ in own:
            cut._append(step)  # Qiskit's documented way to skip the checks of `append`
        cut.measure([read[bit] for bit in bits], cut.clbits)
        places = np.array([columns[parameter] for parameter in cut.parameters], dtype=int)
        return Piece(cut, places, Selection.of(parts, numbers, bits))

    pieces = []
    for members in nx.connected_components(graph):
        numbers = [k for k, qubits in enumerate(qubits_of) if qubits[0] in members]
        own = [pair for pair in steps if pair[1][0] in members]
        cones = [backward_cone(own, qubits_of[k]) for k in numbers] if len(members) > widest else []
        if cones and sum(4 ** len(reached) for reached, _ in cones) < 4 ** len(members):
            pieces += [piece([k], gates) for k, (_, gates) in zip(numbers, cones, strict=True)]
        elif numbers:
            pieces.append(piece(numbers, own))
    return pieces
