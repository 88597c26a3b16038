"""Providers for `qtsne.qiskit` on a vendor's backend, or on one with a vendor's limits."""

import copy
from typing import TYPE_CHECKING, Any

from pl_qtsne.backends.pubs import PubRunner
from pl_qtsne.backends.vendor.paid import PaidPubRunner
from pl_qtsne.backends.vendor.runners import CountingJobRunner
from pl_qtsne.execution.pennylane_providers import NativeProvider
from pl_qtsne.execution.provider import RunnerOptions, ShotBilledProvider
from pl_qtsne.execution.qiskit_providers import QiskitProvider
from pl_qtsne.execution.qiskit_runner import NullQiskitRunner, QiskitRunner
from pl_qtsne.execution.runner import Runner
from pl_qtsne.plugins.qubit import NAME
from pl_qtsne.runs.ledger import Ledger

if TYPE_CHECKING:
    from pl_qtsne.execution.context import ExecutionContext


class AerProvider(QiskitProvider):
    """The name `qiskit.aer` without pennylane-qiskit. It is exact where that device would be."""

    def runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        if options.prefer_exact:
            return NativeProvider(NAME).runner(context, options)
        return super().runner(context, options)

    def null_runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        if options.prefer_exact:
            return NativeProvider(NAME).null_runner(context, options)
        return super().null_runner(context, options)


class FreeVendorProvider(QiskitProvider):
    """A simulator whose jobs are counted by its limits on shots and circuits."""

    def runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        inner = self.device.simulator(options.rng, context.executor)
        counting = CountingJobRunner(inner.backend, self.device.config, lambda: context.run, inner)
        return self._runner(QiskitRunner, counting, options)

    def null_runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        backend = self.device.vendor or self.device.simulator(options.rng).backend
        counting = CountingJobRunner(backend, self.device.config, lambda: context.run, None)
        return self._runner(NullQiskitRunner, counting, options)

    def identity(self) -> list[Any]:
        if self.device.vendor is None:
            return super().identity()
        plain = copy.copy(self.device)
        plain.given_backend = None  # its options need not be those of Aer
        return [*QiskitProvider(plain).identity(), self.device.vendor.identity()]

    def _runner(
        self, kind: type[QiskitRunner], pub_runner: PubRunner, options: RunnerOptions
    ) -> Runner:
        runner = kind(self.device.through(pub_runner, options.rng), options.rng, options.packed)
        if self.device.vendor is not None:
            runner.capabilities = runner.capabilities._replace(is_noisy=self.device.vendor.is_noisy)
        return runner


class PaidVendorProvider(ShotBilledProvider, FreeVendorProvider):
    """A vendor's backend that is not known to be a simulator."""

    def runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        vendor, config, max_shots = self.device.vendor, self.device.config, context.max_shots
        assert vendor is not None and max_shots is not None
        paid = PaidPubRunner(
            vendor, config, context.ledger, context.budget, max_shots, lambda: context.run
        )
        return self._runner(QiskitRunner, paid, options)

    def shared_ledger(self) -> Ledger | None:
        return self.device.ledger
