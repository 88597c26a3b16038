"""Shadows as the input of a trained circuit.

A hundred states of a few hundred noisy readouts each are easily told apart by their noise alone,
and a map that does so fails on fresh shots. So training sees denoised values with fresh noise.
"""

import numpy as np
import torch

from pl_qtsne._kernels.linear import linear
from pl_qtsne.circuits.layered import Angles, AnsatzCircuit
from pl_qtsne.circuits.preparation import Preparation
from pl_qtsne.circuits.readouts import Word
from pl_qtsne.measure.shadow_circuits import ShadowRunner
from pl_qtsne.nn.circuit_function import expectations
from pl_qtsne.states.shadows import Shadows


class ShadowInput:
    """Shadows on the wires of one layer, with the estimates that its light cones need."""

    def __init__(self, shadows: Shadows, order: np.ndarray) -> None:
        self.n_shots, self._runner = shadows.n_shots, ShadowRunner(shadows, order)
        rows = np.arange(len(shadows))
        self._no_gates = Preparation(rows, shadows.n_qubits, (), np.zeros((len(rows), 0)))
        self._signal: tuple[torch.Tensor, torch.Tensor] | None = None

    def require_support(
        self, circuit: AnsatzCircuit, weights: torch.Tensor, words: tuple[Word, ...]
    ) -> None:
        """Refuse a circuit whose light cones are too wide for these shots."""
        self._runner.plan_for(self._angles(circuit, weights, words)[0].structure)

    def read(
        self, circuit: AnsatzCircuit, weights: torch.Tensor, words: tuple[Word, ...]
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The words' estimates after the circuit, and their variances."""
        both = expectations(self._angles(circuit, weights, words), self._runner, None)
        return both[:, : len(words)], both[:, len(words) :].detach()

    def redrawn(
        self,
        values: torch.Tensor,
        variances: torch.Tensor,
        shots: int | None,
        rng: np.random.Generator,
    ) -> torch.Tensor:
        """Values as another run of `shots` might give them, or of as many as the shadows have."""
        if self._signal is None:
            self._signal = _signal_of(values.detach().numpy(), variances.numpy())
        left, right = self._signal
        spread = np.sqrt(variances.numpy() * self.n_shots / (shots or self.n_shots))
        return linear(left, linear(right, values), spread * rng.standard_normal(spread.shape))

    def _angles(
        self, circuit: AnsatzCircuit, weights: torch.Tensor, words: tuple[Word, ...]
    ) -> list[Angles]:
        return circuit.after([self._no_gates], weights.double(), words)


def _signal_of(values: np.ndarray, variances: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    """Two factors of the matrix that takes the states' noisy values to estimates of the true ones.

    It keeps the mean, and shrinks each singular value as is optimal for a matrix of low rank in
    white noise (Gavish and Donoho).
    """
    whitened = (values - values.mean(axis=0)) / np.sqrt(variances.mean(axis=0) * max(values.shape))
    directions, sizes, _ = np.linalg.svd(whitened, full_matrices=False)
    ratio = min(values.shape) / max(values.shape)
    kept = sizes > 1 + np.sqrt(ratio)
    shares = np.sqrt((sizes[kept] ** 2 - ratio - 1) ** 2 - 4 * ratio) / sizes[kept] ** 2
    basis = np.column_stack([np.full(len(values), len(values) ** -0.5), directions[:, kept]])
    return torch.tensor(basis * [1, *shares]), torch.tensor(basis.T)
