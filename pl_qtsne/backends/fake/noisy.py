"""A density-matrix simulator in the Pauli basis (4^n real numbers), vectorised over rows.

A channel on one qubit is an affine map of (X, Y, Z): three rows of four numbers. Such maps are
multiplied together, and touch the state only when a gate on two qubits needs them.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.linalg import hadamard

from pl_qtsne._kernels import simd
from pl_qtsne._kernels.simd import WIDTH, inlined, kernel, load, store
from pl_qtsne._kernels.threads import run_in_threads
from pl_qtsne._kernels.vector_math import cos_sin
from pl_qtsne.backends.compile.translation import IndexedInstruction, transfer_matrix
from pl_qtsne.backends.fake.noise import Noise

AXES = ("rx", "ry", "rz")
_FIXED, _TURN, _APPLY, _PAIR = range(4)
_MAP = 12  # numbers in one qubit's map


class NoisyProgram:
    """The gates of some qubits, of which the first `n_read` are read. Qubit 0 is the lowest digit.

    Its code has rows of (FIXED, qubit, map, 0), (TURN, qubit, axis, angle), (APPLY, qubit, 0, 0)
    and (PAIR, qubit, first row of its sparse matrix, second qubit).
    """

    def __init__(
        self, steps: Sequence[IndexedInstruction], qubits: list[int], n_read: int, noise: Noise
    ) -> None:
        code: list[tuple[int, int, int, int]] = []
        maps, pairs, n_angles = [np.eye(4)], [np.eye(16)], 0  # so that neither is empty
        fixed: dict[int, np.ndarray] = {}  # what a qubit has had since its last line of code
        waiting: set[int] = set()

        def write_fixed(qubit: int) -> None:
            if qubit in fixed:
                code.append((_FIXED, qubit, len(maps), 0))
                maps.append(fixed.pop(qubit))

        def apply(qubit: int) -> None:
            write_fixed(qubit)
            code.extend([(_APPLY, qubit, 0, 0)] * (qubit in waiting))
            waiting.discard(qubit)

        def gather(qubit: int, matrix: np.ndarray | None) -> None:
            if matrix is not None:
                fixed[qubit] = matrix @ fixed[qubit] if qubit in fixed else matrix
            waiting.add(qubit)

        for step, physical in steps:
            own, matrix = list(map(qubits.index, physical)), noise.transfer(step.name, physical)
            if step.is_parameterized():
                write_fixed(own[0])
                code.append((_TURN, own[0], AXES.index(step.name), n_angles))
                n_angles += 1
            else:
                ideal = transfer_matrix(step.name, tuple(step.params))
                matrix = ideal if matrix is None else matrix @ ideal
            if matrix is None or len(own) == 1:
                gather(own[0], matrix)
                continue
            for qubit in own:
                apply(qubit)
            code.append((_PAIR, own[0], 16 * len(pairs), own[1]))
            pairs.append(matrix)
        for qubit in range(n_read):
            (stays, down), (up, _) = noise.readout(qubits[qubit])
            gather(qubit, np.diag([1, 1, 1, stays - down]) + (down - up) * np.eye(4, k=-3))
            apply(qubit)

        self._code, self._maps = np.array(code), np.array(maps)[:, 1:].ravel()
        rows, self._columns = np.nonzero(np.abs(np.vstack(pairs)) > 1e-14)
        self._factors = np.vstack(pairs)[rows, self._columns]
        self._starts = np.searchsorted(rows, np.arange(16 * len(pairs) + 1))
        self._n_qubits, self._n_read = len(qubits), n_read
        self.work, self.numbers_per_row = len(code) * 4 ** len(qubits), 4 << n_read

    def probabilities(self, angles: np.ndarray) -> np.ndarray:
        """The (rows, outcomes) of (angles, rows), where qubit k counts 2**k in an outcome."""
        n_qubits, n_outcomes = self._n_qubits, 2**self._n_read
        bits = np.arange(2**n_qubits)[:, None] >> np.arange(n_qubits) & 1
        z_words, tiles = bits @ (3 * 4 ** np.arange(n_qubits)), simd.to_tiles(angles.T, WIDTH)
        out = np.empty((angles.shape[1], n_outcomes))
        pairs = self._starts, self._columns, self._factors

        def sweep(first: int, last: int) -> None:
            sizes = 4**n_qubits, _MAP * n_qubits, 16
            scratch = tuple(simd.empty((size,)) for size in sizes)
            angles, rows = tiles[first:last], out[WIDTH * first : WIDTH * last]
            _evolve(self._code, self._maps, pairs, z_words, angles, scratch, rows)

        run_in_threads(sweep, len(tiles), self.work)
        return out @ _words_to_outcomes(n_outcomes)


@lru_cache(maxsize=16)
def _words_to_outcomes(size: int) -> np.ndarray:
    return hadamard(size) / size


@kernel
def _evolve(
    code: Any, maps: Any, pairs: Any, z_words: Any, angles: Any, scratch: Any, out: Any
) -> None:
    """For each tile of angles, the first of the final words that hold only I and Z."""
    state, waiting, old = scratch
    for tile in range(len(angles)):
        for index in range(len(state)):
            store(state, index, 0.0)
        for index in z_words:
            store(state, index, 1.0)
        for at in range(0, len(waiting), _MAP):
            _set_identity(waiting, at)
        for line in range(len(code)):
            kind, qubit, which, extra = code[line, 0], code[line, 1], code[line, 2], code[line, 3]
            if kind == _FIXED:
                _then_fixed(waiting, _MAP * qubit, maps, _MAP * which)
            elif kind == _TURN:
                _then_turn(waiting, _MAP * qubit, which, load(angles[tile], extra))
            elif kind == _APPLY:
                _apply(state, 1 << 2 * qubit, waiting, _MAP * qubit)
                _set_identity(waiting, _MAP * qubit)
            else:
                _apply_pair(state, 1 << 2 * qubit, 1 << 2 * extra, pairs, which, old)
        for k in range(out.shape[1]):
            simd.store_rows(out, WIDTH * tile, k, load(state, z_words[k]))


@inlined
def _set_identity(waiting: Any, at: int) -> None:
    for k in range(_MAP):
        store(waiting, at + k, 1.0 if k % 5 == 1 else 0.0)


@inlined
def _row_times(maps: Any, at: int, one: Any, x: Any, y: Any, z: Any) -> Any:
    return (
        load(maps, at) * one
        + load(maps, at + 1) * x
        + load(maps, at + 2) * y
        + load(maps, at + 3) * z
    )


@inlined
def _then_fixed(waiting: Any, at: int, maps: Any, first: int) -> None:
    for k in range(4):
        x, y, z = load(waiting, at + k), load(waiting, at + 4 + k), load(waiting, at + 8 + k)
        for row in range(0, _MAP, 4):
            store(waiting, at + row + k, _row_times(maps, first + row, 1.0 * (k == 0), x, y, z))


@inlined
def _then_turn(waiting: Any, at: int, axis: int, angle: Any) -> None:
    cos, sin = cos_sin(angle)
    first, second = at + 4 * ((axis + 1) % 3), at + 4 * ((axis + 2) % 3)
    for k in range(4):
        a, b = load(waiting, first + k), load(waiting, second + k)
        store(waiting, first + k, cos * a - sin * b)
        store(waiting, second + k, sin * a + cos * b)


@inlined
def _apply(state: Any, stride: int, waiting: Any, at: int) -> None:
    for count in range(len(state) >> 2):
        i = _with_zero_digit(count, stride)
        one, x = load(state, i), load(state, i + stride)
        y, z = load(state, i + 2 * stride), load(state, i + 3 * stride)
        for row in range(3):
            store(state, i + (row + 1) * stride, _row_times(waiting, at + 4 * row, one, x, y, z))


@inlined
def _apply_pair(state: Any, low: int, high: int, pairs: Any, first: int, old: Any) -> None:
    """A sparse matrix whose own lowest digit is the one that counts `low` in the state."""
    starts, columns, factors = pairs
    for count in range(len(state) >> 4):
        base = _with_zero_digit(_with_zero_digit(count, min(low, high)), max(low, high))
        for k in range(16):
            store(old, k, load(state, base + (k & 3) * low + (k >> 2) * high))
        for k in range(1, 16):  # a channel keeps the trace
            value = simd.spread(0.0, state)
            for entry in range(starts[first + k], starts[first + k + 1]):
                value = value + load(factors, entry) * load(old, columns[np.uint64(entry)])
            store(state, base + (k & 3) * low + (k >> 2) * high, value)


@inlined
def _with_zero_digit(count: int, stride: int) -> int:
    below = count & (stride - 1)
    return (count - below) * 4 + below
