"""The budget guard of a run that is billed in seconds. It prices what is left by the bills."""

import math
from collections.abc import Callable
from dataclasses import replace

from pl_qtsne.errors import BudgetError
from pl_qtsne.runs.rates import MOST_ROW_SECONDS, Bill, Rates
from pl_qtsne.runs.run import ROUNDING, PaidRun
from pl_qtsne.runs.usage import Plan, Usage

OVERRUN_SECONDS = 1  # kept back, since a job may not be stopped exactly at its time limit
MOST_FACTOR = 3  # of a job's cost over its estimate, up to which a run carries on
_BILL_STEP = 1.3  # the seconds that a bill can hide, by its rounding and its unknown overhead
_HEADROOM = 0.15  # of an estimate that bills have raised
_LEAST_SHARE = 0.7  # of an estimate that rests on one bill, which may overstate a larger job
_SMALL_JOB_SECONDS, _PILOT_PARTS = 5, 8
PILOT_SECONDS = 13  # a pilot job's overhead, and what its bill can still hide of the other parts


class OutOfBudgetError(BudgetError):
    """The next jobs do not fit into what is left. Smaller work may."""


class BudgetGuard:
    """Decides before each job whether the run can still end within its budget.

    Args:
        formula: The rates that the backend and the config give.
        bills: Gives the bills that correct them.
        planned: The rates at which the plan was counted.

    Attributes:
        plan: That of the run, if it has one.
        keeps_readout: Whether the work at hand can be dropped, and must leave the final readout.
        may_shrink: Whether the work at hand is made smaller if it is refused.
    """

    plan: Plan | None = None
    keeps_readout = may_shrink = False

    def __init__(
        self, run: PaidRun, formula: Rates, bills: Callable[[], list[Bill]], planned: Rates
    ) -> None:
        self._run, self._formula, self._bills, self._planned = run, formula, bills, planned

    @property
    def has_bill(self) -> bool:
        """Whether a job has been completed and billed."""
        return any(not bill.is_cut_off for bill in self._bills())

    def repriced(self, usage: Usage) -> float:
        """The seconds of a part of the plan, by the bills so far."""
        return usage.qpu_seconds + max(0, self._rates.seconds(usage) - self._planned.seconds(usage))

    def doubt(self, usage: Usage, most_hidden: float = math.inf) -> float:
        """The seconds by which work may pass its estimate, as it is larger than any billed job."""
        bills = self._bills()
        if not bills:
            return (MOST_FACTOR - 1) * usage.qpu_seconds
        by_rows = _BILL_STEP * (usage.circuits / max(bill.rows for bill in bills) - 1)
        by_shots = _BILL_STEP * (usage.shots / max(bill.shots for bill in bills) - 1)
        hidden = max(
            min(by_rows, MOST_ROW_SECONDS * usage.circuits),
            0 if any(bill.executed for bill in bills) else by_shots,
            0,
        )
        headroom = _HEADROOM * usage.qpu_seconds + usage.jobs if self._is_raised(usage) else 0
        return min(hidden, most_hidden, (MOST_FACTOR - 1) * usage.qpu_seconds) + headroom

    def readout_seconds(self, most_hidden: float = math.inf) -> float:
        """What is kept for the final readout."""
        assert self.plan is not None
        readout = replace(self.plan.readout, qpu_seconds=self.repriced(self.plan.readout))
        return readout.qpu_seconds + self.doubt(readout, most_hidden) * self.has_bill

    def reserved(self) -> float:
        """The seconds that the next job must leave."""
        return OVERRUN_SECONDS + (self.readout_seconds() if self.keeps_readout else 0)

    def pilot_parts(self, call: Usage) -> int:
        """Into how many parts a call's first job is cut, to send the first ahead and see its bill.

        That is for a large first job, and for a call that may or may not fit, if there is room for
        one more job. Otherwise it is 1.
        """
        seconds, left, overhead = call.qpu_seconds, self._left(), self._rates.job + 1
        if self.keeps_readout or seconds <= 0:
            return 1
        if not self._bills():
            n_parts = math.ceil(seconds / call.jobs / _SMALL_JOB_SECONDS)
            is_first = not any(job["billed"] for job in self._run.records("job"))
            return (
                n_parts if is_first and n_parts > MOST_FACTOR and seconds + overhead <= left else 1
            )
        if self.may_shrink:
            has_room = seconds + self.doubt(call, PILOT_SECONDS) <= left
        else:
            has_room = (seconds + overhead) * self._least_share() <= left
        is_in_doubt = self.doubt(call) > max(overhead, left - seconds)
        return _PILOT_PARTS if has_room and is_in_doubt else 1

    def require(self, call: Usage, is_pilot: bool) -> None:
        """Refuse the rest of a call, unless it fits and so does the rest of the plan."""
        if self.may_shrink:
            needed = call.qpu_seconds + self.doubt(call) * (self.has_bill and not is_pilot)
        else:
            needed = max(call.qpu_seconds, self._rest_of_plan())
        if needed <= self._left() + ROUNDING:
            return
        by_bills = f"By the bills so far, {self._rates}, the" if self._is_raised(call) else "The"
        raise OutOfBudgetError(
            f"{by_bills} rest of this run needs at least {needed + self.reserved():,.0f} QPU "
            f"seconds, but {max(self._run.left(False), 0):,.1f} are left of the budget, so the "
            "next job was not sent. With a larger budget, the same call carries on."
        )

    def _rest_of_plan(self) -> float:
        """A lower bound on the seconds of the planned work that is neither sent nor optional."""
        if self.plan is None or self.keeps_readout:
            return 0.0
        rest = self.plan.total
        for count, step in self.plan.optional_steps:
            rest = rest.plus(step, -count)
        for job in self._run.records("job"):
            rest = rest.plus(Usage(**job["usage"]), -(job["state"] in ("sent", "done")))
        return self._rates.seconds(rest) * self._least_share() * (rest.shots > 0)

    def _least_share(self) -> float:
        bills = self._bills()
        is_unclear = len(bills) == 1 and not bills[0].executed and self._rates != self._formula
        return _LEAST_SHARE if is_unclear else 1

    @property
    def _rates(self) -> Rates:
        return self._formula.corrected(self._bills())

    def _left(self) -> float:
        return self._run.left(False) - self.reserved()

    def _is_raised(self, usage: Usage) -> bool:
        return self._rates.seconds(usage) > self._formula.seconds(usage)
