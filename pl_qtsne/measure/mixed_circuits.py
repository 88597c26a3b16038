"""Exact expectation values after a circuit whose inputs are mixed states.

A purification of n qubits has up to 2n, and outgrows the cache. States of low rank are therefore
run as their eigenvectors. Otherwise the circuit's unitary U is simulated once, and each
Tr(ρ U† Π U) is a dot product, for projectors Π that span the words. For states within a subspace,
pure ones too, U is needed only on that subspace.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import qr
from scipy.sparse import csr_array

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.circuits.batch import Batch, Structure, row_chunks
from pl_qtsne.circuits.readouts import PARITY, Word, diagonal, settings_for
from pl_qtsne.execution.runner import Pullback
from pl_qtsne.simulator.simulation import Simulation

_BYTES_PER_GATE = 24  # that BLAS multiplies while a gate passes over one amplitude and back
_PRODUCTS_PER_COPY = 200  # that BLAS makes while a kept amplitude is gathered and scattered
_MOST_PROJECTOR_ENTRIES = 2**27


class MixedRunner:
    """Holds the (states, 2**n, rank) factors A of ρ = AA†, and runs batches as a `Runner` does.

    A batch has shared angles, and in its one varying column the position of each row's state.

    Args:
        dtype: Of the dot products. Single precision halves their time, and errs by about 1e-6.
        span: Orthonormal rows. A run with a pullback may project the states onto them.
    """

    def __init__(
        self, factors: np.ndarray, dtype: type = np.float64, span: np.ndarray | None = None
    ) -> None:
        self._factors, self._dtype, self._span = factors, dtype, span
        self._rank = factors.shape[1] if span is None else len(span)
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
        (n_wires, gates, words), rank = batch.structure, self._rank
        n_vectors = self._is_used[_positions(batch)].sum()
        if n_vectors <= rank or len(settings_for(words)) != 1:
            return False
        if len(words) * rank * 2**n_wires > _MOST_PROJECTOR_ENTRIES:
            return False
        projectors = _projectors(words, n_wires)
        n_kept = sum(group.outcomes.size for group in projectors.groups)
        products = rank**2 * (6 * n_kept + 2 * len(projectors.coefficients) * len(batch))
        n_bytes = (products + _PRODUCTS_PER_COPY * rank * n_kept) * np.dtype(self._dtype).itemsize
        return bool(n_bytes < _BYTES_PER_GATE * len(gates) * 2**n_wires * (n_vectors - rank))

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
        groups, coefficients = _projectors(words, n_wires)
        rank, rotated = self._rank, Structure(n_wires, gates + settings_for(words)[0].rotations)
        span = np.eye(rank) if self._span is None else self._span
        basis = Batch(rotated, batch.shared, np.zeros((rank, 0)), span.astype(complex))
        simulation = Simulation(basis, differentiable=True)
        columns = simulation.states.T
        # For each outcome, its row of A and of B.
        parts: np.ndarray = np.stack([columns.real, columns.imag], 1).astype(self._dtype, order="C")
        turned = np.stack([parts[:, 0] + parts[:, 1], parts[:, 1] - parts[:, 0]], 1)

        def kept(rows: np.ndarray, group: _Group) -> np.ndarray:
            return rows[group.outcomes].reshape(len(group.outcomes), -1, rank)

        evolved: np.ndarray = np.empty((len(coefficients), rank, rank), self._dtype)
        for group in groups:
            np.matmul(kept(parts, group).mT, kept(turned, group), out=evolved[group.projectors])
        is_whole = np.array_equal(positions, np.arange(len(self._factors)))
        table = self._table if is_whole else self._table[positions]
        values = table @ evolved.reshape(len(evolved), -1).T @ coefficients

        @one_blas_thread()
        def pullback(cotangents: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            weights = (coefficients @ cotangents.T).astype(self._dtype)
            np.matmul(weights, table, out=evolved.reshape(len(evolved), -1))
            by_parts: np.ndarray = np.zeros((len(parts), 2 * rank), self._dtype)
            for group in groups:
                # With M = S + T for symmetric S, the gradient by (A, B) is 2(AS − BT, BS + AT).
                matrices = evolved[group.projectors]
                even, odd = matrices + matrices.mT, matrices - matrices.mT
                blocks = np.block([[even, odd], [-odd, even]])
                by_kept = kept(parts, group).reshape(len(blocks), -1, 2 * rank) @ blocks
                by_parts += group.sums @ by_kept.reshape(-1, 2 * rank)
            gradient = simulation.gradient((by_parts[:, :rank] + 1j * by_parts[:, rank:]).T)
            return gradient.shared, np.zeros_like(batch.varying)

        return values, pullback

    @cached_property
    def _table(self) -> np.ndarray:
        """Re ρ + Im ρ as one row for each state. For Hermitian ρ and σ, dot products are Tr(ρσ)."""
        table = np.empty((len(self._factors), self._rank**2), self._dtype)
        factors = self._factors
        if self._span is not None:
            factors = np.tensordot(factors, self._span.conj(), (1, 1)).mT
        for row, factor in zip(table, factors, strict=True):
            matrix = (factor @ factor.conj().T).ravel()
            row[:] = matrix.real + matrix.imag
        return table


class _Group(NamedTuple):
    """Projectors that keep equally many outcomes. `sums` adds up rows by their outcome."""

    projectors: slice
    outcomes: np.ndarray
    sums: csr_array


class _Projectors(NamedTuple):
    """The projectors in groups, and the (projectors, words) sums that give words."""

    groups: list[_Group]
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
    cells = cells[np.argsort(cells.sum(axis=1), kind="stable")]
    return _Projectors(list(_groups(cells)), np.linalg.lstsq(cells.T, signs.T)[0])


def _groups(cells: np.ndarray) -> Iterator[_Group]:
    """Together, those of a group keep at most as many outcomes as there are, to bound memory."""
    first, counts, size = 0, cells.sum(axis=1), cells.shape[1]
    while first < len(cells):
        n_alike = min(np.count_nonzero(counts[first:] == counts[first]), size // counts[first])
        projectors = slice(first, first := first + int(n_alike))
        outcomes = np.nonzero(cells[projectors])[1]
        ones = np.ones(len(outcomes), np.float32)
        sums = csr_array((ones, (outcomes, np.arange(len(ones)))), (size, len(ones)))
        yield _Group(projectors, outcomes.reshape(n_alike, -1), sums)


def _positions(batch: Batch) -> np.ndarray:
    return batch.varying[:, 0].astype(int)
