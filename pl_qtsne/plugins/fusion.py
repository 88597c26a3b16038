"""A tape's gates as one operator, since PennyLane copies every operator twice for a gradient."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import pennylane as qp
from pennylane.devices.preprocess import null_postprocessing
from pennylane.operation import Operation, Operator
from pennylane.tape import QuantumScript
from pennylane.wires import Wires

from pl_qtsne.circuits.batch import Hashed, map_wires
from pl_qtsne.circuits.gates import NAMED_GATES, ROTATIONS, Gate, as_gate, operators

_MIN_GATES = 12  # fewer are faster as they are


class Layout(NamedTuple):
    """Gates, and the positions of those whose angle is `shared` by all rows or `varying`."""

    gates: tuple[Gate, ...]
    shared: list[int]
    varying: list[int]

    @classmethod
    def of(cls, steps: Sequence[Operator]) -> "Layout":
        """For operators that `decompose` has left. Parameter indices count as in a `Batch`."""
        shared, varying = list[int](), list[int]()
        for k, step in enumerate(steps):
            if step.name in ROTATIONS:
                (varying if getattr(step.data[0], "ndim", 0) else shared).append(k)
        param_indices = {k: param_index for param_index, k in enumerate(shared + varying)}
        gates = Hashed(as_gate(step, param_indices.get(k)) for k, step in enumerate(steps))
        return cls(gates, shared, varying)


class GateSequence(Operation):
    """Gates with (angles,) shared and (rows, angles) varying angles, or (0,) if none vary."""

    ndim_params = (1, 1)

    def __init__(
        self, shared: Any, varying: Any, wires: Any, gates: tuple[Gate, ...], labels: Wires
    ) -> None:
        self.hyperparameters.update(gates=gates, labels=labels)
        super().__init__(shared, varying, wires=wires)
        self._batch_size = len(varying) or None

    @property
    def gates(self) -> tuple[Gate, ...]:
        """The gates on this operator's present wires."""
        return _moved(self.hyperparameters["gates"], self.hyperparameters["labels"], self.wires)

    def decomposition(self) -> list[Operator]:
        shared, varying = self.data
        return operators(self.gates, [*shared, *qp.math.transpose(varying)])


@qp.ops.functions.bind_new_parameters.register
def _(operator: GateSequence, parameters: Sequence[Any]) -> GateSequence:
    """PennyLane's default would make a deep copy of the gates."""
    shared, varying = parameters
    return GateSequence(shared, varying, operator.wires, **operator.hyperparameters)


@lru_cache(maxsize=64)
def _moved(gates: tuple[Gate, ...], labels: Wires, wires: Wires) -> tuple[Gate, ...]:
    return Hashed(map_wires(gates, dict(zip(labels, wires, strict=True))))


@qp.transform
def fuse_gates(tape: QuantumScript, interface: str) -> Any:
    """Replace the named gates after any state preparation by one `GateSequence`."""
    start = int(bool(tape.operations) and isinstance(tape.operations[0], qp.StatePrep))
    steps = tape.operations[start:]
    if len(steps) < _MIN_GATES or not all(step.name in NAMED_GATES for step in steps):
        return (tape,), null_postprocessing
    gates, *positions = Layout.of(steps)
    shared, varying = ([steps[k].data[0] for k in some] for some in positions)
    if len({len(angle) for angle in varying}) > 1:
        return (tape,), null_postprocessing  # PennyLane reports the sizes that differ
    labels = Wires(list(dict.fromkeys(wire for gate in gates for wire in gate.wires)))
    with qp.QueuingManager.stop_recording():
        tables = _stacked(shared, interface), _stacked(varying, interface)
        sequence = GateSequence(*tables, labels, gates, labels)
    return (tape.copy(operations=[*tape.operations[:start], sequence]),), null_postprocessing


def _stacked(angles: list[Any], interface: str) -> Any:
    if not angles:
        return np.empty(0)
    if interface != "torch":
        return qp.math.stack(angles, axis=-1)
    import torch  # here, so that loading the plugin does not wait for it

    tensors = [a if torch.is_tensor(a) else torch.tensor(np.array(a, float)) for a in angles]
    if devices := [tensor.device for tensor in tensors if not tensor.is_cpu]:
        tensors = [tensor.to(devices[0]) for tensor in tensors]
    return torch.stack(tensors, dim=-1)
