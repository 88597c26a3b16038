"""Batches on our own simulator, with no tape in between."""

import numpy as np

from pl_qtsne.circuits.batch import Batch
from pl_qtsne.devices.runner import Pullback, Runner
from pl_qtsne.devices.simulator.simulation import Simulation


class NativeRunner(Runner):
    """Adjoint gradients for exact values, and one multinomial draw for a row's shots."""

    def run_with_pullback(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        if batch.shots is not None:
            return super().run_with_pullback(batch)
        simulation = Simulation(batch, differentiable=True)
        return simulation.values.copy(), lambda cotangents, _: simulation.gradient(cotangents)[:2]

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
