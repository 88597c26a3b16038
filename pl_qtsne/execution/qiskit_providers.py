"""Providers for `qtsne.qiskit`: local backends, and IBM's service."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import qiskit  # noqa: F401  # before its submodules, or two threads' first imports can clash
from qiskit.providers import BackendV2

from pl_qtsne.backends.checks import recent_check
from pl_qtsne.backends.config import ANY_IBM_BACKEND, USUAL_IBM_BACKEND
from pl_qtsne.backends.cost import TWIRLED_SHOTS, CountingPubRunner, formula_for
from pl_qtsne.backends.fake.backends import is_local_backend
from pl_qtsne.execution.provider import (
    CostModel,
    PaidProvider,
    Provider,
    RunnerOptions,
    noise_identity,
)
from pl_qtsne.execution.qiskit_runner import NullQiskitRunner, QiskitRunner
from pl_qtsne.execution.runner import Runner
from pl_qtsne.plugins.qiskit_device import QiskitDevice
from pl_qtsne.runs.guard import OVERRUN_SECONDS
from pl_qtsne.runs.ledger import Ledger, RunName, no_budget
from pl_qtsne.runs.rates import Bill
from pl_qtsne.runs.run import PaidRun, Run

if TYPE_CHECKING:
    from pl_qtsne.backends.ibm.service import ServicePubRunner
    from pl_qtsne.execution.context import ExecutionContext

# Keys of a config that may change between two tries of a run, as they change no result.
_NOT_DEFINING = {"format_version", "description", "mode", "limits"}
_NOT_DEFINING |= {"plan", "instance", "account", "budget", "max_shots", "prices"}
_MARGIN = 1.02  # measured data can change the wire order, and a calibration a circuit's length


class QiskitProvider(Provider):
    """Aer, a fake backend, or a device that was given a PUB runner of its own."""

    is_qpu_like = True
    device: QiskitDevice

    def __init__(self, device: QiskitDevice) -> None:
        super().__init__(device, device.config.backend)
        self.budget, self.run_dir = device.budget, device.run_dir
        self.max_shots, self.prices = device.max_shots, device.config.prices
        self.checks_signal = device.config.mitigation.min_signal > 0
        limits = device.config.limits
        base_shots = TWIRLED_SHOTS if device.config.mitigation.twirling else 16
        self.cost_model = CostModel(
            base_shots, limits.job_overhead_seconds, _MARGIN, limits.row_seconds
        )

    def runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        inner = self.device.simulator(options.rng, context.executor)
        counting = CountingPubRunner(inner.backend, self.device.config, lambda: context.run, inner)
        return QiskitRunner(self.device.through(counting, options.rng), options.rng, options.packed)

    def null_runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        backend, config = self._backend_to_plan_for(context, options), self.device.config
        bills = partial(self._bills, context, backend.name)
        counting = CountingPubRunner(backend, config, lambda: context.run, None, bills)
        device = self.device.through(counting, options.rng)
        return NullQiskitRunner(device, options.rng, options.packed)

    def identity(self) -> list[Any]:
        backend, shots = self.device.given_backend, self.device.shots.total_shots
        settings = self.device.config.model_dump(exclude=_NOT_DEFINING, exclude_defaults=True)
        return [self.name, getattr(backend, "name", None), shots, settings, noise_identity(backend)]

    def sources(self, context: "ExecutionContext") -> str:
        backend = self._backend_to_plan_for(context, RunnerOptions(1, np.random.default_rng(0)))
        bills, name = self._bills(context, backend.name), backend.name
        rates = formula_for(backend, self.device.config).corrected(bills)
        whose = f"the calibration of {name}"
        if self.sends_bills and is_local_backend(backend):
            whose += f", in place of {self.name}, which no account was found for"
        if check := recent_check(name):
            whose += f", with its check of {check.time:%Y-%m-%d}"
        by = f"{len(bills)} bill{'s' * (len(bills) > 1)} of {name}" if bills else "IBM's formula"
        return f"Counted with {whose}, and with seconds from {by}: {rates}."

    def _bills(self, context: "ExecutionContext", name: str) -> list[Bill]:
        return []

    def _backend_to_plan_for(
        self, context: "ExecutionContext", options: RunnerOptions
    ) -> BackendV2:
        return self.device.simulator(options.rng).backend


class IBMProvider(PaidProvider, QiskitProvider):
    """A QPU behind IBM's service, which is contacted on first use."""

    sends_bills = True
    _connected: "ServicePubRunner | None" = None

    def __init__(self, device: QiskitDevice, is_users_own: bool) -> None:
        super().__init__(device)
        self._is_users_own = is_users_own
        self.cost_model = self.cost_model._replace(spare_seconds=OVERRUN_SECONDS)

    def identity(self) -> list[Any]:
        """Runs of the shipped configs keep the names that they had when those named a chip."""
        name, given, shots, settings, noise = super().identity()
        if name == ANY_IBM_BACKEND:
            name = settings["backend"] = USUAL_IBM_BACKEND
        return [name, given, shots, settings, noise]

    def chip_name(self, context: "ExecutionContext") -> str:
        return self._service(context).backend_to_plan_for().name

    def runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        device = self.device.through(self._service(context), options.rng)
        return QiskitRunner(device, options.rng, options.packed)

    def require_budget(self, budget: float | None) -> None:
        if budget is None:
            raise no_budget(f"{self.name} is a real backend", may_be_free=False)

    def shared_ledger(self) -> Ledger | None:
        service: Any = self._is_users_own and self.budget and self.device.pub_runner
        return service.ledger if service else None

    def seconds_on_account(self, context: "ExecutionContext") -> float:
        return self._service(context).seconds_on_account()

    @contextmanager
    def open_run(self, context: "ExecutionContext", name: RunName) -> Iterator[Run]:
        earlier = context.ledger.records("job")
        with super().open_run(context, name) as run:
            assert isinstance(run, PaidRun)
            run.verbose = context.verbose
            with self._service(context).serving(run, earlier):
                yield run

    def __getstate__(self) -> dict[str, Any]:
        """Without IBM's client, which holds the token."""
        return vars(self) | {"_connected": None}

    def _backend_to_plan_for(
        self, context: "ExecutionContext", options: RunnerOptions
    ) -> BackendV2:
        return self._service(context).backend_to_plan_for()

    def _bills(self, context: "ExecutionContext", name: str) -> list[Bill]:
        return self._service(context).bills(name)

    def _service(self, context: "ExecutionContext") -> "ServicePubRunner":
        from pl_qtsne.backends.ibm.service import ServicePubRunner  # IBM's client is slow to import

        if self._connected is None:
            config, backend = self.device.config, self.device.given_backend
            self._connected = ServicePubRunner(config, backend, context.ledger, context.budget or 0)
        return self._connected
