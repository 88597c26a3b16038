"""Runners that charge each batch to the current run, for devices that have no jobs of their own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from pl_qtsne.circuits.batch import Batch
from pl_qtsne.circuits.overlap_tests import OverlapObservable
from pl_qtsne.circuits.readouts import Shots
from pl_qtsne.execution.runner import OverlapTests, Pullback, Runner
from pl_qtsne.runs.run import ROUNDING, PaidRun, out_of_budget
from pl_qtsne.runs.usage import Plan, Usage

if TYPE_CHECKING:
    from pl_qtsne.execution.context import ExecutionContext


class MeteredRunner(Runner):
    """Charges each batch to the context's run at its `cost`, and then runs it on `inner`."""

    def __init__(
        self, inner: Runner, context: "ExecutionContext", cost: Callable[[Batch], Usage]
    ) -> None:
        super().__init__(inner.device, inner.rng, inner.capabilities)
        self._inner, self._context, self._cost = inner, context, cost

    def charge(self, batch: Batch) -> None:
        """Count a batch in the run's usage."""
        self._context.run.charge(self._cost(batch))

    def run(self, batch: Batch) -> np.ndarray:
        self.charge(batch)
        return self._inner.run(batch)

    def run_tests(self, tests: OverlapTests) -> list[np.ndarray]:
        for batch, _ in tests:
            self._context.run.charge(self._cost(batch))
        return self._inner.run_tests(tests)

    def sample(self, batches: Sequence[Batch], n_read: int) -> list[Shots]:
        for batch in batches:
            self._context.run.charge(self._cost(batch))
        return self._inner.sample(batches, n_read)

    def has_device_gradient(self, batch: Batch) -> bool:
        return self._inner.has_device_gradient(batch)

    def run_with_pullback(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        if not self.has_device_gradient(batch):
            return super().run_with_pullback(batch)
        self._context.run.charge(self._cost(batch))
        return self._inner.run_with_pullback(batch)


class NullRunner(Runner):
    """Has the capabilities of `inner`, but runs nothing, as PennyLane's `null.qubit` does.

    Its results are random, so that no check takes them for a fault.
    """

    def __init__(self, inner: Runner) -> None:
        super().__init__(inner.device, inner.rng, inner.capabilities)
        self._inner, self._results = inner, np.random.default_rng(0)

    def run(self, batch: Batch) -> np.ndarray:
        return self._results.uniform(-0.5, 0.5, (len(batch), len(batch.structure.words)))

    def run_tests(self, tests: OverlapTests) -> list[np.ndarray]:
        return [self._results.uniform(0.6, 0.9, len(batch)) for batch, _ in tests]

    def sample(self, batches: Sequence[Batch], n_read: int) -> list[Shots]:
        return [Shots.unmitigated(np.zeros((len(b), 0, n_read), np.uint8)) for b in batches]

    def has_device_gradient(self, batch: Batch) -> bool:
        return self._inner.has_device_gradient(batch)

    def run_with_pullback(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        return self.run(batch), lambda *_: (0 * batch.shared, 0 * batch.varying)


class ShiftingRunner(MeteredRunner):
    """Takes every gradient by parameter-shift, so that all its circuits are charged."""

    def has_device_gradient(self, batch: Batch) -> bool:
        return False


class JournalledRunner(ShiftingRunner):
    """Journals the results of a paid device, a few rows at a time.

    Rows that were sent when a run was killed cannot be fetched again, so they count as spent.

    Args:
        cuts: The first row of each part of a batch that is sent by itself.
    """

    def __init__(
        self,
        inner: Runner,
        context: "ExecutionContext",
        cost: Callable[[Batch], Usage],
        cuts: Callable[[Batch], list[int]],
    ) -> None:
        super().__init__(inner, context, cost)
        self._cuts = cuts

    def run(self, batch: Batch) -> np.ndarray:
        return self._journalled(batch, self._inner.run)

    def run_tests(self, tests: OverlapTests) -> list[np.ndarray]:
        def tested(observable: OverlapObservable, rows: Batch) -> np.ndarray:
            return self._inner.run_tests([(rows, observable)])[0]

        return [self._journalled(batch, partial(tested, own)) for batch, own in tests]

    def sample(self, batches: Sequence[Batch], n_read: int) -> list[Shots]:
        def bits(rows: Batch) -> np.ndarray:
            return self._inner.sample([rows], n_read)[0].bits

        return [Shots.unmitigated(self._journalled(batch, bits)) for batch in batches]

    def _journalled(self, batch: Batch, measure: Callable[[Batch], np.ndarray]) -> np.ndarray:
        signature = [len(batch), len(batch.structure.gates), float(np.sin(batch.table()).sum())]
        with self._paid_run(batch) as run:
            call, cuts = run.next_call(signature, self._cuts(batch))
            spans = pairwise([*cuts, len(batch)])
            jobs = {f"{call}_{first}": batch.take(slice(first, end)) for first, end in spans}
            return np.concatenate([self._job(run, *job, measure) for job in jobs.items()])

    def _job(
        self, run: PaidRun, key: str, batch: Batch, measure: Callable[[Batch], np.ndarray]
    ) -> np.ndarray:
        usage = self._cost(batch)
        tries = [job for job in run.records("job") if job["key"] == key]
        put = partial(run.put_job, key, usage=usage, usual_limit=usage.qpu_seconds)
        if (stored := run.result(key)) is not None:
            if not tries or tries[-1]["state"] != "done":
                put(max(len(tries) - 1, 0), state="done", billed=usage.qpu_seconds)
            return stored["values"]
        if usage.qpu_seconds > run.left(True) + ROUNDING:
            raise out_of_budget(usage.qpu_seconds, run.left(True))
        put(len(tries), state="lost", billed=usage.qpu_seconds)  # until the result is stored
        values = measure(batch)
        run.store(key, {"values": values})
        put(len(tries), state="done")
        run.log(f"Job {key}: done. {run.spending()}.")
        return values

    @contextmanager
    def _paid_run(self, batch: Batch) -> Iterator[PaidRun]:
        """The context's run, or else one for this batch alone."""
        if isinstance(self._context.run, PaidRun):
            yield self._context.run
            return
        parts = [batch.structure, batch.table(), batch.amplitudes, batch.shots]
        name = self._context.name_of("circuits", lambda: parts)
        with self._context.start_run(name, Plan(self._cost(batch))) as run:
            assert isinstance(run, PaidRun)
            yield run
