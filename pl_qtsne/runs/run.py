"""A run: one call's work on a device, with its usage, job keys and remembered values."""

import math
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from pl_qtsne.errors import BudgetError, FileFormatError
from pl_qtsne.runs.journal import Journal, Record
from pl_qtsne.runs.usage import Usage
from pl_qtsne.storage import read_if_intact, write_archive

if TYPE_CHECKING:
    from pl_qtsne.runs.guard import BudgetGuard

RESULT_KIND, RESULT_VERSION = "pl_qtsne job result", 1
ROUNDING = 1e-6  # seconds
OLDEST_CALIBRATION = 24 * 3600  # seconds, since IBM calibrates its chips daily
BORROWED_NOTE = "borrowed"  # the key under which a journal keeps `Run.borrowed`
GATES_KEY = "gates/{}"  # in the memory: the two-qubit gates of the circuits that a calibration ran
_CALIBRATIONS = "agreement/", "readout/"  # the keys in the memory that take a job


class Run:
    """A run that is not billed, since it is simulated or only counted. It may have a budget.

    Args:
        allowance: The QPU seconds that it may use in all.

    Attributes:
        max_shots: The shots that it may use in all. Paid runs share them, as they share the budget.
        guard: That of a run whose device sends bills in seconds.
        borrowed: The `calibrations` of earlier runs, which take the place of its own.
    """

    max_shots: float = math.inf
    guard: "BudgetGuard | None" = None

    def __init__(
        self,
        journal: Journal | None = None,
        id: str = "",
        allowance: float = math.inf,
        usage: Usage | None = None,
    ) -> None:
        self.journal, self.id, self.allowance = journal, id, allowance
        self.memory: dict[str, Any] = {}
        self.borrowed: dict[str, Record] = {}
        self.calibration = Usage()  # the part of the usage that went into the memory
        self.verbose = True
        self._usage = usage or Usage()
        self._stage, self._n_calls = "start", 0

    @property
    def usage(self) -> Usage:
        return self._usage

    @property
    def folder(self) -> Path | None:
        """Where this run's checkpoint and results are kept."""
        return None if self.journal is None else self.journal.folder / "runs" / self.id

    @property
    def seed(self) -> int | None:
        """The journal's seed for this run, used if the user gave none, so that it can resume."""
        return None if self.journal is None else self.journal.table("run")[self.id]["seed"]

    def left(self, at_limits: bool) -> float:
        """The QPU seconds left of the budget."""
        return self.allowance - self._usage.qpu_seconds

    def seconds_done(self) -> float:
        """The planned QPU seconds whose jobs earlier attempts have already submitted."""
        return 0.0

    def shots_left(self) -> float:
        """What is left of `max_shots`."""
        return self.max_shots - self._usage.shots

    def shots_done(self) -> int:
        """The planned shots whose jobs earlier attempts have already submitted."""
        return 0

    def require_shots(self, usage: Usage) -> None:
        """Refuse work whose shots would pass `max_shots`."""
        if self.max_shots < math.inf and usage.shots > max(left := self.shots_left(), 0):
            raise BudgetError(
                f"The next job needs {usage.shots:,} shots, but {max(left, 0):,.0f} are left of "
                "max_shots, so it was not sent. With a larger max_shots, the same call carries on."
            )

    def charge(self, usage: Usage) -> None:
        """Count work that is about to be done, or refuse it."""
        self.require_shots(usage)
        total = self._usage + usage
        if total.qpu_seconds > self.allowance + ROUNDING:
            raise out_of_budget(usage.qpu_seconds, self.left(True))
        self._usage = total

    def begin(self, stage: str) -> None:
        """Start a part of the run, such as a step. Calls are numbered within their stage."""
        self._stage, self._n_calls = stage, 0

    def remember(self, key: str, compute: Callable[[], Any]) -> Any:
        """A JSON value that is computed once for the whole run."""
        if key not in self.memory:
            lent = self.borrowed.get(key)
            if lent and lent["gates"] == self.memory.get(GATES_KEY.format(key)):
                return lent["value"]
            # Its jobs get a stage of their own, since they do not recur when the run is resumed.
            with self._aside(_stage_of(key)):
                self._keep(key, compute())
        return self.memory[key]

    def calibrations(self) -> dict[str, Record]:
        """The `value`, `gates` and `time` of the latest of each calibration that it measured."""
        return {
            key.partition(".c")[0]: {
                "value": value,
                "gates": self.memory.get(GATES_KEY.format(key)),
                "time": self._time_of(key),
            }
            for key, value in self.memory.items()
            if key.startswith(_CALIBRATIONS)
        }

    def pin(self, key: str, values: np.ndarray) -> np.ndarray:
        """`values`, or on a paid run those that it had under this key on its first try."""
        return values

    def note(self, key: str, value: Any) -> None:
        """Keep a JSON value in the journal, where `Ledger.notes` finds it for the next try."""
        if self.journal is not None:
            self.journal.put("memory", f"{self.id}/{key}", run=self.id, key=key, value=value)

    def noted(self, key: str) -> Any:
        """The value that this try or an earlier one has noted, or None."""
        notes = {} if self.journal is None else self.journal.table("memory")
        return notes.get(f"{self.id}/{key}", {}).get("value")

    def state(self) -> Record:
        """The usage and memory to store in a checkpoint."""
        return {"usage": asdict(self._usage), "memory": self.memory}

    def restore(self, state: Record) -> None:
        self._usage, self.memory = Usage(**state["usage"]), dict(state["memory"])

    def snapshot(self) -> tuple[Usage, Usage, dict[str, Any]]:
        """The usage and memory, for `roll_back`."""
        return self._usage, self.calibration, dict(self.memory)

    def roll_back(self, snapshot: tuple[Usage, Usage, dict[str, Any]]) -> None:
        self._usage, self.calibration, self.memory = *snapshot[:2], dict(snapshot[2])

    def log(self, message: str) -> None:
        if self.verbose:
            print(message, file=sys.stderr, flush=True)

    @contextmanager
    def logging_progress(self) -> Iterator[None]:
        """Log the start and an interruption of a paid run."""
        yield

    def successor(self) -> "Run":
        """The run that takes any calls after this one has ended."""
        return self

    def _keep(self, key: str, value: Any) -> None:
        self.memory[key] = value

    def _time_of(self, key: str) -> float | None:
        """When a calibration was sent, or None on a simulator, which does not drift."""
        return None

    @contextmanager
    def _aside(self, stage: str) -> Iterator[None]:
        place, others = (self._stage, self._n_calls), self._usage.plus(self.calibration, -1)
        self.begin(stage)
        try:
            yield
        finally:
            self._stage, self._n_calls = place
            self.calibration = self._usage.plus(others, -1)


class PaidRun(Run):
    """A run on a paid device. Its memory and usage are all in the journal.

    Args:
        shared: The records of a table, over all the runs that share the budget.
    """

    journal: Journal

    def __init__(
        self, journal: Journal, id: str, budget: float, shared: Callable[[str], list[Record]]
    ) -> None:
        super().__init__(journal, id)
        self.budget, self._shared = budget, shared
        self.memory = {kept["key"]: kept["value"] for kept in self.records("memory")}

    @property
    def usage(self) -> Usage:
        return paid_usage(self.records("job"), self.records("session"))

    def records(self, table: str) -> list[Record]:
        return [record for record in self.journal.table(table).values() if record["run"] == self.id]

    def left(self, at_limits: bool) -> float:
        """What is left of the budget, with unfinished jobs at their estimates or time limits."""
        used = paid_usage(self._shared("job"), self._shared("session"), at_limits)
        return self.budget - used.qpu_seconds

    def shots_left(self) -> float:
        return self.max_shots - paid_shots(self._shared("job"))

    def shots_done(self) -> int:
        jobs = self.records("job")
        return sum(job["usage"]["shots"] for job in jobs if job["state"] in ("sent", "done"))

    def age_of(self, job: Record) -> float:
        """The seconds since a job's result was collected."""
        return time.time() - job["ended"]

    def times_sent(self) -> list[float]:
        return [job["time"] for job in self._shared("job")]

    def put_job(
        self, key: str, attempt: int | str, usage: Usage, usual_limit: float, **fields: Any
    ) -> None:
        """Write or change the journal's entry for one attempt at a job.

        Every job is entered before it is sent, so one that would pass `max_shots` is refused here.
        """
        if fields.get("state") in ("sent", "lost") and "job_id" not in fields:
            self.require_shots(usage)
        id = f"{self.id}/{key}/{attempt}"
        new: Record = {"run": self.id, "key": key, "attempt": attempt, "usage": asdict(usage)}
        new |= {"limit": usual_limit, "job_id": None, "session": None, "time": time.time()}
        self.journal.put("job", id, **self.journal.table("job").get(id, new) | fields)

    def seconds_done(self) -> float:
        jobs = self.records("job")
        return sum(job["usage"]["qpu_seconds"] for job in jobs if job["state"] in ("sent", "done"))

    @property
    def upcoming_call(self) -> str:
        return f"{self._stage}.{self._n_calls}"

    def has_sent(self, prefix: str) -> bool:
        """Whether this try or an earlier one has a job whose key begins so."""
        return any(job["key"].startswith(prefix) for job in self.records("job"))

    def spans(self, call: str, states: tuple[str, ...]) -> list[tuple[int, int]]:
        """The ranges of executions of a call's jobs on an IBM QPU that are in these states."""
        jobs = (job for job in self.records("job") if job["state"] in states)
        keys = (job["key"].partition("_") for job in jobs)
        ranges = (executions.split("-") for own, _, executions in keys if own == call)
        return [(int(first), int(last)) for first, last in ranges]

    def next_call(
        self, signature: list[float], cuts: list[int], copies: int = 1, suffix: str = ""
    ) -> tuple[str, list[int]]:
        """The next call's key and job boundaries. A resumed call keeps its stored boundaries.

        The key says where in the run the call stands, so equal circuits get fresh shots. The
        signature only guards against taking the results of other circuits.
        """
        key = self.upcoming_call + suffix
        self._n_calls += 1
        id = f"{self.id}/{key}"
        known = self.journal.table("call").get(id)
        before = [] if known is None else known["signature"]
        is_same = len(before) == len(signature) and np.allclose(before, signature, 1e-9, 1e-6)
        if known is None or not (is_same or self._has_jobs(key)):  # it was refused, if it is known
            fields = {"signature": signature, "cuts": cuts, "copies": copies}
            known = self.journal.put("call", id, run=self.id, **fields)
        elif not is_same:
            release = release_of(self.journal.table("run")[self.id])
            raise FileFormatError(
                f"The jobs of {key} in {self.journal.folder} were made for other circuits than "
                f"this run now asks for, so nothing was sent. Carry on with pl_qtsne {release}, "
                "and the callbacks and libraries that it began with, or use another run_dir."
            )
        return key, known["cuts"]

    def result(self, key: str) -> dict[str, np.ndarray] | None:
        """The stored arrays of a job, if it has been collected and its file is intact."""
        if not (path := self._result_path(key)).exists():
            return None
        if (stored := read_if_intact(path, RESULT_KIND, RESULT_VERSION)) is None:
            self.log(f"{path} is damaged, so the job's result is asked for again.")
            return None
        return stored[1]

    def store(self, key: str, arrays: dict[str, np.ndarray], copies: int = 1) -> None:
        path = self._result_path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        write_archive(path, RESULT_KIND, RESULT_VERSION, {"key": key, "copies": copies}, arrays)

    def state(self) -> Record:
        return {}

    def restore(self, state: Record) -> None:
        """Do nothing: the journal is at least as recent as any checkpoint."""

    def pin(self, key: str, values: np.ndarray) -> np.ndarray:
        return np.array(self.remember(key, values.tolist))

    @contextmanager
    def logging_progress(self) -> Iterator[None]:
        verb = "Carrying on with" if self.records("job") else "Starting"
        self.log(f"{verb} the run {self.id} in {self.journal.folder}. {self.spending()}.")
        try:
            yield
        except KeyboardInterrupt:
            self.log("Stopped. Queued jobs still run, and the same call collects them.")
            raise

    def successor(self) -> Run:
        return Run()

    def spending(self) -> str:
        caps = []
        if self.budget < math.inf:
            caps.append(f"{self.budget - self.left(False):,.1f} of {self.budget:,g} QPU seconds")
        if self.max_shots < math.inf:
            caps.append(f"{self.max_shots - self.shots_left():,} of {self.max_shots:,} shots")
        return f"{' and '.join(caps)} used"

    def _has_jobs(self, call: str) -> bool:
        return any(job["key"].partition("_")[0] == call for job in self.records("job"))

    def _keep(self, key: str, value: Any) -> None:
        kept = self.journal.put("memory", f"{self.id}/{key}", run=self.id, key=key, value=value)
        self.memory[key] = kept["value"]

    def _time_of(self, key: str) -> float:
        jobs = (job for job in self.records("job") if job["key"].startswith(_stage_of(key)))
        return min((job["time"] for job in jobs if job["state"] == "done"), default=0.0)

    def _result_path(self, key: str) -> Path:
        assert self.folder is not None
        return self.folder / f"{key}.npz"


def _stage_of(key: str) -> str:
    return f"once{zlib.crc32(key.encode()):08x}"


def is_fresh(calibration: Record) -> bool:
    """Whether one of `Run.calibrations` is young enough to use."""
    return calibration["time"] is None or time.time() - calibration["time"] <= OLDEST_CALIBRATION


def paid_usage(jobs: list[Record], sessions: list[Record], at_limits: bool = False) -> Usage:
    """What was billed. An unfinished job counts at its estimate, or else at its time limit.

    So does one that has ended with no bill, always at its limit unless a session's bill holds it.
    """
    total, in_session = Usage(), dict.fromkeys((session["session"] for session in sessions), 0.0)
    for job in jobs:
        has_no_bill = job["state"] != "sent" and job.get("session") not in in_session
        unbilled = job["limit"] if at_limits or has_no_bill else job["usage"]["qpu_seconds"]
        seconds = unbilled if job["billed"] is None else job["billed"]
        counts = job["usage"] if job["state"] == "done" else {"jobs": int(seconds > 0)}
        total += Usage(**counts | {"qpu_seconds": seconds})
        if job.get("session") in in_session:
            in_session[job["session"]] += seconds
    for session in sessions:  # billed by the clock, which includes its jobs
        seconds = session["limit"] * at_limits if session["billed"] is None else session["billed"]
        total += Usage(qpu_seconds=max(0.0, seconds - in_session[session["session"]]))
    return total


def paid_shots(jobs: list[Record]) -> int:
    """The shots of all jobs but those that gave no result and are known to have cost nothing."""
    return sum(
        job["usage"]["shots"] for job in jobs if job["state"] == "done" or job["billed"] != 0
    )


@cache
def current_release() -> str:
    return metadata.version("pl-qtsne")


def release_of(run: Record) -> str:
    """The release that can resume a run. Release 0.3.0 resumes all that do not name one."""
    return run.get("release", "0.3.0")


def out_of_budget(needed: float, left: float) -> BudgetError:
    return BudgetError(
        f"The next job needs {needed:,.1f} QPU seconds, but {max(left, 0):,.1f} are left of the "
        "budget, so it was not sent. With a larger budget, the same call carries on."
    )
