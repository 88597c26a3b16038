"""The norm Z = Σ_x |ψ(x)|² of eight matrix product states, its gradient, and their metric.

With the rest of the chain contracted into the environments L_k and R_k+1 of site k,
Z = Σ_b tr(A_b† L_k A_b R_k+1). Each environment is scaled to a trace of 1, so that a chain of
any length stays in range. Core k starts at `starts[k]`, with the shape (left, bit, right).
"""

from typing import Any

import numpy as np

from pl_qtsne._kernels import simd
from pl_qtsne._kernels.simd import inlined, kernel, load, spread, store
from pl_qtsne._kernels.vector_math import log
from pl_qtsne.born.algebra import get, invert, matrix, multiply, overlap, put, scale, transposed

_RIDGE = 0.05  # of an environment's mean eigenvalue; without it, idle directions get huge steps


class Norm:
    """log Z, its gradient and the preconditioner, for chains with the (n + 1,) bond dimensions."""

    def __init__(self, bonds: np.ndarray, starts: np.ndarray) -> None:
        self._chain = bonds, starts
        area = int(bonds.max()) ** 2
        self._scratch = simd.empty((4 * area,))
        # The left and right environments of each bond, and the local norm of each site.
        self._current, self._inverses = (
            tuple(simd.empty((size * len(bonds),)) for size in (2 * area, 2 * area, 1))
            for _ in range(2)
        )

    def evaluate(self, cores: np.ndarray, value: np.ndarray, gradient: np.ndarray) -> None:
        """Set `value` to log Z and `gradient` to its gradient."""
        _log_norm(cores, *self._chain, *self._current, self._scratch, value, gradient)

    def measure_metric(self, cores: np.ndarray) -> None:
        """Update the inverse environments that `precondition` uses, at `cores`."""
        unused = simd.empty((1,)), np.empty_like(cores)
        _log_norm(cores, *self._chain, *self._inverses, self._scratch, *unused)
        _invert_environments(self._chain[0], *self._inverses[:2])

    def precondition(self, gradient: np.ndarray, out: np.ndarray) -> None:
        """G_k ↦ Z L_k⁻¹ G_k R_k+1⁻¹, the natural gradient of each core with the others fixed."""
        _precondition(gradient, *self._chain, *self._inverses, self._scratch, out)


@inlined
def _environment(array: Any, bonds: Any, bond: int) -> Any:
    return matrix(array, bond * (len(array) // (2 * len(bonds))), bonds[bond])


@inlined
def _normalize(environment: Any) -> Any:
    """Divide by the trace, and return it."""
    array, start, size, _ = environment
    trace = spread(0.0, array)
    for k in range(size):
        trace = trace + get(array, start + k * size + k)[0]
    scale(array, start, size * size, 1.0 / trace)
    return trace


@kernel
def _log_norm(
    cores: Any,
    bonds: Any,
    starts: Any,
    lefts: Any,
    rights: Any,
    norms: Any,
    scratch: Any,
    value: Any,
    gradient: Any,
) -> None:
    n_sites = len(bonds) - 1
    put(lefts, 0, 1.0, 0.0)
    put(rights, _environment(rights, bonds, n_sites)[1], 1.0, 0.0)
    store(value, 0, 0.0)
    for k in range(n_sites - 1, -1, -1):  # R_k = Σ_b A_b R_k+1 A_b†
        m, n, start = bonds[k], bonds[k + 1], starts[k]
        right, following = _environment(rights, bonds, k), _environment(rights, bonds, k + 1)
        multiply(matrix(scratch, 0, n), matrix(cores, start, n), following, (2 * m, n, n), False)
        wide, product = matrix(cores, start, 2 * n), matrix(scratch, 0, 2 * n)
        multiply(transposed(right), wide, transposed(product), (m, 2 * n, m), True)
        store(value, 0, load(value, 0) + log(_normalize(right)))
    for k in range(n_sites):  # L_k+1 = Σ_b A_b† L_k A_b, and the gradient is 2 L_k A_b R_k+1 / Z
        m, n, start = bonds[k], bonds[k + 1], starts[k]
        left, following = _environment(lefts, bonds, k), _environment(lefts, bonds, k + 1)
        wide, tall = matrix(cores, start, 2 * n), matrix(cores, start, n)
        multiply(matrix(scratch, 0, 2 * n), left, wide, (m, m, 2 * n), False)
        product, right = matrix(scratch, 0, n), _environment(rights, bonds, k + 1)
        multiply(following, transposed(tall), product, (n, 2 * m, n), True)
        _normalize(following)
        multiply(matrix(gradient, start, n), product, right, (2 * m, n, n), False)
        store(norms, k, overlap(cores, start, gradient, start, 2 * m * n))
        scale(gradient, start, 2 * m * n, 2.0 / load(norms, k))


@kernel
def _invert_environments(bonds: Any, lefts: Any, rights: Any) -> None:
    for bond in range(len(bonds)):
        for array in (lefts, rights):
            invert(array, _environment(array, bonds, bond)[1], bonds[bond], _RIDGE / bonds[bond])


@kernel
def _precondition(
    gradient: Any,
    bonds: Any,
    starts: Any,
    lefts: Any,
    rights: Any,
    norms: Any,
    scratch: Any,
    out: Any,
) -> None:
    for k in range(len(bonds) - 1):
        m, n, start = bonds[k], bonds[k + 1], starts[k]
        left, right = _environment(lefts, bonds, k), _environment(rights, bonds, k + 1)
        wide = matrix(gradient, start, 2 * n)
        multiply(matrix(scratch, 0, 2 * n), left, wide, (m, m, 2 * n), False)
        multiply(matrix(out, start, n), matrix(scratch, 0, n), right, (2 * m, n, n), False)
        scale(out, start, 2 * m * n, load(norms, k))
