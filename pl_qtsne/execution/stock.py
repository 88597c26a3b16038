"""Runners for the devices of PennyLane and of its other plugins, by broadcast tapes."""

import copy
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
from pl_qtsne.circuits.overlap_tests import OverlapObservable
from pl_qtsne.circuits.readouts import shot_values, word_operator
from pl_qtsne.execution.runner import Capabilities, PennyLaneRunner, Pullback

_NUMBERS_PER_OPERATOR = 64  # many devices make a tape of Python objects for every row


def is_from_qiskit(device: Any) -> bool:
    """Whether this is a device of pennylane-qiskit."""
    classes = type(getattr(device, "target_device", device)).__mro__
    return any(kind.__module__.startswith("pennylane_qiskit") for kind in classes)


def _has_errors(backend: Any) -> bool:
    from pl_qtsne.backends.compile.chip import has_errors  # Qiskit is slow to import

    return has_errors(backend)


def wire_map(device: Any, n_wires: int) -> dict[int, Any]:
    """The device's label for each of the wires 0 to n_wires − 1, or nothing if they are equal."""
    if not device.wires or set(range(n_wires)) <= set(device.wires):
        return {}
    return dict(enumerate(device.wires[:n_wires]))


def device_calls(batch: Batch) -> Iterator[tuple[np.ndarray, int]]:
    """The rows and the shots (0 if exact) of each call that a measurement of the batch makes."""
    counts = np.zeros(len(batch), dtype=int) if batch.shots is None else batch.shots
    for shots in np.unique(counts).tolist():
        alike = np.flatnonzero(counts == shots)
        for chunk in _chunks(batch.take(alike), shots * batch.structure.n_wires):
            yield alike[chunk], shots


def _chunks(batch: Batch, extra: int = 0) -> Iterator[slice]:
    per_gate = max(2**batch.structure.n_wires // 8, _NUMBERS_PER_OPERATOR)
    return row_chunks(len(batch), per_gate * (len(batch.structure.gates) + 16) + extra)


def stock_runner(device: Any, rng: np.random.Generator) -> "StockRunner":
    """A `StockRunner`, or its subclass for `qiskit.remote` or for Braket's devices."""
    if device.name.startswith("braket."):
        return BraketRunner(device, rng)
    is_remote = is_from_qiskit(device) and not hasattr(device, "target_device")
    return (RemoteRunner if is_remote else StockRunner)(device, rng)


class StockRunner(PennyLaneRunner):
    """Uses a state-vector simulator's own gradient, and parameter-shift on any other device."""

    def __init__(self, device: Any, rng: np.random.Generator) -> None:
        target, shots = getattr(device, "target_device", device), device.shots.total_shots
        samples = is_from_qiskit(target) and not getattr(target, "_is_state_backend", False)
        is_noisy = is_from_qiskit(target) and _has_errors(target.backend)
        super().__init__(
            device, rng, Capabilities(bool(shots) or samples, shots, is_noisy=is_noisy)
        )

    def has_device_gradient(self, batch: Batch) -> bool:
        adjoint = qp.devices.ExecutionConfig(gradient_method="adjoint")
        return batch.shots is None and self.device.supports_derivatives(adjoint)

    def run_with_pullback(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        if not self.has_device_gradient(batch):
            return super().run_with_pullback(batch)
        return self.run(batch), partial(self._gradient, batch)

    def _run_test(self, batch: Batch, observable: OverlapObservable) -> np.ndarray:
        means, wires = np.empty(len(batch)), observable.wires
        if batch.shots is None:
            for rows, results in self._results(batch, qp.expval(observable.operator())):
                means[rows] = np.reshape(results, len(rows))
            return means
        for rows, samples in self._samples(batch, wires):
            bits = dict(zip(wires, np.moveaxis(samples.astype(int), 2, 0), strict=True))
            means[rows] = shot_values(observable.factors, bits).mean(axis=1)
        return means

    def _bits(self, batch: Batch, n_read: int) -> np.ndarray:
        return np.vstack([bits for _, bits in self._samples(batch, range(n_read))]).astype(np.uint8)

    def _samples(
        self, batch: Batch, wires: Sequence[int]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some rows at a time, and their (rows, shots, wires) bits."""
        for rows, results in self._results(batch, qp.sample(wires=wires)):
            yield rows, np.reshape(results, (len(rows), -1, len(wires)))

    def _exact(self, batch: Batch) -> np.ndarray:
        values = np.empty((len(batch), len(batch.structure.words)))
        for rows in _chunks(batch):
            part = batch.take(rows)
            words = self._words(part, [*part.shared, *part.varying.T], diff_method=None)
            values[rows] = np.column_stack(np.broadcast_arrays(*words))
        return values

    def _gradient(
        self, batch: Batch, cotangents: np.ndarray, wanted: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        def total(shared: Any, varying: Any, part: Batch, weights: np.ndarray) -> Any:
            angles = [*part.shared, *part.varying.T]
            for param_index in np.flatnonzero(wanted):
                column = param_index - len(shared)
                angles[param_index] = shared[param_index] if column < 0 else varying[:, column]
            words = self._words(part, angles, diff_method="best")
            return sum(qp.math.sum(word * weights[:, k]) for k, word in enumerate(words))

        # Run again in chunks, since backpropagation keeps the state after every gate.
        by_shared, by_varying = np.zeros_like(batch.shared), np.zeros_like(batch.varying)
        for rows in _chunks(batch):
            part = batch.take(rows)
            angles = qp.numpy.array(part.shared), qp.numpy.array(part.varying)
            gradients = qp.grad(partial(total, part=part, weights=cotangents[rows]))(*angles)
            by_shared, by_varying[rows] = by_shared + gradients[0], gradients[1]
        return by_shared, by_varying

    def _frequencies(self, batch: Batch, wires: list[int]) -> np.ndarray:
        frequencies = np.empty((len(batch), 2 ** len(wires)))
        for rows, results in self._results(batch, qp.probs(wires=wires)):
            frequencies[rows] = np.reshape(results, (len(rows), -1))
        return frequencies

    def _results(
        self, batch: Batch, *measurements: MeasurementProcess
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some rows at a time, and their (rows, measurements, …) results."""
        for rows, shots in device_calls(batch):
            part = batch.take(rows)
            tape = self._tape(part, part.table().T, list(measurements), shots or None)
            results = self._execute([tape] * (1 if tape.batch_size else len(part)))
            by_tape = np.reshape(
                results, (len(results), len(measurements), len(part) // len(results), -1)
            )
            yield rows, by_tape.swapaxes(1, 2).reshape(len(part), len(measurements), -1)

    def _words(self, batch: Batch, angles: Sequence[Any], diff_method: str | None) -> Sequence[Any]:
        batch = replace(batch, structure=without_idle_gates(batch.structure))
        measurements = [qp.expval(word_operator(word)) for word in batch.structure.words]
        (result,) = self._execute([self._tape(batch, angles, measurements)], diff_method)
        return result if len(measurements) > 1 else [result]

    def _execute(self, tapes: list[QuantumScript], diff_method: str | None = None) -> Any:
        with self._qiskit_settings():
            return qp.execute(tapes, self.device, diff_method=diff_method, cache=False)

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
        labels = wire_map(self.device, len(wires))
        return qp.map_wires(tape, labels)[0][0] if labels else tape

    @contextmanager
    def _qiskit_settings(self) -> Iterator[None]:
        """Set up one call of a pennylane-qiskit device, and leave the device as it was.

        Aer repeats its noise under a fixed seed and ignores `seed=`. Qiskit's optimiser drops small
        rotations, and swaps that a state vector would show.
        """
        target = getattr(self.device, "target_device", None)
        if target is None or not is_from_qiskit(target):
            yield
            return
        users_own = target.run_args, target.transpile_args, target._shots
        # Zero would mean no seed, and neighbouring seeds share most of their shots.
        target.run_args = {**target.run_args, "seed_simulator": int(self.rng.integers(1, 2**31))}
        if target._is_state_backend:
            target.transpile_args = {"optimization_level": 0, **target.transpile_args}
        try:
            yield
        finally:
            target.run_args, target.transpile_args, target._shots = users_own


class BraketRunner(StockRunner):
    """Braket's plugin samples observables, and not wires. All come from the same shots."""

    def _samples(
        self, batch: Batch, wires: Sequence[int]
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        for rows, signs in self._results(batch, *(qp.sample(qp.Z(wire)) for wire in wires)):
            yield rows, signs.swapaxes(1, 2) < 0


class RemoteRunner(StockRunner):
    """Runs on a copy of `qiskit.remote`, which is silently wrong in two ways.

    The device takes a wire's label for its qubit, so the copy's wires are 0, 1, …. With a seed it
    gives every circuit the same noise, so each circuit gets a seed of its own.
    """

    def __init__(self, device: Any, rng: np.random.Generator) -> None:
        twin = copy.copy(device)
        twin._wires = qp.wires.Wires(range(len(device.wires)))
        super().__init__(twin, rng)

    def _execute(self, tapes: list[QuantumScript], diff_method: str | None = None) -> Any:
        from pl_qtsne.backends.fake.backends import is_local_backend  # Qiskit is slow to import

        twin: Any = self.device
        if not is_local_backend(twin.backend):
            return super()._execute(tapes, diff_method)
        rows, stack = qp.transforms.broadcast_expand(tapes)
        users_own, results = twin._kwargs, []
        try:
            for row in rows:
                seed = {"seed_simulator": int(self.rng.integers(1, 2**31))}
                twin._kwargs = users_own | {"simulator": users_own.get("simulator", {}) | seed}
                results += super()._execute([row], diff_method)
        finally:
            twin._kwargs = users_own
        return stack(results)
