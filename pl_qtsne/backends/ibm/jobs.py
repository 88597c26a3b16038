"""Submission and collection of jobs. Each step is journalled, or can be found by job tags."""

import math
import re
import time
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from qiskit.primitives import BitArray
from qiskit_ibm_runtime import IBMBackend, RuntimeJobV2, SamplerV2

from pl_qtsne.backends.config import Config
from pl_qtsne.backends.ibm import client
from pl_qtsne.backends.ibm.billing import Charge, charge_of, seconds_on_account
from pl_qtsne.backends.ibm.client import FAULTS, RESUME_HINT, retry
from pl_qtsne.backends.ibm.sessions import ExecutionMode
from pl_qtsne.backends.pubs import REGISTER, Counts, Pub, most_copies
from pl_qtsne.errors import BudgetError, ServiceError
from pl_qtsne.runs.guard import MOST_FACTOR, OVERRUN_SECONDS, BudgetGuard, OutOfBudgetError
from pl_qtsne.runs.journal import Record
from pl_qtsne.runs.run import ROUNDING, PaidRun, out_of_budget
from pl_qtsne.runs.usage import Usage

_SLACK_SECONDS = 5  # in a job's time limit, beside three times its estimate
_LONGEST_POLL, _REPORT_SECONDS, _LONGEST_BILLING = 20.0, 600, 600
_RAN_TOO_LONG = re.compile(r"code 1305|longer than maximum execution time", re.I)
_SESSION_ENDED = re.compile(r"code 1217|session (has been|is) closed", re.I)
_SYSTEM_ERROR = re.compile(r"code 9\d{3}\b|internal error|temporar|try again|retry", re.I)


class Job(NamedTuple):
    """A range of one call's executions. Its key names the step, the call and that range."""

    key: str
    pubs: list[Pub]
    usage: Usage
    circuit_seconds: float


class Failure(NamedTuple):
    """Why a job gave no result, and what may help: "retry", "split" or "stop"."""

    remedy: str
    reason: str


class JobManager:
    """Submits, collects and books the jobs of one run. It never submits a job twice."""

    def __init__(
        self, backend: IBMBackend, config: Config, run: PaidRun, guard: BudgetGuard
    ) -> None:
        self._backend, self._service = backend, backend.service
        self._config, self._run, self.guard = config, run, guard
        self.mode = ExecutionMode(backend, config.mode, run)
        self._settle_submissions()
        self.book_late_bills()
        self._was_unbilled = bool(self._unbilled())  # an earlier try has stopped and said so

    def record(self, key: str) -> Record | None:
        """The journal's entry for the latest attempt at a job."""
        attempts = [
            job for job in self._run.records("job") if job["key"] == key and job["state"] != "copy"
        ]
        return max(attempts, key=lambda job: job["attempt"], default=None)

    def is_sent(self, job: Job) -> bool:
        return (self.record(job.key) or {}).get("state") in ("sent", "done")

    def has_room_for(self, job: Job) -> bool:
        """Whether the budget covers this job's time limit as well as those of pending jobs."""
        if self.mode.is_session or not self.guard.has_bill:
            return False
        return self.mode.seconds_left() - self.guard.reserved() >= self._wanted_limit(job)

    def send(self, job: Job) -> None:
        """Submit the job unless the service has it already, and journal its id."""
        known = self.record(job.key)
        if known and known["job_id"] and known["state"] in ("sent", "done"):
            return
        attempt = 0 if known is None else known["attempt"] + (known["state"] == "failed")
        fault: BaseException | None = None
        for _ in client.tries():
            # The reply may have been lost, or the line of the journal.
            if self._adopt(job, attempt):
                return
            if fault is not None and not client.is_transient(fault) and not self.mode.has_expired():
                self._put(job, attempt, state="unsent", billed=0)
                break
            try:
                self._submit(job, attempt)
            except FAULTS as error:
                if isinstance(error, OSError) and error.filename:  # our disk, not the connection
                    raise
                fault = error
                self._run.log(f"Job {job.key}: no receipt from the service. Looking for it.")
            else:
                self._adopt(job, attempt)
                return
        assert fault is not None
        raise client.stopped_by(fault)

    def collect(self, job: Job) -> list[Counts] | Failure:
        """Wait for a submitted job, store its counts and journal its bill."""
        record = self.record(job.key)
        assert record is not None
        remote = retry(lambda: self._service.job(record["job_id"]))
        status = self._final_status(job, remote)
        self._adopt(job, record["attempt"])
        if status == "DONE":
            counts = _counts(retry(lambda: _result(remote)), job.pubs)
            self._run.store(job.key, _as_arrays(counts), most_copies(job.pubs))
            billed, _, executed = self._final_charge(job, remote)
            fields = {"billed": billed, "executed": executed, "ended": time.time()}
            self._put(job, record["attempt"], state="done", **fields)
            self._run.log(f"Job {job.key}: done. {self._run.spending()}.")
            return counts
        billed = self._final_charge(job, remote).seconds
        failure = self._failure(remote, status, record, billed)
        state = "split" if failure.remedy == "split" else "failed"
        self._put(job, record["attempt"], state=state, billed=billed)
        self._run.log(f"Job {job.key}: {failure.reason}. {self._run.spending()}.")
        return failure

    def enter(self, job: Job, counts: list[Counts]) -> None:
        """Book counts that another job has paid for as this one's result."""
        self._run.store(job.key, _as_arrays(counts), most_copies(job.pubs))
        self._put(job._replace(usage=Usage()), 0, state="done", billed=0, time=0)

    def stored(self, key: str) -> list[Counts] | None:
        """The result of a job that has been collected and booked."""
        record = self.record(key)
        arrays = self._run.result(key) if record and record["state"] == "done" else None
        if arrays is None:
            return None
        n_pubs = len(arrays) // len(Counts._fields)
        return [Counts(*(arrays[f"{k}.{name}"] for name in Counts._fields)) for k in range(n_pubs)]

    def book_late_bills(self) -> None:
        """Ask again for the bills that are missing. Until then, a job counts at its time limit."""
        for id, job in list(self._run.journal.table("job").items()):
            if _lacks_bill(job) and job.get("backend", self._backend.name) == self._backend.name:
                charge = charge_of(retry(partial(self._service.job, job["job_id"])))
                if charge.seconds is not None:
                    fields = {"billed": charge.seconds, "executed": charge.executed}
                    self._run.journal.put("job", id, **fields)

    def _settle_submissions(self) -> None:
        """Find out whether the jobs that an earlier try got no receipt for were sent.

        One that was not must not keep its call on a dead qubit or an old calibration.
        """
        for record in self._run.records("job"):
            if record["state"] == "sent" and record["job_id"] is None:
                usage, seconds = Usage(**record["usage"]), record.get("circuit_seconds", 0.0)
                job = Job(record["key"], [], usage, seconds)
                if not self._adopt(job, record["attempt"]):
                    self._put(job, record["attempt"], state="unsent", billed=0)

    def _unbilled(self) -> list[Record]:
        """The run's jobs that have ended with no bill, and are not billed with a session."""
        sessions = self._run.journal.table("session")
        jobs = filter(_lacks_bill, self._run.records("job"))
        return [job for job in jobs if job["session"] not in sessions]

    def _final_charge(self, job: Job, remote: RuntimeJobV2) -> Charge:
        """Wait for a job's bill, unless a session's clock is running."""
        pause, waits = 1.0, not (self.mode.is_session or self._was_unbilled)
        end = time.time() + _LONGEST_BILLING * waits
        while (charge := charge_of(remote)).is_pending and time.time() < end:
            if pause == 1:
                self._run.log(f"Job {job.key}: waiting for its bill.")
            time.sleep(pause)
            pause = min(1.5 * pause, _LONGEST_POLL)
        return charge

    def _submit(self, job: Job, attempt: int) -> None:
        if self.record(job.key) is not None:  # nothing is set aside for what is not there
            self._put(job, attempt, state="unsent", billed=0)
        self._keep_to_rate_limit()
        limit = self._time_limit(job)
        options = self._config.sampler_options() | {
            "max_execution_time": limit,
            "environment": {"job_tags": self._tags(job, attempt)},
        }
        sampler = SamplerV2(mode=self.mode.target(), options=options)
        fields = {"limit": limit + OVERRUN_SECONDS, "session": self.mode.id, "time": time.time()}
        self._put(job, attempt, state="sent", billed=None, **fields)
        try:
            remote = sampler.run([pub[:3] for pub in job.pubs])
        except ValueError as error:  # the client's own checks, before any request
            if isinstance(error, FAULTS):
                raise
            self._put(job, attempt, state="unsent", billed=0)
            raise ServiceError(f"IBM's client refused job {job.key}: {error}") from None
        self._put(job, attempt, job_id=remote.job_id())

    def _adopt(self, job: Job, attempt: int) -> bool:
        """Find the job by its tags and journal it. Cancel duplicates from a repeated POST."""
        tags = self._tags(job, attempt)
        found = retry(lambda: self._service.jobs(limit=None, job_tags=tags, descending=False))
        found = [remote for remote in found if set(tags) <= set(remote.tags or ())]
        if not found:
            return False
        table = self._run.journal.table("job")
        own = table.get(self._id(job, attempt), {}).get("job_id")
        if own is None:
            own = found[0].job_id()
            self._put(job, attempt, state="sent", billed=None, job_id=own)
        for copy in found:
            if copy.job_id() != own and self._id(job, copy.job_id()) not in table:
                self._withdraw(job, copy)
        return True

    def _withdraw(self, job: Job, copy: RuntimeJobV2) -> None:
        with suppress(*FAULTS):  # it has ended already
            copy.cancel()
        billed = self._final_charge(job, copy).seconds
        self._put(job, copy.job_id(), state="copy", job_id=copy.job_id(), billed=billed)

    def _final_status(self, job: Job, remote: RuntimeJobV2) -> str:
        pause, told, told_at = 0.5, "", -math.inf
        while (status := retry(remote.status)) not in remote.JOB_FINAL_STATES:
            if status != told or time.time() > told_at + _REPORT_SECONDS:
                if told == status == "QUEUED" and not seconds_on_account(self._service):
                    raise BudgetError(
                        f"The IBM instance has no time left, so job {remote.job_id()} will not "
                        f"start until it has. {RESUME_HINT}"
                    )
                waiting = retry(self._backend.status).pending_jobs
                self._run.log(
                    f"Job {job.key} ({remote.job_id()}): {status.lower()} on "
                    f"{self._backend.name}, where {waiting:,} jobs wait. {self._run.spending()}."
                )
                told, told_at = status, time.time()
            time.sleep(pause)
            pause = min(1.5 * pause, 2 if self.mode.is_session else _LONGEST_POLL)
        return status

    def _failure(
        self, remote: RuntimeJobV2, status: str, record: Record, billed: float | None
    ) -> Failure:
        if status == "CANCELLED":
            with_session = record["session"] == self.mode.id and self.mode.has_expired()
            return Failure("retry" if with_session else "stop", "cancelled")
        reason = " ".join((retry(remote.error_message) or "failed").split()).rstrip(".")
        if _RAN_TOO_LONG.search(reason):
            return Failure("split", "stopped at its time limit")
        is_theirs = _SESSION_ENDED.search(reason) or (_SYSTEM_ERROR.search(reason) and not billed)
        return Failure("retry" if is_theirs else "stop", reason)

    def _wanted_limit(self, job: Job) -> int:
        """A half keeps the limit of the job that it was cut from."""
        call = job.key.partition("_")[0] + "_"
        cut_off = (
            known["limit"]
            for known in self._run.records("job")
            if known["state"] == "split" and known["key"].startswith(call)
        )
        generous = max([MOST_FACTOR * job.usage.qpu_seconds + _SLACK_SECONDS, *cut_off])
        return math.ceil(min(generous, self._config.limits.job_seconds))

    def _time_limit(self, job: Job) -> int:
        """The job's max_execution_time, in whole seconds, or a refusal."""
        needed, reserved = job.usage.qpu_seconds, self.guard.reserved()
        self.mode.settle()
        if not self._was_unbilled and (unbilled := self._unbilled()):
            raise ServiceError(
                f"IBM's service gave no bill that can be read for job {unbilled[0]['job_id']}, so "
                "no further job was sent. Look at your usage on IBM's platform. The same call "
                "carries on, and counts each job without a bill at its whole time limit."
            )
        if self.mode.is_session and self.mode.seconds_left() < needed + reserved:
            self.mode.close()
        left = self.mode.seconds_left()
        if needed + reserved > left + ROUNDING:
            raise OutOfBudgetError(*out_of_budget(needed + reserved, left).args)
        if needed > (on_account := seconds_on_account(self._service)):
            raise BudgetError(
                f"The next job needs {needed:,.1f} QPU seconds, but the IBM instance has "
                f"{on_account:,.1f} left, so it was not sent. {RESUME_HINT}"
            )
        return min(self._wanted_limit(job), math.floor(left - reserved + ROUNDING))

    def _keep_to_rate_limit(self) -> None:
        most, times = self._config.limits.jobs_per_minute, sorted(self._run.times_sent())
        if len(times) >= most:
            time.sleep(min(60.5, max(0, times[-most] + 60.5 - time.time())))

    def _tags(self, job: Job, attempt: int) -> list[str]:
        call, executions = job.key.split("_")
        return ["pl-qtsne", self._run.id, call, executions, f"attempt{attempt}"]

    def _id(self, job: Job, attempt: int | str) -> str:
        return f"{self._run.id}/{job.key}/{attempt}"

    def _put(self, job: Job, attempt: int | str, **fields: Any) -> None:
        fields |= {"backend": self._backend.name, "circuit_seconds": job.circuit_seconds}
        self._run.put_job(job.key, attempt, job.usage, self._wanted_limit(job), **fields)


def _lacks_bill(job: Record) -> bool:
    return bool(job["job_id"]) and job["billed"] is None and job["state"] != "sent"


def _result(remote: RuntimeJobV2) -> Any:
    if (result := remote.result()) is None:
        raise client.EmptyReplyError(f"no result for job {remote.job_id()}, which is done")
    return result


def _counts(result: Any, pubs: list[Pub]) -> list[Counts]:
    """The counts of the shots that were asked for. Twirling may have run more."""
    each = zip((part.data[REGISTER] for part in result), pubs, strict=True)
    return [
        Counts.of_bits(BitArray(bits.array[..., : pub.shots, :], bits.num_bits))
        for bits, pub in each
    ]


def _as_arrays(counts: list[Counts]) -> dict[str, Any]:
    return {f"{k}.{name}": v for k, part in enumerate(counts) for name, v in part._asdict().items()}
