"""Batches on our own simulator, with no tape in between."""

import numpy as np

from pl_qtsne.circuits.batch import Batch, row_chunks
from pl_qtsne.circuits.overlap_tests import Verdict
from pl_qtsne.devices.runner import Pullback, Runner
from pl_qtsne.devices.simulator.simulation import Simulation


class NativeRunner(Runner):
    """Adjoint gradients for exact values, and one multinomial draw for a row's shots."""

    def has_own_gradient(self, batch: Batch) -> bool:
        return batch.shots is None

    def run_with_pullback(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        if not self.has_own_gradient(batch):
            return super().run_with_pullback(batch)
        simulation = Simulation(batch, differentiable=True)
        return simulation.values.copy(), lambda cotangents, _: simulation.gradient(cotangents)[:2]

    def mean_verdict(self, batch: Batch, verdict: Verdict) -> np.ndarray:
        shape = (2,) * batch.structure.n_wires
        by_outcome = np.broadcast_to(verdict.of(np.indices(shape, sparse=True)), shape).ravel()
        means = np.empty(len(batch))
        for rows in row_chunks(len(batch), len(by_outcome)):
            means[rows] = np.einsum("ij,j", Simulation(batch.take(rows)).probabilities, by_outcome)
        if batch.shots is None:
            return means
        span = 1 - verdict.low
        passed = self.rng.binomial(batch.shots, np.clip((means - verdict.low) / span, 0, 1))
        return verdict.low + span * passed / batch.shots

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
