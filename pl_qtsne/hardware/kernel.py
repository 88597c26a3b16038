"""The loop that takes rows of angles through a small circuit, eight rows at a time.

A qubit has two complex amplitudes, or with noise four real Pauli coefficients. Gates on one qubit
are multiplied together, and touch the state only when a gate on two qubits needs them.
"""

import numpy as np
from numba import njit

LANES = 8
GATHER, APPLY, PAIR = range(3)


@njit(cache=True, nogil=True, fastmath=True)
def evolve(
    code: np.ndarray,
    singles: np.ndarray,
    pairs: np.ndarray,
    start: np.ndarray,
    angles: np.ndarray,
    picks: np.ndarray,
    out: np.ndarray,
) -> None:
    """Write the entries `picks` of each row's final state to `out`.

    Args:
        code: Rows of (GATHER, qubit, matrix, angle or −1), (APPLY, qubit, 0, 0) or
            (PAIR, qubit, matrix, second qubit). Qubit 0 is the lowest digit of an index.
        singles: (matrices, 3, d, d), where a gate is [0] + cos(angle)·[1] + sin(angle)·[2].
        pairs: (matrices, d², d²).
        start: The first state.
        angles: (rows, angles).
    """
    d, n_rows = singles.shape[2], len(out)
    n_qubits = max(code[:, 1].max(), 0) + 1
    state = np.empty((len(start), LANES), dtype=start.dtype)
    waiting = np.empty((n_qubits, d, d, LANES), dtype=start.dtype)
    matrix = np.empty((d, d, LANES), dtype=start.dtype)
    old = np.empty((d * d, LANES), dtype=start.dtype)
    for first in range(0, n_rows, LANES):
        for index in range(len(start)):
            for lane in range(LANES):
                state[index, lane] = start[index]
        for qubit in range(n_qubits):
            _set_identity(waiting[qubit])
        for step in range(len(code)):
            kind, qubit, which, extra = code[step]
            if kind == GATHER:
                for lane in range(LANES):
                    angle = 0.0 if extra < 0 else angles[min(first + lane, n_rows - 1), extra]
                    _set_gate(matrix, lane, singles, which, np.cos(angle), np.sin(angle))
                _multiply(matrix, waiting[qubit].reshape(d * d, LANES), d, old)
            elif kind == APPLY:
                _multiply(waiting[qubit], state, d**qubit, old)
                _set_identity(waiting[qubit])
            else:
                _multiply_pair(pairs[which], state, d, d**qubit, d**extra, old)
        for lane in range(min(LANES, n_rows - first)):
            for k in range(len(picks)):
                out[first + lane, k] = state[picks[k], lane]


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


@njit(cache=True, fastmath=True)
def _multiply(matrix: np.ndarray, state: np.ndarray, stride: int, old: np.ndarray) -> None:
    """Each lane's own matrix, on the digit of the index that counts `stride`."""
    if len(matrix) == 2:
        for block in range(0, len(state), 2 * stride):
            for base in range(block, block + stride):
                i, j = np.uint64(base), np.uint64(base + stride)
                for lane in range(LANES):
                    a, b = state[i, lane], state[j, lane]
                    state[i, lane] = matrix[0, 0, lane] * a + matrix[0, 1, lane] * b
                    state[j, lane] = matrix[1, 0, lane] * a + matrix[1, 1, lane] * b
        return
    for block in range(0, len(state), 4 * stride):
        for base in range(block, block + stride):
            for k in range(4):
                for lane in range(LANES):
                    old[k, lane] = state[np.uint64(base + k * stride), lane]
            for k in range(4):
                for lane in range(LANES):
                    state[np.uint64(base + k * stride), lane] = (
                        matrix[k, 0, lane] * old[0, lane]
                        + matrix[k, 1, lane] * old[1, lane]
                        + matrix[k, 2, lane] * old[2, lane]
                        + matrix[k, 3, lane] * old[3, lane]
                    )


@njit(cache=True, fastmath=True)
def _multiply_pair(
    matrix: np.ndarray, state: np.ndarray, d: int, low: int, high: int, old: np.ndarray
) -> None:
    """One sparse matrix for all lanes, whose own lowest digit is the one that counts `low`."""
    rows, columns = np.nonzero(matrix)
    offsets = np.array([k % d * low + k // d * high for k in range(d * d)])
    near, far = min(low, high), max(low, high)
    for outer in range(0, len(state), d * far):
        for middle in range(outer, outer + far, d * near):
            for base in range(middle, middle + near):
                for k in range(d * d):
                    index = np.uint64(base + offsets[k])
                    for lane in range(LANES):
                        old[k, lane] = state[index, lane]
                        state[index, lane] = 0
                for entry in range(len(rows)):
                    i, j = np.uint64(rows[entry]), np.uint64(columns[entry])
                    index, factor = np.uint64(base + offsets[i]), matrix[i, j]
                    for lane in range(LANES):
                        state[index, lane] += factor * old[j, lane]
