"""Expectation values and probabilities from counts, with readout mitigation and extrapolation."""

from collections.abc import Sequence

import numpy as np

from pl_qtsne.backends.pubs import Counts
from pl_qtsne.circuits.readouts import Factor, outcome_indices, shot_values
from pl_qtsne.errors import require_memory


class MitigatedCounts:
    """The counts of `n_rows` bindings of a circuit. In an outcome, the first wire is the top bit.

    The inverse readout matrices act on observables, so that 2^n numbers are never needed.

    Args:
        wires: The wire that each classical bit was read from.
        inverses: The (2, 2) inverse readout matrix of each classical bit.
        by_scale: The extrapolation weight and the counts at each noise scale, unfolded first.
        parts: Those of the Pub. If there are any, only `part_means` applies.
    """

    def __init__(
        self,
        n_rows: int,
        wires: Sequence[int],
        inverses: Sequence[np.ndarray],
        by_scale: Sequence[tuple[float, Counts]],
        parts: Sequence[tuple[int, ...]] = (),
    ) -> None:
        self.n_rows, self._wires, self._inverses, self._parts = n_rows, wires, inverses, parts
        self._by_scale, self._width = by_scale, max(map(len, parts), default=len(inverses))
        self._bits = [counts.bits(self._width).T.copy() for _, counts in by_scale]

    def mean(self, factors: Sequence[Factor]) -> np.ndarray:
        """The (rows,) unbiased means of a product of functions on disjoint wires."""
        on_bits = [(self._bits_of(wires), values) for wires, values in factors]
        return self._means([(bits, self._corrected(values, bits)) for bits, values in on_bits], 1)

    def part_means(self, values: Sequence[float]) -> np.ndarray:
        """The (rows, parts) means of the product of `values[outcome]` over each part's groups.

        A group is log2(len(values)) consecutive bits. With (1, −1), a part is a Pauli word.
        """
        size, n_parts = len(values).bit_length() - 1, len(self._parts)
        tables = np.ones((self._width // size, n_parts, len(values)))
        for number, bits in enumerate(self._parts):
            for at in range(0, len(bits), size):
                tables[at // size, number] = self._corrected(values, bits[at : at + size])
        # The part's number, which `_means` puts last, is the top digit of each table's index.
        factors = [
            ((-1, *range(k * size, (k + 1) * size)), t.ravel()) for k, t in enumerate(tables)
        ]
        return self._means(factors, n_parts).reshape(self.n_rows, n_parts)

    def distribution(self, wires: Sequence[int]) -> np.ndarray:
        """The (rows, 2**len(wires)) unbiased probabilities, which can be negative."""
        size, chosen = self.n_rows << len(wires), self._bits_of(wires)
        require_memory(32 * size, f"Listing the outcomes of {len(wires)} wires", "Read fewer.")
        total = np.zeros((self.n_rows, 2 ** len(wires)))
        for (weight, counts), bits in zip(self._by_scale, self._bits, strict=True):
            places = (counts.rows << len(wires)) + outcome_indices(chosen, bits)
            tallies = np.bincount(places, counts.tallies, size).reshape(total.shape)
            total += weight * tallies / np.maximum(tallies.sum(axis=1, keepdims=True), 1)
        return on_each_bit([self._inverses[bit] for bit in chosen], total)

    def samples(self, shots: int, rng: np.random.Generator, dtype: type = np.int64) -> np.ndarray:
        """The raw (rows, shots, classical bits) outcomes, in a random order."""
        counts, bits = self._by_scale[0][1], self._bits[0].T
        require_memory(8 * self.n_rows * shots * bits.shape[1], "Listing each shot", "Take fewer.")
        samples: np.ndarray = np.zeros((self.n_rows, shots, bits.shape[1]), dtype=dtype)
        order = np.argsort(counts.rows, kind="stable")
        ends = np.searchsorted(counts.rows[order], np.arange(1, self.n_rows))
        for row, entries in enumerate(np.split(order, ends)):
            # Twirling can round a row's shots up.
            drawn = rng.permutation(np.repeat(entries, counts.tallies[entries]))[:shots]
            samples[row, : len(drawn)] = bits[drawn]
        return samples

    def _means(self, factors: Sequence[Factor], n_parts: int) -> np.ndarray:
        total = np.zeros(self.n_rows * n_parts)
        for (weight, counts), bits in zip(self._by_scale, self._bits, strict=True):
            values = shot_values(factors, [*bits, counts.rows % n_parts] if self._parts else bits)
            total += weight * counts.mean(values, len(total))
        return total

    def _bits_of(self, wires: Sequence[int]) -> list[int]:
        return list(map(self._wires.index, wires))

    def _corrected(self, values: Sequence[float], bits: Sequence[int]) -> np.ndarray:
        """The values whose mean over misread bits is the mean of `values` over the true ones."""
        if len(bits) == 1:
            return values @ self._inverses[bits[0]]
        return on_each_bit([self._inverses[bit].T for bit in bits], np.asarray(values, float))


def on_each_bit(matrices: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
    """(M_0 ⊗ M_1 ⊗ …) applied along the last axis."""
    shape = values.shape
    for position, matrix in enumerate(matrices):
        if not np.array_equal(matrix, np.eye(2)):
            low, high = values.reshape(-1, 2, shape[-1] >> position + 1).swapaxes(0, 1)
            values = np.stack([a * low + b * high for a, b in matrix], axis=1)
    return values.reshape(shape)
