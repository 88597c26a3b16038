"""A Gaussian-kernel model of all overlaps, fitted to few shots on a subset of the pairs.

Each state is a point x_i with an offset c_i, and F_ij = exp(−|x_i − x_j|² − c_i² − c_j²).
With no offsets, that is exact for coherent states, and holds to second order for any states that
are near each other. An offset absorbs what sets a state apart from all others. A state's point is
fixed by the shots of all its pairs, so an overlap has less noise than its own shots have.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.sparse import csr_array, eye_array
from sklearn.utils.extmath import randomized_svd

from pl_qtsne._kernels.threads import one_blas_thread

_DIMENSIONS = 32
_RIDGE = 5.0  # empties the dimensions that would hold only noise
_STEPS = 60
_LEAST_PASS, _LEAST_FAIL = 1e-3, 1e-4  # bounds on a shot's probabilities, to keep the loss finite
_FIRST_OFFSET = 0.05


class PairCounts(NamedTuple):
    """(pairs,) arrays of overlap tests. A shot passes with probability `base + slope · F`."""

    first: np.ndarray
    second: np.ndarray
    shots: np.ndarray
    passed: np.ndarray
    base: np.ndarray
    slope: np.ndarray

    def plus(self, other: "PairCounts") -> "PairCounts":
        return PairCounts(*map(np.concatenate, zip(self, other, strict=True)))


class OverlapModel:
    """The model, initialised by a truncated SVD of the counts of uniformly chosen pairs."""

    @one_blas_thread()
    def __init__(self, n_states: int, counts: PairCounts) -> None:
        estimates = (counts.passed / counts.shots - counts.base) / counts.slope
        sampled = 2 * len(estimates) / (n_states * (n_states - 1))
        mean, shape = estimates.mean(), (n_states, n_states)
        upper = csr_array(((estimates - mean) / sampled, (counts.first, counts.second)), shape)
        matrix = upper + upper.T + (1 - mean) * eye_array(n_states)
        axes, weights, _ = randomized_svd(matrix, min(_DIMENSIONS, n_states), random_state=0)
        self._coordinates = np.column_stack(
            [axes * np.sqrt(weights / 2), np.full(n_states, _FIRST_OFFSET)]
        )

    @one_blas_thread()
    def fit(self, counts: PairCounts) -> None:
        """Maximise the ridge-penalised likelihood of the counts by L-BFGS, from the last fit."""
        shape, failed = self._coordinates.shape, counts.shots - counts.passed
        identity = eye_array(shape[0], format="csr")
        differences = identity[counts.first] - identity[counts.second]
        sums = abs(differences)
        squeeze = 1 - _LEAST_PASS - _LEAST_FAIL
        base, slope = _LEAST_PASS + squeeze * counts.base, squeeze * counts.slope

        def negative_log_likelihood(flat: np.ndarray) -> tuple[float, np.ndarray]:
            coordinates = flat.reshape(shape)
            steps, offsets = differences @ coordinates[:, :-1], coordinates[:, -1]
            signal = slope * np.exp(-np.einsum("ij,ij->i", steps, steps) - sums @ offsets**2)
            chance = base + signal
            value = -counts.passed @ np.log(chance) - failed @ np.log1p(-chance)
            pull = signal * (counts.passed / chance - failed / (1 - chance))
            steps *= pull[:, None]
            gradients = np.column_stack([differences.T @ steps, offsets * (pull @ sums)])
            return value + _RIDGE * flat @ flat, 2 * (gradients.ravel() + _RIDGE * flat)

        options = {"maxiter": _STEPS}
        best = minimize(
            negative_log_likelihood,
            self._coordinates.ravel(),
            jac=True,
            method="L-BFGS-B",
            options=options,
        )
        self._coordinates = best.x.reshape(shape)

    def overlaps(self) -> np.ndarray:
        """The model's (N, N) overlaps."""
        points, lengths = self._coordinates[:, :-1].copy(), np.square(self._coordinates).sum(axis=1)
        exponents = points @ points.T
        for row, length in zip(exponents, lengths, strict=True):
            row[:] = 2 * row - (length + lengths)
        np.fill_diagonal(exponents, 0)
        return np.exp(exponents.clip(max=0, out=exponents), out=exponents)
