"""The runner for `qtsne.qiskit`, which binds arrays of angles with no tape in between."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from pl_qtsne.backends.checks import recent_check
from pl_qtsne.backends.compile.chip import has_errors
from pl_qtsne.backends.compile.translation import CircuitSpec, couplings_of
from pl_qtsne.backends.packing.rows import PackedRows, read_together
from pl_qtsne.backends.pipeline import Request, word_means
from pl_qtsne.backends.sampling import read_shots
from pl_qtsne.backends.signal import word_signals
from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.circuits.light_cone import circuits_to_sample
from pl_qtsne.circuits.overlap_tests import OverlapObservable
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.circuits.readouts import Shots
from pl_qtsne.errors import InputError
from pl_qtsne.execution.device_spec import DEFAULT_SHOTS
from pl_qtsne.execution.metering import NullRunner
from pl_qtsne.execution.runner import Capabilities, OverlapTests, Runner
from pl_qtsne.plugins.qiskit_device import QiskitDevice

_ROWS_PER_CIRCUIT = 8


class QiskitRunner(Runner):
    """Hands all circuits of a call to the device's PUB runner at once.

    Args:
        packed: Whether the chip runs many copies of each circuit side by side.
    """

    device: QiskitDevice

    def __init__(
        self, device: QiskitDevice, rng: np.random.Generator, packed: bool = False
    ) -> None:
        own_shots = None if device.config.shots == DEFAULT_SHOTS else device.config.shots
        capabilities = Capabilities(
            only_samples=True,
            default_shots=device.shots.total_shots or own_shots,
            is_chip=True,
            is_noisy=has_errors(device.pipeline.pub_runner.backend),
            prepares_by_gates=True,
            corrects_self_overlap=device.config.mitigation.self_overlap,
        )
        super().__init__(device, rng, capabilities)
        self._packed = packed

    def layout(self, n_wires: int) -> list[int]:
        return self.device.layout(n_wires)

    def copies(self, n_wires: int) -> list[list[int]]:
        return self.device.layouts(n_wires) if self._packed else []

    def gate_error(self, n_wires: int) -> float:
        """The mean over the chains that circuits of this width run on."""
        chip = self.device.pipeline.transpiler.chip
        if n_wires < 2 or not any(chip.errors.values()):
            return super().gate_error(n_wires)
        return chip.mean_gate_loss(self.copies(n_wires) or [self.layout(n_wires)])

    def signals(self, batch: Batch) -> np.ndarray | None:
        """They are predicted at the batch's middle row, with the errors that a check has found."""
        pipeline, signals = self.device.pipeline, np.ones(len(batch.structure.words))
        if not any(pipeline.transpiler.chip.errors.values()):
            return None
        if any(batch.structure.words):
            requests, order = _word_requests(batch.take(np.array([len(batch) // 2])))
            signals[order] = word_signals(pipeline, requests, self._packed)
        if check := recent_check(pipeline.pub_runner.backend.name):
            return np.sign(signals) * np.abs(signals) ** check.error_factor
        return signals

    def run(self, batch: Batch) -> np.ndarray:
        values = np.ones((len(batch), len(batch.structure.words)))  # the identity keeps its 1
        if len(batch) and any(batch.structure.words):
            (requests, order), pipeline = _word_requests(batch), self.device.pipeline
            if self._packed:
                packed = PackedRows(pipeline, requests, _bundles(batch))
                (values[:, order],) = read_together(pipeline.pub_runner, [packed])
            else:
                values[:, order] = word_means(requests, pipeline.read(requests))[:, 0]
        return values

    def run_tests(self, tests: OverlapTests) -> list[np.ndarray]:
        pipeline, requests = self.device.pipeline, [_test_request(*test) for test in tests]
        if not (self._packed and _worth_packing([batch for batch, _ in tests])):
            counts = zip(pipeline.read(requests), tests, strict=True)
            return [own.mean(observable.factors) for own, (_, observable) in counts]
        packed = [
            PackedRows(
                pipeline, [request._replace(words=(request.spec.measured,))], _bundles(batch)
            )
            for (batch, _), request in zip(tests, requests, strict=True)
        ]
        return [words[:, 0] for words in read_together(pipeline.pub_runner, packed)]

    def sample(self, batches: Sequence[Batch], n_read: int) -> list[Shots]:
        requests = []
        for (n_wires, gates, _), table, shots in map(_as_gates, batches):
            spec = CircuitSpec(n_wires, gates, tuple(range(n_read)), couplings_of(gates))
            request = Request(spec, table, shots, is_raw=True)
            if (n_copies := len(layouts := self.copies(n_wires))) > 1:
                request = request._replace(
                    table=table.reshape(-1, n_copies, table.shape[1]),
                    shots=shots[::n_copies],
                    layouts=tuple(map(tuple, layouts)),
                )
            requests.append(request)
        return read_shots(self.device.pipeline, requests, self.rng)


class NullQiskitRunner(QiskitRunner):
    """For a device whose PUB runner only counts. Its results are those of a `NullRunner`."""

    def run(self, batch: Batch) -> np.ndarray:
        super().run(batch)
        return NullRunner(self).run(batch)

    def run_tests(self, tests: OverlapTests) -> list[np.ndarray]:
        super().run_tests(tests)
        return NullRunner(self).run_tests(tests)


def _bundles(batch: Batch) -> np.ndarray:
    return np.arange(len(batch)) if batch.bundles is None else batch.bundles


def _worth_packing(batches: list[Batch]) -> bool:
    """States with unlike gates give a circuit for each pair, which is slow to copy over a chip."""
    if not all(map(len, batches)):
        return False
    return sum(map(len, batches)) > _ROWS_PER_CIRCUIT * max(0, len(batches) - 1)


def _test_request(batch: Batch, observable: OverlapObservable) -> Request:
    (n_wires, gates, _), table, shots = _as_gates(batch)
    barrier = observable.barrier + len(gates) - len(batch.structure.gates)
    spec = CircuitSpec(n_wires, gates, tuple(observable.wires), couplings_of(gates), barrier)
    return Request(spec, table, shots, values=observable.values, needs_all_bits=True)


def _as_gates(batch: Batch) -> tuple[Structure, np.ndarray, np.ndarray]:
    """The structure, angles and shots of a batch, with gates in place of its amplitudes."""
    if batch.shots is None:
        raise InputError("shots must be a number on a Qiskit backend, but it is None.")
    structure, table = batch.structure, batch.table()
    if batch.amplitudes is None:
        return structure, table, batch.shots
    start = Preparation.of_amplitudes(batch.amplitudes).as_gates()
    whole = start.then(start._replace(gates=structure.gates, angles=table))
    return structure._replace(gates=whole.gates), whole.angles, batch.shots


def _word_requests(batch: Batch) -> tuple[list[Request], list[int]]:
    """A request for each measurement setting, and the batch's column for each of their words."""
    structure, table, shots = _as_gates(batch)
    specs, order = _specs(structure)
    return [Request(spec, table, shots, words) for spec, words in specs], order


@lru_cache(maxsize=64)
def _specs(structure: Structure) -> tuple[list[tuple[CircuitSpec, Any]], list[int]]:
    couplings, specs, order = couplings_of(structure.gates), [], []
    for setting, gates in circuits_to_sample(structure):
        members = [k for k in setting.members if structure.words[k]]
        words = tuple(tuple(wire for wire, _ in structure.words[k]) for k in members)
        specs.append(
            (CircuitSpec(structure.n_wires, gates, tuple(setting.wires), couplings), words)
        )
        order += members
    return specs, order
