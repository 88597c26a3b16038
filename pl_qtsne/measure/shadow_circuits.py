"""Expectation values after a circuit, estimated from the classical shadows of its inputs."""

from typing import NamedTuple

import numpy as np

from pl_qtsne._kernels.threads import one_blas_thread
from pl_qtsne.circuits.batch import Batch, Structure
from pl_qtsne.errors import TooLargeError, require_memory
from pl_qtsne.execution.runner import Pullback
from pl_qtsne.measure.evolved_words import EvolvedWords, Wires
from pl_qtsne.states.shadows import Shadows

MAX_CONE_WIRES = 6
_ADVICE = " Use fewer layers, or observables on fewer qubits."


class _Plan(NamedTuple):
    words: EvolvedWords
    estimates: list[tuple[np.ndarray, np.ndarray]]  # each group's (states, 4^k) means and variances


class ShadowRunner:
    """Runs batches of shared angles as a `Runner` does, but with no device.

    For W words it gives 2W columns: their values, and then their variances, which have no gradient.
    """

    def __init__(self, shadows: Shadows, order: np.ndarray) -> None:
        self.shadows, self._order = shadows, order
        self._plans: dict[Structure, _Plan] = {}

    def run(self, batch: Batch) -> np.ndarray:
        return self.run_with_pullback(batch)[0]

    @one_blas_thread()
    def run_with_pullback(self, batch: Batch) -> tuple[np.ndarray, Pullback]:
        words, estimates = self.plan_for(batch.structure)
        by_group, to_angles = words.coefficients(batch.shared)
        means, variances = np.empty((2, len(batch), len(batch.structure.words)))
        for group, (own, noise), factors in zip(words.groups, estimates, by_group, strict=True):
            means[:, group.members] = own @ factors.T
            variances[:, group.members] = noise @ np.float32(factors.T**2)

        @one_blas_thread()
        def pullback(cotangents: np.ndarray, _: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            by_shared = to_angles(
                cotangents[:, group.members].T @ own
                for group, (own, _) in zip(words.groups, estimates, strict=True)
            )
            return by_shared, np.zeros_like(batch.varying)

        return np.hstack([means, variances]), pullback

    def plan_for(self, structure: Structure) -> _Plan:
        """The cones and the estimates that they need. Refuses what the shots cannot support."""
        if structure not in self._plans:
            words = EvolvedWords(structure)
            self._require_support([len(group.wires) for group in words.groups])
            self._plans[structure] = _Plan(words, [self._estimates(g.wires) for g in words.groups])
        return self._plans[structure]

    def _require_support(self, widths: list[int]) -> None:
        subject = "A readout of this circuit depends on"
        self.shadows.require_weight(max(widths), subject, _ADVICE)
        if max(widths) > MAX_CONE_WIRES:
            raise TooLargeError(
                f"{subject} {max(widths)} qubits, and the limit for shadows is {MAX_CONE_WIRES}."
                f"{_ADVICE}"
            )
        size = sum(4**width for width in widths)
        require_memory(16 * len(self.shadows) * size, "Reading the shadows", _ADVICE.strip())

    def _estimates(self, wires: Wires) -> tuple[np.ndarray, np.ndarray]:
        estimates = self.shadows.all_estimates(self._order[list(wires)].tolist())
        variances = (1 / estimates.shots).astype(np.float32)  # every step reads them from memory
        variances[:, 0] = 0
        return estimates.means, variances
