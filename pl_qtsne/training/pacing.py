"""Dropping steps on a QPU whose bills show that not all of them fit into the budget."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any

from pl_qtsne.nn.gradient_estimators import SampledShiftGradient
from pl_qtsne.runs.guard import OVERRUN_SECONDS, OutOfBudgetError
from pl_qtsne.runs.run import ROUNDING, PaidRun, Run
from pl_qtsne.runs.usage import Usage
from pl_qtsne.training.schedule import ScheduledStep

_DROPPED_NOTE = "dropped/{}"  # how many planned steps were dropped before this iteration


class Pacer:
    """Thins a schedule evenly, so that its learning rate and its shots still take their course.

    On a device that sends no bills, or for a strategy that does not shrink, it drops nothing.

    Args:
        gradient: The gradient estimator, which is told of dropped steps.

    Attributes:
        has_ended: Whether the step at hand was given up, as its jobs did not fit.
    """

    def __init__(self, run: Run | None = None, gradient: Any = None) -> None:
        self._run, self._gradient, self.has_ended = run, gradient, False
        guard = run.guard if run else None
        phases = guard.plan.optional_steps if guard and guard.plan else ()
        self._guard = guard if phases else None
        self._costs = [step for count, step in phases for _ in range(count)]
        self._has_told = False

    def steps(self, planned: Iterator[ScheduledStep], n_done: int) -> Iterator[ScheduledStep]:
        """The steps to take after the first `n_done`, numbered without gaps."""
        n_passed = 0  # of the planned steps on the device
        for iteration, step in enumerate(planned):
            if self._guard is not None and not step.on_simulator:
                count = self._to_drop(iteration, n_passed)
                if (n_passed := n_passed + count + 1) > len(self._costs):
                    return
                step = next(islice(planned, count - 1, None)) if count else step
                if isinstance(self._gradient, SampledShiftGradient):
                    self._gradient.n_dropped += count
            if iteration >= n_done:
                yield step._replace(iteration=iteration)

    @contextmanager
    def optional(self, step: ScheduledStep) -> Iterator[None]:
        """Within it, jobs leave enough for the readout. If one cannot, training ends here."""
        if self._guard is None or step.on_simulator:
            yield
            return
        self._guard.keeps_readout = True
        try:
            yield
        except OutOfBudgetError:
            self.has_ended = True
            self._drop(step.iteration, len(self._costs))
        finally:
            self._guard.keeps_readout = False

    def _to_drop(self, iteration: int, n_passed: int) -> int:
        """A step that an earlier try began keeps its place, so that its jobs are found again.

        An end of training is final only once the readout is sent, as a larger budget may follow.
        """
        assert self._guard is not None and isinstance(self._run, PaidRun)
        rest, noted = self._costs[n_passed:], self._run.memory.get(_DROPPED_NOTE.format(iteration))
        if noted is not None and (noted < len(rest) or self._run.has_sent("end")):
            return noted
        if noted is None and self._run.has_sent(f"step{iteration}."):  # by an earlier release
            return 0
        needed = self._guard.repriced(sum(rest, Usage()))
        left = self._run.left(False) - self._guard.readout_seconds(0) - OVERRUN_SECONDS
        n_fitting = len(rest) if needed <= left + ROUNDING else int(len(rest) * left / needed)
        count = round(len(rest) / n_fitting) - 1 if n_fitting > 0 else len(rest)
        self._drop(iteration, count)
        return count

    def _drop(self, iteration: int, count: int) -> None:
        assert self._run is not None
        if count and not self._has_told:
            self._run.log("Not all steps fit into what the bills have left, so some are dropped.")
            self._has_told = True
        self._run.note(_DROPPED_NOTE.format(iteration), count)
