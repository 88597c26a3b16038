"""Rows on many copies of their circuit at once: calibrate the copies, seat the rows, read back."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pl_qtsne.backends import mitigation
from pl_qtsne.backends.packing.assignment import assign_rows
from pl_qtsne.backends.packing.cross_calibration import Response, fit_response
from pl_qtsne.backends.pipeline import Pipeline
from pl_qtsne.backends.pubs import Counts, PubRunner
from pl_qtsne.backends.words import Basis, Rows, WordReader
from pl_qtsne.runs.fingerprint import fingerprint

# The calibration of copies is one job, so all its rows have equal shots.
_READOUT_ROWS, _PROBE_ROWS = 3, 14  # the first for |0…0⟩, and as many for |1…1⟩


class PackedRows:
    """The Pubs of a batch, all at one shot count. The run's first such batch calibrates."""

    def __init__(
        self,
        pipeline: Pipeline,
        bases: Sequence[Basis],
        table: np.ndarray,
        shots: np.ndarray,
        bundles: np.ndarray,
    ) -> None:
        self._pub_runner, self._options = pipeline.pub_runner, pipeline.config.packing
        self._bases, self._table = bases, table
        layouts = pipeline.transpiler.copies(bases[0].spec.n_wires)
        self._qubits = np.array(layouts)
        self._reader = WordReader(pipeline, bases, layouts if len(layouts) > 1 else ())
        self._inverses, self._response = self._calibration()
        self._assignment = assign_rows(table, shots, bundles, self._response.usable)
        # An empty seat runs the last row.
        self._work = [Rows(table[self._assignment.rows], self._assignment.shots)]
        self.pubs = self._reader.pubs(self._work)

    def words(self, results: Iterator[Counts]) -> np.ndarray:
        """The (rows, words) of the batch. It takes the results of `pubs`."""
        (values,) = self._reader.values(self._work, results, self._inverses)
        return self._assignment.means(self._response.undone(values), len(self._table))

    def _calibration(self) -> tuple[mitigation.Inverses, Response]:
        n_copies, qubits = len(self._qubits), self._qubits.ravel().tolist()
        shape = n_copies, self._reader.n_words
        alike = Response(np.ones(shape), np.zeros(shape), np.ones(n_copies, dtype=bool))
        if n_copies == 1:
            return self._reader.inverses(), alike
        if not self._options.calibration_shots:
            return dict.fromkeys(qubits, np.eye(2)), alike
        name = fingerprint([self._qubits, [(basis.words, basis.values) for basis in self._bases]])
        kept = self._pub_runner.remember(f"agreement/{name}", self._calibrate)
        response = Response(*(np.array(kept[field]) for field in Response._fields))
        return mitigation.inverses_of(qubits, np.array(kept["flips"])), response

    def _calibrate(self) -> dict[str, Any]:
        """One job: all qubits' readout, and a few rows of the batch on every copy."""
        reader, backend = self._reader, self._pub_runner.backend
        qubits, n_circuits = self._qubits.ravel().tolist(), len(reader.circuits)
        n_probes = max(1, _PROBE_ROWS // n_circuits)
        n_rows = 2 * _READOUT_ROWS + n_probes * n_circuits
        shots = max(1, self._options.calibration_shots // n_rows)
        chosen = self._table[np.linspace(0, len(self._table) - 1, n_probes).astype(int)]
        work = [Rows(np.repeat(chosen[:, None], reader.n_copies, axis=1), shots)]
        readouts = mitigation.readout_pubs(backend, qubits, shots) * _READOUT_ROWS
        results = self._pub_runner.run([*readouts, *reader.pubs(work)])

        flips = mitigation.flip_rates(results[: len(readouts)], len(qubits))
        by_copy = flips.reshape(2, *self._qubits.shape)
        contrasts = (1 - by_copy.sum(axis=0)).min(axis=1)
        best = contrasts.argmax()
        mitigation.require_contrast(backend, self._qubits[best], by_copy[:, best])
        inverses = mitigation.inverses_of(qubits, flips)
        (probes,) = reader.values(work, iter(results[len(readouts) :]), inverses)
        variance = sum(circuit.weight**2 for circuit in reader.circuits) / len(self._bases) / shots
        response = fit_response(probes, variance, contrasts)
        return {name: v.tolist() for name, v in (response._asdict() | {"flips": flips}).items()}


def read_together(pub_runner: PubRunner, batches: Sequence[PackedRows]) -> list[np.ndarray]:
    """The words of each batch, from one call."""
    results = iter(pub_runner.run([pub for batch in batches for pub in batch.pubs]))
    return [batch.words(results) for batch in batches]
