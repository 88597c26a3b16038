"""The forward and the adjoint sweep of a program, tile by tile.

With λ = Σ_t c_t P_t ψ carried back beside the state ψ, a turn exp(−i·rate·θ·P) has the derivative
2·rate·Im⟨λ|P|ψ⟩. A fused block takes that overlap once for X, Y and Z, and reaches each of its
turns by rotating those three numbers.
"""

from typing import Any

import numpy as np

from pl_qtsne.cpu.lanes import cos_sin, inlined, kernel, load, spread, store, total
from pl_qtsne.devices.simulator import amplitudes
from pl_qtsne.devices.simulator.program import BLOCK, CZ, FIXED, MATRIX, PAULI_ROTATION, Code


@inlined
def _tabulate(
    code: Code, shared: np.ndarray, varying: np.ndarray, table: np.ndarray, first_tile: bool
) -> None:
    """Put each turn's cosine and sine in `table`. Only the varying ones change between tiles."""
    for turn in range(len(code.slots)):
        slot, rate = code.slots[turn], code.turns[turn, 0]
        if slot >= len(shared):
            amplitudes.put(table, turn, cos_sin(load(varying, slot - len(shared)) * rate))
        elif first_tile and slot == FIXED:
            amplitudes.put(table, turn, (spread(rate, table), spread(1.0, table)))
        elif first_tile:
            amplitudes.put(table, turn, cos_sin(spread(shared[slot] * rate, table)))


@inlined
def _quaternion(code: Code, turn: int, table: np.ndarray) -> Any:
    w, sine = amplitudes.get(table, turn)
    return w, sine * code.turns[turn, 1], sine * code.turns[turn, 2], sine * code.turns[turn, 3]


@inlined
def _fused(code: Code, first: int, last: int, table: np.ndarray) -> Any:
    w, x, y, z = _quaternion(code, first, table)
    for turn in range(first + 1, last):
        a, b, c, d = _quaternion(code, turn, table)
        w, x, y, z = (
            a * w - b * x - c * y - d * z,
            a * x + b * w + c * z - d * y,
            a * y - b * z + c * w + d * x,
            a * z + b * y - c * x + d * w,
        )
    return w, x, y, z


@inlined
def _before_turn(vector: Any, quaternion: Any) -> Any:
    """A Bloch vector, rotated back through a turn."""
    (a, b, c), (w, x, y, z) = vector, quaternion
    p, q, r = 2.0 * (b * z - c * y), 2.0 * (c * x - a * z), 2.0 * (a * y - b * x)
    return a + w * p + q * z - r * y, b + w * q + r * x - p * z, c + w * r + p * y - q * x


@inlined
def _entangle(code: Code, step: int, table: np.ndarray, state: np.ndarray, inverse: bool) -> None:
    """Apply or undo any instruction but a block."""
    opcode, size, a, b, first, last = _instruction(code, step)
    if opcode == PAULI_ROTATION:
        cosine, sine = amplitudes.get(table, first)
        amplitudes.rotate_about_word(state, size, a, b, cosine, sine * (1.0 - 2.0 * inverse))
    elif opcode == MATRIX:
        entries, offsets = code.entries[first:], code.offsets[last : last + b]
        spare = table[2 * len(code.slots) :]
        amplitudes.multiply(state, spare, size, a, entries, offsets, inverse)
    else:
        amplitudes.controlled_flip(state, size, a, b, opcode == CZ)


@inlined
def _instruction(code: Code, step: int) -> Any:
    row = code.instructions
    return row[step, 0], row[step, 1], row[step, 2], row[step, 3], row[step, 4], row[step, 5]


@inlined
def _clear(state: np.ndarray) -> None:
    for item in range(len(state)):
        store(state, item, 0.0)


@kernel
def forward(
    code: Code,
    shared: np.ndarray,
    varying: np.ndarray,
    states: np.ndarray,
    table: np.ndarray,
    from_zero: bool,
    values: np.ndarray,
) -> None:
    """Evolve each tile and read its words. Given one tile of `states`, all tiles reuse it."""
    for tile in range(len(varying)):
        state = states[tile % len(states)]
        _tabulate(code, shared, varying[tile], table, tile == 0)
        if from_zero:
            _clear(state)
            store(state, 0, 1.0)
        for step in range(len(code.instructions)):
            opcode, size, bit, _, first, last = _instruction(code, step)
            if opcode == BLOCK:
                amplitudes.turn(state, size, bit, _fused(code, first, last, table))
            else:
                _entangle(code, step, table, state, False)
        for word in range(len(code.words)):
            flips, signs = code.words[word, 0], code.words[word, 1]
            overlap = amplitudes.word_overlap(state, state, len(state) >> 1, flips, signs)
            store(values[tile], word, overlap[0])


@inlined
def _credit(slot: int, slope: Any, by_shared: np.ndarray, by_varying: np.ndarray) -> None:
    column = slot - len(by_shared)
    if column < 0:
        by_shared[slot] += total(slope)
    else:
        store(by_varying, column, load(by_varying, column) + slope)


@kernel
def backward(
    code: Code,
    shared: np.ndarray,
    varying: np.ndarray,
    states: np.ndarray,
    adjoints: np.ndarray,
    table: np.ndarray,
    cotangents: np.ndarray,
    by_shared: np.ndarray,
    by_varying: np.ndarray,
) -> None:
    """Undo the program on final states and their λ, and add up each tile's derivatives.

    λ comes from `cotangents` if the program reads words, and is already in `adjoints` otherwise.
    """
    for tile in range(len(varying)):
        state, adjoint = states[tile], adjoints[tile % len(adjoints)]
        _tabulate(code, shared, varying[tile], table, tile == 0)
        of_shared, of_varying = by_shared[tile], by_varying[tile]
        if len(code.words):
            _clear(adjoint)
        for word in range(len(code.words)):
            flips, signs = code.words[word, 0], code.words[word, 1]
            weight = load(cotangents[tile], word)
            amplitudes.add_word_times(adjoint, state, len(state) >> 1, flips, signs, weight)
        for step in range(len(code.instructions) - 1, -1, -1):
            opcode, size, a, b, first, last = _instruction(code, step)
            if opcode == BLOCK:
                block = _fused(code, first, last, table)
                along = amplitudes.turn_back(state, adjoint, size, a, block)
                for turn in range(last - 1, first - 1, -1):
                    if code.slots[turn] != FIXED:
                        rate, x, y, z = code.turns[turn]
                        slope = 2.0 * rate * (along[0] * x + along[1] * y + along[2] * z)
                        _credit(code.slots[turn], slope, of_shared, of_varying)
                    if turn > first:
                        along = _before_turn(along, _quaternion(code, turn, table))
                continue
            if opcode == PAULI_ROTATION:
                overlap = amplitudes.word_overlap(adjoint, state, size, a, b)
                slope = 2.0 * code.turns[first, 0] * overlap[1]
                _credit(code.slots[first], slope, of_shared, of_varying)
            _entangle(code, step, table, state, True)
            _entangle(code, step, table, adjoint, True)
