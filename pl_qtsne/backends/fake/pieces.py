"""Cutting a circuit into pieces that can be simulated apart: its copies, or its light cones."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import networkx as nx
import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.providers import BackendV2

from pl_qtsne.backends.compile.translation import (
    IndexedInstruction,
    backward_cone,
    bits_read,
    gates_of,
)
from pl_qtsne.backends.fake.islands import MAX_IDEAL_QUBITS, MAX_NOISY_QUBITS
from pl_qtsne.backends.fake.methods import Methods
from pl_qtsne.backends.fake.noise import Noise, noise_of
from pl_qtsne.backends.pubs import REGISTER, Selection


class Piece(NamedTuple):
    """The gates that some parts of a Pub depend on, and the measurements of only those parts."""

    methods: Methods
    columns: np.ndarray | slice  # of its parameters in the Pub's bindings
    selection: Selection | None  # of its own bits. None for a Pub without parts


class _Group(NamedTuple):
    """Qubits that gates or parts join."""

    n_qubits: int
    numbers: list[int]  # of its parts
    steps: list[IndexedInstruction]
    whole: Piece


class Pieces:
    """A circuit as a piece for each group of qubits that gates or parts join.

    A group that is too wide for its exact distribution can be cut into its parts' light cones.
    Each part then has its exact distribution, but its shots are independent of the others'.
    """

    def __init__(
        self, circuit: QuantumCircuit, parts: Sequence[tuple[int, ...]], backend: BackendV2
    ) -> None:
        self._circuit, self._parts, self._backend = circuit, parts, backend
        self._read = bits_read(circuit)
        self._qubits = [[self._read[bit] for bit in part] for part in parts]
        self._columns = {parameter: k for k, parameter in enumerate(circuit.parameters)}
        self._cones: dict[int, list[Piece]] = {}

    def chosen(self, n_rows: int, shots: int) -> list[Piece]:
        """Cones are taken where they are faster, or as a last resort if parts share bits."""
        if not self._parts:
            return [self._uncut]

        def seconds(pieces: list[Piece]) -> float:
            return sum(piece.methods.fastest(n_rows, shots).seconds for piece in pieces)

        is_ideal = type(noise_of(self._backend)) is Noise
        widest, chosen = MAX_IDEAL_QUBITS if is_ideal else MAX_NOISY_QUBITS, []
        for k, group in enumerate(self._groups):
            options = [[group.whole]]
            bits = [bit for number in group.numbers for bit in self._parts[number]]
            are_apart = len(set(bits)) == len(bits)
            is_too_slow = group.whole.methods.fastest(n_rows, shots).is_too_slow
            if group.n_qubits > widest and (are_apart or is_too_slow):
                if k not in self._cones:
                    self._cones[k] = self._cones_of(group)
                options += [self._cones[k]] if self._cones[k] else []
            chosen += min(options, key=seconds)
        return chosen

    @cached_property
    def _uncut(self) -> Piece:
        return Piece(Methods(self._circuit, self._backend), slice(None), None)

    @cached_property
    def _groups(self) -> list[_Group]:
        steps, graph, groups = gates_of(self._circuit), nx.Graph(), []
        for qubits in (*self._qubits, *dict.fromkeys(qubits for _, qubits in steps)):
            nx.add_path(graph, qubits)
        for members in nx.connected_components(graph):
            if numbers := [k for k, qubits in enumerate(self._qubits) if qubits[0] in members]:
                own = [pair for pair in steps if pair[1][0] in members]
                groups.append(_Group(len(members), numbers, own, self._piece(numbers, own)))
        return groups

    def _cones_of(self, group: _Group) -> list[Piece]:
        """A piece for each part, or none if the cones are together no smaller than the group."""
        cones = [backward_cone(group.steps, self._qubits[k]) for k in group.numbers]
        if sum(4 ** len(reached) for reached, _ in cones) >= 4**group.n_qubits:
            return []
        return [self._piece([k], own) for k, (_, own) in zip(group.numbers, cones, strict=True)]

    def _piece(self, numbers: list[int], steps: list[IndexedInstruction]) -> Piece:
        bits = sorted({bit for number in numbers for bit in self._parts[number]})
        cut = QuantumCircuit(*self._circuit.qregs, ClassicalRegister(len(bits), REGISTER))
        for step, _ in steps:
            cut._append(step)  # Qiskit's documented way to skip the checks of `append`
        cut.measure([self._read[bit] for bit in bits], cut.clbits)
        places = np.array([self._columns[parameter] for parameter in cut.parameters], dtype=int)
        return Piece(Methods(cut, self._backend), places, Selection.of(self._parts, numbers, bits))
