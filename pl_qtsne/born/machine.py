"""The Born machine as a scikit-learn density estimator."""

from itertools import pairwise
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from pl_qtsne._kernels.simd import WIDTH
from pl_qtsne.born import descent
from pl_qtsne.born.likelihood import Likelihood, working_bytes
from pl_qtsne.born.samples import as_bits, distribution, entropy
from pl_qtsne.born.state import MatrixProductState, bond_sizes
from pl_qtsne.errors import require_count, require_memory, require_positive
from pl_qtsne.loading.compilation import compile_states
from pl_qtsne.seeds import generator
from pl_qtsne.states.base import States
from pl_qtsne.states.compiled import CompiledStates

_FIRST_NOISE = 0.3


class BornMachine(DensityMixin, BaseEstimator):
    """P(x) = |ψ(x)|² for a complex matrix product state ψ, fitted by maximum likelihood.

    Column k of the samples is site k of the chain. The likelihood has many local optima, so `fit`
    trains eight random starts side by side and keeps the best.

    Args:
        bond_dimension: The largest bond. The mutual information across a bond is at most
            2 log(bond_dimension).
        max_iter: The most steps of L-BFGS.
        tol: Training stops early once its remaining steps would gain fewer nats than this.
        random_state: A seed for the starts.

    Attributes:
        state_: The fitted `MatrixProductState`.
        kl_divergence_: KL(p ‖ P) in nats, for the frequencies p of the training samples.
        history_: That divergence for the kept start, before training and after each step.
        n_iter_: The steps taken.

    Examples:
        >>> from pl_qtsne.born import BornMachine
        >>> machine = BornMachine(bond_dimension=2, random_state=0).fit([[0, 0], [1, 1]])
        >>> machine.probabilities().round(2)
        array([0.5, 0. , 0. , 0.5])
    """

    def __init__(
        self,
        bond_dimension: int = 8,
        *,
        max_iter: int = 500,
        tol: float = 1e-4,
        random_state: Any = None,
    ) -> None:
        self.bond_dimension = bond_dimension
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, samples: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Minimise −Σ_x p(x) log P(x) over rows of 0 and 1. `y` is ignored."""
        max_iter, tol = require_count("max_iter", self.max_iter), require_positive("tol", self.tol)
        bits, rng = as_bits(samples), generator(self.random_state)
        bonds = bond_sizes(bits.shape[1], self.bond_dimension)
        rows, frequencies = distribution(bits, sample_weight)
        point_bytes = 32 * WIDTH * int(bonds[:-1] @ bonds[1:])
        require_memory(
            descent.COPIES * point_bytes + working_bytes(len(rows), bonds),
            f"A fit of {bits.shape[1]:,} sites with bond_dimension={self.bond_dimension}",
            "Lower bond_dimension, or fit fewer samples.",
        )
        validate_data(self, samples, skip_check_array=True)  # records the columns' names
        loss = Likelihood(rows, frequencies, bonds)
        start = loss.pack([_first_cores(bonds, rng) for _ in range(WIDTH)])
        points, losses = descent.minimize(loss, start, max_iter, tol)
        best = int(losses[-1].argmin())
        self.state_ = MatrixProductState(loss.unpack(points, best))
        self.history_ = (losses[:, best] - entropy(frequencies)).clip(min=0)
        self.kl_divergence_ = float(self.history_[-1])
        self.n_iter_ = len(losses) - 1
        return self

    def score_samples(self, samples: Any) -> np.ndarray:
        """log P(x) of each row."""
        return self._state().log_probabilities(self._bits(samples))

    def score(self, samples: Any, y: Any = None) -> float:
        """The mean of log P(x). `y` is ignored."""
        return float(self.score_samples(samples).mean())

    def probabilities(self) -> np.ndarray:
        """P(x) of all 2^n bitstrings, with site 0 as the highest bit."""
        return self._state().probabilities()

    def kl_divergence(self, samples: Any, sample_weight: Any = None) -> float:
        """KL(p ‖ P) in nats, for the samples' frequencies p."""
        return self._state().kl_divergence(self._bits(samples), sample_weight)

    def sample(self, n_samples: int = 1, random_state: Any = None) -> np.ndarray:
        """Exact, independent draws from P, one a row."""
        return self._state().sample(n_samples, random_state)

    def to_circuit(
        self, fidelity: float = 0.99, max_two_qubit_gates: int | None = None, **options: Any
    ) -> CompiledStates:
        """The trained state as one circuit, whose qubit k is column k. See `compile_states`.

        Examples:
            >>> from pl_qtsne.born import BornMachine
            >>> machine = BornMachine(2, random_state=0).fit([[0, 0, 0], [1, 1, 1]])
            >>> machine.to_circuit().to_qiskit()[0].count_ops()["cz"]
            2
        """
        states = States.from_mps([self._state().cores])
        return compile_states(states, fidelity, max_two_qubit_gates, **options)

    def _state(self) -> MatrixProductState:
        check_is_fitted(self, "state_")
        return self.state_

    def _bits(self, samples: Any) -> np.ndarray:
        """Also refuses a table whose named columns are in another order than in `fit`."""
        bits = as_bits(samples, self.n_features_in_)
        validate_data(self, samples, reset=False, skip_check_array=True)
        return bits


def _first_cores(bonds: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Initial cores: identity matrices plus small complex Gaussian noise."""
    spread = _FIRST_NOISE / np.sqrt(bonds.max())
    return [
        np.eye(left, right)[:, None] + rng.normal(0, spread, (left, 2, 2 * right)).view(complex)
        for left, right in pairwise(bonds)
    ]
