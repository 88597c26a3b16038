"""Running a batch on many copies of its circuit, with cross-calibration of the copies."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pl_qtsne.backends import mitigation
from pl_qtsne.backends.packing.assignment import assign_rows
from pl_qtsne.backends.pipeline import Pipeline, PubGroup, Request, word_means
from pl_qtsne.backends.pubs import Counts, PubRunner
from pl_qtsne.runs.ledger import fingerprint
from pl_qtsne.runs.run import GATES_KEY

# The calibration of copies is one job, so all its rows have equal shots.
_READOUT_ROWS, _PROBE_ROWS = 3, 14  # the first for |0…0⟩, and as many for |1…1⟩
# How far copies are expected to differ once readout error is undone. The probes decide the rest.
_COPY_SCALE, _WORD_SCALE, _OFFSET = 0.1, 0.04, 0.01
LEAST_SHARE = 0.5  # of the best copy's signal. Below it, a copy's shots count under a quarter


class Response(NamedTuple):
    """Each copy's affine response: scale × the first usable copy's value + offset."""

    scales: np.ndarray  # (copies, words)
    offsets: np.ndarray
    usable: np.ndarray  # (copies,)

    def undone(self, values: np.ndarray) -> np.ndarray:
        """(rows, copies, words) values as the first usable copy would have read them."""
        return (values - self.offsets) / self.scales


def fit_response(probes: np.ndarray, variance: float, contrasts: np.ndarray) -> Response:
    """Cross-calibrate the copies by a ridge regression of each on the mean of all.

    A ridge keeps at 1 and 0 what the probes cannot tell, such as the scale of a word near zero.

    Args:
        probes: (rows, copies, words), where all copies ran the same rows.
        variance: That of one value, from its shots.
        contrasts: (copies,), the share of the signal that each copy's worst readout keeps.
    """
    n_rows, n_copies, n_words = probes.shape
    is_read = contrasts >= LEAST_SHARE * contrasts.max()
    mean = probes[:, is_read].mean(axis=1)
    own = np.tile(np.eye(n_words), (n_rows, 1))
    design = np.hstack([mean.reshape(-1, 1), mean.reshape(-1, 1) * own, own])
    spreads = np.repeat([_COPY_SCALE, _WORD_SCALE, _OFFSET], [1, n_words, n_words])
    gaps = (probes - mean[:, None]).swapaxes(1, 2).reshape(-1, n_copies)
    found = np.linalg.solve(design.T @ design + np.diag(variance / spreads**2), design.T @ gaps)
    scales, offsets = 1 + (found[0] + found[1 : 1 + n_words]).T, found[1 + n_words :].T

    signals = is_read * contrasts * scales.min(axis=1).clip(1e-3)
    usable = signals >= LEAST_SHARE * signals.max()
    scales = np.where(usable[:, None], scales.clip(LEAST_SHARE / 2), 1)
    return Response(scales / scales[usable.argmax()], offsets, usable)


class PackedRows:
    """Requests with the same rows, as Pubs that run them on many copies at one shot count.

    The first use of each set of words in a run calibrates the copies.

    Args:
        bundles: The (rows,) labels of `Batch.bundles`.
    """

    def __init__(
        self, pipeline: Pipeline, requests: Sequence[Request], bundles: np.ndarray
    ) -> None:
        self._pipeline, self._table = pipeline, requests[0].table
        layouts = pipeline.transpiler.copies(requests[0].spec.n_wires)
        self._qubits = np.array(layouts)
        self._requests = [r._replace(layouts=layouts if layouts[1:] else ()) for r in requests]
        inverses, self._response = self._calibration()
        self._assignment = assign_rows(
            self._table, requests[0].shots, bundles, self._response.usable
        )
        # A copy with nothing to do runs the last row.
        self._group = self._pubs_for(self._table[self._assignment.rows], self._assignment.shots)
        self._inverses = [inverses] * len(requests) if inverses else self._group.readout_inverses()
        self.pubs = self._group.pubs

    def words(self, results: Iterator[Counts]) -> np.ndarray:
        """The (rows, words) expectation values. The next `len(pubs)` results are consumed."""
        values = word_means(self._requests, self._group.counts(results, self._inverses))
        return self._assignment.means(self._response.undone(values), len(self._table))

    def _pubs_for(self, table: np.ndarray, shots: int) -> PubGroup:
        each = np.full(len(table), shots)
        return PubGroup(
            self._pipeline, [r._replace(table=table, shots=each) for r in self._requests]
        )

    def _calibration(self) -> tuple[mitigation.Inverses | None, Response]:
        """The copies' readout inverses, or None for a single copy, and their response."""
        n_copies, qubits = len(self._qubits), self._qubits.ravel().tolist()
        shape = n_copies, sum(len(request.words) for request in self._requests)
        alike = Response(np.ones(shape), np.zeros(shape), np.ones(n_copies, dtype=bool))
        if n_copies == 1:
            return None, alike
        if not self._pipeline.config.packing.calibration_shots:
            return dict.fromkeys(qubits, np.eye(2)), alike
        name = fingerprint([self._qubits, [(r.words, r.values) for r in self._requests]])
        # Journals hold the cross-calibration under this key.
        key, remember = f"agreement/{name}", self._pipeline.pub_runner.remember
        # Copies differ more in a deeper circuit, so another run's serves only at the same depth.
        gates = (gate for request in self._requests for gate in request.spec.gates)
        remember(GATES_KEY.format(key), lambda: sum(len(gate.wires) > 1 for gate in gates))
        kept = remember(key, self._calibrate)
        response = Response(*(np.array(kept[field]) for field in Response._fields))
        return mitigation.inverses_of(qubits, np.array(kept["flips"])), response

    def _calibrate(self) -> dict[str, Any]:
        """Run one job: every qubit's readout calibration, and a few rows on every copy."""
        pipeline, requests, qubits = self._pipeline, self._requests, self._qubits.ravel().tolist()
        weights = [weight for r in requests for weight, _ in pipeline.at_each_scale(r)]
        n_probes, backend = max(1, _PROBE_ROWS // len(weights)), pipeline.pub_runner.backend
        n_rows = 2 * _READOUT_ROWS + n_probes * len(weights)
        shots = max(1, pipeline.config.packing.calibration_shots // n_rows)
        chosen = self._table[np.linspace(0, len(self._table) - 1, n_probes).astype(int)]
        group = self._pubs_for(np.repeat(chosen[:, None], len(self._qubits), axis=1), shots)
        readouts = mitigation.readout_pubs(backend, qubits, shots) * _READOUT_ROWS
        results = pipeline.pub_runner.run([*readouts, *group.pubs])

        flips = mitigation.flip_rates(results[: len(readouts)], len(qubits))
        by_copy = flips.reshape(2, *self._qubits.shape)
        contrasts = (1 - by_copy.sum(axis=0)).min(axis=1)
        best = contrasts.argmax()
        mitigation.require_contrast(backend, self._qubits[best], by_copy[:, best])
        inverses = [mitigation.inverses_of(qubits, flips)] * len(requests)
        probes = word_means(requests, group.counts(iter(results[len(readouts) :]), inverses))
        variance = sum(weight**2 for weight in weights) / len(requests) / shots
        response = fit_response(probes, variance, contrasts)
        return {name: v.tolist() for name, v in (response._asdict() | {"flips": flips}).items()}


def read_together(pub_runner: PubRunner, batches: Sequence[PackedRows]) -> list[np.ndarray]:
    """The (rows, words) expectation values of each batch, from one call of the PUB runner."""
    results = iter(pub_runner.run([pub for batch in batches for pub in batch.pubs]))
    return [batch.words(results) for batch in batches]
