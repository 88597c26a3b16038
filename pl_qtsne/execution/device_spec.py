"""The device spec of one layer or measurement: an execution context, shots and a generator."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np
import pennylane as qp

from pl_qtsne.errors import require_count
from pl_qtsne.execution.context import ExecutionContext
from pl_qtsne.execution.provider import RunnerOptions
from pl_qtsne.execution.runner import DEFAULT_SHOTS, Runner
from pl_qtsne.execution.stock import wire_map

MAX_SHOTS = 10**9


class DeviceSpec:
    """Makes a runner for each circuit width. The default is `qtsne.qubit` without shots.

    Args:
        n_wires: A width that the device is checked for at once.
        default_shots: For a device that only samples, where neither it nor `shots` gives any.
        packed, prefer_exact: As in `RunnerOptions`.
    """

    def __init__(
        self,
        context: ExecutionContext | None = None,
        shots: int | None = None,
        rng: np.random.Generator | None = None,
        *,
        n_wires: int = 1,
        default_shots: int | None = None,
        packed: bool = False,
        prefer_exact: bool = False,
    ) -> None:
        self.shots, self.packed = require_shots("shots", shots), packed
        self.context, rng = context or ExecutionContext(), rng or np.random.default_rng(0)
        self._options = RunnerOptions(n_wires, rng, packed, prefer_exact and not shots)
        self._runners: dict[int, Runner] = {}
        self.capabilities = self.runner(n_wires).capabilities
        if self.shots is None and self.capabilities.only_samples:
            self.shots = self.capabilities.default_shots or default_shots or DEFAULT_SHOTS

    @property
    def is_exact_simulator(self) -> bool:
        """Whether this is `qtsne.qubit` without shots, where any exact shortcut may be taken."""
        return self.capabilities.is_native and self.shots is None

    def runner(self, n_wires: int) -> Runner:
        if n_wires not in self._runners:
            shared = (r for r in self._runners.values() if r.capabilities.is_chip)  # for any width
            options = self._options._replace(n_wires=n_wires)
            self._runners[n_wires] = next(shared, None) or self.context.runner(options)
        return self._runners[n_wires]

    def qnode(self, function: Callable[..., object], n_wires: int) -> qp.QNode:
        """A QNode of a quantum function on wires 0 to n_wires − 1, with constant parameters."""
        self.context.provider.require_metered_qnodes()
        device = self.runner(n_wires).device

        @wraps(function)
        def circuit(*arguments: Any, **keywords: Any) -> Any:
            with qp.QueuingManager.stop_recording():
                with qp.queuing.AnnotatedQueue() as queue:
                    returned = function(*arguments, **keywords)
                tape = qp.tape.QuantumScript.from_queue(queue)
                (tape,), _ = qp.transforms.convert_to_numpy_parameters(tape)
                (tape,), _ = qp.map_wires(tape, wire_map(device, n_wires))
            for operator in tape.operations:
                qp.apply(operator)
            measurements = [qp.apply(measurement) for measurement in tape.measurements]
            return measurements if isinstance(returned, list) else measurements[0]

        return qp.QNode(circuit, device, shots=self.shots)

    def __getstate__(self) -> dict[str, Any]:
        """Without the runners, whose devices may hold a job's threads or IBM's token."""
        return vars(self) | {"_runners": {}}


def require_shots(name: str, value: int | None) -> int | None:
    """Return `value` if it is None or a number of shots, and refuse it otherwise."""
    return None if value is None else require_count(name, value, highest=MAX_SHOTS)
