"""The runner interface: expectation values, their gradient, overlap tests and single shots."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from pennylane.devices import Device

from pl_qtsne.circuits.batch import Batch, row_chunks
from pl_qtsne.circuits.light_cone import circuits_to_sample
from pl_qtsne.circuits.overlap_tests import OverlapObservable
from pl_qtsne.circuits.readouts import Shots
from pl_qtsne.gradients.parameter_shift import shift_gradient

# From (rows, words) cotangents and a trainable mask to the gradients by `shared` and `varying`.
Pullback = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
OverlapTests = Sequence[tuple[Batch, OverlapObservable]]

DEFAULT_SHOTS = 1024
USUAL_GATE_ERROR = 0.005  # of a two-qubit gate and its rotations, where a device states none


class Capabilities(NamedTuple):
    """What a device can do."""

    only_samples: bool = False
    default_shots: int | None = None  # those that the user gave the device or its config
    is_native: bool = False  # whether it is `qtsne.qubit`
    is_chip: bool = False  # whether it has physical qubits, and can pack circuits on them
    is_noisy: bool = False  # whether its gates have errors
    prepares_by_gates: bool = False  # whether amplitudes must be decomposed into gates
    corrects_self_overlap: bool = False  # whether overlap tests are scaled by the self-overlaps


class Runner(ABC):
    """Runs batches on one PennyLane device."""

    def __init__(
        self, device: Device, rng: np.random.Generator, capabilities: Capabilities
    ) -> None:
        self.device, self.rng, self.capabilities = device, rng, capabilities

    @abstractmethod
    def run(self, batch: Batch) -> np.ndarray:
        """The (rows, words) expectation values: from fresh shots if the batch has any."""

    @abstractmethod
    def run_tests(self, tests: OverlapTests) -> list[np.ndarray]:
        """The mean outcome of each row of each overlap test."""

    @abstractmethod
    def sample(self, batches: Sequence[Batch], n_read: int) -> list[Shots]:
        """Single shots of the first `n_read` wires. All rows have equal shots.

        With `copies`, the rows are a multiple of their number, and take them in turn.
        """

    def layout(self, n_wires: int) -> list[int] | None:
        """The physical qubit of each wire, if the device is a chip."""
        return None

    def copies(self, n_wires: int) -> list[list[int]]:
        """The layout of each copy, if the device runs a circuit many times side by side."""
        return []

    def gate_error(self, n_wires: int) -> float:
        """−ln of the fidelity of a two-qubit gate with its rotations, on a noisy device."""
        return USUAL_GATE_ERROR

    def signals(self, batch: Batch) -> np.ndarray | None:
        """The share of each word's value that errors leave, if the device has a calibration."""
        return None

    def has_device_gradient(self, batch: Batch) -> bool:
        """Whether the device differentiates this batch itself, with no shifted rows."""
        return False

    def run_with_pullback(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        """`run`, and its vector-Jacobian product. The default is parameter-shift."""
        return self.run(batch), partial(shift_gradient, self.run, batch)


class PennyLaneRunner(Runner):
    """Estimates expectation values from a device's outcome frequencies in each basis."""

    def run(self, batch: Batch) -> np.ndarray:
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

    def run_tests(self, tests: OverlapTests) -> list[np.ndarray]:
        return [self._run_test(batch, observable) for batch, observable in tests]

    def sample(self, batches: Sequence[Batch], n_read: int) -> list[Shots]:
        return [Shots.unmitigated(self._bits(batch, n_read)) for batch in batches]

    @abstractmethod
    def _bits(self, batch: Batch, n_read: int) -> np.ndarray:
        """The (rows, shots, n_read) outcomes of Z on the first wires."""

    @abstractmethod
    def _run_test(self, batch: Batch, observable: OverlapObservable) -> np.ndarray:
        """The (rows,) results of one overlap test."""

    @abstractmethod
    def _exact(self, batch: Batch) -> np.ndarray:
        """The (rows, words) expectation values of a batch without shots."""

    @abstractmethod
    def _frequencies(self, batch: Batch, wires: list[int]) -> np.ndarray:
        """The (rows, 2**len(wires)) frequencies of the outcomes of Z on `wires`."""
