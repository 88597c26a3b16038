"""Pauli words from a backend: on one chain, or on many copies of the circuit side by side."""

from collections.abc import Sequence
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from pl_qtsne.hardware import mitigation
from pl_qtsne.hardware.agreement import Response, fit_response
from pl_qtsne.hardware.fingerprint import fingerprint
from pl_qtsne.hardware.packing import seat
from pl_qtsne.hardware.pipeline import Pipeline
from pl_qtsne.hardware.readings import PARITY
from pl_qtsne.hardware.translation import Template
from pl_qtsne.hardware.transpiling import Layouts, Transpiled
from pl_qtsne.hardware.work import Counts, Pub, as_sent

# The calibration of copies is one job, so all its rows have equal shots.
_READOUT_ROWS, _PROBE_ROWS = 3, 14  # the first for |0…0⟩, and as many for |1…1⟩


class Basis(NamedTuple):
    """One measurement setting: its circuit, and for each of its words the wires that it reads."""

    template: Template
    words: tuple[tuple[int, ...], ...]


class _Circuit(NamedTuple):
    """A basis at one noise scale, with the bits of each word of each copy."""

    transpiled: Transpiled
    weight: float
    parts: tuple[tuple[int, ...], ...]
    columns: slice  # of its words among all

    def pubs(self, table: np.ndarray, shots: int) -> list[Pub]:
        return as_sent(self.transpiled.pub(table, shots)._replace(parts=self.parts))

    def means(
        self, results: list[Counts], n_rows: int, inverses: mitigation.Inverses
    ) -> np.ndarray:
        """Each part's parity in each row, with readout error undone."""
        n_parts, width = len(self.parts), max(map(len, self.parts))
        values = np.ones((n_parts, width, 2))
        for number, bits in enumerate(self.parts):
            for place, bit in enumerate(bits):
                values[number, place] = PARITY @ inverses[self.transpiled.read[bit]]
        counts = Counts.joined(results, range(0, len(results) * n_parts, n_parts))
        part, product = counts.rows % n_parts, np.ones(len(counts.rows))
        for place, bits in enumerate(counts.bits(width).T):
            product *= values[part, place, bits]
        return counts.mean(product, n_rows * n_parts)


class _Work(NamedTuple):
    """Rows with equal shots. The table is (rows, copies, slots)."""

    table: np.ndarray
    shots: int


class WordReader:
    """Reads the words of some bases, in their order, with all circuits of a call sent together."""

    def __init__(self, pipeline: Pipeline, bases: Sequence[Basis], is_packed: bool) -> None:
        self._pipeline, self._executor, self._bases = pipeline, pipeline.executor, bases
        n_wires = bases[0].template.n_wires
        layouts = pipeline.transpiler.copies(n_wires) if is_packed else ()
        self._layouts: Layouts = layouts if len(layouts) > 1 else ()
        self._n_copies, self._n_words = max(1, len(self._layouts)), 0
        # All are transpiled first, so that a refusal comes before anything is spent.
        self._circuits: list[_Circuit] = []
        for template, words in bases:
            n_bits, bit_of = len(template.measured), template.measured.index
            firsts = range(0, n_bits * self._n_copies, n_bits)
            parts = tuple(tuple(k + bit_of(w) for w in word) for k in firsts for word in words)
            columns = slice(self._n_words, self._n_words + len(words))
            self._n_words += len(words)
            for weight, circuit in pipeline.at_each_scale(template, layouts=self._layouts):
                self._circuits.append(_Circuit(circuit, weight, parts, columns))

    def read(self, table: np.ndarray, shots: np.ndarray) -> np.ndarray:
        """On one chain, with a Pub for each circuit and shot count."""
        inverses, values = self._chain_inverses(), np.empty((len(table), self._n_words))
        groups = {count: shots == count for count in np.unique(shots).tolist()}
        works = [_Work(table[rows, None], count) for count, rows in groups.items()]
        results = self._run(works)[0]
        for rows, found in zip(
            groups.values(), self._values(works, results, inverses), strict=True
        ):
            values[rows] = found[:, 0]
        return values

    def read_packed(self, table: np.ndarray, shots: np.ndarray, bundles: np.ndarray) -> np.ndarray:
        """On all copies, at one shot count, so as one job."""
        inverses, response = self._calibration(table)
        seating = seat(table, shots, bundles, response.usable)
        works = [_Work(table[seating.rows], seating.shots)]  # an empty seat runs the last row
        (values,) = self._values(works, self._run(works)[0], inverses)
        return seating.means(response.undone(values), len(table))

    def _run(
        self, works: list[_Work], others: Sequence[Pub] = ()
    ) -> tuple[list[list[Counts]], list[Counts]]:
        """The results of each circuit for each work, and those of the other Pubs."""
        pubs = [circuit.pubs(*work) for circuit in self._circuits for work in works]
        results = iter(self._executor.run([*(pub for own in pubs for pub in own), *others]))
        return [list(islice(results, len(own))) for own in pubs], list(results)

    def _values(
        self, works: list[_Work], results: list[list[Counts]], inverses: mitigation.Inverses
    ) -> list[np.ndarray]:
        """The (rows, copies, words) of each work."""
        found = [np.zeros((len(work.table), self._n_copies, self._n_words)) for work in works]
        in_turn = iter(results)
        for circuit in self._circuits:
            for values in found:
                means = circuit.means(next(in_turn), len(values), inverses)
                values[..., circuit.columns] += circuit.weight * means.reshape(
                    *values.shape[:2], -1
                )
        return found

    def _chain_inverses(self) -> mitigation.Inverses:
        # Routing can leave the wires of each basis on other qubits, each with its own calibration.
        each = [self._pipeline.inverses(circuit.transpiled) for circuit in self._circuits]
        return {qubit: inverse for own in each for qubit, inverse in own.items()}

    def _calibration(self, table: np.ndarray) -> tuple[mitigation.Inverses, Response]:
        """Measured once a run for each set of words, with rows of the first batch as probes."""
        shape, qubits = (self._n_copies, self._n_words), self._circuits[0].transpiled.layout
        alike = Response(np.ones(shape), np.zeros(shape), np.ones(self._n_copies, dtype=bool))
        if not self._layouts:
            return self._chain_inverses(), alike
        if not self._pipeline.config.packing.calibration_shots:
            return dict.fromkeys(qubits, np.eye(2)), alike
        name = fingerprint([self._layouts, [basis.words for basis in self._bases]])
        kept = self._executor.remember(f"agreement/{name}", lambda: self._calibrate(table, qubits))
        response = Response(*(np.array(kept[field]) for field in Response._fields))
        return mitigation.inverses_of(qubits, np.array(kept["flips"])), response

    def _calibrate(self, table: np.ndarray, qubits: list[int]) -> dict[str, Any]:
        executions = self._pipeline.config.packing.calibration_shots
        n_probes = max(1, _PROBE_ROWS // len(self._circuits))
        shots = max(1, executions // (2 * _READOUT_ROWS + n_probes * len(self._circuits)))
        rows = np.linspace(0, len(table) - 1, n_probes).astype(int)
        works = [_Work(np.repeat(table[rows, None], self._n_copies, axis=1), shots)]
        pubs = mitigation.readout_pubs(self._executor.backend, qubits, shots) * _READOUT_ROWS
        results, readouts = self._run(works, pubs)

        flips = mitigation.flip_rates(readouts, len(qubits))
        contrasts = (1 - flips.sum(axis=0)).reshape(self._n_copies, -1).min(axis=1)
        best = np.arange(len(qubits)).reshape(self._n_copies, -1)[contrasts.argmax()]
        mitigation.require_contrast(self._executor.backend, np.take(qubits, best), flips[:, best])
        (probes,) = self._values(works, results, mitigation.inverses_of(qubits, flips))
        variance = sum(circuit.weight**2 for circuit in self._circuits) / len(self._bases) / shots
        response = fit_response(probes, variance, contrasts)
        return {name: v.tolist() for name, v in (response._asdict() | {"flips": flips}).items()}
