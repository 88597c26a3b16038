"""Exact expectation values after a circuit whose inputs are mixed states.

A purification of n qubits has up to 2n, and outgrows the cache. States of low rank are therefore
run as their eigenvectors. Otherwise the circuit's unitary U is simulated once, and each
Tr(ρ U† Π U) is a dot product, for projectors Π that span the words.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import qr

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.circuits.batch import Batch, Structure, row_chunks
from pl_qtsne.circuits.readouts import PARITY, Word, diagonal, settings_for
from pl_qtsne.execution.runner import Pullback
from pl_qtsne.simulator.simulation import Simulation

_BYTES_PER_GATE = 24  # that BLAS multiplies while a gate passes over one amplitude and back
_MOST_PROJECTOR_ENTRIES = 2**27


class MixedRunner:
    """Holds the (states, 2**n, rank) factors A of ρ = AA†, and runs batches as a `Runner` does.

    A batch has shared angles, and in its one varying column the position of each row's state.

    Args:
        dtype: Of the dot products. Single precision halves their time, and errs by about 1e-6.
    """

    def __init__(self, factors: np.ndarray, dtype: type = np.float64) -> None:
        self._factors, self._dtype = factors, dtype
        self._is_used: Any = factors.any(axis=1)  # ranks are padded to a common power of two
        self._last_values: dict[tuple, np.ndarray] = {}

    def run(self, batch: Batch) -> np.ndarray:
        """The last values are kept, since a frozen circuit asks for them in every step."""
        key = batch.structure, batch.shared.tobytes(), batch.varying.tobytes()
        if key not in self._last_values:
            chunks = map(batch.take, row_chunks(len(batch), self._factors[0].size))
            values = [self._by_eigenvectors(chunk, differentiable=False)[0] for chunk in chunks]
            self._last_values = {key: np.concatenate(values)}
        return self._last_values[key].copy()

    def run_with_pullback(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        if self.takes_projectors(batch):
            return self._by_projectors(batch)
        return self._by_eigenvectors(batch, differentiable=True)

    def takes_projectors(self, batch: Batch) -> bool:
        """Whether projectors make a gradient faster. They need words that share one basis."""
        (n_wires, gates, words), size = batch.structure, self._factors.shape[1]
        n_vectors = self._is_used[_positions(batch)].sum()
        if n_vectors <= size or len(settings_for(words)) != 1:
            return False
        if len(words) * size**2 > _MOST_PROJECTOR_ENTRIES:
            return False
        outcomes = _projectors(words, n_wires).outcomes
        products = size * (6 * sum(map(len, outcomes)) + 2 * len(outcomes) * len(batch))
        n_bytes = products * np.dtype(self._dtype).itemsize
        return bool(n_bytes < _BYTES_PER_GATE * len(gates) * (n_vectors - size))

    def _by_eigenvectors(self, batch: Batch, differentiable: bool) -> tuple[np.ndarray, Pullback]:
        positions = _positions(batch)
        rows, columns = np.nonzero(self._is_used[positions])
        vectors = self._factors[positions[rows], :, columns]
        each = Batch(batch.structure, batch.shared, np.zeros((len(rows), 0)), vectors)
        simulation = Simulation(each, differentiable)

        def pullback(cotangents: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            return simulation.gradient(cotangents[rows]).shared, np.zeros_like(batch.varying)

        starts = np.searchsorted(rows, np.arange(len(batch)))
        return np.add.reduceat(simulation.values, starts), pullback

    @one_blas_thread()
    def _by_projectors(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        """With V = A + iB for the rows of U that Π keeps, V†V is AᵀA + BᵀB + i(AᵀB − BᵀA)."""
        (n_wires, gates, words), positions = batch.structure, _positions(batch)
        outcomes, coefficients = _projectors(words, n_wires)
        size, rotated = 2**n_wires, Structure(n_wires, gates + settings_for(words)[0].rotations)
        basis = Batch(rotated, batch.shared, np.zeros((size, 0)), np.eye(size, dtype=complex))
        simulation = Simulation(basis, differentiable=True)
        unitary = simulation.states.T
        parts: np.ndarray = np.array([unitary.real, unitary.imag], self._dtype, order="C")
        turned = np.array([parts[0] + parts[1], parts[1] - parts[0]])

        def factors() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            return (
                (parts[:, k].reshape(-1, size), turned[:, k].reshape(-1, size)) for k in outcomes
            )

        evolved = np.empty((len(outcomes), size, size), self._dtype)
        for matrix, (left, right) in zip(evolved, factors(), strict=True):
            np.matmul(left.T, right, out=matrix)
        is_whole = np.array_equal(positions, np.arange(len(self._factors)))
        table = self._table if is_whole else self._table[positions]
        values = table @ evolved.reshape(len(outcomes), -1).T @ coefficients

        @one_blas_thread()
        def pullback(cotangents: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            weights = (coefficients @ cotangents.T).astype(self._dtype)
            np.matmul(weights, table, out=evolved.reshape(len(outcomes), -1))
            by_parts, by_turned = np.zeros_like(parts), np.zeros_like(parts)
            for kept, matrix, (left, right) in zip(outcomes, evolved, factors(), strict=True):
                by_parts[:, kept] += (right @ matrix.T).reshape(2, -1, size)
                by_turned[:, kept] += (left @ matrix).reshape(2, -1, size)
            by_real = by_parts[0] + by_turned[0] - by_turned[1]
            by_imag = by_parts[1] + by_turned[0] + by_turned[1]
            gradient = simulation.gradient((by_real + 1j * by_imag).T)
            return gradient.shared, np.zeros_like(batch.varying)

        return values, pullback

    @cached_property
    def _table(self) -> np.ndarray:
        """Re ρ + Im ρ as (states, 4**n). For Hermitian matrices, its dot products are Tr(ρσ)."""
        table = np.empty((len(self._factors), self._factors.shape[1] ** 2), self._dtype)
        for row, factor in zip(table, self._factors, strict=True):
            matrix = (factor @ factor.conj().T).ravel()
            row[:] = matrix.real + matrix.imag
        return table


class _Projectors(NamedTuple):
    """The outcomes that each projector keeps, and the (projectors, words) sums that give words."""

    outcomes: list[np.ndarray]
    coefficients: np.ndarray


@lru_cache(maxsize=16)
def _projectors(words: tuple[Word, ...], n_wires: int) -> _Projectors:
    """Independent projectors on the bitstrings of the words' widest sets of wires.

    One on k wires keeps only 2**(n − k) outcomes, and so is cheaper to evolve than a word is.
    """
    supports = dict.fromkeys(frozenset(wire for wire, _ in word) for word in words)
    widest = [own for own in supports if not any(own < other for other in supports)]
    signs = np.array(
        [diagonal([((wire,), PARITY) for wire, _ in word], range(n_wires)) for word in words]
    )
    if sum(2 ** len(own) for own in widest) > 2 * len(words):
        cells = np.vstack([signs > 0, np.ones(2**n_wires, dtype=bool)])
    else:
        masks = [sum(1 << (n_wires - 1 - wire) for wire in own) for own in widest]
        read = [np.arange(2**n_wires) & mask for mask in masks]
        cells = np.vstack([bits == np.unique(bits)[:, None] for bits in read])
    triangle, order = qr(cells.T.astype(float), mode="r", pivoting=True)
    cells = cells[order[: np.count_nonzero(np.abs(triangle.diagonal()) > 1e-9)]]
    return _Projectors(list(map(np.flatnonzero, cells)), np.linalg.lstsq(cells.T, signs.T)[0])


def _positions(batch: Batch) -> np.ndarray:
    return batch.varying[:, 0].astype(int)
