"""Providers for `qtsne.qubit` and for the devices of PennyLane and its other plugins."""

from functools import lru_cache
from typing import TYPE_CHECKING, Any

import pennylane as qp

from pl_qtsne.backends.config import Limits
from pl_qtsne.circuits.batch import Batch
from pl_qtsne.circuits.gates import Gate
from pl_qtsne.circuits.readouts import settings_for
from pl_qtsne.errors import InputError
from pl_qtsne.execution.metering import JournalledRunner, MeteredRunner, NullRunner, ShiftingRunner
from pl_qtsne.execution.native import NativeRunner
from pl_qtsne.execution.provider import (
    CostModel,
    PaidProvider,
    Provider,
    RunnerOptions,
    noise_identity,
)
from pl_qtsne.execution.runner import Runner
from pl_qtsne.execution.stock import is_from_qiskit, stock_runner
from pl_qtsne.plugins.qubit import NAME
from pl_qtsne.runs.usage import USUAL_CIRCUIT_SECONDS, Usage
from pl_qtsne.simulator.simulation import require_room_for

if TYPE_CHECKING:
    from pl_qtsne.execution.context import ExecutionContext

REMOTE = "qiskit.remote"
_SEEDED = (NAME, "default.qubit", "default.mixed", "reference.qubit", "lightning.qubit")
_OTHER_DENSE = ("lightning.gpu", "lightning.kokkos", "qiskit.aer", "qiskit.basicsim")
LOCAL_DEVICES = (*_SEEDED, "default.tensor", *_OTHER_DENSE)
_LIMITS = Limits()
_SHOT_SECONDS = _LIMITS.rep_delay_seconds + USUAL_CIRCUIT_SECONDS


class PennyLaneProvider(Provider):
    """A local PennyLane device, given as an instance or by name."""

    def __init__(self, device: Any) -> None:
        super().__init__(device, device if isinstance(device, str) else device.name)

    def runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        return MeteredRunner(self._unmetered(context, options), context, self.cost)

    def null_runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        return MeteredRunner(NullRunner(self._unmetered(context, options)), context, self.cost)

    def cost(self, batch: Batch) -> Usage:
        """IBM's quick formula: 2 s a job and 0.35 ms a shot. Exact values count only circuits."""
        structure, circuits, shots = batch.structure, len(batch), 0
        if batch.shots is not None:
            n_settings = len(settings_for(structure.words)) or 1
            circuits, shots = circuits * n_settings, int(batch.shots.sum()) * n_settings
        jobs = self._n_jobs(circuits, shots)
        seconds = self.cost_model.job_seconds * jobs + _SHOT_SECONDS * shots
        return Usage(circuits, shots, jobs, seconds, *_depth_and_entanglers(structure.gates))

    def identity(self) -> list[Any]:
        if isinstance(self.device, str):
            return [self.device]
        device = getattr(self.device, "target_device", self.device)
        backend = device.backend if is_from_qiskit(device) else None
        public = {key: value for key, value in vars(device).items() if key[0] != "_"}
        settings = {k: v for k, v in public.items() if isinstance(v, str | int | float)}
        shots = self.device.shots.total_shots
        return [self.name, getattr(backend, "name", None), shots, settings, noise_identity(backend)]

    def _n_jobs(self, circuits: int, shots: int) -> int:
        return -(-shots // _LIMITS.executions_per_job)

    def _unmetered(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        if self.name in (*_SEEDED, *_OTHER_DENSE):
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
            device = qp.device(device, wires=n_wires, **keywords)
        if device.wires is not None and len(device.wires) < n_wires:
            raise InputError(
                f"The circuit has {n_wires} qubits, but the device has {len(device.wires)} wires. "
                "Give it more wires, or pass its name."
            )
        return device


class NativeProvider(PennyLaneProvider):
    """`qtsne.qubit`."""

    cost_model = CostModel(base_shots=4)

    def _unmetered(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        return NativeRunner(self._instance(options), options.rng, context.executor)


class PaidPennyLaneProvider(PaidProvider, PennyLaneProvider):
    """Any device that is not known to be local. Its plugin is taken to send a job per circuit."""

    def runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        return JournalledRunner(self._unmetered(context, options), context, self.cost)

    def null_runner(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        return ShiftingRunner(NullRunner(self._unmetered(context, options)), context, self.cost)

    def _unmetered(self, context: "ExecutionContext", options: RunnerOptions) -> Runner:
        runner = super()._unmetered(context, options)
        runner.capabilities = runner.capabilities._replace(
            is_noisy=runner.capabilities.only_samples
        )
        return runner

    def require_metered_qnodes(self) -> None:
        raise InputError(
            f"A QNode on {self.name!r} would not keep to the budget. Choose another device, or "
            "pass assume_local=True if this one costs you nothing."
        )

    def _n_jobs(self, circuits: int, shots: int) -> int:
        return circuits


@lru_cache(maxsize=64)
def _depth_and_entanglers(gates: tuple[Gate, ...]) -> tuple[int, int]:
    depths: dict[int, int] = {}
    for gate in gates:
        depth = 1 + max((depths.get(wire, 0) for wire in gate.wires), default=0)
        depths.update(dict.fromkeys(gate.wires, depth))
    return max(depths.values(), default=0), sum(len(gate.wires) > 1 for gate in gates)
