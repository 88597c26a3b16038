"""Means of products of bits, such as Pauli words, on one chain or on several side by side."""

from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import islice
from typing import NamedTuple

import numpy as np

from pl_qtsne.backends.compile.translation import CircuitSpec
from pl_qtsne.backends.compile.transpiling import Layouts, Transpiled
from pl_qtsne.backends.mitigation import Inverses
from pl_qtsne.backends.pipeline import Pipeline
from pl_qtsne.backends.pubs import Counts, Pub, as_sent


class Basis(NamedTuple):
    """A circuit, and the words that its shots give.

    Attributes:
        words: The wires of each, in groups of equal size. A shot counts for the product over the
            groups of `values[bits]`, where a group's first wire is the top bit.
        needs_all_bits: Whether an error in any one bit spoils the result, as in a fidelity test.
    """

    spec: CircuitSpec
    words: tuple[tuple[int, ...], ...]
    values: tuple[float, ...] = (1, -1)
    needs_all_bits: bool = False


class Rows(NamedTuple):
    """Angles that get equal shots."""

    table: np.ndarray  # (rows, copies, parameters)
    shots: int


class _Circuit(NamedTuple):
    """A basis at one noise scale, with the bits of each word of each copy."""

    transpiled: Transpiled
    weight: float
    parts: tuple[tuple[int, ...], ...]
    values: np.ndarray
    columns: slice  # of its words among all

    def pubs(self, rows: Rows) -> list[Pub]:
        pub = self.transpiled.pub(*rows)
        return as_sent(pub._replace(parts=self.parts, copies=rows.table.shape[1]))

    def means(self, results: Iterator[Counts], n_rows: int, inverses: Inverses) -> np.ndarray:
        """Each part's mean in each row, from the next results, with readout error undone."""
        n_parts, width = len(self.parts), max(map(len, self.parts))
        size, read = len(self.values).bit_length() - 1, self.transpiled.read
        tables = np.ones((width // size, n_parts, 2**size))
        for number, bits in enumerate(self.parts):
            for first in range(0, len(bits), size):
                inverse = reduce(np.kron, [inverses[read[b]] for b in bits[first : first + size]])
                tables[first // size, number] = self.values @ inverse

        own = list(
            islice(results, 1 if len(self.transpiled.param_indices) else n_rows)
        )  # see `as_sent`
        counts = Counts.joined(own, range(0, len(own) * n_parts, n_parts))
        part, product = counts.rows % n_parts, np.ones(len(counts.rows))
        groups = counts.bits(width).reshape(len(part), width // size, size)
        for table, outcomes in zip(tables, (groups @ 2 ** np.arange(size)[::-1]).T, strict=True):
            product *= table[part, outcomes]
        return counts.mean(product, n_rows * n_parts)


class WordReader:
    """The circuits of some bases, and how their counts become words, which keep their order.

    All are transpiled at once, so that a refusal comes before anything is spent.

    Args:
        layouts: Those of the copies, or none for one circuit on the usual layout.
    """

    def __init__(self, pipeline: Pipeline, bases: Sequence[Basis], layouts: Layouts = ()) -> None:
        self._pipeline, self.n_copies, self.n_words = pipeline, max(1, len(layouts)), 0
        self.circuits: list[_Circuit] = []
        for spec, words, values, needs_all_bits in bases:
            n_bits, bit_of = len(spec.measured), spec.measured.index
            firsts = range(0, n_bits * self.n_copies, n_bits)
            parts = tuple(tuple(k + bit_of(w) for w in word) for k in firsts for word in words)
            columns = slice(self.n_words, self.n_words + len(words))
            self.n_words += len(words)
            for weight, found in pipeline.at_each_scale(spec, needs_all_bits, layouts=layouts):
                self.circuits.append(_Circuit(found, weight, parts, np.array(values), columns))

    def read(self, table: np.ndarray, shots: np.ndarray) -> np.ndarray:
        """The (rows, words) of one copy, with a Pub for each circuit and shot count."""
        inverses, found = self.inverses(), np.empty((len(table), self.n_words))
        groups = {count: shots == count for count in np.unique(shots).tolist()}
        work = [Rows(table[rows, None], count) for count, rows in groups.items()]
        results = iter(self._pipeline.pub_runner.run(self.pubs(work)))
        for rows, values in zip(groups.values(), self.values(work, results, inverses), strict=True):
            found[rows] = values[:, 0]
        return found

    def inverses(self) -> Inverses:
        """The config's own readout mitigation. Routing may end each basis on other qubits."""
        each = [self._pipeline.inverses(circuit.transpiled) for circuit in self.circuits]
        return {qubit: inverse for own in each for qubit, inverse in own.items()}

    def pubs(self, work: Sequence[Rows]) -> list[Pub]:
        return [pub for circuit in self.circuits for rows in work for pub in circuit.pubs(rows)]

    def values(
        self, work: Sequence[Rows], results: Iterator[Counts], inverses: Inverses
    ) -> list[np.ndarray]:
        """The (rows, copies, words) of each of `work`. It takes the results of `pubs(work)`."""
        found = [np.zeros((len(rows.table), self.n_copies, self.n_words)) for rows in work]
        for circuit in self.circuits:
            for values in found:
                means = circuit.means(results, len(values), inverses).reshape(*values.shape[:2], -1)
                values[..., circuit.columns] += circuit.weight * means
        return found
