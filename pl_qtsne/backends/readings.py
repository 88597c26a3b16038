"""What a circuit's shots say, with readout error undone and noise extrapolated away."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pl_qtsne.backends.pubs import Counts
from pl_qtsne.errors import require_memory

Factor = tuple[Sequence[int], np.ndarray]  # wires, and a value for each of their outcomes
PARITY = np.array([1.0, -1.0])  # the values of Z


class Shots(NamedTuple):
    """The counts at one noise scale, and that scale's weight in the extrapolation."""

    weight: float
    counts: Counts


class MitigatedCounts:
    """The outcomes of some rows. In an outcome's number, the first wire is the top bit.

    Args:
        inverses: For each measured wire, in the order of the bits, its inverse readout matrix.
        by_scale: The unfolded circuit's shots come first.
    """

    def __init__(
        self, n_rows: int, inverses: dict[int, np.ndarray], by_scale: Sequence[Shots]
    ) -> None:
        self.n_rows, self._inverses, self._by_scale = n_rows, inverses, by_scale
        self._bits = [
            dict(zip(inverses, shots.counts.bits(len(inverses)).T.copy(), strict=True))
            for shots in by_scale
        ]

    def mean(self, factors: Sequence[Factor]) -> np.ndarray:
        """Each row's mean of a product of functions on separate wires. It has no bias.

        The inverse readout matrices act on the functions, so that 2^n numbers are never needed.
        """
        tables = [(wires, self._undone(values, wires, True)) for wires, values in factors]
        total = np.zeros(self.n_rows)
        for (weight, counts), bits in zip(self._by_scale, self._bits, strict=True):
            product = np.ones(len(counts.rows))
            for wires, table in tables:
                product *= table[_numbers(bits, wires)]
            total += weight * counts.mean(product, self.n_rows)
        return total

    def distribution(self, wires: Sequence[int]) -> np.ndarray:
        """(rows, 2^wires) estimates of the probabilities. Having no bias, they can be negative."""
        size = self.n_rows << len(wires)
        require_memory(32 * size, f"Listing the outcomes of {len(wires)} wires", "Read fewer.")
        total = np.zeros((self.n_rows, 2 ** len(wires)))
        for (weight, counts), bits in zip(self._by_scale, self._bits, strict=True):
            places = (counts.rows << len(wires)) + _numbers(bits, wires)
            tallies = np.bincount(places, counts.tallies, size).reshape(total.shape)
            total += weight * tallies / np.maximum(tallies.sum(axis=1, keepdims=True), 1)
        return self._undone(total, wires, False)

    def samples(self, shots: int, rng: np.random.Generator) -> np.ndarray:
        """The raw (rows, shots, measured wires) bits, in a random order."""
        counts, bits = self._by_scale[0].counts, np.column_stack(list(self._bits[0].values()))
        require_memory(8 * self.n_rows * shots * bits.shape[1], "Listing each shot", "Take fewer.")
        samples = np.zeros((self.n_rows, shots, bits.shape[1]), dtype=np.int64)
        order = np.argsort(counts.rows, kind="stable")
        ends = np.searchsorted(counts.rows[order], np.arange(1, self.n_rows))
        for row, entries in enumerate(np.split(order, ends)):
            # Twirling can round a row's shots up.
            drawn = rng.permutation(np.repeat(entries, counts.tallies[entries]))[:shots]
            samples[row, : len(drawn)] = bits[drawn]
        return samples

    def _undone(self, values: np.ndarray, wires: Sequence[int], transposed: bool) -> np.ndarray:
        matrices = [self._inverses[w].T if transposed else self._inverses[w] for w in wires]
        return on_each_bit(matrices, np.asarray(values, dtype=float))


def on_each_bit(matrices: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
    """(M_0 ⊗ M_1 ⊗ …) applied along the last axis."""
    shape = values.shape
    for position, matrix in enumerate(matrices):
        if not np.array_equal(matrix, np.eye(2)):
            low, high = values.reshape(-1, 2, shape[-1] >> position + 1).swapaxes(0, 1)
            values = np.stack([a * low + b * high for a, b in matrix], axis=1)
    return values.reshape(shape)


def _numbers(bits: dict[int, np.ndarray], wires: Sequence[int]) -> np.ndarray:
    numbers = np.zeros((), dtype=np.int64)
    for wire in wires:
        numbers = 2 * numbers + bits[wire].astype(np.int64)
    return numbers
