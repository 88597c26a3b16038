"""Rewriting a circuit as rotations of a real vector.

Bit 0 of an index picks the real or the imaginary part, and wire w is bit n − w. CNOT, CZ and SWAP
are never applied: the X and Z of each wire are carried through them, and later gates and words are
written in those.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache, reduce
from itertools import accumulate
from operator import matmul
from typing import NamedTuple

import numpy as np

from pl_qtsne.circuits.batch import Structure
from pl_qtsne.circuits.gates import Gate, fixed_matrix, generator_terms, is_unitary
from pl_qtsne.simulator.masks import (
    IDENTITY,
    IMAGINARY,
    TIMES_I,
    TIMES_MINUS_I,
    Flip,
    Span,
    parity,
)


class Rotation(NamedTuple):
    """cos φ + sin φ · flip, with φ = offset + Σ rate · angles[param_index] over the terms."""

    flip: Flip
    terms: tuple[tuple[int, float], ...] = ()
    offset: float = 0.0

    @property
    def is_diagonal(self) -> bool:
        return self.flip.flips == IMAGINARY


class Expectation(NamedTuple):
    """The measurement of a Pauli word, which is number `column` of the structure's words."""

    flip: Flip
    column: int


class Matrix(NamedTuple):
    """A fixed gate, with the `walk` through the amplitudes of its wires, and those wires' Z."""

    entries: np.ndarray
    walk: list[Flip]
    zs: list[Flip]


Instruction = Rotation | Expectation | Matrix


class Rotations:
    """The steps of a structure, and the global phase exp(i(phase + phase_rates·angles)) left out.

    `entry` and `exit` are the walks through all amplitudes in PennyLane's order, before and after.
    """

    def __init__(self, structure: Structure) -> None:
        wires = range(structure.n_wires)
        self._xs = [Flip(1 << (len(wires) - wire), 0) for wire in wires]
        self._zs = [Flip(0, x.flips) for x in self._xs]
        self.steps: list[Instruction] = []
        self.phase, self.phase_rates = 0.0, defaultdict[int, float](float)
        self.entry = self._walk(wires)
        for gate in structure.gates:
            self._add(gate)
        self.exit = self._walk(wires)
        if structure.words:
            self.steps += (
                Expectation(self._pauli(word), k) for k, word in enumerate(structure.words)
            )
            self.steps = _without_commuting_tail(self.steps, len(wires) + 1)

    def _add(self, gate: Gate) -> None:
        xs, zs, wires = self._xs, self._zs, gate.wires
        if gate.param_index is not None:
            for word, rate in generator_terms(gate.kind):
                if word:
                    self._rotate([(wires[k], p) for k, p in word.items()], gate.param_index, rate)
                else:
                    self.phase_rates[gate.param_index] -= rate
        elif gate.name == "CNOT":
            xs[wires[0]] @= xs[wires[1]]
            zs[wires[1]] @= zs[wires[0]]
        elif gate.name == "CZ":
            xs[wires[0]] @= zs[wires[1]]
            xs[wires[1]] @= zs[wires[0]]
        elif gate.name == "SWAP":
            for paulis in (xs, zs):
                paulis[wires[0]], paulis[wires[1]] = paulis[wires[1]], paulis[wires[0]]
        elif len(wires) == 1 and (euler := _euler_angles(gate.kind)):
            self.phase += euler[0]
            for pauli, angle in zip("ZYZ", euler[1:], strict=True):
                if angle:
                    self._rotate([(wires[0], pauli)], None, angle)
        else:
            matrix = fixed_matrix(gate.kind)
            self.steps.append(Matrix(matrix, self._walk(wires), [zs[wire] for wire in wires]))

    def _rotate(
        self, word: Iterable[tuple[int, str]], param_index: int | None, rate: float
    ) -> None:
        """Add exp(−i · rate · angles[param_index] · word), or exp(−i · rate · word)."""
        flips, signs, negative = TIMES_MINUS_I @ self._pauli(word)
        flip, rate = Flip(flips, signs), -rate if negative else rate
        self.steps.append(
            Rotation(flip, (), rate)
            if param_index is None
            else Rotation(flip, ((param_index, rate),))
        )

    def _pauli(self, word: Iterable[tuple[int, str]]) -> Flip:
        factors = []
        for wire, pauli in word:
            x, z = self._xs[wire], self._zs[wire]
            factors += {"X": [x], "Y": [TIMES_I, x, z], "Z": [z]}[pauli]
        return reduce(matmul, factors, IDENTITY)

    def _walk(self, wires: Sequence[int]) -> list[Flip]:
        """Item k leads from one amplitude to the next when the count carries k places."""
        return list(accumulate((self._xs[wire] for wire in reversed(wires)), matmul))


@lru_cache(maxsize=256)
def _euler_angles(kind: Gate) -> tuple[float, float, float, float] | None:
    """(p, a, b, c) of exp(ip)·exp(−icZ)·exp(−ibY)·exp(−iaZ), if the gate is exactly unitary."""
    matrix = fixed_matrix(kind)
    if not is_unitary(matrix, tolerance=1e-13):
        return None
    phase = np.angle(np.linalg.det(matrix)) / 2
    top, bottom = matrix[:, 0] * np.exp(-1j * phase)
    # The phase of a zero is free, and is chosen to save a rotation.
    plus = -np.angle(top) if top else np.angle(bottom)
    minus = np.angle(bottom) if bottom else plus
    return phase, (plus - minus) / 2, np.arctan2(abs(bottom), abs(top)), (plus + minus) / 2


def _without_commuting_tail(steps: list[Instruction], n_bits: int) -> list[Instruction]:
    """Drop the rotations that commute with every step that is kept after them."""
    later, kept = Span(), []
    for step in reversed(steps):
        flips = [*step.walk, *step.zs] if isinstance(step, Matrix) else [step.flip]
        if isinstance(step, Rotation):
            crossed = step.flip.signs << n_bits | step.flip.flips
            if not any(parity(crossed & other) for other in later.basis):
                continue
        later.extend(flip.flips << n_bits | flip.signs for flip in flips)
        kept.append(step)
    return kept[::-1]
