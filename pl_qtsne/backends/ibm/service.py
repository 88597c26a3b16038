"""The PUB runner for IBM's service, which keeps to the budget and pays for no job twice."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, Self

from qiskit.providers import BackendV2
from qiskit_ibm_runtime import IBMBackend

from pl_qtsne.backends.checks import checked_bills
from pl_qtsne.backends.config import ANY_IBM_BACKEND, USUAL_IBM_BACKEND, Config
from pl_qtsne.backends.cost import JobSplitter, QPUCostModel, formula_for
from pl_qtsne.backends.fake.backends import fake_backends, local_backend
from pl_qtsne.backends.ibm import billing, client
from pl_qtsne.backends.ibm.carry_over import Span, paid_rows
from pl_qtsne.backends.ibm.jobs import Failure, Job, JobManager
from pl_qtsne.backends.ibm.recalibration import Calibrations
from pl_qtsne.backends.pubs import Counts, Pub, most_copies
from pl_qtsne.errors import BudgetError, InputError, ServiceError, require_positive
from pl_qtsne.runs.guard import OVERRUN_SECONDS, BudgetGuard
from pl_qtsne.runs.journal import Record
from pl_qtsne.runs.ledger import Ledger, RunDir, RunName, no_budget, require_affordable
from pl_qtsne.runs.rates import Bill, bills_of
from pl_qtsne.runs.run import PaidRun
from pl_qtsne.runs.usage import Plan, Usage

_MAX_FAILURES = 4  # in one call, after which the cause is unlikely to pass


class ServicePubRunner:
    """Runs Pubs on a QPU. Calls within `serving` share one run; any other is its own run."""

    def __init__(self, config: Config, given_backend: Any, ledger: Ledger, budget: float) -> None:
        self._config, self._given = config, given_backend
        self.ledger, self.budget = ledger, budget
        self._memory: dict[str, Any] = {}
        self._serving: tuple[PaidRun, JobManager, Calibrations] | None = None

    @cached_property
    def backend(self) -> IBMBackend:
        return client.connect(self._config, self._given)

    def backend_to_plan_for(self) -> BackendV2:
        """The real backend, or its fake twin if there is no account to ask."""
        try:
            return self.backend
        except client.NoAccountError:
            name = self._config.backend.replace(ANY_IBM_BACKEND, USUAL_IBM_BACKEND)
            twin = name.replace("ibm_", "fake_", 1)
            if self._given is not None or twin not in fake_backends():
                raise
            return local_backend(twin)

    def seconds_on_account(self) -> float:
        return billing.seconds_on_account(self.backend.service)

    def bills(self, name: str) -> list[Bill]:
        """Those of a backend: from its check, and from all the runs that share the budget."""
        return [*checked_bills(name), *bills_of(self.ledger.records("job"), name)]

    @contextmanager
    def serving(self, run: PaidRun, earlier: list[Record]) -> Iterator[None]:
        """Send the run's jobs. Its plan was counted with the bills of the `earlier` ones."""
        self._keep_backend(run)
        formula, name = formula_for(self.backend, self._config), self.backend.name
        planned = formula.corrected([*checked_bills(name), *bills_of(earlier, name)])
        run.guard = BudgetGuard(run, formula, partial(self.bills, name), planned)
        manager = JobManager(self.backend, self._config, run, run.guard)
        manager.mode.settle()
        calibrations = Calibrations(run)
        if run.memory is not self._memory:  # a QNode has made its circuits already
            calibrations.renew_if_outdated(self.backend, self._config.transpilation.dead_error)
        self._serving, self._memory = (run, manager, calibrations), run.memory
        try:
            yield
            manager.book_late_bills()
        finally:
            self._serving, self._memory = None, dict(run.memory)
            manager.mode.close()

    def remember(self, key: str, compute: Callable[[], Any]) -> Any:
        if self._serving is not None:
            return self._serving[2].remember(key, compute)
        if key not in self._memory:
            self._memory[key] = compute()
        return self._memory[key]

    def run(self, pubs: Sequence[Pub]) -> list[Counts]:
        work = JobSplitter(pubs, self._cost_model)
        if self._serving is not None:
            return _run_jobs(work, *self._serving)

        def identity() -> Any:
            return [self.backend.name, [[_gates(p), p.values.round(9), p.shots] for p in pubs]]

        with self.ledger.paid_run(RunName("circuits", identity), self.budget) as run:
            run.memory = self._memory
            with self.serving(run, []):
                plan = Plan(work.total() + Usage(qpu_seconds=OVERRUN_SECONDS))
                rates, on_account = self._cost_model.rates, self.seconds_on_account()
                require_affordable(plan, run, rates.job, on_account, row_seconds=rates.row)
                return self.run(pubs)

    def __deepcopy__(self, _: Any) -> Self:
        """A copy of a device, such as scikit-learn's `clone` makes, gets no budget of its own."""
        return self

    @cached_property
    def _cost_model(self) -> QPUCostModel:
        bills = partial(self.bills, self.backend.name)
        return QPUCostModel(self.backend.target, self._config, self.backend, bills)

    def _keep_backend(self, run: PaidRun) -> None:
        """Stay on the chip that has the run's jobs, where the config leaves the choice open."""
        unnamed = USUAL_IBM_BACKEND if self._config.backend == ANY_IBM_BACKEND else None
        used = {job.get("backend", unnamed) for job in run.records("job")} - {None}
        for name in used - {self.backend.name}:
            try:
                self.backend = client.connect(self._config.changed(backend=name))
            except InputError as error:
                raise InputError(
                    f"This run began on {name}, so nothing was sent. {error} Start anew in "
                    "another run_dir."
                ) from None
            vars(self).pop("_cost_model", None)


def open_pub_runner(
    config: Config, backend: Any = None, budget: float | None = None, run_dir: RunDir = None
) -> ServicePubRunner:
    """The PUB runner for a real backend, which needs a budget. Nothing is contacted yet."""
    if budget is None:
        raise no_budget(f"{config.backend} is a real backend", may_be_free=False)
    return ServicePubRunner(config, backend, Ledger(run_dir), require_positive("budget", budget))


def _gates(pub: Pub) -> list[Any]:
    circuit = pub.circuit
    return [
        [
            gate.name,
            [circuit.find_bit(bit).index for bit in (*gate.qubits, *gate.clbits)],
            [str(value) for value in gate.params],
        ]
        for gate in circuit.data
    ]


def _run_jobs(
    work: JobSplitter, run: PaidRun, manager: JobManager, calibrations: Calibrations
) -> list[Counts]:
    """Send as many jobs ahead as the budget has room for, then collect them in turn."""
    cuts, guard = work.cuts(), manager.guard
    suffix, copies = calibrations.next_suffix(), most_copies(work.pubs)
    paid = paid_rows(work, run, manager, suffix)
    if (n_parts := 1 if paid else guard.pilot_parts(work.total())) > 1:
        cuts = sorted({*cuts, work.first_part(0, cuts[1], n_parts)})
    for first, last in paid:
        cuts = sorted({first, last, *(cut for cut in cuts if not first < cut < last)})
    call, cuts = run.next_call(work.signature(), cuts, copies, suffix)
    waiting: deque[Span] = deque(pairwise(cuts))
    pilot = waiting[0] if n_parts > 1 and len(waiting) > 1 else None
    sent: deque[Span] = deque()
    results: dict[Span, list[Counts]] = {}
    n_failures = 0

    def job_of(span: Span) -> Job:
        key = f"{call}_{span[0]}-{span[1]}"
        return Job(key, work.job(*span), work.usage(*span), work.circuit_seconds(*span))

    def unsent(spans: Iterable[Span]) -> Usage:
        return sum((job.usage for job in map(job_of, spans) if not manager.is_sent(job)), Usage())

    for span in paid.keys() & waiting:
        if not manager.is_sent(job := job_of(span)):
            manager.enter(job, paid[span])
    while waiting or sent:
        if waiting and (
            not sent or (sent[0] != pilot and manager.has_room_for(job_of(waiting[0])))
        ):
            span = waiting.popleft()
            job = job_of(span)
            if (manager.record(job.key) or {}).get("state") == "split":
                middle = work.first_part(*span)
                if middle == span[0]:
                    raise ServiceError(f"Job {job.key} ran past its time limit with a single shot.")
                waiting.extendleft([(middle, span[1]), (span[0], middle)])
            elif (counts := manager.stored(job.key)) is not None:
                results[span] = counts
            else:
                if not sent and not manager.is_sent(job):
                    is_pilot = span == pilot
                    guard.require(unsent([span] if is_pilot else [span, *waiting]), is_pilot)
                manager.send(job)
                sent.append(span)
            continue
        span = sent.popleft()
        job = job_of(span)
        outcome = manager.collect(job)
        if not isinstance(outcome, Failure):
            results[span], n_failures = outcome, 0
            continue
        n_failures += 1
        if outcome.remedy == "split" and not any(j["state"] == "done" for j in run.records("job")):
            raise BudgetError(
                f"The first job was estimated at {job.usage.qpu_seconds:g} QPU seconds, but was "
                f"stopped at its time limit, so no other was sent: {run.spending()}. This backend "
                "costs more than was planned. The same call carries on, priced by that bill."
            )
        if outcome.remedy == "stop" or n_failures >= _MAX_FAILURES:
            raise ServiceError(
                f"Job {job.key} gave no result: {outcome.reason}. {client.RESUME_HINT}"
            )
        waiting.append(span)
    return work.joined(results)
