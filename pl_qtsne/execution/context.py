"""The execution context: a provider with its budget and its ledger. Every runner comes from one."""

import copy
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, replace
from typing import Any, Self, TypeVar

from pl_qtsne.errors import require_count, require_positive
from pl_qtsne.execution.provider import CountingProvider, RunnerOptions
from pl_qtsne.execution.runner import Runner
from pl_qtsne.execution.selection import select_provider
from pl_qtsne.parallel import require_executor
from pl_qtsne.plugins.qubit import NAME
from pl_qtsne.runs.ledger import Ledger, RunDir, RunName, fingerprint, require_affordable
from pl_qtsne.runs.run import BORROWED_NOTE, Run
from pl_qtsne.runs.usage import Cap, Loading, Plan, PricedUsage, Usage

T = TypeVar("T")

_PLACEMENTS = "errors", "layout/", "copies/"  # the keys under which a run keeps its layouts


class ExecutionContext:
    """Where circuits run, and within which budget. Its runners charge the current `run`.

    Args:
        device, assume_local, budget, run_dir, verbose, executor, max_shots: As in `QuantumTSNE`.
        ledger: What the owner has spent before. It is kept if it is that of `run_dir`.

    Attributes:
        only_plans: Whether nothing will be run. Of many circuit structures only a few are then
            transpiled, and of many vectors or MPS only a few are loaded, so counts are estimates.
    """

    only_plans = False

    def __init__(
        self,
        device: Any = NAME,
        assume_local: bool = False,
        budget: float | None = None,
        run_dir: RunDir = None,
        ledger: Ledger | None = None,
        verbose: bool | str = True,
        executor: Executor | None = None,
        max_shots: int | None = None,
    ) -> None:
        self.executor, self.verbose = require_executor(executor), bool(verbose)
        self.provider = provider = select_provider(device, assume_local)
        self.budget = provider.budget if budget is None else require_positive("budget", budget)
        self.max_shots = provider.max_shots
        if max_shots is not None:
            self.max_shots = require_count("max_shots", max_shots)
        is_devices_cap = (provider.budget and not budget) or (provider.max_shots and not max_shots)
        if is_devices_cap and run_dir is None:
            ledger = provider.shared_ledger() or ledger
        run_dir = provider.run_dir if run_dir is None else run_dir
        self.ledger = Ledger(run_dir) if ledger is None else ledger.under(run_dir)
        self._loadings: dict[str, Loading] = {}  # shared with the copies that count
        self._run = Run(allowance=self.budget or math.inf)
        self._run.max_shots = self.max_shots or math.inf

    @property
    def run(self) -> Run:
        return self._run

    @property
    def is_capped(self) -> bool:
        """Whether there is a budget or a cap on shots."""
        return (self.budget, self.max_shots) != (None, None)

    def require_cap(self) -> None:
        """Refuse a paid device without a cap in the unit that it is billed in."""
        self.provider.require_budget(self.budget)
        self.provider.require_max_shots(self.max_shots)

    def turn(self) -> AbstractContextManager[None]:
        """Keep clones waiting, so that what is left stays so between sizing a run and its start."""
        return self.ledger.turn(self.is_capped)

    def runner(self, options: RunnerOptions) -> Runner:
        self.require_cap()
        return self.provider.runner(self, options)

    @property
    def loading(self) -> Loading | None:
        """How a noisy device last prepared vectors or MPS, also in a count."""
        return self._loadings.get("latest")

    def report(self, loading: Loading) -> None:
        """Keep how states are prepared, and log it once, unless they are only counted."""
        if self.verbose and loading != self._loadings.get("logged"):
            self.run.log(str(loading))
            self._loadings["logged"] = loading
        self._loadings["latest"] = loading

    def counting(self, name: RunName | None = None) -> Self:
        """A copy that counts circuits and runs none.

        Args:
            name: A run that may have begun. It keeps its layouts, so its count does too.
        """
        twin = copy.copy(self)
        twin.provider, twin._run = CountingProvider(self.provider), Run()
        twin.verbose = False
        notes = self.notes(name) if name else {}
        twin._run.memory = {key: notes[key] for key in notes if key.startswith(_PLACEMENTS)}
        twin._run.borrowed = self._to_borrow(name) if name else {}
        return twin

    def _to_borrow(self, name: RunName) -> dict[str, Any]:
        """The calibrations that a `transform` need not measure. A resumed one keeps its own."""
        if name.kind != "transform":
            return {}
        if notes := self.notes(name):
            return notes.get(BORROWED_NOTE, {})
        store = self.ledger.calibrations
        return store.fresh(self._chip_key()) if store else {}

    def _chip_key(self) -> str:
        return fingerprint([self.provider.identity(), self.provider.chip_name(self)])

    def count(self, work: Callable[[Self], object], name: RunName | None = None) -> Plan:
        """The plan of `work(context)`, from a call with `counting`."""
        work(counting := self.counting(name))
        return Plan(counting.run.usage, counting.run.calibration)

    def name_of(self, kind: str, identity: Callable[[], Any]) -> RunName:
        """The name of a run on this device. `identity` gives its data and settings."""
        device = self.provider.former_identity
        former = None if device is None else RunName(kind, lambda: [device(), identity()])
        return RunName(kind, lambda: [self.provider.identity(), identity()], former)

    def refuse_if_renamed(self, name: RunName, former_identity: Callable[[], Any]) -> None:
        """Refuse a run that an earlier release began under another name, and paid for."""
        former = self.name_of(name.kind, former_identity)
        if self.provider.is_paid and former.fingerprint != name.fingerprint:
            self.ledger.refuse_if_begun_earlier(former, "0.3.0", "That ran other circuits")
            self._refuse_if_device_renamed(former)

    def _refuse_if_device_renamed(self, name: RunName) -> None:
        if self.provider.is_paid and name.former and name.former.fingerprint != name.fingerprint:
            cause = "That did not record which machine ran them"
            self.ledger.refuse_if_begun_earlier(name.former, "0.4.0", cause)

    def notes(self, name: RunName) -> dict[str, Any]:
        """What the run of this name has noted, if it has begun and would be resumed."""
        self._refuse_if_device_renamed(name)
        return self.ledger.notes(name, self.provider.is_paid)

    @contextmanager
    def start_run(self, name: RunName, plan: Plan | None) -> Iterator[Run]:
        """Start or resume a run, unless its plan exceeds what is left of the budget."""
        provider, costs = self.provider, self.provider.cost_model
        self.require_cap()
        self._refuse_if_device_renamed(name)
        if provider.is_paid and self.loading is not None:  # which the plan has found
            cause = "That prepared vectors and MPS by other circuits than this one does"
            self.ledger.refuse_if_begun_earlier(name, "0.4.0", cause)
        borrowed = self._to_borrow(name)
        with provider.open_run(self, name) as run:
            run.verbose, run.borrowed = self.verbose, borrowed
            if borrowed != (run.noted(BORROWED_NOTE) or {}):
                run.note(BORROWED_NOTE, borrowed)
            if plan is not None:
                on_account = provider.seconds_on_account(self)
                spared = plan._replace(total=plan.total + Usage(qpu_seconds=costs.spare_seconds))
                require_affordable(
                    spared, run, costs.job_seconds, on_account, costs.margin, costs.row_seconds
                )
            if run.guard is not None:
                run.guard.plan = plan
            self._run = run
            try:
                with run.logging_progress():
                    yield run
                if calibrations := run.calibrations():
                    self.ledger.calibrations.keep(self._chip_key(), calibrations)
            finally:
                self._run = run.successor()

    def execute(self, name: RunName, work: Callable[[Self], T]) -> T:
        """`work(context)` as one run. Under a cap, it is counted first."""
        self.require_cap()
        plan = self.count(work, name) if self.is_capped else None
        with self.start_run(name, plan):
            return work(self)

    def quote(self, plan: Plan) -> Usage:
        """A plan's total with the provider's margin, and with its price if there are any."""
        costs, prices = self.provider.cost_model, self.provider.prices
        seconds = (plan.total.qpu_seconds + costs.spare_seconds) * costs.margin
        total, sources = replace(plan.total, qpu_seconds=seconds), self.provider.sources(self)
        quoted = PricedUsage(**asdict(total), sources=sources, loading=self.loading)
        if not (prices.shot or prices.task):
            return quoted if quoted.forecast() else total
        price = total.shots * prices.shot + total.jobs * prices.task
        return replace(quoted, price=price, currency=prices.currency)

    def spent(self) -> Usage:
        """All that counts against the budget on this device."""
        return self.provider.spent(self.ledger)

    def seconds_left(self) -> float:
        """The most QPU seconds that a new run's plan may count."""
        left = (self.budget or math.inf) - self.spent().qpu_seconds
        return left / self.provider.cost_model.margin - self.provider.cost_model.spare_seconds

    def caps_left(self) -> list[Cap]:
        """What a new run's plan may count of seconds and of shots. Work is sized to each."""
        shots = (self.max_shots or math.inf) - self.spent().shots
        return [Cap(self.seconds_left(), self.provider.cost_model.job_seconds), Cap(shots, 0, True)]

    def __getstate__(self) -> dict[str, Any]:
        """Without the executor, whose workers cannot be copied."""
        return vars(self) | {"executor": None}


def context_of(estimator: Any) -> ExecutionContext:
    """The context that an estimator's keywords name now, with what it has spent so far."""
    ledger: Ledger | None = getattr(estimator, "_ledger", None)
    where = (estimator.device, estimator.assume_local, estimator.budget, estimator.run_dir)
    executor = getattr(estimator, "executor", None)
    max_shots = getattr(estimator, "max_shots", None)
    context = ExecutionContext(*where, ledger, estimator.verbose, executor, max_shots)
    if ledger is not None or context.is_capped:  # or a failed fit would leave a trace
        estimator._ledger = context.ledger
    return context


def with_shared_caps(clone: T, estimator: Any) -> T:
    """`clone`, which spends from now on under one cap with `estimator` and its other clones."""
    vars(clone)["_ledger"] = vars(estimator).setdefault("_ledger", Ledger()).for_clone()
    return clone
