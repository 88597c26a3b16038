"""What every device offers to the model: the words of a batch, and their gradient."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pennylane as qp
from pennylane.devices import Device

from pl_qtsne.circuits.batch import Batch, Structure, row_chunks
from pl_qtsne.circuits.light_cone import circuits_to_sample
from pl_qtsne.circuits.overlap_tests import Verdict
from pl_qtsne.gradients.parameter_shift import shift_gradient

# From d/d(words) and a mask of the slots that are wanted, to d/d(shared) and d/d(varying).
Pullback = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


class Runner(ABC):
    """Runs batches on one PennyLane device."""

    prepares_by_gates = False  # whether amplitudes reach the device only as gates

    def __init__(self, device: Device, rng: np.random.Generator) -> None:
        self.device, self.rng = device, rng

    @property
    def only_samples(self) -> bool:
        """Whether the device needs shots."""
        return bool(self.device.shots)

    @property
    def default_shots(self) -> int | None:
        """The shots that the device or its config asks for when a call gives none."""
        return self.device.shots.total_shots

    @property
    def corrects_self_overlap(self) -> bool:
        """Whether fidelity tests are scaled by each pure state's measured overlap with itself."""
        return False

    def layouts(self, structure: Structure) -> list[list[int]]:
        """The qubits of each copy on which a batch with bundles runs, where there are qubits."""
        return []

    def copies(self, structure: Structure) -> int:
        """How many rows of a batch with bundles run side by side."""
        return max(1, len(self.layouts(structure)))

    def wire_map(self, n_wires: int) -> dict[int, Any]:
        """The device's label for each of the model's wires, where they differ."""
        labels = self.device.wires
        if not labels or set(range(n_wires)) <= set(labels):
            return {}
        return dict(enumerate(labels[:n_wires]))

    def queue(self, function: Callable[[], object], n_wires: int) -> list[Any]:
        """Apply a quantum function in a QNode of this device, with its parameters as constants."""
        with qp.QueuingManager.stop_recording():
            (tape,), _ = qp.transforms.convert_to_numpy_parameters(qp.tape.make_qscript(function)())
            (tape,), _ = qp.map_wires(tape, self.wire_map(n_wires))
        for operator in tape.operations:
            qp.apply(operator)
        return [qp.apply(measurement) for measurement in tape.measurements]

    def run(self, batch: Batch) -> np.ndarray:
        """<word> for each row and word: exact, or from fresh shots if the batch has shots."""
        if batch.shots is None:
            return self._exact(batch)
        words = batch.structure.words
        values = np.empty((len(batch), len(words)))
        for setting, gates in circuits_to_sample(batch.structure):
            rotated = replace(batch, structure=batch.structure._replace(gates=gates, words=()))
            for rows in row_chunks(len(batch), 2**batch.structure.n_wires):
                frequencies = self._frequencies(rotated.take(rows), setting.wires)
                values[rows, setting.members] = setting.averages(frequencies, words)
        return values

    def has_own_gradient(self, batch: Batch) -> bool:
        """Whether the gradient of this batch takes no shifted rows."""
        return False

    def run_with_pullback(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        """`run`, and a function for its gradient. Parameter-shift serves any device."""
        return self.run(batch), partial(shift_gradient, self.run, batch)

    def mean_verdicts(self, tests: Sequence[tuple[Batch, Verdict]]) -> list[np.ndarray]:
        """`mean_verdict` of several tests, which a device with a queue sends together."""
        return [self.mean_verdict(batch, verdict) for batch, verdict in tests]

    @abstractmethod
    def mean_verdict(self, batch: Batch, verdict: Verdict) -> np.ndarray:
        """The mean over each row's shots, or the exact one, for a structure without words."""

    @abstractmethod
    def _exact(self, batch: Batch) -> np.ndarray:
        """The exact words of a batch without shots."""

    @abstractmethod
    def _frequencies(self, batch: Batch, wires: list[int]) -> np.ndarray:
        """How often each outcome of Z on `wires` comes up in each row's shots."""
