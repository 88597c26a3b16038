"""Paid devices other than IBM's, whose jobs can be neither found again nor cut short."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import numpy as np

from pl_qtsne.circuits.batch import Batch
from pl_qtsne.circuits.overlap_tests import Verdict
from pl_qtsne.execution.metering import Forwarding, Meter
from pl_qtsne.execution.runner import Pullback, Runner
from pl_qtsne.gradients.parameter_shift import shift_gradient
from pl_qtsne.runs.run import ROUNDING, PaidRun, out_of_budget

_ROWS_AT_RISK = 32  # of a paid device that gives no job ids: a kill loses no more than these


class PaidRunner(Forwarding):
    """Journals the work of a paid device that is not IBM's, a few rows at a time.

    Rows that were out when a run was killed cannot be fetched, so they count as spent.
    """

    def __init__(
        self, inner: Runner, run_for: Callable[[Batch], AbstractContextManager[PaidRun]]
    ) -> None:
        super().__init__(inner)
        self._run_for, self._meter = run_for, Meter(is_paid=True)

    def run(self, batch: Batch) -> np.ndarray:
        return self._journalled(batch, self.inner.run)

    def run_with_pullback(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        return self.run(batch), partial(shift_gradient, self.run, batch)

    def mean_verdicts(self, tests: Sequence[tuple[Batch, Verdict]]) -> list[np.ndarray]:
        measure = self.inner.mean_verdict
        return [self._journalled(batch, partial(measure, verdict=v)) for batch, v in tests]

    def _journalled(self, batch: Batch, compute: Callable[[Batch], np.ndarray]) -> np.ndarray:
        signature = [len(batch), len(batch.structure.gates), float(np.sin(batch.table()).sum())]
        with self._run_for(batch) as run:
            call, cuts = run.next_call(signature, [*range(0, len(batch), _ROWS_AT_RISK)])
            parts = [batch.take(slice(first, first + _ROWS_AT_RISK)) for first in cuts]
            keys = [f"{call}_{first}" for first in cuts]
            return np.concatenate([*map(partial(self._values, run, compute), keys, parts)])

    def _values(self, run: PaidRun, compute: Any, key: str, batch: Batch) -> np.ndarray:
        usage = self._meter(batch)
        tries = [job for job in run.records("job") if job["key"] == key]
        put = partial(run.put_job, key, usage=usage, usual_limit=usage.qpu_seconds)
        if (stored := run.result(key)) is not None:
            if not tries or tries[-1]["state"] != "done":
                put(max(len(tries) - 1, 0), state="done", billed=usage.qpu_seconds)
            return stored["values"]
        if usage.qpu_seconds > run.left(True) + ROUNDING:
            raise out_of_budget(usage.qpu_seconds, run.left(True))
        put(len(tries), state="lost", billed=usage.qpu_seconds)  # until the answer is stored
        values = compute(batch)
        run.store(key, {"values": values})
        put(len(tries), state="done")
        run.tell(f"Job {key}: done. {run.spending()}.")
        return values
