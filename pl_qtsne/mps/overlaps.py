"""Fidelities between matrix product states, as logarithms, since those of long chains underflow."""

from collections.abc import Sequence

import numpy as np

from pl_qtsne.mps.tensors import Mps, padded

_CANCELLED = 1e-28  # a squared norm that one site shrinks by this much is rounding error
_SMALL = 1e-200


def log_fidelities(bras: Sequence[Mps], kets: Sequence[Mps]) -> np.ndarray:
    """The (bras, kets) matrix log |⟨φ|ψ⟩|² of right-canonical states, −inf where orthogonal."""
    n_bras, n_kets = len(bras), len(kets)
    environment = np.ones((n_bras, 1, n_kets, 1))  # bra, its bond, ket, its bond
    logs, squares = np.zeros((n_bras, n_kets)), np.ones((n_bras, n_kets))
    for site in range(len(bras[0])):
        bra, ket = (padded([tensors[site] for tensors in side]) for side in (bras, kets))
        environment = _transferred(environment, bra, ket)
        parts = environment.view(float)
        before, squares = squares, np.einsum("aibj,aibj->ab", parts, parts)
        logs[squares <= _CANCELLED * before] = -np.inf
        if np.any((squares < _SMALL) & (squares > 0)):
            squares[squares == 0] = 1
            environment /= np.sqrt(squares)[:, None, :, None]
            logs, squares = logs + np.log(squares), np.ones_like(squares)
    return logs + np.log(np.where(squares > 0, squares, 1))


def _transferred(environment: np.ndarray, bra: np.ndarray, ket: np.ndarray) -> np.ndarray:
    """The environments of all pairs one site on, by large matrix products and with no copy."""
    n_bras, left, n_kets, _ = environment.shape
    dtype = np.result_type(environment, bra, ket)
    half = np.empty((n_bras * left, 2, n_kets, ket.shape[3]), dtype)
    by_ket = environment.astype(dtype, copy=False).reshape(n_bras * left, n_kets, -1).swapaxes(0, 1)
    factors = ket.astype(dtype, copy=False).swapaxes(1, 2)
    np.matmul(by_ket[:, None], factors, out=half.transpose(2, 1, 0, 3))
    adjoint = bra.astype(dtype, copy=False).conj().reshape(n_bras, 2 * left, -1).mT
    return (adjoint @ half.reshape(n_bras, 2 * left, -1)).reshape(n_bras, -1, n_kets, ket.shape[3])
