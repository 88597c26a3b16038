"""Providers. Each makes the runners for one kind of device, and knows what they cost."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from pl_qtsne.backends.config import Limits, Prices
from pl_qtsne.execution.runner import Runner
from pl_qtsne.runs.ledger import Ledger, RunDir, RunName, no_budget, no_max_shots
from pl_qtsne.runs.run import Run
from pl_qtsne.runs.usage import Usage

if TYPE_CHECKING:
    from pl_qtsne.execution.context import ExecutionContext


class RunnerOptions(NamedTuple):
    """What a runner is made for."""

    n_wires: int
    rng: np.random.Generator
    packed: bool = False  # whether a chip runs many copies of each circuit side by side
    prefer_exact: bool = False  # whether "qiskit.aer" means Aer's state-vector backend


class CostModel(NamedTuple):
    """The terms of a provider's cost that planning needs."""

    base_shots: int = 64  # the fewest shots that are worth a row's overhead
    job_seconds: float = Limits().job_overhead_seconds
    margin: float = 1 + 1e-9  # the factor by which a run may exceed its count
    row_seconds: float | None = None  # if rows cost any, and jobs are billed in whole seconds
    spare_seconds: float = 0.0  # which the last job's time limit must leave


class Provider(ABC):
    """A user's device. This base class is free of charge; see `PaidProvider`.

    Attributes:
        is_qpu_like: Whether it is a QPU or imitates one. Its usage then always counts in the
            ledger, and a fit saves a checkpoint at every step.
        checks_signal: Whether a map that the chip's errors would spoil is refused.
        sends_bills: Whether its jobs are billed in seconds, which correct the estimates.
        budget, max_shots, run_dir: The device's own, which apply unless the user gives others.
        prices: Those of its config.
        former_identity: Gives the `identity` of releases up to 0.4.0, if that can be another.
    """

    is_paid = is_qpu_like = checks_signal = sends_bills = False
    cost_model = CostModel()
    budget: float | None = None
    max_shots: int | None = None
    run_dir: RunDir = None
    prices = Prices()
    former_identity: Callable[[], list[Any]] | None = None

    def __init__(self, device: Any, name: str) -> None:
        self.device, self.name = device, name

    @abstractmethod
    def runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        """A runner that charges its work to the context's run."""

    @abstractmethod
    def null_runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        """A runner that charges the same, but runs nothing."""

    @abstractmethod
    def identity(self) -> list[Any]:
        """What tells this device's results from another's."""

    def chip_name(self, context: "ExecutionContext") -> str:
        """The chip that serves it, which `identity` may leave open."""
        return self.name

    def require_budget(self, budget: float | None) -> None:  # noqa: B027
        """Refuse to work without a budget, if the device costs anything."""

    def require_max_shots(self, max_shots: int | None) -> None:  # noqa: B027
        """Refuse to work without a cap on shots, if the device is not billed in seconds."""

    def require_metered_qnodes(self) -> None:  # noqa: B027
        """Refuse to hand the device to a QNode, if that would bypass the budget."""

    def shared_ledger(self) -> Ledger | None:
        """The ledger that all users of this device instance share, if it has a budget."""
        return None

    def sources(self, context: "ExecutionContext") -> str:
        """Whose calibration and whose costs a plan is counted with, if there is a choice."""
        return ""

    def seconds_on_account(self, context: "ExecutionContext") -> float:
        """The QPU seconds that the vendor has left for this account."""
        return math.inf

    def spent(self, ledger: Ledger) -> Usage:
        """The usage that counts against a budget on this device."""
        return ledger.simulated()

    @contextmanager
    def open_run(self, context: "ExecutionContext", name: RunName) -> Iterator[Run]:
        """Start or resume the run in the context's ledger."""
        counts = context.is_capped or self.is_qpu_like
        with context.ledger.free_run(name, context.budget, counts, context.max_shots) as run:
            yield run


class PaidProvider(Provider):
    """A device that gets nothing without a budget, and whose jobs are journalled."""

    is_paid = is_qpu_like = True

    def require_budget(self, budget: float | None) -> None:
        if budget is None:
            what = f"The device {self.name!r} is not known to be a local simulator"
            raise no_budget(what, may_be_free=True)

    def spent(self, ledger: Ledger) -> Usage:
        return ledger.paid()

    @contextmanager
    def open_run(self, context: "ExecutionContext", name: RunName) -> Iterator[Run]:
        assert context.is_capped
        with context.ledger.paid_run(name, context.budget or math.inf, context.max_shots) as run:
            yield run


class ShotBilledProvider(PaidProvider):
    """A paid device that is not billed in seconds. It needs `max_shots`, and no budget."""

    def require_budget(self, budget: float | None) -> None:
        """Do nothing: its seconds are only those of a formula."""

    def require_max_shots(self, max_shots: int | None) -> None:
        if max_shots is None:
            raise no_max_shots(self.name)


class CountingProvider(Provider):
    """Counts what another provider would be asked for. It runs nothing and needs no budget."""

    def __init__(self, counted: Provider) -> None:
        super().__init__(counted.device, counted.name)
        self._counted, self.cost_model = counted, counted.cost_model

    def runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        # Its own generator, so that counting leaves the user's stream as it is.
        return self._counted.null_runner(context, options._replace(rng=np.random.default_rng(0)))

    null_runner = runner

    def identity(self) -> list[Any]:
        return self._counted.identity()


def noise_identity(backend: Any) -> list[Any]:
    """The errors of an Aer backend's noise model, without their random ids."""
    noise = getattr(getattr(backend, "options", None), "noise_model", None)
    errors = [] if noise is None else noise.to_dict()["errors"]
    return [{key: value for key, value in error.items() if key != "id"} for error in errors]
