"""The ledger of the runs that share a budget, and the fingerprints that identify them."""

import copy
import hashlib
import math
import os
import secrets
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from numbers import Integral, Real
from pathlib import Path
from typing import Any

import numpy as np

from pl_qtsne.errors import BudgetError, FileFormatError, InputError
from pl_qtsne.runs.calibrations import CalibrationStore
from pl_qtsne.runs.journal import Journal, Record
from pl_qtsne.runs.run import (
    ROUNDING,
    PaidRun,
    Run,
    current_release,
    paid_shots,
    paid_usage,
    release_of,
)
from pl_qtsne.runs.spending import Spending
from pl_qtsne.runs.usage import Plan, Usage

RunDir = str | os.PathLike[str] | None


@dataclass(frozen=True)
class RunName:
    """A run's identity in a journal.

    Args:
        kind: The call, such as "fit" or "transform".
        identity: Gives the device, data and settings. It is called only if the run is journalled.
        former: Its name in releases up to 0.4.0, if those knew the device by another identity.
    """

    kind: str
    identity: Callable[[], Any]
    former: "RunName | None" = None

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint([self.kind, self.identity()])


_unsaved_runs: ContextVar[list[tuple[Journal, str]] | None] = ContextVar("unsaved", default=None)


@contextmanager
def resumable_until_saved() -> Iterator[None]:
    """Runs within the block count as finished only at its end, once their results are saved.

    If it is cut off before that, the same work takes up their jobs instead of paying again.
    """
    if _unsaved_runs.get() is not None:  # an outer block ends later
        yield
        return
    unsaved: list[tuple[Journal, str]] = []
    token = _unsaved_runs.set(unsaved)
    try:
        yield
    finally:
        _unsaved_runs.reset(token)
    for journal, id in unsaved:
        journal.put("run", id, finished=True)  # with no lock, which a clone may hold by now


class Ledger:
    """Starts or resumes runs, and adds up what they have used.

    Simulated seconds never count against a paid run. Without a `run_dir`, each paid run gets a
    folder that is named after its data and settings, so that the same call finds it again.

    Attributes:
        max_shots: A device's own cap, for the paid runs that are started without one.
    """

    max_shots: int | None = None

    def __init__(self, run_dir: RunDir = None) -> None:
        self.folder = as_folder(run_dir)
        self._journal = None if self.folder is None else Journal(self.folder)
        self.calibrations = CalibrationStore(self._journal)
        self._spending = Spending()  # where there is no shared folder
        self._uncapped = Usage()  # simulated, and no concern of the clones

    def under(self, run_dir: RunDir) -> "Ledger":
        """This ledger if it is that of `run_dir`, or a new one with its clones and calibrations."""
        if as_folder(run_dir) == self.folder:
            return self
        moved = Ledger(run_dir)
        moved._spending = self._spending
        moved.calibrations.include(self.calibrations)
        return moved

    def for_clone(self) -> "Ledger":
        """A ledger that shares this one's caps from now on, in whichever process it is used."""
        self._spending.share(default_root())
        twin = Ledger(self.folder)
        twin._spending = copy.deepcopy(self._spending)
        return twin

    def turn(self, is_capped: bool) -> AbstractContextManager[None]:
        """Wait for the clones that share a folder or a cap, so that one at a time spends."""
        shared = self._spending.shared
        if shared is None or not (is_capped or self._journal):
            return nullcontext()
        return (self._journal or shared).turn()

    def paid(self) -> Usage:
        """The usage of the paid runs, with the shots of jobs that gave no result."""
        jobs = self.records("job")
        return replace(paid_usage(jobs, self.records("session")), shots=paid_shots(jobs))

    def simulated(self, apart_from: str | None = None) -> Usage:
        """The usage of the simulated runs that count against a budget."""
        runs = {} if self._journal is None else self._journal.table("run")
        used = (run["usage"] for id, run in runs.items() if run["counts"] and id != apart_from)
        elsewhere = self._spending.simulated() if self._journal is None else Usage()
        return sum((Usage(**usage) for usage in used), self._uncapped + elsewhere)

    @contextmanager
    def paid_run(
        self, name: RunName, budget: float, max_shots: int | None = None
    ) -> Iterator[PaidRun]:
        """A run on a paid device, whose jobs are journalled."""
        journal = self._journal_for(name)
        with self.turn(is_capped=True), journal.held():
            id = _resumed_or_new(journal, name, counts=False)
            if self._journal is None:
                self._spending.add_paid(id, journal)
            run = PaidRun(journal, id, budget, self.records)
            run.max_shots = max_shots or self.max_shots or math.inf
            yield run
            _finish(journal, id, run.usage)

    @contextmanager
    def free_run(
        self, name: RunName, budget: float | None, counts: bool, max_shots: int | None = None
    ) -> Iterator[Run]:
        """A run on a simulator. It is journalled if it is a fit, or if it `counts` as spending."""
        journal, is_capped = self._journal, (budget, max_shots) != (None, None)

        def started(journal: Journal | None = None, id: str = "") -> Run:
            spent = self.simulated(apart_from=id)
            run = Run(journal, id, (budget or math.inf) - spent.qpu_seconds)
            run.max_shots = (max_shots or math.inf) - spent.shots
            return run

        if journal is None or not (counts or name.kind == "fit"):
            with self.turn(is_capped):
                run = started()
                try:
                    yield run
                finally:
                    if is_capped:
                        self._spending.add_simulated(run.usage)
                    elif counts:
                        self._uncapped += run.usage
            return
        with self.turn(is_capped), journal.held():
            id = _resumed_or_new(journal, name, counts)
            run = started(journal, id)
            try:
                yield run
            except BaseException:
                if run.usage.circuits:  # a refusal leaves the record as it was
                    journal.put("run", id, finished=False, usage=asdict(run.usage))
                raise
            _finish(journal, id, run.usage)

    def notes(self, name: RunName, is_paid: bool) -> dict[str, Any]:
        """The notes and the memory of the run that would be resumed, if it has done any work."""
        if self._journal is None and not is_paid:
            return {}
        journal = self._journal_for(name)
        id = _resumable(journal, name)
        if id is None or not (_has_jobs(journal, id) or (journal.folder / "runs" / id).exists()):
            return {}
        return {k["key"]: k["value"] for k in journal.table("memory").values() if k["run"] == id}

    def refuse_if_begun_earlier(self, name: RunName, up_to: str, cause: str) -> None:
        """Refuse work that a release `up_to` this one began under `name`, and paid for."""
        journal = self._journal_for(name)
        if (id := _resumable(journal, name)) is None or not _has_jobs(journal, id):
            return
        release = release_of(journal.table("run")[id])
        if _numbers(release) <= _numbers(up_to):
            raise FileFormatError(
                f"{journal.folder} holds paid jobs of this call, which an earlier release began. "
                f"{cause}, so nothing was sent. Finish it with pl_qtsne {release}, or start anew "
                "in another run_dir."
            )

    def _journal_for(self, name: RunName) -> Journal:
        return self._journal or Journal(default_root() / f"{name.kind}-{name.fingerprint}")

    def records(self, table: str) -> list[Record]:
        """The records of a table, over all the paid runs that share the budget."""
        if self._journal is not None:
            return list(self._journal.table(table).values())
        return [
            record
            for id, journal in self._spending.journals().items()
            for record in journal.table(table).values()
            if record["run"] == id
        ]


def as_folder(run_dir: RunDir) -> Path | None:
    if run_dir is None:
        return None
    if not isinstance(run_dir, str | os.PathLike) or not os.fspath(run_dir):
        raise InputError(f"run_dir must be None or the path of a folder, but it is {run_dir!r}.")
    return Path(run_dir).expanduser().absolute()


def no_budget(what: str, may_be_free: bool) -> BudgetError:
    return BudgetError(
        f"{what}, and one fit can run millions of circuits, so nothing was sent to it. Set a "
        "budget in QPU seconds: plan gives the cost."
        + " If it costs you nothing, pass assume_local=True."
        * may_be_free
    )


def no_max_shots(name: str) -> BudgetError:
    return BudgetError(
        f"The device {name!r} is not known to be a local simulator. Its vendor may bill every "
        "shot, which a budget in QPU seconds does not limit, so nothing was sent to it. Set "
        "max_shots: plan gives the count. If it costs you nothing, pass assume_local=True."
    )


def require_affordable(
    plan: Plan,
    run: Run,
    job_seconds: float,
    on_account: float = math.inf,
    margin: float = 1.0,
    row_seconds: float | None = None,
) -> None:
    """Refuse a run whose remaining work exceeds what is left, before it sends anything."""
    _require_shots(plan, run)
    done = run.seconds_done()
    if done and run.guard is not None:  # it knows the bills, which the plan may not
        return
    needed = max(0.0, plan.total.qpu_seconds - done) * margin
    limits = {"the budget": run.left(False), "the IBM instance's time": on_account}
    source, left = min(limits.items(), key=lambda limit: limit[1])
    if needed <= max(left, 0) + ROUNDING:
        return
    advice = plan.what_fits(left / margin, job_seconds, row_seconds)
    if plan.advice and left < run.left(False):  # it has shrunk to the budget, not to the account
        advice = f"Set a budget of no more than that. {advice}"
    raise BudgetError(
        f"This run needs {needed:,.1f} {'more ' * bool(done)}QPU seconds, but {max(left, 0):,.1f} "
        f"are left of {source}, so nothing was sent. In all it takes {plan.total.circuits:,} "
        f"circuits, {plan.total.shots:,} shots and {plan.total.jobs:,} jobs. "
        + ("With that much, the same call carries on." if done else advice)
    )


def _require_shots(plan: Plan, run: Run) -> None:
    done, left = run.shots_done(), max(run.shots_left(), 0)
    if (needed := plan.total.shots - done) <= left:
        return
    advice = plan.in_shots().what_fits(left, 0)
    raise BudgetError(
        f"This run needs {needed:,} {'more ' * bool(done)}shots, but {left:,.0f} are left of "
        f"max_shots, so nothing was sent. In all it takes {plan.total.circuits:,} circuits and "
        f"{plan.total.jobs:,} jobs. "
        + ("With that many, the same call carries on." if done else advice)
    )


def _finish(journal: Journal, id: str, usage: Usage) -> None:
    unsaved = _unsaved_runs.get()
    journal.put("run", id, finished=unsaved is None, usage=asdict(usage))
    if unsaved is not None:
        unsaved.append((journal, id))


def default_root() -> Path:
    return Path(os.environ.get("PL_QTSNE_RUNS") or "~/.pl_qtsne/runs").expanduser().absolute()


def _numbers(release: str) -> list[int]:
    return list(map(int, release.split(".")[:2]))


def _has_jobs(journal: Journal, id: str) -> bool:
    return any(job["run"] == id for job in journal.table("job").values())


def _resumable(journal: Journal, name: RunName) -> str | None:
    """The id of an unfinished run of this name, or of a finished fit or collection of shots.

    Those are resumed too, since their result may never have been saved.
    """
    for id, run in reversed(journal.table("run").items()):
        is_worth_keeping = name.kind in ("fit", "shadows") and run["usage"]["jobs"] > 0
        if run["fingerprint"] == name.fingerprint and (not run["finished"] or is_worth_keeping):
            return id
    return None


def _resumed_or_new(journal: Journal, name: RunName, counts: bool) -> str:
    if (id := _resumable(journal, name)) is not None:
        return id
    id, seed, release = secrets.token_hex(8), secrets.randbelow(10**9), current_release()
    fields = {"kind": name.kind, "fingerprint": name.fingerprint, "seed": seed, "release": release}
    journal.put("run", id, **fields, counts=counts, finished=False, usage=asdict(Usage()))
    return id


def fingerprint(value: Any) -> str:
    """A digest of nested lists, dicts, arrays, numbers and text, the same in every process."""
    digest = hashlib.sha256()
    for part in _parts(value):
        digest.update(part)
    return digest.hexdigest()[:24]


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, Mapping):
        value = sorted(value.items(), key=lambda item: str(item[0]))
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
        yield f"<{value.dtype.kind}{value.shape}>".encode()
        yield np.ascontiguousarray(value).reshape(-1).view(np.uint8)
    elif isinstance(value, list | tuple | range | np.ndarray):
        yield b"["
        for item in value:
            yield from _parts(item)
        yield b"]"
    elif isinstance(value, Integral | np.bool_):
        yield f"{int(value)},".encode()
    elif isinstance(value, Real):  # 30 and 30.0 are one setting
        yield f"{float(value)!r}".removesuffix(".0").encode() + b","
    else:
        yield f"{(str(value) if isinstance(value, str) else value)!r},".encode()
