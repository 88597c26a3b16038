"""The seconds that a QPU bills for a job, a shot and a row, and how bills correct them."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear

from pl_qtsne.runs.journal import Record
from pl_qtsne.runs.usage import Usage

MOST_ROW_SECONDS = 0.024  # the most that IBM's figures for CLOPS leave for loading a row
_BILL_ERROR = 0.3  # seconds, from rounding
_TIMING_ERROR = 0.03  # of the time that a job's shots took, as a share
_FIRST_BILLS, _LAST_BILLS = 2, 6  # those that count. The first are calibrations, unlike the rest


class Bill(NamedTuple):
    """A job's size, and the whole `seconds` that were billed for it.

    Attributes:
        circuit_seconds: The circuits' lengths, summed over all shots.
        executed: The seconds that its shots took, if the service tells them.
        is_cut_off: Whether it was stopped at its time limit, so that it would have cost more.
    """

    rows: int
    shots: int
    circuit_seconds: float
    seconds: float
    executed: float | None = None
    is_cut_off: bool = False


class Rates(NamedTuple):
    """A job takes `job` + `row` × rows + (`shot` + circuit length) × shots seconds."""

    job: float
    shot: float
    row: float

    def seconds(self, usage: Usage) -> float:
        """The seconds of the jobs, rows and shots, without the circuits' lengths or rounding."""
        return self.job * usage.jobs + self.row * usage.circuits + self.shot * usage.shots

    def corrected(self, bills: Sequence[Bill]) -> "Rates":
        """The nearest rates that explain the bills, by ridge regression.

        They are unchanged if no bill differs by more than its rounding. Only a row's can fall.
        """
        return self._corrected((*bills[:-_LAST_BILLS][:_FIRST_BILLS], *bills[-_LAST_BILLS:]))

    @lru_cache(maxsize=16)  # noqa: B019
    def _corrected(self, bills: tuple[Bill, ...]) -> "Rates":
        terms, gaps = [], []
        for bill in bills:
            expected = self.seconds(Usage(bill.rows, bill.shots, 1)) + bill.circuit_seconds
            is_as_expected = whole_seconds(expected) == math.ceil(bill.seconds)
            terms.append(np.array([1, bill.shots, bill.rows]) / _BILL_ERROR)
            gaps.append(0 if is_as_expected else (bill.seconds - 0.5 - expected) / _BILL_ERROR)
            if bill.executed:
                gap = bill.executed - self.shot * bill.shots - bill.circuit_seconds
                error = _TIMING_ERROR * bill.executed + 0.01
                terms.append(np.array([0, bill.shots, 0]) / error)
                gaps.append(gap / error if gap > error else 0)
        if not any(gaps):
            return self
        # One bill cannot tell a job's cost from its shots', and the latter is the safer guess.
        spreads = np.array([4.0 if bills[1:] else 1.0, max(self.shot, 1e-4), MOST_ROW_SECONDS / 2])
        design, least = np.vstack([np.array(terms) * spreads, np.eye(3)]), [0, 0, -self.row]
        found = lsq_linear(design, [*gaps, 0, 0, 0], (least / spreads, np.inf), method="bvls")
        return Rates(*(self + spreads * found.x).tolist())

    def __str__(self) -> str:
        return (
            f"{self.job:.2g} s a job, {1e6 * self.shot:,.0f} µs a shot beside its circuit and "
            f"{1e3 * self.row:.2g} ms a row"
        )


def whole_seconds(seconds: float) -> float:
    return float(math.ceil(round(seconds, 6)))


def bills_of(jobs: Iterable[Record], backend: str) -> list[Bill]:
    """The bills of a journal's completed jobs on a backend, or else of those that were cut off."""
    billed = [job for job in jobs if job.get("backend") == backend and job["billed"]]
    telling = [job for job in billed if job["state"] == "done"]
    return [
        Bill(
            job["usage"]["circuits"],
            job["usage"]["shots"],
            job["circuit_seconds"],
            job["billed"],
            job.get("executed") if telling else None,
            not telling,
        )
        for job in sorted(
            telling or (job for job in billed if job["state"] == "split"),
            key=lambda job: job["time"],
        )
    ]
