"""Providers for `qtsne.qubit` and for the devices of PennyLane and its other plugins."""

from functools import lru_cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import pennylane as qp

from pl_qtsne.backends.config import Config, Limits
from pl_qtsne.circuits.batch import Batch
from pl_qtsne.circuits.gates import Gate
from pl_qtsne.circuits.readouts import settings_for
from pl_qtsne.errors import InputError
from pl_qtsne.execution.metering import JournalledRunner, MeteredRunner, NullRunner, ShiftingRunner
from pl_qtsne.execution.native import NativeRunner
from pl_qtsne.execution.plugin_traits import (
    ROWS_PER_CALL,
    circuits_per_job,
    default_keywords,
    machine_identity,
    shots_per_job,
)
from pl_qtsne.execution.provider import (
    CostModel,
    Provider,
    RunnerOptions,
    ShotBilledProvider,
    noise_identity,
)
from pl_qtsne.execution.runner import DEFAULT_SHOTS, Runner
from pl_qtsne.execution.stock import device_calls, is_from_qiskit, stock_runner
from pl_qtsne.plugins.qubit import NAME
from pl_qtsne.runs.usage import USUAL_CIRCUIT_SECONDS, Usage
from pl_qtsne.simulator.simulation import require_room_for

if TYPE_CHECKING:
    from pl_qtsne.execution.context import ExecutionContext

REMOTE = "qiskit.remote"
_SEEDED = (NAME, "default.qubit", "default.mixed", "reference.qubit", "lightning.qubit")
_OTHER_DENSE = ("lightning.gpu", "lightning.kokkos", "qiskit.aer", "qiskit.basicsim")
_BRAKET = "braket.local.qubit"
LOCAL_DEVICES = (*_SEEDED, "default.tensor", *_OTHER_DENSE, _BRAKET)
_LIMITS = Limits()
_SHOT_SECONDS = _LIMITS.rep_delay_seconds + USUAL_CIRCUIT_SECONDS


class PennyLaneProvider(Provider):
    """A local PennyLane device, given as an instance or by name.

    Args:
        config: The hardware config that names it, with its keywords, shots, caps and prices.
    """

    def __init__(self, device: Any, config: Config | None = None) -> None:
        super().__init__(device, device if isinstance(device, str) else device.name)
        self._config, self._limits = config, _LIMITS if config is None else config.limits
        if config is not None:
            self.budget, self.max_shots, self.prices = (
                config.budget,
                config.max_shots,
                config.prices,
            )

    def runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        inner = self._unmetered(context, options)
        return MeteredRunner(inner, context, partial(self.cost, inner.device))

    def null_runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        inner = self._unmetered(context, options)
        return MeteredRunner(NullRunner(inner), context, partial(self.cost, inner.device))

    def cost(self, device: Any, batch: Batch) -> Usage:
        """IBM's quick formula: 2 s a job and 0.35 ms a shot. Exact values count only circuits."""
        structure, circuits, shots, jobs = batch.structure, len(batch), 0, 0
        if batch.shots is not None:
            n_settings = len(settings_for(structure.words)) or 1
            circuits, shots = circuits * n_settings, int(batch.shots.sum()) * n_settings
            jobs = self._n_jobs(device, batch, n_settings)
        seconds = self.cost_model.job_seconds * jobs + _SHOT_SECONDS * shots
        return Usage(circuits, shots, jobs, seconds, *_depth_and_entanglers(structure.gates))

    def identity(self) -> list[Any]:
        if isinstance(self.device, str):
            keywords = default_keywords(self.name) if self.is_paid else {}
            if self._config is not None:
                keywords |= self._config.options | {"shots": self._config.shots}
            return [self.device, keywords] if keywords else [self.device]
        if self.name == _BRAKET or not (self.name in LOCAL_DEVICES or is_from_qiskit(self.device)):
            return [self.name, self.device.shots.total_shots, machine_identity(self.device)]
        return public_identity(self.device)

    def _n_jobs(self, device: Any, batch: Batch, n_settings: int) -> int:
        """Those that IBM would need, unless this is a vendor's own simulator."""
        if self.name == _BRAKET:
            return n_settings * _n_sent(device, batch)
        assert batch.shots is not None
        return -(-n_settings * int(batch.shots.sum()) // self._limits.executions_per_job)

    def _unmetered(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        runner = self._plain_runner(context, options)
        if self._config is not None:  # as on any hardware config, its default shots give way
            shots = None if self._config.shots == DEFAULT_SHOTS else self._config.shots
            runner.capabilities = runner.capabilities._replace(
                only_samples=True, default_shots=shots
            )
        return runner

    def _plain_runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        if self.name in (*_SEEDED, *_OTHER_DENSE, _BRAKET):
            require_room_for(options.n_wires * (2 if self.name == "default.mixed" else 1), 2)
        return stock_runner(self._instance(options), options.rng)

    def _instance(self, options: RunnerOptions) -> Any:
        device, n_wires, keywords = self.device, options.n_wires, dict[str, Any]()
        if isinstance(device, str):
            if device in _SEEDED:
                keywords["seed"] = int(options.rng.integers(1, 2**31))
            if device == "qiskit.aer" and options.prefer_exact:
                keywords["method"] = "statevector"
            if device.startswith(f"{REMOTE}:"):
                from pl_qtsne.backends.fake.backends import local_backend

                device, keywords["backend"] = REMOTE, local_backend(device.partition(":")[2])
            keywords |= self._config.options if self._config else {}
            try:
                device = qp.device(device, **{"wires": n_wires} | keywords)
            except TypeError as error:
                raise InputError(
                    f"The device {device!r} could not be made: {error}. Pass an instance of it, "
                    "or give its keywords in the options of a hardware config."
                ) from error
        if device.wires is not None and len(device.wires) < n_wires:
            raise InputError(
                f"The circuit has {n_wires} qubits, but the device has {len(device.wires)} wires. "
                "Give it more wires, or pass its name."
            )
        return device


class NativeProvider(PennyLaneProvider):
    """`qtsne.qubit`."""

    cost_model = CostModel(base_shots=4)

    def _plain_runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        return NativeRunner(self._instance(options), options.rng, context.executor)


class PaidPennyLaneProvider(ShotBilledProvider, PennyLaneProvider):
    """Any device that is not known to be local. It only samples, even if it has no shots set."""

    def __init__(self, device: Any, config: Config | None = None) -> None:
        super().__init__(device, config)
        if config is None:
            self.former_identity = partial(public_identity, device)

    def runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        inner = self._unmetered(context, options)
        cost, cuts = partial(self.cost, inner.device), partial(self._cuts, inner.device)
        return JournalledRunner(inner, context, cost, cuts)

    def null_runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        inner = self._unmetered(context, options)
        return ShiftingRunner(NullRunner(inner), context, partial(self.cost, inner.device))

    def require_metered_qnodes(self) -> None:
        raise InputError(
            f"A QNode on {self.name!r} would not keep to max_shots. Choose another device, or "
            "pass assume_local=True if this one costs you nothing."
        )

    def _unmetered(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        runner = super()._unmetered(context, options)
        runner.capabilities = runner.capabilities._replace(only_samples=True, is_noisy=True)
        return runner

    def _cuts(self, device: Any, batch: Batch) -> list[int]:
        """The first row of each part of a batch that is sent by itself."""
        assert batch.shots is not None
        limits, shots = self._limits, int(batch.shots.max(initial=1))
        most = min(filter(None, [shots_per_job(device), limits.executions_per_job]))
        if shots > (allowed := min(most, limits.shots_per_circuit or most)):
            raise InputError(
                f"A circuit on {self.name!r} takes at most {allowed:,} shots, but this one needs "
                f"{shots:,}. Set fewer shots."
            )
        n_rows = min(ROWS_PER_CALL, most // shots, limits.circuits_per_job or ROWS_PER_CALL)
        return list(range(0, len(batch), n_rows))

    def _n_jobs(self, device: Any, batch: Batch, n_settings: int) -> int:
        spans = pairwise([*self._cuts(device, batch), len(batch)])
        return n_settings * sum(_n_sent(device, batch.take(slice(*span))) for span in spans)


def public_identity(device: Any) -> list[Any]:
    """A device's name and public settings. They tell simulators apart, but not all machines."""
    if isinstance(device, str):
        return [device]
    target, shots = getattr(device, "target_device", device), device.shots.total_shots
    backend = target.backend if is_from_qiskit(target) else None
    public = {key: value for key, value in vars(target).items() if key[0] != "_"}
    settings = {k: v for k, v in public.items() if isinstance(v, str | int | float)}
    return [device.name, getattr(backend, "name", None), shots, settings, noise_identity(backend)]


def _n_sent(device: Any, batch: Batch) -> int:
    """The jobs in which the device's plugin sends one measurement of the batch."""
    return sum(-(-len(rows) // circuits_per_job(device)) for rows, _ in device_calls(batch))


@lru_cache(maxsize=64)
def _depth_and_entanglers(gates: tuple[Gate, ...]) -> tuple[int, int]:
    depths: dict[int, int] = {}
    for gate in gates:
        depth = 1 + max((depths.get(wire, 0) for wire in gate.wires), default=0)
        depths.update(dict.fromkeys(gate.wires, depth))
    return max(depths.values(), default=0), sum(len(gate.wires) > 1 for gate in gates)
