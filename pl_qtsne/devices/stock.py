"""Batches on any other PennyLane device, as broadcast tapes."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pennylane as qp
from pennylane.measurements import MeasurementProcess
from pennylane.tape import QuantumScript

from pl_qtsne.circuits.batch import Batch, row_chunks
from pl_qtsne.circuits.gates import operators
from pl_qtsne.circuits.light_cone import without_idle_gates
from pl_qtsne.circuits.readouts import word_operator
from pl_qtsne.devices.runner import Pullback, Runner

_NUMBERS_PER_OPERATOR = 64  # many devices make a tape of Python objects for every row


def is_from_qiskit(device: Any) -> bool:
    """Whether this is a device of pennylane-qiskit."""
    classes = type(getattr(device, "target_device", device)).__mro__
    return any(kind.__module__.startswith("pennylane_qiskit") for kind in classes)


class StockRunner(Runner):
    """Uses a state-vector simulator's own gradient, and parameter-shift on any other device."""

    @property
    def only_samples(self) -> bool:
        return super().only_samples or is_from_qiskit(self.device)

    def run_with_pullback(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        adjoint = qp.devices.ExecutionConfig(gradient_method="adjoint")
        if batch.shots is not None or not self.device.supports_derivatives(adjoint):
            return super().run_with_pullback(batch)
        return self.run(batch), partial(self._gradient, batch)

    def _exact(self, batch: Batch) -> np.ndarray:
        values = np.empty((len(batch), len(batch.structure.words)))
        for rows in self._chunks(batch):
            part = batch.take(rows)
            words = self._words(part, [*part.shared, *part.varying.T], diff_method=None)
            values[rows] = np.column_stack(np.broadcast_arrays(*words))
        return values

    def _gradient(
        self, batch: Batch, cotangents: np.ndarray, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        def total(shared: Any, varying: Any, part: Batch, weights: np.ndarray) -> Any:
            angles = [*part.shared, *part.varying.T]
            for slot in np.flatnonzero(wanted):
                column = slot - len(shared)
                angles[slot] = shared[slot] if column < 0 else varying[:, column]
            words = self._words(part, angles, diff_method="best")
            return sum(qp.math.sum(word * weights[:, k]) for k, word in enumerate(words))

        # Run again in chunks, since backpropagation keeps the state after every gate.
        by_shared, by_varying = np.zeros_like(batch.shared), np.zeros_like(batch.varying)
        for rows in self._chunks(batch):
            part = batch.take(rows)
            angles = qp.numpy.array(part.shared), qp.numpy.array(part.varying)
            slopes = qp.grad(partial(total, part=part, weights=cotangents[rows]))(*angles)
            by_shared, by_varying[rows] = by_shared + slopes[0], slopes[1]
        return by_shared, by_varying

    def _frequencies(self, batch: Batch, wires: list[int]) -> np.ndarray:
        assert batch.shots is not None
        frequencies = np.empty((len(batch), 2 ** len(wires)))
        for shots in np.unique(batch.shots).tolist():
            alike = np.flatnonzero(batch.shots == shots)
            for chunk in self._chunks(batch.take(alike), shots * batch.structure.n_wires):
                part = batch.take(alike[chunk])
                tape = self._tape(part, part.table().T, [qp.probs(wires=wires)], shots)
                tapes = [tape] * (1 if tape.batch_size else len(part))
                with self._fresh_seed():
                    results = qp.execute(tapes, self.device, diff_method=None, cache=False)
                frequencies[alike[chunk]] = np.reshape(results, (len(part), -1))
        return frequencies

    def _words(self, batch: Batch, angles: Sequence[Any], diff_method: str | None) -> Sequence[Any]:
        batch = replace(batch, structure=without_idle_gates(batch.structure))
        measurements = [qp.expval(word_operator(word)) for word in batch.structure.words]
        tape = self._tape(batch, angles, measurements)
        (result,) = qp.execute([tape], self.device, diff_method=diff_method, cache=False)
        return result if len(measurements) > 1 else [result]

    def _tape(
        self,
        batch: Batch,
        angles: Any,
        measurements: list[MeasurementProcess],
        shots: int | None = None,
    ) -> QuantumScript:
        wires = range(batch.structure.n_wires)
        start = [] if batch.amplitudes is None else [qp.StatePrep(batch.amplitudes, wires=wires)]
        tape = QuantumScript(start + operators(batch.structure.gates, angles), measurements, shots)
        labels = self.wire_map(len(wires))
        return qp.map_wires(tape, labels)[0][0] if labels else tape

    def _chunks(self, batch: Batch, extra: int = 0) -> Iterator[slice]:
        per_gate = max(2**batch.structure.n_wires // 8, _NUMBERS_PER_OPERATOR)
        return row_chunks(len(batch), per_gate * len(batch.structure.gates) + extra)

    @contextmanager
    def _fresh_seed(self) -> Iterator[None]:
        """Seed one call of Aer, which repeats its noise under a fixed seed and ignores `seed=`."""
        target = getattr(self.device, "target_device", None)
        if target is None or not is_from_qiskit(target):
            yield
            return
        users_own = target.run_args
        # Zero would mean no seed, and neighbouring seeds share most of their shots.
        target.run_args = {**users_own, "seed_simulator": int(self.rng.integers(1, 2**31))}
        try:
            yield
        finally:
            target.run_args = users_own
