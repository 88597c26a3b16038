"""Batches on stock `qiskit.remote`, around the two ways in which it is silently wrong."""

import copy
from typing import Any

import numpy as np
import pennylane as qp
from pennylane.tape import QuantumScript

from pl_qtsne.backends.fake.backends import is_local_backend
from pl_qtsne.execution.stock import StockRunner, is_from_qiskit


def is_stock_remote(device: Any) -> bool:
    """Whether this is the device of pennylane-qiskit that goes through IBM's primitives."""
    return is_from_qiskit(device) and not hasattr(device, "target_device")


class RemoteRunner(StockRunner):
    """Works on a twin of the user's device, which is left as it was.

    The device takes a wire's label for its qubit, so the twin's wires are 0, 1, …. With a seed it
    gives every circuit the same noise, so each circuit gets a seed of its own.
    """

    def __init__(self, device: Any, rng: np.random.Generator) -> None:
        twin = copy.copy(device)
        twin._wires = qp.wires.Wires(range(len(device.wires)))
        super().__init__(twin, rng)

    def _execute(self, tapes: list[QuantumScript], diff_method: str | None = None) -> Any:
        twin: Any = self.device
        if not is_local_backend(twin.backend):
            return super()._execute(tapes, diff_method)
        rows, stack = qp.transforms.broadcast_expand(tapes)
        users_own, results = twin._kwargs, []
        try:
            for row in rows:
                seed = {"seed_simulator": int(self.rng.integers(1, 2**31))}
                twin._kwargs = users_own | {"simulator": users_own.get("simulator", {}) | seed}
                results += super()._execute([row], diff_method)
        finally:
            twin._kwargs = users_own
        return stack(results)
