"""A device together with its budget and its run folder. No circuit reaches a paid one otherwise."""

import copy
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, Self, TypeVar

import numpy as np

from pl_qtsne.circuits.batch import Batch
from pl_qtsne.errors import InputError, require_positive
from pl_qtsne.execution.metering import JOB_SECONDS, CountingRunner, DryRunner, Meter
from pl_qtsne.execution.paid_runner import PaidRunner
from pl_qtsne.execution.runner import Runner
from pl_qtsne.execution.selection import choose, plain_runner
from pl_qtsne.parallel import require_executor
from pl_qtsne.runs.ledger import Identity, Ledger, RunDir, as_folder, require_affordable
from pl_qtsne.runs.run import PaidRun, Run
from pl_qtsne.runs.usage import Plan, Usage

T = TypeVar("T")

# Measured data can change the wire order, and a new calibration the length of a circuit.
_MARGIN_ON_QISKIT, _MARGIN = 1.02, 1 + 1e-9
_PLACEMENTS = "errors", "layout/", "copies/"  # the keys of what a `Transpiler` remembers


class Venue:
    """Stands wherever a device does. All its runners count towards the current `run`.

    Args:
        ledger: What its owner has spent before. It is kept if it is that of `run_dir`.
        executor: Where local work may be spread. It changes no result.
    """

    def __init__(
        self,
        device: Any,
        assume_local: bool = False,
        budget: float | None = None,
        run_dir: RunDir = None,
        ledger: Ledger | None = None,
        verbose: bool | str = True,
        executor: Executor | None = None,
    ) -> None:
        self.executor = require_executor(executor)
        self.choice, self._verbose, self.is_dry = choose(device, assume_local), bool(verbose), False
        self.budget = None if budget is None else require_positive("budget", budget)
        if self.choice.is_qiskit:
            own = self.choice.device
            if own is device and self.is_paid and own.budget and budget is run_dir is None:
                ledger = own.executor.ledger  # all who use the device share its budget
            self.budget, run_dir = self.budget or own.budget, run_dir or own.run_dir
        is_same = ledger is not None and ledger.folder == as_folder(run_dir)
        self.ledger = ledger if ledger is not None and is_same else Ledger(run_dir)
        self._placements: dict[str, Any] = {}  # those of a run that is being planned again
        self.run = Run(allowance=math.inf if self.budget is None else self.budget)

    @property
    def is_paid(self) -> bool:
        return self.choice.is_paid

    def runner(self, n_wires: int, rng: np.random.Generator, prefer_exact: bool = False) -> Runner:
        if self.is_dry:
            rng = np.random.default_rng(0)  # a dry run leaves the user's stream as it is
        else:
            self.require_budget()
        if self.choice.is_qiskit:
            runner = self._qiskit_runner(rng)
            return DryRunner(runner, self.run, None, self.is_paid) if self.is_dry else runner
        inner = plain_runner(self.choice, n_wires, rng, prefer_exact, self.executor)
        if self.is_dry:
            return DryRunner(inner, self.run, Meter(self.is_paid), self.is_paid)
        if self.is_paid:
            return PaidRunner(inner, self._run_for)
        return CountingRunner(inner, self._current_run)

    def dry(self) -> Self:
        """The same place for a dry run, which counts circuits and runs none."""
        twin = copy.copy(self)  # which has no executor, as it runs nothing
        if self.is_paid and self.choice.is_qiskit:
            twin.__dict__["_service"] = self._service  # so that it is contacted only once
        twin.is_dry, twin.run = True, Run()
        twin.run.memory = dict(self._placements)
        return twin

    def count(self, work: Callable[[Self], object]) -> Plan:
        """What `work` asks for in a dry run."""
        twin = self.dry()
        work(twin)
        return Plan(twin.run.usage, twin.run.calibration)

    def quote(self, plan: Plan) -> Usage:
        """The plan as the user is given it: with a margin, so that the usage stays within it."""
        return replace(plan.total, qpu_seconds=plan.total.qpu_seconds * self._margin)

    def carry_out(
        self,
        kind: str,
        identity: Identity,
        work: Callable[[Self], T],
        plan: Callable[[], Plan] | None = None,
    ) -> T:
        """Plan `work`, refuse it if it costs too much, and do it or carry on with it.

        Args:
            identity: Gives the data and the settings that define the work.
            plan: By default, that of a dry run of `work`.
        """
        self.require_budget()
        planned = None
        if self.budget is not None:
            with self._placed_as_before(kind, identity):
                planned = self.count(work) if plan is None else plan()
        with self._running(kind, partial(self._named, identity)) as run:
            if planned is not None:
                is_ibm = self.is_paid and self.choice.is_qiskit
                on_account = self._service.seconds_on_account() if is_ibm else math.inf
                require_affordable(planned, run, self._job_seconds, on_account, self._margin)
            if isinstance(run, PaidRun):
                verb = "Carrying on with" if run.records("job") else "Starting"
                run.tell(f"{verb} the run {run.id} in {run.journal.folder}. {run.spending()}.")
            return work(self)

    def is_exact(self, shots: int | None) -> bool:
        """Whether values are exact here, for a user's `shots`."""
        return shots is None and not self.dry().runner(1, np.random.default_rng(0)).only_samples

    def seconds_left(self) -> float:
        """The most that a new run's plan may count."""
        return ((self.budget or math.inf) - self.spent().qpu_seconds) / self._margin

    def notes_of(self, kind: str, identity: Identity) -> dict[str, Any] | None:
        """What the run that `carry_out` would take up has noted, if it has begun its work."""
        return self.ledger.notes_of(kind, partial(self._named, identity), self.is_paid)

    def spent(self) -> Usage:
        """What counts against the budget here."""
        return self.ledger.paid() if self.is_paid else self.ledger.simulated()

    def require_metered_qnodes(self) -> None:
        """A QNode goes straight to its device, and only `qtsne.qiskit` keeps to a budget there."""
        if self.is_paid and not self.choice.is_qiskit:
            raise InputError(
                f"A QNode on {self.choice.name!r} would not keep to the budget. Choose another "
                "device, or pass assume_local=True if this one costs you nothing."
            )

    def __getstate__(self) -> dict[str, Any]:
        """Without IBM's client, which holds the token, and without the pool of workers."""
        kept = {name: value for name, value in vars(self).items() if name != "_service"}
        return kept | {"executor": None}

    @property
    def _margin(self) -> float:
        return _MARGIN_ON_QISKIT if self.choice.is_qiskit else _MARGIN

    @property
    def _job_seconds(self) -> float:
        is_qiskit, device = self.choice.is_qiskit, self.choice.device
        return device.config.limits.job_overhead_seconds if is_qiskit else JOB_SECONDS

    @cached_property
    def _service(self) -> Any:
        from pl_qtsne.backends.ibm.service import ServiceExecutor

        device = self.choice.device
        return ServiceExecutor(device.config, device.given_backend, self.ledger, self.budget or 0)

    def _named(self, identity: Identity) -> list[Any]:
        return [self.choice.identity(), identity()]

    def require_budget(self) -> None:
        if self.is_paid and self.budget is None:
            raise self.choice.refusal()

    def _current_run(self) -> Run:
        return self.run

    def _qiskit_runner(self, rng: np.random.Generator) -> Runner:
        from pl_qtsne.backends.counting import CountingExecutor
        from pl_qtsne.execution.qiskit_runner import qiskit_runner

        device = self.choice.device
        if self.is_paid and not self.is_dry:
            return qiskit_runner(device, rng, self._service)
        inner = None if self.is_paid else device.simulator(rng, self.executor)
        backend = self._service.backend_to_plan_for() if inner is None else inner.backend
        counting = CountingExecutor(
            backend, device.config, self._current_run, None if self.is_dry else inner
        )
        return qiskit_runner(device, rng, counting)

    @contextmanager
    def _placed_as_before(self, kind: str, identity: Identity) -> Iterator[None]:
        """A resumed run keeps its copies, so its plan must too, whatever the chip is like now."""
        notes = self.notes_of(kind, identity) if self.is_paid and self.choice.is_qiskit else None
        self._placements = {k: v for k, v in (notes or {}).items() if k.startswith(_PLACEMENTS)}
        try:
            yield
        finally:
            self._placements = {}

    @contextmanager
    def _running(self, kind: str, identity: Identity) -> Iterator[Run]:
        if self.budget is None or not self.is_paid:
            counts = self.budget is not None or self.choice.is_qiskit
            journalled = identity if counts or kind == "fit" else None
            with self.ledger.free_run(kind, journalled, self.budget, counts) as self.run:
                self.run.verbose = self._verbose
                yield self.run
            return
        with self.ledger.paid_run(kind, identity, self.budget) as run:
            self.run, run.verbose = run, self._verbose
            try:
                with self._service.serving(run) if self.choice.is_qiskit else nullcontext():
                    yield run
            except KeyboardInterrupt:
                run.tell("Stopped. Queued jobs still run, and the same call collects them.")
                raise
            finally:
                self.run = Run(usage=run.usage)  # read now, since closing a session adds to it

    @contextmanager
    def _run_for(self, batch: Batch) -> Iterator[PaidRun]:
        """The current run, or else one for this batch alone."""
        if isinstance(self.run, PaidRun):
            yield self.run
            return
        parts = [batch.structure, batch.table(), batch.amplitudes, batch.shots]
        with self._running("circuits", lambda: [self.choice.identity(), parts]) as run:
            assert isinstance(run, PaidRun)
            require_affordable(Plan(Meter(is_paid=True)(batch)), run, JOB_SECONDS)
            yield run
