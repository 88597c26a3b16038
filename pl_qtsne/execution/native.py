"""The runner for `qtsne.qubit`, which calls the simulator with no tape in between."""

from concurrent.futures import Executor
from functools import partial

import numpy as np
from pennylane.devices import Device

from pl_qtsne.circuits.batch import Batch, row_chunks
from pl_qtsne.circuits.overlap_tests import OverlapObservable
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.circuits.readouts import diagonal
from pl_qtsne.circuits.windows import draw_words
from pl_qtsne.execution.runner import Capabilities, PennyLaneRunner, Pullback
from pl_qtsne.mps.sampling import sample_bits
from pl_qtsne.parallel import parallel_map
from pl_qtsne.simulator.simulation import Simulation
from pl_qtsne.states.mps import MAX_DENSE_SITES, MpsStates, circuits_as_mps

# A wider state does not fit in memory, so its shots are drawn from the words' exact values.
_MAX_WIRES_SAMPLED_JOINTLY = 28


class NativeRunner(PennyLaneRunner):
    """Adjoint gradients for exact values, and one multinomial draw for a row's shots.

    Fidelity tests are simulated on the `executor`, and their shots are drawn here.
    """

    def __init__(
        self, device: Device, rng: np.random.Generator, executor: Executor | None = None
    ) -> None:
        shots = device.shots.total_shots
        super().__init__(device, rng, Capabilities(bool(shots), shots, is_native=True))
        self._executor = executor

    def run(self, batch: Batch) -> np.ndarray:
        if batch.shots is None or batch.structure.n_wires <= _MAX_WIRES_SAMPLED_JOINTLY:
            return super().run(batch)
        return draw_words(self._exact(batch), batch.structure.words, batch.shots, self.rng)

    def has_device_gradient(self, batch: Batch) -> bool:
        return batch.shots is None

    def run_with_pullback(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        if not self.has_device_gradient(batch):
            return super().run_with_pullback(batch)
        simulation = Simulation(batch, differentiable=True)
        return simulation.values.copy(), lambda cotangents, _: simulation.gradient(cotangents)[:2]

    def _run_test(self, batch: Batch, observable: OverlapObservable) -> np.ndarray:
        parts = map(batch.take, row_chunks(len(batch), 2**batch.structure.n_wires))
        means = np.concatenate(
            [*parallel_map(partial(_exact_means, observable), parts, self._executor)]
        )
        if batch.shots is None:
            return means
        span = 1 - observable.low
        passed = self.rng.binomial(batch.shots, np.clip((means - observable.low) / span, 0, 1))
        return observable.low + span * passed / batch.shots

    def _bits(self, batch: Batch, n_read: int) -> np.ndarray:
        assert batch.shots is not None
        bits = np.empty((len(batch), batch.shots[0], n_read), dtype=np.uint8)
        if (chains := _as_mps(batch)) is not None:
            for rows in row_chunks(len(batch), 512 * batch.shots[0]):
                bits[rows] = sample_bits(chains.tensors[rows], bits.shape[1], self.rng)[
                    ..., :n_read
                ]
            return bits
        shifts = batch.structure.n_wires - 1 - np.arange(n_read)
        for rows in row_chunks(len(batch), 2**batch.structure.n_wires):
            chances = Simulation(batch.take(rows)).probabilities
            for row, own in zip(bits[rows], chances, strict=True):
                row[:] = self.rng.choice(len(own), (len(row), 1), p=own / own.sum()) >> shifts & 1
        return bits

    def _exact(self, batch: Batch) -> np.ndarray:
        return Simulation(batch).values

    def _frequencies(self, batch: Batch, wires: list[int]) -> np.ndarray:
        assert batch.shots is not None
        n_wires = batch.structure.n_wires
        probabilities = Simulation(batch).probabilities.reshape(-1, *(2,) * n_wires)
        unread = tuple(1 + wire for wire in range(n_wires) if wire not in wires)
        marginal = probabilities.sum(axis=unread).reshape(len(batch), -1)
        counts = self.rng.multinomial(batch.shots, marginal / marginal.sum(axis=1, keepdims=True))
        return counts / batch.shots[:, None]


def _as_mps(batch: Batch) -> MpsStates | None:
    """The batch's states, if they are wide and its circuit is shallow."""
    n_wires, gates, _ = batch.structure
    if n_wires <= MAX_DENSE_SITES or batch.amplitudes is not None:
        return None
    return circuits_as_mps([Preparation(np.arange(len(batch)), n_wires, gates, batch.table())])


def _exact_means(observable: OverlapObservable, batch: Batch) -> np.ndarray:
    probabilities = Simulation(batch).probabilities  # first, as it refuses what is too wide
    by_outcome = diagonal(observable.factors, range(batch.structure.n_wires))
    return np.einsum("ij,j", probabilities, by_outcome)
