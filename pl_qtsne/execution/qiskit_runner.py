"""Batches on `qtsne.qiskit`, as arrays of bindings with no tape in between."""

import os
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from pl_qtsne.backends.compile.translation import Template, couplings_of
from pl_qtsne.backends.config import Config
from pl_qtsne.backends.packing.rows import PackedRows, read_together
from pl_qtsne.backends.pipeline import Request
from pl_qtsne.backends.pubs import Executor
from pl_qtsne.backends.signal import word_signals
from pl_qtsne.backends.words import Basis, WordReader
from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.circuits.light_cone import circuits_to_sample
from pl_qtsne.circuits.overlap_tests import Verdict
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.errors import InputError
from pl_qtsne.execution.runner import Runner
from pl_qtsne.plugins.qiskit_device import QiskitDevice

_ROWS_PER_CIRCUIT = 8


def qiskit_runner(
    source: str | os.PathLike[str] | Config | QiskitDevice,
    rng: np.random.Generator,
    executor: Executor | None = None,
) -> "QiskitRunner":
    """The runner for a config or a device. Without an `executor`, local shots come from `rng`."""
    device = (
        source
        if isinstance(source, QiskitDevice)
        else QiskitDevice(hardware_config=source, seed=rng)
    )
    return QiskitRunner(device.through(executor, rng), rng)


class QiskitRunner(Runner):
    """Hands all circuits of a call to the executor at once. One runner serves every width."""

    device: QiskitDevice
    prepares_by_gates = True

    @property
    def only_samples(self) -> bool:
        return True

    @property
    def default_shots(self) -> int:
        return self.device.shots.total_shots or self.device.config.shots

    @property
    def corrects_self_overlap(self) -> bool:
        return self.device.config.mitigation.self_overlap

    def layouts(self, structure: Structure) -> list[list[int]]:
        return self.device.layouts(structure.n_wires)

    def run(self, batch: Batch) -> np.ndarray:
        values = np.ones((len(batch), len(batch.structure.words)))  # which the empty word keeps
        if len(batch) and any(batch.structure.words):
            structure, table, shots = _as_gates(batch)
            bases, order = _bases(structure)
            pipeline = self.device.pipeline
            if batch.bundles is None:
                values[:, order] = WordReader(pipeline, bases).read(table, shots)
            else:
                packed = PackedRows(pipeline, bases, table, shots, batch.bundles)
                (values[:, order],) = read_together(pipeline.executor, [packed])
        return values

    def mean_verdict(self, batch: Batch, verdict: Verdict) -> np.ndarray:
        return self.mean_verdicts([(batch, verdict)])[0]

    def mean_verdicts(self, tests: Sequence[tuple[Batch, Verdict]]) -> list[np.ndarray]:
        pipeline, requests = self.device.pipeline, [_request(*test) for test in tests]
        if not _worth_packing([batch for batch, _ in tests]):
            return [
                reading.mean([(group, np.array(verdict.values)) for group in verdict.groups])
                for reading, (_, verdict) in zip(pipeline.read(requests), tests, strict=True)
            ]
        packed = []
        for (batch, verdict), (template, table, shots, *_) in zip(tests, requests, strict=True):
            assert batch.bundles is not None
            basis = Basis(template, (template.measured,), verdict.values, needs_all_bits=True)
            packed.append(PackedRows(pipeline, [basis], table, shots, batch.bundles))
        return [words[:, 0] for words in read_together(pipeline.executor, packed)]

    def _exact(self, batch: Batch) -> np.ndarray:
        raise _needs_shots()

    def _frequencies(self, batch: Batch, wires: list[int]) -> np.ndarray:
        (n_wires, gates, _), table, shots = _as_gates(batch)
        template = Template(n_wires, gates, tuple(wires), couplings_of(gates))
        return self.device.pipeline.read([Request(template, table, shots)])[0].distribution(wires)


def predicted_signals(device: QiskitDevice, batch: Batch, packed: bool) -> np.ndarray:
    """The share of each word's value that the calibration leaves, at the batch's middle row."""
    signals = np.ones(len(batch.structure.words))
    if any(batch.structure.words):
        structure, table, _ = _as_gates(batch.take(np.array([len(batch) // 2])))
        bases, order = _bases(structure)
        signals[order] = word_signals(device.pipeline, bases, table[0], packed)
    return signals


def _needs_shots() -> InputError:
    return InputError("shots must be a number on a Qiskit backend, but it is None.")


def _worth_packing(batches: list[Batch]) -> bool:
    """States with unlike gates give a circuit for each pair, which is slow to copy over a chip."""
    if not all(batch.bundles is not None and len(batch) for batch in batches):
        return False
    return sum(map(len, batches)) > _ROWS_PER_CIRCUIT * max(0, len(batches) - 1)


def _request(batch: Batch, verdict: Verdict) -> Request:
    (n_wires, gates, _), table, shots = _as_gates(batch)
    barrier = verdict.barrier + len(gates) - len(batch.structure.gates)
    template = Template(n_wires, gates, tuple(verdict.wires), couplings_of(gates), barrier)
    return Request(template, table, shots, needs_all_bits=True)


def _as_gates(batch: Batch) -> tuple[Structure, np.ndarray, np.ndarray]:
    """The structure, angles and shots of a batch, with gates in place of its amplitudes."""
    if batch.shots is None:
        raise _needs_shots()
    structure, table = batch.structure, batch.table()
    if batch.amplitudes is None:
        return structure, table, batch.shots
    start = Preparation.of_amplitudes(batch.amplitudes).as_gates()
    whole = start.then(start._replace(gates=structure.gates, angles=table))
    return structure._replace(gates=whole.gates), whole.angles, batch.shots


@lru_cache(maxsize=64)
def _bases(structure: Structure) -> tuple[list[Basis], list[int]]:
    """A circuit for each setting with only the gates that it needs, and the order of the words."""
    couplings, bases = couplings_of(structure.gates), []
    for setting, gates in circuits_to_sample(structure):
        template = Template(structure.n_wires, gates, tuple(setting.wires), couplings)
        words = (tuple(wire for wire, _ in structure.words[k]) for k in setting.members)
        bases.append(Basis(template, tuple(filter(None, words))))
    members = (k for setting, _ in circuits_to_sample(structure) for k in setting.members)
    return bases, [k for k in members if structure.words[k]]
