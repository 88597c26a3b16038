"""Kernels for one block K_c CZ ⋯ K_1 CZ K_0, in which each K is a pair of one-qubit gates.

The gates are (…, 2, 2) arrays, real or complex. An environment is the (4, 4) array E with which a
block G gives the overlap Σ E G. The kernels work on T = Eᵀ G, whose trace is that overlap, and
bring each gate in turn to its right end by conjugation.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pl_qtsne._kernels import simd

kernel: Callable[..., Any] = partial(simd.kernel, fastmath=True, no_cfunc_wrapper=True)
allocating: Callable[..., Any] = partial(kernel, _nrt=True)
inner: Callable[..., Any] = partial(kernel, no_cpython_wrapper=True)
# Calls pass np.intp(0) for 0, or numba would compile the function again for that literal.
_MAX_PASSES, _SETTLED, _TIE = 30, 1e-6, 1e-4


@inner
def _apply(gate: np.ndarray, side: int, matrix: np.ndarray) -> None:
    """Multiply from the left by a gate on the first (0) or second (1) qubit."""
    step = 2 - side
    for low in (0, 1 + side):
        for k in range(4):
            a, b = matrix[low, k], matrix[low + step, k]
            matrix[low, k] = gate[0, 0] * a + gate[0, 1] * b
            matrix[low + step, k] = gate[1, 0] * a + gate[1, 1] * b


@inner
def _remove(gate: np.ndarray, side: int, matrix: np.ndarray, traced: np.ndarray) -> None:
    """Multiply from the right by a gate's adjoint, and trace out the other qubit."""
    step, other = 2 - side, 1 + side
    for low in (0, other):
        for k in range(4):
            a, b = matrix[k, low], matrix[k, low + step]
            matrix[k, low] = a * np.conj(gate[0, 0]) + b * np.conj(gate[0, 1])
            matrix[k, low + step] = a * np.conj(gate[1, 0]) + b * np.conj(gate[1, 1])
    for i in range(2):
        for j in range(2):
            traced[i, j] = matrix[j * step, i * step] + matrix[j * step + other, i * step + other]


@inner
def _conjugate_by_cz(matrix: np.ndarray) -> None:
    for k in range(3):
        matrix[3, k], matrix[k, 3] = -matrix[3, k], -matrix[k, 3]


@inner
def _start(environment: np.ndarray, block: np.ndarray, out: np.ndarray) -> None:
    for i in range(4):
        for j in range(4):
            out[i, j] = 0
            for k in range(4):
                out[i, j] += environment[k, i] * block[k, j]


@kernel
def multiply(gates: np.ndarray, first: int, n_cz: int, n_leading: int, out: np.ndarray) -> None:
    """The block whose gates start at `first`. It has K_0 if `n_leading` is 1."""
    for i in range(4):
        for j in range(4):
            out[i, j] = i == j
    for pair in range(n_cz + n_leading):
        if pair >= n_leading:
            for k in range(4):
                out[3, k] = -out[3, k]
        for side in range(2):
            _apply(gates[first + 2 * pair + side], side, out)


@inner
def differentiate(
    environment: np.ndarray,
    block: np.ndarray,
    gates: np.ndarray,
    first: int,
    n_cz: int,
    out: np.ndarray,
    scratch: np.ndarray,
) -> None:
    """The overlap's derivative by the entries of each gate of a block that has no K_0."""
    _start(environment, block, scratch)
    for k in range(first, first + 2 * n_cz):
        side = (k - first) % 2
        if side == 0:
            _conjugate_by_cz(scratch)
        _remove(gates[k], side, scratch, out[k])
        _apply(gates[k], side, scratch)


@inner
def _maximise(environment: np.ndarray, gate: np.ndarray) -> None:
    """Set the gate to the polar factor that maximises Re Σ environment · gate."""
    a, b, c, d = environment[0, 0], environment[0, 1], environment[1, 0], environment[1, 1]
    determinant = a * d - b * c
    size, total = abs(determinant), abs(a) ** 2 + abs(b) ** 2 + abs(c) ** 2 + abs(d) ** 2
    if total > 1e-24:
        phase = np.conj(determinant) / size if size > 1e-12 * total else determinant * 0 + 1
        top, bottom = np.conj(a) + phase * d, np.conj(c) - phase * b
        norm = np.sqrt(abs(top) ** 2 + abs(bottom) ** 2)
        gate[0, 0], gate[0, 1] = top / norm, -phase * np.conj(bottom) / norm
        gate[1, 0], gate[1, 1] = bottom / norm, phase * np.conj(top) / norm


@allocating
def fit(
    environment: np.ndarray, n_cz: int, starts: np.ndarray, gates: np.ndarray, block: np.ndarray
) -> float:
    """The largest |overlap| found for a block with K_0. Sets its (6, 2, 2) gates and its matrix.

    Each gate in turn is replaced by the best one, from each of the (starts, 6, 2, 2) `starts`. Of
    equal results the first is kept, so that similar environments get similar gates.
    """
    best, cycle, traced = -1.0, np.empty_like(block), np.empty_like(gates[0])
    for start in range(len(starts) if n_cz else 1):
        trial, value = starts[start].copy(), 0.0
        for _ in range(_MAX_PASSES):
            multiply(trial, np.intp(0), n_cz, np.intp(1), block)
            _start(environment, block, cycle)
            for k in range(2 * n_cz + 2):
                if k > 0 and k % 2 == 0:
                    _conjugate_by_cz(cycle)
                _remove(trial[k], k % 2, cycle, traced)
                _maximise(traced, trial[k])
                _apply(trial[k], k % 2, cycle)
            before, value = value, abs(cycle[0, 0] + cycle[1, 1] + cycle[2, 2] + cycle[3, 3])
            if value - before <= _SETTLED * value:
                break
        if value > best * (1 + _TIE):
            best = value
            for k in range(24):
                gates.flat[k] = trial.flat[k]
    multiply(gates, np.intp(0), n_cz, np.intp(1), block)
    return best


@allocating
def fit_each(
    environments: np.ndarray, n_cz: int, starts: np.ndarray, gates: np.ndarray, values: np.ndarray
) -> None:
    """`fit` for each of the (blocks, 4, 4) environments."""
    block = np.empty_like(environments[0])
    for k in range(len(environments)):
        values[k] = fit(environments[k], n_cz, starts, gates[k], block)
