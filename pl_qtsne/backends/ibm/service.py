"""The PUB runner for IBM's service, which keeps to the budget and pays for no job twice."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

from qiskit.providers import BackendV2
from qiskit_ibm_runtime import IBMBackend

from pl_qtsne.backends.config import Config
from pl_qtsne.backends.cost import JobSplitter, QPUCostModel
from pl_qtsne.backends.fake.backends import fake_backends, local_backend
from pl_qtsne.backends.ibm import client
from pl_qtsne.backends.ibm.jobs import Failure, Job, JobManager
from pl_qtsne.backends.pubs import Counts, Pub, most_copies
from pl_qtsne.errors import InputError, ServiceError, require_positive
from pl_qtsne.runs.ledger import Ledger, RunDir, RunName, no_budget, require_affordable
from pl_qtsne.runs.run import PaidRun
from pl_qtsne.runs.usage import Plan

_MAX_FAILURES = 4  # in one call, after which the cause is unlikely to pass
Span = tuple[int, int]


class ServicePubRunner:
    """Runs Pubs on a QPU. Calls within `serving` share one run; any other is its own run."""

    def __init__(self, config: Config, given_backend: Any, ledger: Ledger, budget: float) -> None:
        self._config, self._given = config, given_backend
        self.ledger, self.budget = ledger, budget
        self._memory: dict[str, Any] = {}
        self._serving: tuple[PaidRun, JobManager] | None = None

    @cached_property
    def backend(self) -> IBMBackend:
        return client.connect(self._config, self._given)

    def backend_to_plan_for(self) -> BackendV2:
        """The real backend, or its fake twin if no account can use the real one."""
        try:
            return self.backend
        except InputError:
            twin = self._config.backend.replace("ibm_", "fake_", 1)
            if self._given is not None or twin not in fake_backends():
                raise
            return local_backend(twin)

    def seconds_on_account(self) -> float:
        return client.seconds_on_account(self.backend.service)

    @contextmanager
    def serving(self, run: PaidRun) -> Iterator[None]:
        manager = JobManager(self.backend, self._config, run)
        manager.mode.settle()
        self._serving, self._memory = (run, manager), run.memory
        try:
            yield
            manager.book_late_bills()
        finally:
            self._serving, self._memory = None, dict(run.memory)
            manager.mode.close()

    def remember(self, key: str, compute: Callable[[], Any]) -> Any:
        if self._serving is not None:
            return self._serving[0].remember(key, compute)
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
            with self.serving(run):
                overhead = self._config.limits.job_overhead_seconds
                require_affordable(Plan(work.total()), run, overhead, self.seconds_on_account())
                return self.run(pubs)

    def __deepcopy__(self, _: Any) -> Self:
        """A copy of a device, such as scikit-learn's `clone` makes, gets no budget of its own."""
        return self

    @cached_property
    def _cost_model(self) -> QPUCostModel:
        return QPUCostModel(self.backend.target, self._config)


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


def _run_jobs(work: JobSplitter, run: PaidRun, manager: JobManager) -> list[Counts]:
    """Send as many jobs ahead as the budget has room for, then collect them in turn."""
    call, cuts = run.next_call(work.signature(), work.cuts(), most_copies(work.pubs))
    waiting: deque[Span] = deque(pairwise(cuts))
    sent: deque[Span] = deque()
    results: dict[Span, list[Counts]] = {}
    n_failures = 0

    def job_of(span: Span) -> Job:
        return Job(f"{call}_{span[0]}-{span[1]}", work.job(*span), work.usage(*span))

    while waiting or sent:
        if waiting and (not sent or manager.has_room_for(job_of(waiting[0]))):
            span = waiting.popleft()
            job = job_of(span)
            if (manager.record(job.key) or {}).get("state") == "split":
                middle = work.middle(*span)
                if middle == span[0]:
                    raise ServiceError(f"Job {job.key} ran past its time limit with a single shot.")
                waiting.extend([(span[0], middle), (middle, span[1])])
            elif (counts := manager.stored(job)) is not None:
                results[span] = counts
            else:
                manager.send(job)
                sent.append(span)
            continue
        span = sent.popleft()
        outcome = manager.collect(job_of(span))
        if not isinstance(outcome, Failure):
            results[span], n_failures = outcome, 0
            continue
        n_failures += 1
        if outcome.remedy == "stop" or n_failures >= _MAX_FAILURES:
            raise ServiceError(
                f"Job {job_of(span).key} gave no result: {outcome.reason}. {client.RESUME_HINT}"
            )
        waiting.append(span)
    return work.joined(results)
