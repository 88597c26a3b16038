"""A few qubits without noise on their gates, as 2^n amplitudes, eight rows at a time.

Gates on one qubit are multiplied together, and touch the state only when a gate on two needs them.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numba import njit

from pl_qtsne._kernels.simd import compiled
from pl_qtsne._kernels.threads import run_in_threads
from pl_qtsne.backends.compile.steps import IndexedInstruction
from pl_qtsne.backends.fake.noise import Noise
from pl_qtsne.backends.readings import on_each_bit

LANES = 8
GATHER, APPLY, PAIR = range(3)
_fast: Any = partial(compiled, fastmath=True)


class IdealProgram:
    """The gates of some qubits, of which the first `n_read` are read, with readout error."""

    def __init__(
        self, steps: Sequence[IndexedInstruction], qubits: list[int], n_read: int, noise: Noise
    ) -> None:
        code: list[tuple[int, int, int, int]] = []
        singles: list[list[np.ndarray]] = []
        pairs: list[np.ndarray] = []
        waiting: set[int] = set()
        n_angles = 0
        for step, physical in steps:
            own = list(map(qubits.index, physical))
            if len(own) == 2:
                code += [(APPLY, qubit, 0, 0) for qubit in own if qubit in waiting]
                code.append((PAIR, own[0], len(pairs), own[1]))
                pairs.append(step.matrix)
                waiting -= set(own)
                continue
            waiting.add(own[0])
            if step.is_parameterized():
                code.append((GATHER, own[0], len(singles), n_angles))
                half_turn = step.operation.base_class(np.pi).to_matrix()
                singles.append([np.zeros((2, 2)), np.eye(2), half_turn])
                n_angles += 1
            else:
                code.append((GATHER, own[0], len(singles), -1))
                singles.append([step.matrix, np.zeros((2, 2)), np.zeros((2, 2))])
        self._code = np.array([*code, *((APPLY, qubit, 0, 0) for qubit in range(len(qubits)))])
        self._singles = np.array(singles, complex).reshape(-1, 3, 2, 2)
        self._pairs = np.array(pairs, complex).reshape(-1, 4, 4)
        self._readouts = [noise.readout(qubit) for qubit in reversed(qubits[:n_read])]
        self._size = 2 ** len(qubits)
        self.work, self.numbers_per_row = 8 * len(self._code) * self._size, 4 * self._size

    def probabilities(self, angles: np.ndarray) -> np.ndarray:
        """The (rows, outcomes) of (angles, rows), where qubit k counts 2**k in an outcome."""
        halves = np.ascontiguousarray(angles.T / 2)
        out = np.empty((len(halves), self._size), complex)

        def sweep(first: int, last: int) -> None:
            rows = slice(first * LANES, last * LANES)
            _evolve(self._code, self._singles, self._pairs, halves[rows], out[rows])

        run_in_threads(sweep, -(-len(out) // LANES), len(self._code) * self._size)
        squares = (out.real**2 + out.imag**2).reshape(len(out), -1, 2 ** len(self._readouts))
        return on_each_bit(self._readouts, squares.sum(axis=1))


@_fast
def _evolve(
    code: np.ndarray, singles: np.ndarray, pairs: np.ndarray, angles: np.ndarray, out: np.ndarray
) -> None:
    """Write each row's final state to `out`.

    Args:
        code: Rows of (GATHER, qubit, matrix, angle or −1), (APPLY, qubit, 0, 0) or
            (PAIR, qubit, matrix, second qubit). Qubit 0 is the lowest bit of an index.
        singles: (matrices, 3, 2, 2), where a gate is [0] + cos(angle)·[1] + sin(angle)·[2].
        angles: (rows, angles).
    """
    (n_rows, size), n_qubits = out.shape, code[:, 1].max() + 1
    state = np.empty((size, LANES), dtype=out.dtype)
    waiting = np.empty((n_qubits, 2, 2, LANES), dtype=out.dtype)
    matrix = np.empty((2, 2, LANES), dtype=out.dtype)
    old = np.empty((4, LANES), dtype=out.dtype)
    for first in range(0, n_rows, LANES):
        for index in range(size):
            for lane in range(LANES):
                state[index, lane] = index == 0
        for qubit in range(n_qubits):
            _set_identity(waiting[qubit])
        for step in range(len(code)):
            kind, qubit, which, extra = code[step]
            if kind == GATHER:
                for lane in range(LANES):
                    angle = 0.0 if extra < 0 else angles[min(first + lane, n_rows - 1), extra]
                    _set_gate(matrix, lane, singles, which, np.cos(angle), np.sin(angle))
                _multiply(matrix, waiting[qubit].reshape(4, LANES), 2)
            elif kind == APPLY:
                _multiply(waiting[qubit], state, 2**qubit)
                _set_identity(waiting[qubit])
            else:
                _multiply_pair(pairs[which], state, 2**qubit, 2**extra, old)
        for lane in range(min(LANES, n_rows - first)):
            for k in range(size):
                out[first + lane, k] = state[k, lane]


@njit(inline="always")
def _set_identity(matrix: np.ndarray) -> None:
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            for lane in range(LANES):
                matrix[i, j, lane] = i == j


@njit(inline="always")
def _set_gate(
    matrix: np.ndarray, lane: int, singles: np.ndarray, k: int, cos: float, sin: float
) -> None:
    for i in range(len(matrix)):
        for j in range(len(matrix)):
            turned = cos * singles[k, 1, i, j] + sin * singles[k, 2, i, j]
            matrix[i, j, lane] = singles[k, 0, i, j] + turned


@_fast
def _multiply(matrix: np.ndarray, state: np.ndarray, stride: int) -> None:
    """Each lane's own matrix, on the bit of the index that counts `stride`."""
    for block in range(0, len(state), 2 * stride):
        for base in range(block, block + stride):
            i, j = np.uint64(base), np.uint64(base + stride)
            for lane in range(LANES):
                a, b = state[i, lane], state[j, lane]
                state[i, lane] = matrix[0, 0, lane] * a + matrix[0, 1, lane] * b
                state[j, lane] = matrix[1, 0, lane] * a + matrix[1, 1, lane] * b


@_fast
def _multiply_pair(
    matrix: np.ndarray, state: np.ndarray, low: int, high: int, old: np.ndarray
) -> None:
    """One sparse matrix for all lanes, whose own lowest bit is the one that counts `low`."""
    rows, columns = np.nonzero(matrix)
    offsets = np.array([k % 2 * low + k // 2 * high for k in range(4)])
    near, far = min(low, high), max(low, high)
    for outer in range(0, len(state), 2 * far):
        for middle in range(outer, outer + far, 2 * near):
            for base in range(middle, middle + near):
                for k in range(4):
                    index = np.uint64(base + offsets[k])
                    for lane in range(LANES):
                        old[k, lane] = state[index, lane]
                        state[index, lane] = 0
                for entry in range(len(rows)):
                    i, j = np.uint64(rows[entry]), np.uint64(columns[entry])
                    index, factor = np.uint64(base + offsets[i]), matrix[i, j]
                    for lane in range(LANES):
                        state[index, lane] += factor * old[j, lane]
