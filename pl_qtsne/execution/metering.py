"""Runners that count what they are asked to run, for devices that know nothing of jobs."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np

from pl_qtsne.backends.config import Limits
from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.circuits.gates import Gate
from pl_qtsne.circuits.overlap_tests import Verdict
from pl_qtsne.circuits.readouts import settings_for
from pl_qtsne.execution.runner import Pullback, Runner
from pl_qtsne.runs.run import Run
from pl_qtsne.runs.usage import USUAL_CIRCUIT_SECONDS, Usage

_LIMITS = Limits()
JOB_SECONDS = _LIMITS.job_overhead_seconds
_SHOT_SECONDS = _LIMITS.rep_delay_seconds + USUAL_CIRCUIT_SECONDS


class Forwarding(Runner):
    """Another runner's device and properties, with room to step in between."""

    def __init__(self, inner: Runner) -> None:
        super().__init__(inner.device, inner.rng)
        self.inner, self.prepares_by_gates = inner, inner.prepares_by_gates

    @property
    def only_samples(self) -> bool:
        return self.inner.only_samples

    @property
    def default_shots(self) -> int | None:
        return self.inner.default_shots

    @property
    def corrects_self_overlap(self) -> bool:
        return self.inner.corrects_self_overlap

    def layouts(self, structure: Structure) -> list[list[int]]:
        return self.inner.layouts(structure)

    def has_own_gradient(self, batch: Batch) -> bool:
        return self.inner.has_own_gradient(batch)

    def mean_verdict(self, batch: Batch, verdict: Verdict) -> np.ndarray:
        return self.mean_verdicts([(batch, verdict)])[0]

    def _exact(self, batch: Batch) -> np.ndarray:
        return self.inner._exact(batch)

    def _frequencies(self, batch: Batch, wires: list[int]) -> np.ndarray:
        return self.inner._frequencies(batch, wires)


class Meter:
    """The usage of batches by IBM's quick formula, 2 s a job and 0.35 ms a shot.

    A simulator's exact values take no shots, jobs or seconds. A paid device is taken to send a job
    for each circuit, as PennyLane's plugins do.
    """

    def __init__(self, is_paid: bool) -> None:
        self._is_paid = is_paid

    def __call__(self, batch: Batch) -> Usage:
        structure = batch.structure
        circuits, shots, jobs = len(batch), 0, 0
        if batch.shots is not None:
            n_settings = _n_settings(structure)
            circuits, shots = circuits * n_settings, int(batch.shots.sum()) * n_settings
            jobs = -(-shots // _LIMITS.executions_per_job)
        jobs = circuits if self._is_paid else jobs
        seconds = JOB_SECONDS * jobs + _SHOT_SECONDS * shots
        return Usage(circuits, shots, jobs, seconds, *_size(structure.gates))


class CountingRunner(Forwarding):
    """Charges each batch to the current run, and then simulates it."""

    def __init__(self, inner: Runner, run: Callable[[], Run]) -> None:
        super().__init__(inner)
        self._current_run, self._meter = run, Meter(is_paid=False)

    def run(self, batch: Batch) -> np.ndarray:
        self._current_run().charge(self._meter(batch))
        return self.inner.run(batch)

    def run_with_pullback(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        if not self.has_own_gradient(batch):
            return super().run_with_pullback(batch)
        self._current_run().charge(self._meter(batch))
        return self.inner.run_with_pullback(batch)

    def mean_verdicts(self, tests: Sequence[tuple[Batch, Verdict]]) -> list[np.ndarray]:
        for batch, _ in tests:
            self._current_run().charge(self._meter(batch))
        return self.inner.mean_verdicts(tests)


class DryRunner(Forwarding):
    """Counts, and makes up its answers. They vary, so that no check takes them for a fault.

    Args:
        meter: None for an inner runner whose executor does the counting and runs nothing.
    """

    def __init__(self, inner: Runner, run: Run, meter: Meter | None, is_paid: bool) -> None:
        super().__init__(inner)
        self._run, self._meter, self._is_paid = run, meter, is_paid
        self._answers = np.random.default_rng(0)

    def run(self, batch: Batch) -> np.ndarray:
        if self._meter is None:
            self.inner.run(batch)
        else:
            self._run.charge(self._meter(batch))
        return self._answers.uniform(-0.5, 0.5, (len(batch), len(batch.structure.words)))

    def run_with_pullback(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        if self._is_paid or not self.has_own_gradient(batch):
            return super().run_with_pullback(batch)
        return self.run(batch), lambda *_: (0 * batch.shared, 0 * batch.varying)

    def mean_verdicts(self, tests: Sequence[tuple[Batch, Verdict]]) -> list[np.ndarray]:
        if self._meter is None:
            self.inner.mean_verdicts(tests)
        else:
            self._run.charge(sum((self._meter(batch) for batch, _ in tests), Usage()))
        return [self._answers.uniform(0.6, 0.9, len(batch)) for batch, _ in tests]


def _n_settings(structure: Structure) -> int:
    return len(settings_for(structure.words)) if structure.words else 1


@lru_cache(maxsize=64)
def _size(gates: tuple[Gate, ...]) -> tuple[int, int]:
    """The depth, and the number of gates on several wires."""
    depths: dict[int, int] = {}
    for gate in gates:
        depth = 1 + max((depths.get(wire, 0) for wire in gate.wires), default=0)
        depths.update(dict.fromkeys(gate.wires, depth))
    return max(depths.values(), default=0), sum(len(gate.wires) > 1 for gate in gates)
