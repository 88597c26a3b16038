"""Lowering a structure to the instructions that the kernels run.

Wire w is bit n − 1 − w of an amplitude's index, which is PennyLane's order.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pl_qtsne.circuits.batch import Structure
from pl_qtsne.circuits.gates import Gate, fixed_matrix, generator_terms, is_unitary

# An instruction is (opcode, size, a, b, first, last), and acts on the first `size` amplitudes.
BLOCK = 0  # the one-wire turns first..last, fused, on bit a
PAULI_ROTATION = 1  # the turn `first` about the word that flips bits a and has signs on bits b
CZ = 2  # on bits a and b
CNOT = 3  # control a, target b
MATRIX = 4  # on the bits a, with b rows: entries from `first`, index offsets from `last`
FIXED = -1  # the slot of a turn that has no angle


class Code(NamedTuple):
    """The arrays that the kernels read."""

    instructions: np.ndarray
    slots: np.ndarray  # of each turn
    turns: np.ndarray  # (rate, axis) for exp(−i·rate·θ·axis·σ); a unit quaternion if fixed
    entries: np.ndarray
    offsets: np.ndarray
    words: np.ndarray  # (flipped bits, signed bits) of each readout


class Program(NamedTuple):
    """Code, and the global phase exp(i(phase + phase_rates·angles)) that the code leaves out."""

    code: Code
    n_wires: int
    phase: float
    phase_rates: dict[int, float]
    table_size: int  # two items for each turn, then room for the largest matrix to work in
    work: int  # roughly, the vector operations of one forward pass


@lru_cache(maxsize=256)
def lower(structure: Structure, from_zero: bool) -> Program:
    """Compile a structure. `from_zero` says that every row starts in |0…0⟩."""
    builder = _Builder(structure.n_wires)
    for gate in structure.gates:
        builder.add(gate)
    for wire in list(builder.pending):
        builder.flush(wire)
    steps = _by_growing_size(builder.steps) if from_zero else builder.at_full_size()
    words = [builder.masks(word) for word in structure.words]
    code = Code(
        np.array(steps, dtype=np.int64).reshape(-1, 6),
        np.array(builder.slots, dtype=np.int64),
        np.array(builder.turns, dtype=float).reshape(-1, 4),
        np.concatenate([np.zeros(0, complex), *builder.matrices]),
        np.array(builder.offsets, dtype=np.int64),
        np.array(words, dtype=np.int64).reshape(-1, 2),
    )
    size = 2 * len(builder.slots) + 2 * max((s[3] for s in steps if s[0] == MATRIX), default=0)
    work = 8 * sum(step[1] for step in steps) + 60 * len(builder.slots)
    work += 4 * len(words) << structure.n_wires
    return Program(code, structure.n_wires, builder.phase, builder.phase_rates, size, work)


class _Step(NamedTuple):
    bits: int
    opcode: int
    operands: tuple[int, int, int, int]


def _by_growing_size(steps: list[_Step]) -> list[tuple[int, ...]]:
    """Do all that the low bits allow before touching a higher one.

    Until a bit is touched, the amplitudes that have it set are zero and can be skipped. On a chain
    this leaves only the last few diagonals of the circuit to act on the whole state.
    """
    reach: dict[int, int] = {}
    sized = []
    for step in steps:
        bits = [bit for bit in range(step.bits.bit_length()) if step.bits >> bit & 1]
        highest = max(reach.get(bit, bit) for bit in bits)
        reach.update(dict.fromkeys(bits, highest))
        sized.append((step.opcode, 2 << highest, *step.operands))
    return sorted(sized, key=lambda instruction: instruction[1])


class _Builder:
    def __init__(self, n_wires: int) -> None:
        self.n_wires = n_wires
        self.steps: list[_Step] = []
        self.slots: list[int] = []
        self.turns: list[Iterable[float]] = []
        self.matrices: list[np.ndarray] = []
        self.offsets: list[int] = []
        self.phase = 0.0
        self.phase_rates: dict[int, float] = defaultdict(float)
        self.pending: dict[int, list[tuple[int, Iterable[float]]]] = defaultdict(list)

    def bit(self, wire: int) -> int:
        return 1 << (self.n_wires - 1 - wire)

    def masks(self, word: Iterable[tuple[int, str]]) -> tuple[int, int]:
        flips = sum(self.bit(wire) for wire, pauli in word if pauli != "Z")
        return flips, sum(self.bit(wire) for wire, pauli in word if pauli != "X")

    def at_full_size(self) -> list[tuple[int, ...]]:
        return [(step.opcode, 1 << self.n_wires, *step.operands) for step in self.steps]

    def add(self, gate: Gate) -> None:
        bits = [self.bit(wire) for wire in gate.wires]
        if gate.slot is not None:
            for word, rate in generator_terms(gate.kind):
                self.add_rotation([(gate.wires[k], p) for k, p in word.items()], gate.slot, rate)
        elif len(bits) == 1 and is_unitary(matrix := fixed_matrix(gate.kind), tolerance=1e-13):
            phase = np.angle(np.linalg.det(matrix)) / 2
            top, bottom = matrix[:, 0] * np.exp(-1j * phase)
            self.phase += phase
            quaternion = (top.real, -bottom.imag, bottom.real, -top.imag)
            self.pending[gate.wires[0]].append((FIXED, quaternion))
        elif gate.name in ("CZ", "CNOT"):
            self.emit(gate.wires, CZ if gate.name == "CZ" else CNOT, (bits[0], bits[1], 0, 0))
        else:
            offsets = [0]
            for bit in bits:
                offsets = [offset + chosen for offset in offsets for chosen in (0, bit)]
            first = sum(map(len, self.matrices))
            self.emit(gate.wires, MATRIX, (sum(bits), len(offsets), first, len(self.offsets)))
            self.matrices.append(fixed_matrix(gate.kind).ravel())
            self.offsets += offsets

    def add_rotation(self, word: list[tuple[int, str]], slot: int, rate: float) -> None:
        if not word:
            self.phase_rates[slot] -= rate
        elif len(word) == 1:
            wire, pauli = word[0]
            self.pending[wire].append((slot, (rate, *(pauli == axis for axis in "XYZ"))))
        else:
            self.slots.append(slot)
            self.turns.append((rate, 0, 0, 0))
            operands = (*self.masks(word), len(self.slots) - 1, 0)
            self.emit([wire for wire, _ in word], PAULI_ROTATION, operands)

    def emit(self, wires: Iterable[int], opcode: int, operands: tuple[int, int, int, int]) -> None:
        for wire in wires:
            self.flush(wire)
        self.steps.append(_Step(sum(map(self.bit, wires)), opcode, operands))

    def flush(self, wire: int) -> None:
        first = len(self.slots)
        for slot, turn in self.pending.pop(wire, ()):
            self.slots.append(slot)
            self.turns.append(turn)
        if len(self.slots) > first:
            operands = (self.bit(wire), 0, first, len(self.slots))
            self.steps.append(_Step(self.bit(wire), BLOCK, operands))
