"""A smooth model of all overlaps, fitted to few shots on some of the pairs.

Each state is a point x_i with a height c_i of its own, and F_ij = exp(−|x_i − x_j|² − c_i² − c_j²).
With no heights, that is exact for coherent states, and holds to second order for any states that
are near each other. A height takes up what sets a state apart from all others. A state's place is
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
_LEAST_PASS, _LEAST_FAIL = 1e-3, 1e-4  # no single shot is beyond belief
_FIRST_HEIGHT = 0.05


class Tally(NamedTuple):
    """Pairs and their shots, each of which passes with the chance `base + slope · F`."""

    first: np.ndarray
    second: np.ndarray
    shots: np.ndarray
    passed: np.ndarray
    base: np.ndarray
    slope: np.ndarray

    def plus(self, other: "Tally") -> "Tally":
        return Tally(*map(np.concatenate, zip(self, other, strict=True)))


class OverlapModel:
    """Starts from the principal components of a tally whose pairs were chosen blindly."""

    @one_blas_thread()
    def __init__(self, n_states: int, tally: Tally) -> None:
        estimates = (tally.passed / tally.shots - tally.base) / tally.slope
        sampled = 2 * len(estimates) / (n_states * (n_states - 1))
        mean, shape = estimates.mean(), (n_states, n_states)
        upper = csr_array(((estimates - mean) / sampled, (tally.first, tally.second)), shape)
        matrix = upper + upper.T + (1 - mean) * eye_array(n_states)
        axes, weights, _ = randomized_svd(matrix, min(_DIMENSIONS, n_states), random_state=0)
        self._places = np.column_stack(
            [axes * np.sqrt(weights / 2), np.full(n_states, _FIRST_HEIGHT)]
        )

    @one_blas_thread()
    def fit(self, tally: Tally) -> None:
        """Move the states towards where the shots are most likely."""
        shape, failed = self._places.shape, tally.shots - tally.passed
        identity = eye_array(shape[0], format="csr")
        differences = identity[tally.first] - identity[tally.second]
        sums = abs(differences)
        squeeze = 1 - _LEAST_PASS - _LEAST_FAIL
        base, slope = _LEAST_PASS + squeeze * tally.base, squeeze * tally.slope

        def surprise(flat: np.ndarray) -> tuple[float, np.ndarray]:
            places = flat.reshape(shape)
            steps, heights = differences @ places[:, :-1], places[:, -1]
            signal = slope * np.exp(-np.einsum("ij,ij->i", steps, steps) - sums @ heights**2)
            chance = base + signal
            value = -tally.passed @ np.log(chance) - failed @ np.log1p(-chance)
            pull = signal * (tally.passed / chance - failed / (1 - chance))
            steps *= pull[:, None]
            slopes = np.column_stack([differences.T @ steps, heights * (pull @ sums)])
            return value + _RIDGE * flat @ flat, 2 * (slopes.ravel() + _RIDGE * flat)

        options = {"maxiter": _STEPS}
        best = minimize(
            surprise, self._places.ravel(), jac=True, method="L-BFGS-B", options=options
        )
        self._places = best.x.reshape(shape)

    def overlaps(self) -> np.ndarray:
        """The (states, states) matrix."""
        points, lengths = self._places[:, :-1].copy(), np.square(self._places).sum(axis=1)
        exponents = points @ points.T
        for row, length in zip(exponents, lengths, strict=True):
            row[:] = 2 * row - (length + lengths)
        np.fill_diagonal(exponents, 0)
        return np.exp(exponents.clip(max=0, out=exponents), out=exponents)
